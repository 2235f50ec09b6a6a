//! Stopping: on request, and for a fault.

use futures_util::{FutureExt, future::join_all};
use novex::Job;
use testkit::novex::charge_paid;
use webhook_core::inbox::{InboxError, State};

use crate::support::{Db, Gate, SECOND, Seen, effect, recording, status, within};

on_all! {
    close_finishes_the_writes_that_are_queued,
    close_lets_running_handlers_finish_and_their_workers_return,
    a_closed_inbox_answers_503_and_can_be_closed_again,
    a_worker_with_no_handler_says_so,
    a_worker_stops_and_says_so_when_a_later_release_migrates,
}

async fn close_finishes_the_writes_that_are_queued(db: Db) {
    let lock = db.lock().await;
    for _ in 0..50 {
        assert_eq!(status(&db.inbox, &charge_paid()).now_or_never(), None, "the sender hangs up");
    }
    let unlock = async {
        tokio::time::sleep(SECOND / 4).await;
        drop(lock);
    };
    let close = async {
        db.inbox.close().await.unwrap();
        assert_eq!(db.count("webhook_inbox").await, 50);
    };
    tokio::join!(close, unlock);
}

async fn close_lets_running_handlers_finish_and_their_workers_return(db: Db) {
    let (gate, seen, is_sqlite) = (Gate::default(), Seen::default(), db.is_sqlite());
    let handler = move |(gate, seen): (Gate, Seen), job: Job| async move {
        seen.note("started");
        gate.opened().await;
        effect(&job, is_sqlite, "paid").await
    };
    let worker = tokio::spawn(db.worker().handle_with((gate.clone(), seen.clone()), handler).run());
    db.deliver(&charge_paid()).await;
    seen.until_count(1).await;
    let finish = async {
        tokio::time::sleep(SECOND / 4).await;
        gate.open();
    };
    let close = async {
        db.inbox.close().await.unwrap();
        assert_eq!(db.effects().await, ["paid"]);
    };
    tokio::join!(close, finish);
    worker.await.unwrap().unwrap();
    assert_eq!(db.texts("SELECT state FROM webhook_inbox").await, [State::Done.as_str()]);
}

async fn a_closed_inbox_answers_503_and_can_be_closed_again(db: Db) {
    for closed in join_all([db.inbox.close(), db.inbox.close()]).await {
        closed.unwrap();
    }
    assert_eq!(status(&db.inbox, &charge_paid()).await, 503);
    assert!(matches!(db.inbox.stats().await, Err(InboxError::Closed)));
    assert_eq!(db.count("webhook_inbox").await, 0);
}

async fn a_worker_with_no_handler_says_so(db: Db) {
    assert!(matches!(db.worker().run().await, Err(InboxError::NoHandler)));
}

async fn a_worker_stops_and_says_so_when_a_later_release_migrates(db: Db) {
    let worker = tokio::spawn(recording(&db.inbox).lease(3 * SECOND).run());
    db.deliver(&charge_paid()).await;
    db.until_each_took_effect_once(1).await;
    db.run("INSERT INTO webhook_inbox_version (version) VALUES (3)").await;
    let stopped = within(20 * SECOND, "the worker stops", worker).await.unwrap();
    assert!(matches!(stopped, Err(InboxError::NewerSchema { found: 3, known: 2 })), "{stopped:?}");
}
