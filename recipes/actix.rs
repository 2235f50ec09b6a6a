//! `Webhooks` behind actix-web.

use std::net::TcpListener;

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, dev::Server, error, web};
use http_body_util::Full;
use novex::{HandlerError, Payment, Webhooks, http};

/// The inbox's own limit. actix-web's is 256 KiB.
const MAX_BODY_BYTES: usize = 1 << 20;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let webhooks = Webhooks::from_env().await?;
    tokio::spawn(server(&webhooks, TcpListener::bind("0.0.0.0:3000")?)?);
    Ok(webhooks.run(webhooks.worker().on_payment(on_payment)).await?)
}

async fn on_payment(payment: Payment) -> Result<(), HandlerError> {
    println!("{:?} is {}", payment.reference, payment.change);
    Ok(())
}

fn server(webhooks: &Webhooks, listener: TcpListener) -> std::io::Result<Server> {
    let data = web::Data::new(webhooks.clone());
    let app = move || {
        let route = web::resource("/webhooks/{source:.*}")
            .app_data(data.clone())
            .app_data(web::PayloadConfig::new(MAX_BODY_BYTES));
        App::new().service(route.post(receive))
    };
    Ok(HttpServer::new(app).shutdown_signal(webhooks.stopping()).listen(listener)?.run())
}

/// actix-web has its own version of the `http` types, so the request and the status are copied.
async fn receive(
    webhooks: web::Data<Webhooks>,
    head: HttpRequest,
    body: web::Bytes,
) -> actix_web::Result<HttpResponse> {
    let mut request = http::Request::post(head.uri().to_string());
    for (name, value) in head.headers() {
        request = request.header(name.as_str(), value.as_bytes());
    }
    let request = request.body(Full::new(body)).map_err(error::ErrorBadRequest)?;
    let reply = webhooks.receive(request).await;
    let status = reply.status().as_u16().try_into().map_err(error::ErrorInternalServerError)?;
    Ok(HttpResponse::build(status).content_type("text/plain").body(reply.to_string()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use novex::{Inbox, StoreKey};
    use testkit::{
        Target,
        novex::{Mock, audit, charge_paid},
    };

    use super::*;

    #[tokio::test]
    async fn it_passes_the_audit_handles_a_large_payment_and_stops() -> anyhow::Result<()> {
        let (mock, inbox) = (Mock::start().await, Inbox::temporary().await?);
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/webhooks", listener.local_addr()?);
        let builder = Webhooks::builder(&inbox, &url, StoreKey::random());
        let webhooks = builder.provider(mock.client()).build().await?;
        let server = tokio::spawn(server(&webhooks, listener)?);
        let worker = webhooks.worker().on_payment(on_payment);
        webhooks.run_once(&worker, Duration::from_secs(60)).await?;

        let large = charge_paid().reference("order-1").set("data.description", "x".repeat(300_000));
        mock.emit(large).await;
        mock.assert_all_delivered();
        worker.run_until_idle().await?;
        let handled = novex::inbox::Filter::default().state(novex::inbox::State::Done);
        assert_eq!(inbox.list(handled.reference("order-1")).await?.len(), 1);

        let endpoint = mock.endpoints().remove(0);
        audit(&endpoint.secret, Target::url(&endpoint.url)?).await.assert_passed();

        webhooks.run_until(worker, async {}).await?;
        Ok(server.await??)
    }
}
