//! Opening, migrating, and what is particular to each database.

use std::{future::pending, time::Duration};

use futures_util::future::join_all;
use novex::{Inbox, Job, Receiver, Verifier, Worker};
use sqlx::{
    AssertSqlSafe,
    postgres::PgPoolOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use testkit::{
    fluxis::{self as fx, completed},
    nexiuz as nx,
    novex::{SECRET, charge_paid},
};
use webhook_core::inbox::{InboxError, State, Stored};

use crate::support::{Db, Seen, accepted, effect, empty_postgres_schema};

on_both! {
    instances_that_start_together_migrate_once,
    a_newer_schema_is_refused,
    rows_of_format_1_keep_their_meaning,
    the_exported_schema_opens,
    no_commit_by_the_deadline_is_503,
}

const DROP_TABLES: &str = "DROP TABLE webhook_inbox; DROP TABLE webhook_inbox_version";

async fn store_one(inbox: &Inbox) -> Stored {
    accepted(&Receiver::new(Verifier::new(SECRET).unwrap(), inbox), charge_paid().signed(SECRET))
        .await
}

async fn instances_that_start_together_migrate_once(db: Db) {
    db.run(DROP_TABLES).await;
    for inbox in join_all((0..6).map(|_| db.another_instance())).await {
        store_one(&inbox).await;
    }
    assert_eq!(db.entries().await.len(), 6);
}

async fn a_newer_schema_is_refused(db: Db) {
    db.run("INSERT INTO webhook_inbox_version VALUES (2)").await;
    assert!(matches!(
        Inbox::open(&db.url).await,
        Err(InboxError::NewerSchema { found: 2, known: 1 })
    ));
}

/// Written as literals, so that a change to a key or to a rank fails here.
async fn rows_of_format_1_keep_their_meaning(db: Db) {
    db.run(
        "INSERT INTO webhook_inbox (provider, source, event_key, origin, resource, received_at, state, stage, stage_rank, finished_at)
        VALUES ('novex', 'novex', 'evt_1', 'webhook', 'ch_1', 1, 'done', 'disputed', 5068933788539387909, 1),
            ('fluxis', 'fluxis', 'r1:underpaid', 'polled', 'r1', 1, 'done', 'underpaid', 5, 1),
            ('nexiuz', 'nexiuz', 'msg_1', 'webhook', 'pix_1', 1, 'done', 'settled', 2, 1)",
    )
    .await;
    assert_eq!(db.deliver(&charge_paid().set("id", "evt_1")).await, Stored::Duplicate);
    assert_eq!(db.deliver(&fx::underpaid().resource("r1")).await, Stored::Duplicate);
    assert_eq!(db.deliver(&nx::pix_settled().delivery_id("msg_1")).await, Stored::Duplicate);

    for time in ["2026-08-07T17:35:02Z", "2026-08-07T17:35:03Z"] {
        db.deliver(&charge_paid().resource("ch_1").at(time.parse().unwrap())).await;
    }
    db.deliver(&fx::processing().resource("r1")).await;
    db.deliver(&fx::completed().resource("r1")).await;
    db.deliver(&nx::pix_expired().resource("pix_1")).await;
    let seen = Seen::default();
    db.noting::<novex::Novex>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    db.noting::<fluxis::Fluxis>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    db.noting::<nexiuz::Nexiuz>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    assert_eq!(seen.all(), ["charge.paid after disputed", "charge.paid", "completed"]);
}

async fn the_exported_schema_opens(db: Db) {
    db.run(DROP_TABLES).await;
    db.run(&if db.is_sqlite() { Inbox::sqlite_schema() } else { Inbox::postgres_schema() }).await;
    assert_eq!(store_one(&db.another_instance().await).await, Stored::New);
}

async fn no_commit_by_the_deadline_is_503(db: Db) {
    let (event, receiver) = (completed(), db.receiver::<fluxis::Fluxis>());
    let delivery = event.signed(testkit::fluxis::SECRET);
    let blocker = match db.inbox.sqlite_pool() {
        Some(pool) => (pool.begin_with("BEGIN IMMEDIATE").await.ok(), None),
        None => (
            None,
            db.inbox
                .postgres_pool()
                .unwrap()
                .begin_with("BEGIN; LOCK TABLE webhook_inbox")
                .await
                .ok(),
        ),
    };
    assert_eq!(receiver.receive(&delivery.headers, delivery.body.as_bytes()).await.status(), 503);
    drop(blocker);
    assert_eq!(
        db.deliver(&event).await,
        Stored::Duplicate,
        "the write went on, and the retry finds it"
    );
}

#[tokio::test]
async fn a_database_that_cannot_keep_events_is_refused() {
    for url in ["sqlite::memory:", "sqlite://x?mode=memory"] {
        assert!(matches!(Inbox::open(url).await, Err(InboxError::NotDurable)), "{url}");
    }
    let error = Inbox::open("sqlite:///no/such/folder/inbox.db").await.unwrap_err();
    assert!(error.to_string().contains("/no/such/folder/inbox.db"), "{error}");
    let error = Inbox::open("mysql://user:hunter2@127.0.0.1/db").await.unwrap_err();
    assert!(
        matches!(error, InboxError::UnsupportedUrl)
            && !format!("{error} {error:?}").contains("hunter2")
    );
}

#[tokio::test]
async fn a_sqlite_handler_can_use_savepoints() {
    let db = Db::sqlite().await;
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

#[tokio::test]
async fn writes_after_sqlite_has_rolled_back_do_not_commit() {
    let db = Db::sqlite().await;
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

#[tokio::test]
async fn a_sqlite_transaction_may_outlast_the_lease_if_its_limit_allows() {
    const LEASE: Duration = Duration::from_millis(500);
    let db = Db::sqlite().await;
    db.deliver(&charge_paid()).await;
    let worker =
        db.worker().lease(LEASE).sqlite_transaction_limit(20 * LEASE).handle(async |job: Job| {
            effect(&job, true, &format!("attempt {}", job.attempt)).await?;
            tokio::time::sleep(2 * LEASE).await;
            Ok(())
        });
    crate::support::bounded(async { worker.run_until_idle().await.unwrap() }).await;
    assert_eq!(db.effects().await, ["attempt 1"]);
}

#[tokio::test]
#[ignore = "needs TEST_POSTGRES_URL"]
async fn a_timed_out_postgres_handler_gives_up_its_locks() {
    let db = Db::postgres().await;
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

#[tokio::test]
#[ignore = "needs TEST_POSTGRES_URL"]
async fn postgres_does_not_wait_long_for_the_commit_of_an_event_marked_done() {
    let db = Db::postgres().await;
    db.run(
        "CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO effects VALUES (current_setting('idle_in_transaction_session_timeout')); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER spy AFTER UPDATE ON webhook_inbox INITIALLY DEFERRED
            FOR EACH ROW WHEN (OLD.state = 'running') EXECUTE FUNCTION spy()",
    )
    .await;
    db.deliver(&charge_paid()).await;
    db.worker()
        .handle(async |job: Job| effect(&job, false, "paid").await)
        .run_until_idle()
        .await
        .unwrap();
    assert_eq!(db.effects().await, ["5s", "paid"]);
}

#[tokio::test]
async fn a_new_sqlite_file_can_be_opened_by_several_at_once() {
    let directory = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}", directory.path().join("inbox.db").display());
    for inbox in join_all((0..8).map(|_| Inbox::open(&url))).await {
        assert_eq!(store_one(&inbox.unwrap()).await, Stored::New);
    }
}

#[tokio::test]
async fn sqlite_acknowledges_durably_whatever_the_pool() {
    for (journal, expected) in [(None, "2 wal"), (Some(SqliteJournalMode::Off), "3 delete")] {
        let directory = tempfile::tempdir().unwrap();
        let options = SqliteConnectOptions::new()
            .filename(directory.path().join("app.db"))
            .create_if_missing(true);
        let options = journal
            .into_iter()
            .fold(options.synchronous(SqliteSynchronous::Off), SqliteConnectOptions::journal_mode);
        let options = options.pragma("trusted_schema", "ON");
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await.unwrap();
        let inbox = Inbox::from_sqlite(pool.clone()).await.unwrap();
        // The trigger runs on the connection that acknowledges.
        let spy = "CREATE TABLE seen (settings); CREATE TRIGGER spy AFTER INSERT ON webhook_inbox BEGIN
            INSERT INTO seen SELECT synchronous || ' ' || journal_mode FROM pragma_synchronous, pragma_journal_mode; END";
        sqlx::raw_sql(spy).execute(&pool).await.unwrap();

        let mut whole_pool = pool.acquire().await.unwrap();
        store_one(&inbox).await;
        let settings: String = sqlx::query_scalar("SELECT settings FROM seen")
            .fetch_one(&mut *whole_pool)
            .await
            .unwrap();
        assert_eq!(settings, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sqlite_transaction_that_is_held_too_long_is_rolled_back() {
    const ENDLESS_WRITE: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) INSERT INTO effects SELECT i FROM n WHERE i < 0";
    let (db, seen) = (Db::sqlite().await, Seen::default());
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

#[tokio::test(flavor = "multi_thread")]
async fn on_sqlite_an_acknowledgement_goes_ahead_of_queued_handlers() {
    let (db, seen) = (Db::sqlite().await, Seen::default());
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

#[tokio::test]
#[ignore = "needs TEST_POSTGRES_URL"]
async fn postgres_acknowledges_durably_in_the_pools_schema_whatever_the_pool() {
    let (url, schema) = empty_postgres_schema().await;
    let settings = format!("SET search_path = {schema}");
    let pool = PgPoolOptions::new().max_connections(1).after_connect(move |connection, _| {
        let settings = sqlx::raw_sql(AssertSqlSafe(settings.clone()));
        Box::pin(async move { settings.execute(connection).await.map(drop) })
    });
    let pool = pool.connect(&format!("{url}?options=-csynchronous_commit%3Doff")).await.unwrap();
    let inbox = Inbox::from_postgres(pool.clone()).await.unwrap();
    let spy = "ALTER TABLE webhook_inbox ADD COLUMN setting TEXT DEFAULT current_setting('synchronous_commit')";
    sqlx::raw_sql(spy).execute(&pool).await.unwrap();

    let mut whole_pool = pool.acquire().await.unwrap();
    store_one(&inbox).await;
    Worker::new(&inbox).handle(async |_: Job| Ok(())).run_until_idle().await.unwrap();
    let row: (String, String) = sqlx::query_as("SELECT setting, state FROM webhook_inbox")
        .fetch_one(&mut *whole_pool)
        .await
        .unwrap();
    assert_eq!(row, ("on".into(), "done".into()));
}

#[tokio::test]
#[ignore = "needs TEST_POSTGRES_URL"]
async fn postgres_connections_that_were_cut_are_reopened_unnoticed() {
    let db = Db::postgres().await;
    db.deliver(&charge_paid()).await;
    assert_eq!(db.states().await, [State::Waiting]);
    db.run(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
        WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()",
    )
    .await;
    assert_eq!(db.deliver(&charge_paid()).await, Stored::New);
    assert_eq!(db.states().await, [State::Waiting; 2]);
}

#[tokio::test]
#[ignore = "needs TEST_POSTGRES_URL"]
async fn a_swallowed_postgres_error_does_not_mark_the_event_done() {
    let db = Db::postgres().await;
    db.deliver(&charge_paid()).await;
    let worker = db.worker().handle(async |job: Job| {
        effect(&job, false, "lost").await?;
        let _swallowed = sqlx::query("SELECT 1 / 0").execute(&mut *job.postgres().await?).await;
        Ok(())
    });
    worker.run_until_idle().await.unwrap();
    assert_eq!((db.effects().await, db.states().await), (vec![], vec![State::Waiting]));
}
