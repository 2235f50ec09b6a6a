//! What the inbox offers the person on call. It runs on the same back ends as the inbox's suite.

#[macro_use]
#[path = "../inbox/support/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the inbox's suite uses the rest")]
mod support;

mod finding;
mod looking;
mod redacting;
mod repairing;

use webhook_core::inbox::{HandlerError, Payment};

use crate::support::Db;

/// Has each waiting payment's handler give up, with what `error` says.
async fn fail_all(db: &Db, error: fn(&Payment) -> String) {
    let give_up =
        move |payment: Payment| std::future::ready(Err(HandlerError::give_up(error(&payment))));
    db.worker().on_payment(give_up).run_until_idle().await.unwrap();
}

async fn handle_all(db: &Db) {
    db.worker().on_payment(async |_| Ok(())).run_until_idle().await.unwrap();
}

/// Stores `count` dead events far faster than a worker would.
async fn fill_dead(db: &Db, count: usize) {
    db.fill("dead", count).await;
    db.run("UPDATE webhook_inbox SET state = 'dead', reason = 'failed' WHERE source = 'dead'")
        .await;
}
