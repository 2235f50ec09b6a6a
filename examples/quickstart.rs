//! For each provider, with no account: register an endpoint, receive a signed payment over HTTP,
//! read it as a typed event, and see a tampered copy refused.

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::post};
use novex::generic::{Endpoints, Verified, Verifier};
use testkit::{Fixture, Mock, Profile, Signed, Target};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<()> {
    tour::<nexiuz::Nexiuz>(|event| match event {
        nexiuz::Event::PixSettled(pix) => {
            format!("a Pix of {} settled", pix.object.amount.unwrap_or_default())
        }
        _ => "something else happened".into(),
    })
    .await?;
    tour::<fluxis::Fluxis>(|event| match event {
        fluxis::Event::PaymentUpdate(update) => {
            format!("request {} is {}", update.payment_request_id, update.status)
        }
        _ => "something else happened".into(),
    })
    .await?;
    tour::<novex::Novex>(|event| match event {
        novex::Event::ChargePaid(paid) => {
            format!("charge {} was paid: R$ {}", paid.charge.id, paid.charge.amount)
        }
        _ => "something else happened".into(),
    })
    .await
}

/// This is generic only to serve all three. Your code would say `novex::Verifier` and so on.
async fn tour<P: Profile>(describe: fn(&P::Event) -> String) -> Result<()> {
    println!("\n== {} ==", P::NAME);
    let provider = Mock::<P>::start().await;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/webhooks", listener.local_addr()?);

    let created = provider.client().create_endpoint(&url, Default::default()).await?;
    println!("registered {url} as {}, and took its one-time secret", created.id);

    let handler = async move |Verified { event, .. }: Verified<P>| {
        println!("verified: {}\n  {event:?}", describe(&event))
    };
    let app = Router::new()
        .route("/webhooks", post(handler))
        .with_state(Verifier::from_secrets([created.secret])?);
    tokio::spawn(async { axum::serve(listener, app).await });

    let payment = Fixture::<P>::paid();
    let attempt = provider.emit(payment.clone()).await.pop().context("nothing was delivered")?;
    println!("the provider got {}", attempt.answer);
    ensure!(attempt.is_delivered, "the genuine event was refused");

    let tampered = Signed {
        body: attempt.sent.body.replace(payment.resource_id(), "another"),
        ..attempt.sent
    };
    let answer = Target::url(&url)?.send(&tampered, P::DEADLINE).await;
    println!("a tampered copy got {answer}");
    ensure!(answer.status.is_some_and(|status| status == 401), "the tampered copy was not refused");
    Ok(())
}
