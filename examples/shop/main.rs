//! A shop that takes payments through all three providers, on SQLite or PostgreSQL.
//!
//! It reads `LISTEN_ADDR`, `DATABASE_URL` and the three `*_WEBHOOK_SECRET` variables, and serves
//! `POST /webhooks/<provider>` for each secret that is set. Kill it at any moment: each change to a
//! payment that it acknowledged still enters its ledger, once.

mod books;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::post_service};
use books::Books;
use novex::{Inbox, Worker, signature::SecretError};
use tokio::{net::TcpListener, sync::oneshot, time::timeout};

/// How long a shutdown waits for requests, and then for handlers.
const GRACE: Duration = Duration::from_secs(3);

#[tokio::main]
pub(crate) async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let nexiuz = if_set(nexiuz::Verifier::from_env())?;
    let fluxis = if_set(fluxis::Verifier::from_env())?;
    let novex = if_set(novex::Verifier::from_env())?;
    ensure!(
        nexiuz.is_some() || fluxis.is_some() || novex.is_some(),
        "set at least one of NEXIUZ_WEBHOOK_SECRET, FLUXIS_WEBHOOK_SECRET and NOVEX_WEBHOOK_SECRET"
    );

    let inbox = Inbox::open(&variable("DATABASE_URL", "sqlite://shop.db")).await?;
    let routes = [
        nexiuz.map(|it| ("/webhooks/nexiuz", post_service(nexiuz::Receiver::new(it, &inbox)))),
        fluxis.map(|it| ("/webhooks/fluxis", post_service(fluxis::Receiver::new(it, &inbox)))),
        novex.map(|it| ("/webhooks/novex", post_service(novex::Receiver::new(it, &inbox)))),
    ];
    let app =
        routes.into_iter().flatten().fold(Router::new(), |app, (path, to)| app.route(path, to));
    let worker = Worker::new(&inbox).on_payment_with(Books::open(&inbox).await?, Books::record);
    run(app, worker, &inbox).await
}

async fn run(app: Router, worker: Worker, inbox: &Inbox) -> Result<()> {
    let address = variable("LISTEN_ADDR", "127.0.0.1:3000");
    let listener = TcpListener::bind(&address)
        .await
        .with_context(|| format!("cannot listen on {address:?}"))?;
    let stop_signal = stop_signal()?;
    println!("listening on http://{}", listener.local_addr()?);

    let (serving, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, app).with_graceful_shutdown(async { _ = stopped.await });
    let server = tokio::spawn(server.into_future());
    let mut worker = Box::pin(worker.shutdown_grace(GRACE).run());
    tokio::select! {
        biased;
        failed = &mut worker => return Ok(failed?),
        () = stop_signal => drop(serving),
    }
    // The server alone would wait for ever for a client that never ends its request.
    _ = timeout(GRACE, server).await;
    inbox.close().await?;
    Ok(worker.await?)
}

fn variable(name: &str, default: &str) -> String {
    std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| default.into())
}

fn if_set<T>(verifier: Result<T, SecretError>) -> Result<Option<T>, SecretError> {
    match verifier {
        Err(SecretError::MissingVariable(_)) => Ok(None),
        verifier => verifier.map(Some),
    }
}

/// Ctrl-C, or the SIGTERM with which a deploy stops a process.
#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = tokio::signal::ctrl_c() => {} }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
