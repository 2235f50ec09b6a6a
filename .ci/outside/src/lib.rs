//! A project that names one provider crate, and the testkit for its tests.
#![cfg(test)]

use std::sync::Arc;

use axum::{Router, routing::post_service};
use novex::{Endpoints, Event, Events, Inbox, Job, Receiver, Verifier, Worker, reqwest, sqlx};
use testkit::novex::{Mock, charge_paid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::rustls;

type Outcome = Result<(), Box<dyn std::error::Error>>;

async fn handle(job: Job) -> Result<(), novex::HandlerError> {
    if let Event::ChargePaid(paid) = &job.event {
        let insert = sqlx::query("INSERT INTO payments VALUES (?)").bind(paid.charge.amount.0);
        insert.execute(&mut *job.sqlite().await?).await?;
    }
    Ok(())
}

#[tokio::test]
async fn registers_receives_stores_and_handles() -> Outcome {
    let (provider, inbox) = (Mock::start().await, Inbox::temporary().await?);
    let pool = inbox.sqlite_pool().unwrap();
    sqlx::query("CREATE TABLE payments (centavos)").execute(pool).await?;
    let created = provider.client().create_endpoint("https://shop.example/h", Events::All).await?;
    let receiver = Receiver::new(Verifier::from_secrets([created.secret])?, &inbox);
    provider.deliver_into(Router::new().route("/h", post_service(receiver)));

    provider.set_faults(testkit::Faults::seeded(1).duplicate(1.0));
    provider.emit(charge_paid().set("data.amount", 5990)).await;
    Worker::new(&inbox).handle(handle).run_until_idle().await?;
    let paid: Vec<i64> = sqlx::query_scalar("SELECT centavos FROM payments").fetch_all(pool).await?;
    assert_eq!(paid, [5990]);
    Ok(())
}

#[tokio::test]
async fn speaks_tls_with_both_rustls_back_ends_and_checks_the_certificate() -> Outcome {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    let key = identity.signing_key.serialize_der().try_into()?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)?;
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("https://{}", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut stream) = acceptor.accept(stream).await else { continue };
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            let answer = b"HTTP/1.1 200 OK\r\ncontent-length: 11\r\n\r\n{\"data\":[]}";
            stream.write_all(answer).await.unwrap();
            stream.shutdown().await.unwrap();
        }
    });

    let builder = || novex::Client::builder("key").base_url(&url).retry(novex::Retry::NEVER);
    let untrusted = builder().build()?.endpoints().to_vec().await.unwrap_err();
    assert_eq!(untrusted.kind(), novex::ErrorKind::Network);
    let root = reqwest::Certificate::from_der(identity.cert.der())?;
    let client = builder().http(reqwest::Client::builder().tls_certs_only([root])).build()?;
    assert_eq!(client.endpoints().to_vec().await?, []);
    Ok(())
}
