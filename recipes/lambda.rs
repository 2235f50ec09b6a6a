//! `Webhooks` on AWS Lambda. Deploy this binary twice: behind a function URL or an HTTP API, and
//! with `SCHEDULED=1` on a schedule of one minute. The database is PostgreSQL.

use std::time::{Duration, SystemTime};

use lambda_http::{Error, LambdaEvent, Request, Response, lambda_runtime, service_fn};
use novex::{HandlerError, Payment, Webhooks, Worker};
use serde_json::Value;

/// What a round leaves of its invocation's time, so that it is never cut off.
const MARGIN: Duration = Duration::from_secs(2);

#[tokio::main]
async fn main() -> Result<(), Error> {
    let webhooks = Webhooks::from_env().await?;
    if std::env::var_os("SCHEDULED").is_some() {
        let worker = webhooks.worker().on_payment(on_payment);
        lambda_runtime::run(service_fn(|event| do_round(&webhooks, &worker, event))).await
    } else {
        lambda_http::run(service_fn(|request| receive(&webhooks, request))).await
    }
}

async fn on_payment(payment: Payment) -> Result<(), HandlerError> {
    println!("{:?} is {}", payment.reference, payment.change);
    Ok(())
}

/// The event is committed before the answer, so the instance may be frozen right after it.
async fn receive(webhooks: &Webhooks, request: Request) -> Result<Response<String>, Error> {
    let reply = webhooks.receive(request).await;
    let response = Response::builder().status(reply.status()).header("content-type", "text/plain");
    Ok(response.body(reply.to_string())?)
}

async fn do_round(
    webhooks: &Webhooks,
    worker: &Worker,
    event: LambdaEvent<Value>,
) -> Result<(), Error> {
    let time_left = event.context.deadline().duration_since(SystemTime::now())?;
    for unchecked in webhooks.run_once(worker, time_left.saturating_sub(MARGIN)).await?.unchecked {
        eprintln!("not checked: {unchecked}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use novex::{
        Inbox, StoreKey, Timestamp,
        inbox::{Filter, State},
    };
    use serde_json::json;
    use testkit::{
        Flaw, Signed,
        novex::{Mock, charge_paid},
    };

    use super::*;

    const HOST: &str = "shop.example";

    /// Through the JSON with which a function URL invokes its function.
    fn invocation(url: &str, delivery: &Signed) -> Result<Request, Error> {
        let (_, path) = url.split_once(HOST).ok_or("the endpoint is on another host")?;
        let mut headers = HashMap::from([("host", HOST)]);
        for (name, value) in &delivery.headers {
            headers.insert(name.as_str(), value.to_str()?);
        }
        let event = json!({
            "version": "2.0",
            "rawPath": path,
            "headers": headers,
            "requestContext": { "http": { "method": "POST", "path": path }, "timeEpoch": 0 },
            "body": delivery.body,
            "isBase64Encoded": false,
        });
        Ok(lambda_http::request::from_str(&event.to_string())?)
    }

    fn tick() -> LambdaEvent<Value> {
        let mut context = lambda_http::Context::default();
        context.deadline = Timestamp::now().as_millisecond().unsigned_abs() + 60_000;
        LambdaEvent::new(json!({}), context)
    }

    #[tokio::test]
    async fn a_round_handles_what_an_invocation_stored() -> Result<(), Error> {
        let (mock, inbox) = (Mock::start().await, Inbox::temporary().await?);
        let builder = Webhooks::builder(&inbox, &format!("https://{HOST}"), StoreKey::random());
        let webhooks = builder.provider(mock.client()).build().await?;
        let worker = webhooks.worker().on_payment(on_payment);
        do_round(&webhooks, &worker, tick()).await?;

        let (endpoint, payment) = (mock.endpoints().remove(0), charge_paid());
        let forged = payment.broken(&endpoint.secret, Flaw::Tampered);
        for (delivery, status) in [(forged, 401), (payment.signed(&endpoint.secret), 200)] {
            let request = invocation(&endpoint.url, &delivery)?;
            assert_eq!(receive(&webhooks, request).await?.status(), status);
        }

        do_round(&webhooks, &worker, tick()).await?;
        assert_eq!(inbox.list(Filter::default().state(State::Done)).await?.len(), 1);
        Ok(())
    }
}
