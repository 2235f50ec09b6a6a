//! Creating the tables, and refusing a database that will not do.

use futures_util::future::join_all;
use testkit::novex::charge_paid;
use webhook_core::inbox::{Inbox, InboxError, Stored};

use crate::support::{Database, Db, deliver, recording};

on_all! {
    instances_that_start_together_migrate_once,
    a_newer_schema_is_refused,
    the_exported_schema_opens,
    the_table_refuses_a_row_in_no_valid_state,
    the_table_refuses_two_running_events_of_a_resource,
}

async fn instances_that_start_together_migrate_once(database: Database) {
    for inbox in join_all((0..6).map(|_| Inbox::open(&database.url))).await {
        assert_eq!(deliver(&inbox.unwrap(), &charge_paid()).await, Stored::New);
    }
    assert_eq!(database.count("webhook_inbox").await, 6);
}

async fn a_newer_schema_is_refused(db: Db) {
    db.run("INSERT INTO webhook_inbox_version (version) VALUES (3)").await;
    let opened = Inbox::open(&db.url).await;
    assert!(matches!(opened, Err(InboxError::NewerSchema { found: 3, known: 2 })), "{opened:?}");
}

async fn the_exported_schema_opens(database: Database) {
    let schema = if database.is_sqlite() { Inbox::sqlite_schema } else { Inbox::postgres_schema };
    database.run(&schema()).await;
    let db = Db::open(database).await;
    db.deliver(&charge_paid()).await;
    recording(&db.inbox).run_until_idle().await.unwrap();
    db.until_each_took_effect_once(1).await;
}

async fn the_table_refuses_a_row_in_no_valid_state(db: Db) {
    db.deliver(&charge_paid()).await;
    let changes = [
        "state = 'lost'",
        "state = 'waiting'",
        "state = 'running'",
        "state = 'done'",
        "state = 'dead'",
        "state = 'held'",
        "finished_at = 1",
        "lease_ends_at = 1",
    ];
    for change in changes {
        let error =
            db.try_run(&format!("UPDATE webhook_inbox SET {change}")).await.expect_err(change);
        assert!(error.as_database_error().unwrap().is_check_violation(), "{change}: {error}");
    }
}

async fn the_table_refuses_two_running_events_of_a_resource(db: Db) {
    for _ in 0..2 {
        db.deliver(&charge_paid().resource("ch_1")).await;
    }
    let start_both = "UPDATE webhook_inbox SET state = 'running', lease_ends_at = 1";
    let error = db.try_run(start_both).await.unwrap_err();
    assert!(error.as_database_error().unwrap().is_unique_violation(), "{error}");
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
