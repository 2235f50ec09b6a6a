//! A change to many rows goes in batches, between which deliveries are acknowledged.

use futures_util::FutureExt;
use testkit::fluxis::completed;
use webhook_core::inbox::Retention;

use crate::support::{Db, status};

on_all! {
    retry_now_goes_in_batches,
    purge_goes_in_batches,
}

const ROWS: usize = 20_000;

/// Runs `change`, which leaves none of the rows that meet `unchanged`.
async fn in_batches<T: Clone>(db: &Db, unchanged: &str, change: impl Future<Output = T>) -> T {
    let (change, rows) =
        (change.shared(), format!("webhook_inbox WHERE source = 'bulk' AND {unchanged}"));
    let watch = async {
        let mut was_partly_done = false;
        while change.peek().is_none() {
            assert_eq!(status(&db.inbox, &completed()).await, 200);
            was_partly_done = was_partly_done || (1..ROWS).contains(&db.count(&rows).await);
        }
        assert!(was_partly_done, "all the rows changed in one commit");
    };
    let (result, ()) = tokio::join!(change.clone(), watch);
    assert_eq!(db.count(&rows).await, 0);
    result
}

async fn retry_now_goes_in_batches(db: Db) {
    const FAR_OFF: i64 = 9_000_000_000_000;
    db.fill_with("bulk", ROWS, &format!("'waiting', 1, {FAR_OFF}, NULL")).await;
    let count = in_batches(&db, &format!("due_at = {FAR_OFF}"), db.inbox.retry_now()).await;
    assert_eq!(count.unwrap(), ROWS as u64);
}

async fn purge_goes_in_batches(db: Db) {
    db.fill_with("bulk", ROWS, "'done', 1, NULL, 1").await;
    in_batches(&db, "body IS NOT NULL", db.inbox.purge(Retention::default())).await.unwrap();
}
