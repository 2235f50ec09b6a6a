//! A marketplace on `Webhooks`, which makes its endpoints, keeps their secrets and catches up.
//!
//! It reads `LISTEN_ADDR`, `DATABASE_URL`, `WEBHOOK_PUBLIC_URL`, `WEBHOOK_STORE_KEY` and the client
//! variables of each provider that it is to use. With none of them, it is a demonstration on the
//! mocks.

mod demo;
mod ledger;

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{get, post},
};
// `from_env` serves the providers whose crates are linked, and nothing else here needs this one.
use nexiuz as _;
use novex::{Webhooks, WebhooksError};
use tokio::net::TcpListener;

#[tokio::main]
pub(crate) async fn main() -> Result<()> {
    if demo::is_wanted() {
        return demo::run().await;
    }
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let webhooks = Webhooks::from_env().await?;
    let ledger = ledger::Ledger::open(webhooks.inbox()).await?;
    let worker = webhooks.worker().on_payment(move |payment| ledger.record(payment));

    let address = std::env::var("LISTEN_ADDR").ok().filter(|address| !address.is_empty());
    let address = address.as_deref().unwrap_or("127.0.0.1:3000");
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address:?}"))?;
    println!("listening on http://{}", listener.local_addr()?);
    // The server is not awaited, since a client that never ends its request would keep it for ever.
    let server = axum::serve(listener, routes(&webhooks));
    tokio::spawn(server.with_graceful_shutdown(webhooks.stopping()).into_future());
    Ok(webhooks.run(worker).await?)
}

/// A real application puts all but `/webhooks` and `/ready` behind its own login.
fn routes(webhooks: &Webhooks) -> Router {
    Router::new()
        .route("/orders/novex/{charge}", post(watch_charge))
        .route("/sellers/{account}", post(add_seller))
        .route("/health", get(health))
        .route("/ready", get(ready))
        .nest_service("/webhooks", webhooks.service())
        .with_state(webhooks.clone())
}

type Reply = Result<String, (StatusCode, String)>;

async fn watch_charge(State(webhooks): State<Webhooks>, Path(charge): Path<String>) -> Reply {
    webhooks.inbox().watch(novex::watch(&charge)).await.map_err(refusal)?;
    Ok(format!("watching {charge:?}\n"))
}

async fn add_seller(State(webhooks): State<Webhooks>, Path(account): Path<String>) -> Reply {
    webhooks.add_source(fluxis::Source::new(&account).account(&account)).await.map_err(refusal)?;
    Ok(format!("added {account:?}\n"))
}

/// A line for each problem. It answers 200 with them too: they are no reason to stop traffic.
async fn health(State(webhooks): State<Webhooks>) -> Reply {
    Ok(format!("{}\n", webhooks.health().await.map_err(refusal)?))
}

/// For the load balancer.
async fn ready(State(webhooks): State<Webhooks>) -> StatusCode {
    if webhooks.is_ready().await { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

fn refusal(error: impl Into<WebhooksError>) -> (StatusCode, String) {
    let error = error.into();
    let status = match &error {
        WebhooksError::SourceConflict { .. } => StatusCode::CONFLICT,
        WebhooksError::Config(_)
        | WebhooksError::Provider(_)
        | WebhooksError::Inbox(novex::inbox::InboxError::Unsupported(_)) => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, format!("{error}\n"))
}
