//! A small application on one provider crate: it issues a ticket when a Novex charge is paid, and
//! voids it when the money goes back. `tests.rs` tests it as you would test yours.
//!
//! It reads `NOVEX_WEBHOOK_SECRET`, and listens on 127.0.0.1:3000.

#[cfg(test)]
mod tests;

use axum::{Router, routing::post_service};
use novex::{Change, HandlerError, Inbox, Payment, Receiver, Verifier, Worker, sqlx};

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
        "CREATE TABLE IF NOT EXISTS tickets (charge TEXT NOT NULL, is_valid BOOLEAN NOT NULL)",
    );
    create.execute(inbox.sqlite_pool().expect("this application runs on SQLite")).await?;
    let router =
        Router::new().route("/webhooks/novex", post_service(Receiver::new(verifier, inbox)));
    Ok((router, Worker::new(inbox).on_payment(on_payment)))
}

/// It needs no guard against repeats or late events: each change comes once, and in its turn.
async fn on_payment(payment: Payment) -> Result<(), HandlerError> {
    let sql = match payment.change {
        Change::Paid => "INSERT INTO tickets VALUES (?, true)",
        Change::Reversed => "UPDATE tickets SET is_valid = false WHERE charge = ?",
        _ => return Ok(()),
    };
    sqlx::query(sql).bind(&payment.id).execute(&mut *payment.sqlite().await?).await?;
    Ok(())
}
