//! Crashes and stalls.

use std::{future::pending, time::Duration};

use novex::{Job, Worker};
use testkit::novex::charge_paid;
use webhook_core::inbox::{
    Reason,
    State::{Dead, Done, Running},
};

use crate::support::{Db, Gate, HOUR, Seen, effect};

const EXPIRE_LEASES: &str =
    "UPDATE webhook_inbox SET lease_ends_at = 1 WHERE lease_ends_at IS NOT NULL";

on_all! {
    a_live_worker_keeps_its_lease,
    a_crashed_workers_event_runs_again_using_no_attempt,
    a_stale_worker_cannot_commit,
    a_worker_that_cannot_renew_stops_its_handler_in_time,
    an_event_that_keeps_crashing_dies_alone,
}

async fn a_live_worker_keeps_its_lease(db: Db) {
    const LEASE: Duration = Duration::from_millis(1500);
    db.deliver(&charge_paid()).await;
    let seen = Seen::default();
    let slow = async |seen: Seen, _: Job| {
        seen.note("started");
        tokio::time::sleep(2 * LEASE).await;
        Ok(())
    };
    for inbox in [db.inbox.clone(), db.another_instance().await] {
        tokio::spawn(
            Worker::new(&inbox)
                .lease(LEASE)
                .poll_interval(Duration::from_millis(10))
                .handle_with(seen.clone(), slow)
                .run(),
        );
    }
    db.until_states(&[Done]).await;
    assert_eq!(seen.count(), 1);
}

async fn a_crashed_workers_event_runs_again_using_no_attempt(db: Db) {
    db.deliver(&charge_paid()).await;
    let crashing = tokio::spawn(
        db.worker().lease(Duration::from_millis(500)).handle(|_: Job| pending()).run(),
    );
    db.until_states(&[Running]).await;
    crashing.abort();
    tokio::spawn(db.worker().handle(async |_: Job| Ok(())).run());
    db.until_states(&[Done]).await;
    assert_eq!(db.entry().await.attempts, 1);
}

async fn a_worker_that_cannot_renew_stops_its_handler_in_time(db: Db) {
    struct OpensOnDrop(Gate);

    impl Drop for OpensOnDrop {
        fn drop(&mut self) {
            self.0.open();
        }
    }
    db.deliver(&charge_paid()).await;
    let stopped = Gate::default();
    let worker = db.worker().lease(Duration::from_millis(500)).handler_timeout(HOUR);
    let worker = worker.handle_with(stopped.clone(), async |stopped, _: Job| {
        let _guard = OpensOnDrop(stopped);
        pending().await
    });
    tokio::spawn(worker.run());
    db.until_states(&[Running]).await;
    db.run("ALTER TABLE webhook_inbox RENAME TO away").await;
    stopped.opened().await;
    db.run("ALTER TABLE away RENAME TO webhook_inbox").await;
    assert_eq!(db.entry().await.last_error, None);
}

async fn a_stale_worker_cannot_commit(db: Db) {
    db.deliver(&charge_paid()).await;
    let (gates, is_sqlite) = ([Gate::default(), Gate::default()], db.is_sqlite());
    let seen = Seen::default();
    let worker = |name: &'static str, gate: Gate| {
        let worker = db.worker().concurrency(1).lease(HOUR).handle_with(
            seen.clone(),
            move |seen, job: Job| {
                seen.note(name);
                let gate = gate.clone();
                async move {
                    gate.opened().await;
                    effect(&job, is_sqlite, name).await
                }
            },
        );
        tokio::spawn(async move { worker.run_until_idle().await })
    };
    let stale = worker("stale", gates[0].clone());
    seen.until_count(1).await;
    db.run(EXPIRE_LEASES).await;
    let fresh = worker("fresh", gates[1].clone());
    seen.until_count(2).await;

    // The row is `running` again, so only the token can tell the two apart.
    gates[0].open();
    stale.await.unwrap().unwrap();
    assert_eq!((db.effects().await, db.states().await), (vec![], vec![Running]));
    gates[1].open();
    fresh.await.unwrap().unwrap();
    assert_eq!((db.effects().await, db.states().await), (vec!["fresh".into()], vec![Done]));
}

async fn an_event_that_keeps_crashing_dies_alone(db: Db) {
    for reference in ["innocent", "poison", "innocent"] {
        db.deliver(&charge_paid().reference(reference)).await;
    }
    let mut crashes = 0;
    while db.states().await != [Done, Dead, Done] {
        let crash = Gate::default();
        let shared = crash.clone();
        let worker = db.worker().handle(move |job: Job| {
            let crash = shared.clone();
            async move {
                if job.event.summary().reference == Some("poison") {
                    crash.open();
                    pending::<()>().await;
                }
                // Slow enough to be caught in the crash, whenever it runs beside the poison.
                tokio::time::sleep(Duration::from_millis(100)).await;
                Ok(())
            }
        });
        tokio::select! {
            () = crash.opened() => crashes += 1,
            result = worker.run_until_idle() => result.unwrap(),
        }
        db.run(EXPIRE_LEASES).await;
    }
    assert_eq!(crashes, 5);
    let poison = &db.entries().await[1];
    assert_eq!((poison.reason, poison.attempts), (Some(Reason::Crashed), 0));
    assert!(poison.last_error.as_ref().unwrap().contains("crashed"));
}
