//! Handlers' transactions on PostgreSQL.

use std::time::Duration;

use novex::Job;
use testkit::novex::charge_paid;
use webhook_core::inbox::{Reason, State};

use crate::support::{Db, Seen, effect};

on_servers! {
    a_timed_out_postgres_handler_gives_up_its_locks,
    a_swallowed_postgres_error_does_not_mark_the_event_done,
    a_handler_that_commits_by_itself_is_dead_at_once,
    a_handler_that_rolls_back_by_itself_is_dead_at_once,
    a_handlers_local_settings_reach_no_other,
}

async fn a_timed_out_postgres_handler_gives_up_its_locks(db: Db) {
    db.deliver(&charge_paid()).await;
    let worker =
        db.worker().handler_timeout(Duration::from_millis(500)).handle(async |job: Job| {
            effect(&job, false, "lost").await?;
            sqlx::query("SELECT pg_sleep(3600)").execute(&mut *job.postgres().await?).await?;
            Ok(())
        });
    worker.run_until_idle().await.unwrap();
    db.run("BEGIN; SET LOCAL lock_timeout = '20s'; LOCK TABLE effects; COMMIT").await;
    assert_eq!((db.effects().await, db.states().await), (vec![], vec![State::Waiting]));
}

async fn a_swallowed_postgres_error_does_not_mark_the_event_done(db: Db) {
    db.deliver(&charge_paid()).await;
    let worker = db.worker().handle(async |job: Job| {
        effect(&job, false, "lost").await?;
        let _swallowed = sqlx::query("SELECT 1 / 0").execute(&mut *job.postgres().await?).await;
        Ok(())
    });
    worker.run_until_idle().await.unwrap();
    assert_eq!((db.effects().await, db.states().await), (vec![], vec![State::Waiting]));
}

/// Handles one event with a handler that writes, runs `statements`, and then fails or not.
async fn assert_dead_at_once(db: &Db, statements: &'static [&'static str], fails: bool) {
    let (event, seen) = (charge_paid(), Seen::default());
    db.deliver(&event).await;
    let worker =
        db.worker().max_attempts(3).handle_with(seen.clone(), move |seen, job: Job| async move {
            seen.note(job.attempt);
            effect(&job, false, "paid").await?;
            for sql in statements {
                sqlx::Executor::execute(&mut *job.postgres().await?, *sql).await?;
            }
            if fails { Err("too late".into()) } else { Ok(()) }
        });
    worker.run_until_settled().await.unwrap();
    let entry = db.entries().await.pop().unwrap();
    assert_eq!(
        (entry.state, entry.reason, seen.count()),
        (State::Dead, Some(Reason::TransactionEnded), 1),
        "{statements:?}"
    );
}

async fn a_handler_that_commits_by_itself_is_dead_at_once(db: Db) {
    assert_dead_at_once(&db, &["COMMIT"], true).await;
    assert_dead_at_once(&db, &["COMMIT", "BEGIN"], true).await;
    assert_dead_at_once(&db, &["COMMIT AND CHAIN"], true).await;
    assert_eq!(db.effects().await, ["paid"; 3]);
}

async fn a_handler_that_rolls_back_by_itself_is_dead_at_once(db: Db) {
    assert_dead_at_once(&db, &["ROLLBACK"], false).await;
    assert_dead_at_once(&db, &["ROLLBACK", "BEGIN"], false).await;
    assert_eq!(db.count("effects").await, 0);
}

async fn a_handlers_local_settings_reach_no_other(db: Db) {
    db.fill("shop", 20).await;
    let worker = db.worker().concurrency(1).handle(async |job: Job| {
        let sql = "INSERT INTO effects VALUES (COALESCE(current_setting('app.tenant', true), ''));
            SET LOCAL app.tenant = 'leaked'; SET LOCAL search_path = nowhere";
        sqlx::Executor::execute(&mut *job.postgres().await?, sql).await?;
        Ok(())
    });
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.effects().await, [""; 20]);
    assert_eq!(db.states().await, [State::Done; 20]);
}
