//! A shop that takes payments through all three providers, on SQLite or PostgreSQL.
//!
//! It reads `LISTEN_ADDR`, `DATABASE_URL` and the three `*_WEBHOOK_SECRET` variables, and serves
//! `POST /webhooks/<provider>` for each secret that is set. Kill it at any moment: every event that
//! it acknowledged still takes effect, once.

mod books;

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::post_service};
use books::{Books, Payment};
use tokio::net::TcpListener;
use webhook_core::{
    Provider, SecretError,
    inbox::{Inbox, Worker},
    receiver::Receiver,
    signature::Verifier,
};

#[tokio::main]
pub(crate) async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let (nexiuz, fluxis, novex) =
        (verifier::<nexiuz::Nexiuz>()?, verifier::<fluxis::Fluxis>()?, verifier::<novex::Novex>()?);
    ensure!(
        nexiuz.is_some() || fluxis.is_some() || novex.is_some(),
        "set at least one of NEXIUZ_WEBHOOK_SECRET, FLUXIS_WEBHOOK_SECRET and NOVEX_WEBHOOK_SECRET"
    );
    let inbox = Inbox::open(&variable("DATABASE_URL", "sqlite://shop.db")).await?;
    let books = Books::open(&inbox).await?;
    let app = Router::new()
        .merge(route(nexiuz, &inbox))
        .merge(route(fluxis, &inbox))
        .merge(route(novex, &inbox));

    let worker = Worker::new(&inbox)
        .handle(move |job: nexiuz::Job| {
            let payment = match job.event {
                nexiuz::Event::PixSettled(_) => Payment::Received,
                nexiuz::Event::PixExpired(_) => Payment::Changed,
                _ => Payment::Unrelated,
            };
            books.record(job, payment)
        })
        .handle(move |job: fluxis::Job| {
            let payment = match &job.event {
                fluxis::Event::PaymentUpdate(update) if update.status.is_paid() => {
                    Payment::Received
                }
                fluxis::Event::PaymentUpdate(_) => Payment::Changed,
                _ => Payment::Unrelated,
            };
            books.record(job, payment)
        })
        .handle(move |job: novex::Job| {
            let payment = match &job.event {
                novex::Event::ChargePaid(_) => Payment::Received,
                event if event.charge().is_some() => Payment::Changed,
                _ => Payment::Unrelated,
            };
            books.record(job, payment)
        });

    let address = variable("LISTEN_ADDR", "127.0.0.1:3000");
    let listener = TcpListener::bind(&address)
        .await
        .with_context(|| format!("cannot listen on {address:?}"))?;
    let worker = tokio::spawn(worker.run_until(shutdown()));
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(shutdown()).await?;
    Ok(worker.await??)
}

fn variable(name: &str, default: &str) -> String {
    std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| default.into())
}

fn verifier<P: Provider>() -> Result<Option<Verifier<P>>> {
    match Verifier::from_env() {
        Err(SecretError::MissingVariable(_)) => Ok(None),
        result => Ok(Some(result?)),
    }
}

fn route<P: Provider>(verifier: Option<Verifier<P>>, inbox: &Inbox) -> Router {
    let Some(verifier) = verifier else { return Router::new() };
    Router::new()
        .route(&format!("/webhooks/{}", P::NAME), post_service(Receiver::new(verifier, inbox)))
}

/// Ctrl-C, or the SIGTERM with which a deploy stops a process.
async fn shutdown() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        return tokio::select! { _ = terminate.recv() => {}, _ = tokio::signal::ctrl_c() => {} };
    }
    let _ = tokio::signal::ctrl_c().await;
}
