//! What was acknowledged is in the file, and on the disk.

use novex::Inbox;
use sqlx::{
    SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use testkit::{fluxis::completed, novex::charge_paid};

use crate::support::{Database, Db, Log, SECOND, deliver, recording, status, until, within};

#[tokio::test]
async fn sqlite_acknowledges_durably_whatever_the_pool() {
    for (journal, expected) in [(None, "2 wal 1"), (Some(SqliteJournalMode::Off), "3 delete 1")] {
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
        let spy =
            "CREATE TABLE seen (settings); CREATE TRIGGER spy AFTER INSERT ON webhook_inbox BEGIN
            INSERT INTO seen SELECT synchronous || ' ' || journal_mode || ' ' || fullfsync
            FROM pragma_synchronous, pragma_journal_mode, pragma_fullfsync; END";
        sqlx::raw_sql(spy).execute(&pool).await.unwrap();

        let mut whole_pool = pool.acquire().await.unwrap();
        deliver(&inbox, &charge_paid()).await;
        let settings: String = sqlx::query_scalar("SELECT settings FROM seen")
            .fetch_one(&mut *whole_pool)
            .await
            .unwrap();
        assert_eq!(settings, expected);
    }
}

/// In a shared cache, the application's `synchronous` would override the inbox's. No pragma shows
/// that, but only there does a reader keep a writer out.
#[tokio::test]
async fn acknowledgements_share_no_cache_with_the_application() {
    let database = Database::sqlite();
    let url = format!("{}?mode=rwc&cache=shared", database.url);
    let pool = SqlitePool::connect(&url).await.unwrap();
    let inboxes =
        [Inbox::open(&url).await.unwrap(), Inbox::from_sqlite(pool.clone()).await.unwrap()];
    let mut reader = pool.begin().await.unwrap();
    sqlx::query("SELECT * FROM webhook_inbox").execute(&mut *reader).await.unwrap();
    for inbox in &inboxes {
        assert_eq!(status(inbox, &completed()).await, 200);
    }
}

async fn with_50_events() -> Db {
    let db = Db::sqlite().await;
    for _ in 0..50 {
        db.deliver(&charge_paid()).await;
    }
    db
}

/// As a backup that takes the file and leaves the log.
async fn events_in_a_copy_of(database: &Database) -> usize {
    let copy = Database::sqlite();
    std::fs::copy(database.name(), copy.name()).unwrap();
    copy.try_run("SELECT event_key FROM webhook_inbox").await.map_or(0, |keys| keys.len())
}

#[tokio::test]
async fn the_file_alone_is_whole_after_close() {
    let db = with_50_events().await;
    // With this open, the inbox's is not the last connection, which SQLite would checkpoint.
    let mut application = db.session().await;
    application.run("SELECT * FROM effects").await;
    db.inbox.close().await.unwrap();
    assert_eq!(events_in_a_copy_of(&db).await, 50);
}

#[tokio::test]
async fn the_file_alone_is_whole_after_the_last_clone_is_dropped() {
    let Db { inbox, database } = with_50_events().await;
    let mut application = database.session().await;
    application.run("SELECT * FROM effects").await;
    drop(inbox);
    let is_whole = async || events_in_a_copy_of(&database).await == 50;
    within(5 * SECOND, "the log is checkpointed", until(is_whole)).await;
}

#[cfg(unix)]
fn delete_files(database: &Database) {
    for suffix in ["", "-wal", "-shm"] {
        std::fs::remove_file(format!("{}{suffix}", database.name())).unwrap();
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_deleted_file_is_503_and_an_error() {
    let (log, db) = (Log::capture(), Db::sqlite().await);
    db.deliver(&charge_paid()).await;
    delete_files(&db);
    for _ in 0..3 {
        assert_eq!(status(&db.inbox, &completed()).await, 503);
    }
    assert!(log.text().contains("ERROR"), "{}", log.text());
}

#[cfg(unix)]
#[tokio::test]
async fn a_worker_whose_file_is_deleted_stops_and_says_so() {
    let db = Db::sqlite().await;
    let worker = tokio::spawn(recording(&db.inbox).run());
    db.deliver(&charge_paid()).await;
    db.until_each_took_effect_once(1).await;
    delete_files(&db);
    assert!(within(20 * SECOND, "the worker stops", worker).await.unwrap().is_err());
}
