//! Handlers' transactions, on a database that has one writer.

use std::{future::pending, time::Duration};

use novex::Job;
use testkit::{fluxis::completed, novex::charge_paid};
use webhook_core::inbox::{Reason, State, Stored};

use crate::support::{Db, SECOND, Seen, effect, recording_slowly, status, until};

on_sqlite! {
    a_sqlite_handler_can_use_savepoints,
    writes_after_sqlite_has_rolled_back_do_not_commit,
    a_sqlite_transaction_may_outlast_the_lease_if_its_limit_allows,
    a_sqlite_transaction_that_is_held_too_long_is_rolled_back,
    on_sqlite_an_acknowledgement_goes_ahead_of_queued_handlers,
    a_handler_that_spoils_a_shared_commit_fails_alone,
    a_second_process_starts_and_acknowledges_while_the_first_drains,
}

async fn a_sqlite_handler_can_use_savepoints(db: Db) {
    db.deliver(&charge_paid()).await;
    db.deliver(&charge_paid()).await;
    let worker = db.worker().handle(async |job: Job| {
        let mut transaction = job.sqlite().await?;
        for (name, keeps) in [("undone", false), ("kept", true)] {
            let mut savepoint = sqlx::Connection::begin(&mut *transaction).await?;
            sqlx::query("INSERT INTO effects VALUES (?)")
                .bind(name)
                .execute(&mut *savepoint)
                .await?;
            if keeps { savepoint.commit().await? } else { savepoint.rollback().await? }
        }
        Ok(())
    });
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.effects().await, ["kept", "kept"]);
}

async fn writes_after_sqlite_has_rolled_back_do_not_commit(db: Db) {
    db.run("CREATE TABLE strict (n UNIQUE ON CONFLICT ROLLBACK)").await;
    db.deliver(&charge_paid()).await;
    let worker = db.worker().max_attempts(2).handle(async |job: Job| {
        let _swallowed = sqlx::query("INSERT INTO strict VALUES (1), (1)")
            .execute(&mut *job.sqlite().await?)
            .await;
        let _also_swallowed = effect(&job, true, "outside the transaction").await;
        Ok(())
    });
    worker.run_until_settled().await.unwrap();
    assert_eq!((db.effects().await, db.states().await), (vec![], vec![State::Dead]));
}

async fn a_sqlite_transaction_may_outlast_the_lease_if_its_limit_allows(db: Db) {
    const LEASE: Duration = Duration::from_millis(500);
    db.deliver(&charge_paid()).await;
    let worker =
        db.worker().lease(LEASE).sqlite_transaction_limit(20 * LEASE).handle(async |job: Job| {
            effect(&job, true, &format!("attempt {}", job.attempt)).await?;
            tokio::time::sleep(2 * LEASE).await;
            Ok(())
        });
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.effects().await, ["attempt 1"]);
}

async fn a_sqlite_transaction_that_is_held_too_long_is_rolled_back(db: Db) {
    const ENDLESS_WRITE: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) INSERT INTO effects SELECT i FROM n WHERE i < 0";
    let seen = Seen::default();
    db.deliver(&charge_paid().reference("slow")).await;
    let shared = seen.clone();
    let worker =
        db.worker().sqlite_transaction_limit(Duration::from_millis(300)).handle(move |job: Job| {
            let seen = shared.clone();
            async move {
                effect(&job, true, &format!("attempt {}", job.attempt)).await?;
                seen.note("holding");
                match job.attempt {
                    1 => pending().await,
                    2 => Ok(sqlx::query(ENDLESS_WRITE)
                        .execute(&mut *job.sqlite().await?)
                        .await
                        .map(drop)?),
                    _ => Ok(()),
                }
            }
        });
    let acknowledging = async {
        for count in 1..=2 {
            seen.until_count(count).await;
            db.deliver(&testkit::nexiuz::pix_settled()).await;
        }
    };
    tokio::join!(worker.run_until_settled(), acknowledging).0.unwrap();
    assert_eq!(db.effects().await, ["attempt 3"]);
    assert_eq!(
        db.entries().await[0].last_error.as_ref().unwrap(),
        "the handler held its SQLite transaction for over 300ms"
    );
}

async fn on_sqlite_an_acknowledgement_goes_ahead_of_queued_handlers(db: Db) {
    let seen = Seen::default();
    for _ in 0..16 {
        db.deliver(&charge_paid()).await;
    }
    let shared = seen.clone();
    tokio::spawn(
        db.worker()
            .handle(move |job: Job| {
                let seen = shared.clone();
                async move {
                    let _transaction = job.sqlite().await?;
                    seen.note("holding");
                    pending().await
                }
            })
            .run(),
    );
    seen.until_count(1).await;
    // Sixteen handlers of 1 s each stand between this and Fluxis's 2 s.
    assert_eq!(db.deliver(&completed()).await, Stored::New);
}

async fn a_handler_that_spoils_a_shared_commit_fails_alone(db: Db) {
    const SPOILERS: [&str; 4] = [
        "COMMIT",
        "ROLLBACK",
        "INSERT OR ROLLBACK INTO parent VALUES (1), (1)",
        "INSERT INTO child VALUES (7)",
    ];
    db.run(
        "CREATE TABLE parent (id PRIMARY KEY);
        CREATE TABLE child (id REFERENCES parent DEFERRABLE INITIALLY DEFERRED)",
    )
    .await;
    for (index, sql) in SPOILERS.into_iter().enumerate() {
        db.fill(&format!("shop{index}"), 25).await;
        db.deliver(&charge_paid().set("id", sql)).await;
    }
    let worker = db.worker().max_attempts(1).handle(async |job: Job| {
        effect(&job, true, &job.key).await?;
        if let Some(sql) = SPOILERS.into_iter().find(|sql| *sql == job.key) {
            let _swallowed = sqlx::query(sql).execute(&mut *job.sqlite().await?).await;
        }
        Ok(())
    });
    worker.run_until_settled().await.unwrap();

    let mut innocent = Vec::new();
    for entry in db.entries().await {
        let ending = (entry.state, entry.reason, entry.attempts);
        if SPOILERS.contains(&&*entry.key) {
            assert_eq!(ending, (State::Dead, Some(Reason::Failed), 1), "{}", entry.key);
        } else {
            assert_eq!(ending, (State::Done, None, 1), "{}", entry.key);
            innocent.push(entry.key);
        }
    }
    innocent.sort();
    assert_eq!(db.effects().await, innocent);
}

async fn a_second_process_starts_and_acknowledges_while_the_first_drains(db: Db) {
    db.fill("shop", 3000).await;
    tokio::spawn(recording_slowly(&db.inbox, SECOND / 50).run());
    until(async || db.count("effects").await > 0).await;
    let (second, mut statuses) = (db.another_instance().await, Vec::new());
    for _ in 0..30 {
        statuses.push(status(&second, &completed()).await);
        tokio::time::sleep(SECOND / 20).await;
    }
    assert_eq!(statuses, [200; 30]);
    assert!(db.count("effects").await < 3000, "the first had finished");
}
