//! A small application on one provider crate: it issues a ticket when a Novex charge is paid, and
//! voids it when the money goes back. `tests.rs` tests it as you would test yours.
//!
//! It reads `NOVEX_WEBHOOK_SECRET`, and listens on 127.0.0.1:3000.

#[cfg(test)]
mod tests;

use axum::{Router, routing::post_service};
use novex::{Event, HandlerError, Inbox, Job, Receiver, Verifier, Worker, sqlx};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let verifier = Verifier::from_env()?;
    let (router, worker) = app(verifier, &Inbox::open("sqlite://tickets.db").await?).await?;
    tokio::spawn(worker.run());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on http://127.0.0.1:3000/webhooks/novex");
    Ok(axum::serve(listener, router).await?)
}

async fn app(verifier: Verifier, inbox: &Inbox) -> sqlx::Result<(Router, Worker)> {
    let create = sqlx::query(
        "CREATE TABLE IF NOT EXISTS tickets (charge TEXT PRIMARY KEY, is_valid BOOLEAN NOT NULL)",
    );
    create.execute(inbox.sqlite_pool().expect("this application runs on SQLite")).await?;
    let router =
        Router::new().route("/webhooks/novex", post_service(Receiver::new(verifier, inbox)));
    Ok((router, Worker::new(inbox).handle(handle)))
}

async fn handle(job: Job) -> Result<(), HandlerError> {
    // Keyed by the charge, so that a second `paid` event, should one come, issues no second ticket.
    let (sql, charge) = match &job.event {
        Event::ChargePaid(paid) => {
            ("INSERT INTO tickets VALUES (?, true) ON CONFLICT DO NOTHING", &paid.charge)
        }
        Event::ChargeRefunded(back) | Event::ChargeChargeback(back) => {
            ("REPLACE INTO tickets VALUES (?, false)", &back.charge)
        }
        _ => return Ok(()),
    };
    sqlx::query(sql).bind(charge.id.as_str()).execute(&mut *job.sqlite().await?).await?;
    Ok(())
}
