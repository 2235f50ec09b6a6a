//! The step itself: nothing is lost by it, however it is run or cut off.

use std::time::Duration;

use testkit::{fluxis as fx, nexiuz as nx, novex::charge_paid};
use webhook_core::inbox::{
    Entry, Inbox, Origin, Reason,
    State::{Dead, Discarded, Done, Held, Running, Superseded, Waiting},
    Stored,
};

use super::{assert_its_work_finishes_once, load_format_1};
use crate::support::{Database, Db, Seen, runtime};

on_all! {
    format_1_opens_whole_and_its_work_finishes_once,
    the_exported_step_gives_the_same,
    a_payment_after_a_refund_of_format_1_is_late,
    rows_of_format_1_keep_their_meaning,
    a_migration_that_fails_at_its_end_leaves_a_database_that_opens,
    a_migration_that_is_killed_leaves_a_database_that_opens,
}

/// The columns that both formats have, as one text for each event.
async fn contents(database: &Database) -> Vec<String> {
    let body = if database.is_sqlite() { "hex(body)" } else { "encode(body, 'hex')" };
    database
        .texts(&format!(
            "SELECT concat_ws(' ', id, provider, source, event_key, resource, reference, received_at, {body})
            FROM webhook_inbox ORDER BY id"
        ))
        .await
}

/// Loads the dump, does `first`, and then opens the inbox and checks all of it.
async fn assert_whole_after(database: Database, first: impl AsyncFnOnce(&Database)) {
    load_format_1(&database).await;
    let before = contents(&database).await;
    first(&database).await;
    let db = Db::open(database).await;
    assert_eq!(contents(&db).await, before);
    assert_states(&db.entries().await);

    let stats = db.inbox.stats().await.unwrap();
    let counts: Vec<_> = stats
        .iter()
        .map(|it| {
            (
                &*it.source,
                [it.waiting + it.running, it.done, it.superseded, it.dead, it.held, it.discarded],
            )
        })
        .collect();
    assert_eq!(
        counts,
        [
            ("fluxis", [1, 2, 0, 0, 1, 0]),
            ("nexiuz", [1, 1, 0, 0, 1, 0]),
            ("novex", [10, 4, 1, 5, 0, 1])
        ]
    );

    assert_its_work_finishes_once(&db).await;
    for key in ["purged", "paid", "failed", "discarded"] {
        assert_eq!(db.deliver(&charge_paid().set("id", key)).await, Stored::Duplicate);
    }
    db.deliver(&charge_paid().set("id", "after")).await;
    assert_eq!(db.entries().await.last().unwrap().key, "after", "numbers go on rising");
}

fn assert_states(entries: &[Entry]) {
    assert_eq!(entries.len(), 28);
    for entry in entries {
        let expected = match &*entry.key {
            "purged" | "paid" | "refunded" | "pix_done" | "polled:completed"
            | "done_with_lease" => (Done, None),
            "superseded" => (Superseded, None),
            "discarded" => (Discarded, entry.reason),
            "failed" | "gave_up" => (Dead, Some(Reason::Failed)),
            "unparsable" => (Dead, Some(Reason::Unparsable)),
            "crashed" => (Dead, Some(Reason::Crashed)),
            "deferred_too_long" => (Dead, Some(Reason::DeferredTooLong)),
            "test_event" => (Held, Some(Reason::TestEvent)),
            key if key.contains('@') => (Held, Some(Reason::PossibleDuplicate)),
            key if key.starts_with("sha256:") => (Done, None),
            // Its lease has run out, so it may have been taken back already.
            "running" if entry.state == Running => (Running, None),
            _ => (Waiting, None),
        };
        assert_eq!((entry.state, entry.reason), expected, "{}", entry.key);
        assert_eq!(entry.origin == Origin::Polled, entry.key == "polled:completed");
    }
    let retrying = entries.iter().find(|entry| entry.key == "retrying").unwrap();
    assert_eq!(
        (retrying.attempts, retrying.last_error.as_deref()),
        (1, Some("the ledger is closed"))
    );
    assert!(retrying.due_at.unwrap() > "2100-01-01T00:00:00Z".parse().unwrap());
}

async fn format_1_opens_whole_and_its_work_finishes_once(database: Database) {
    assert_whole_after(database, async |_| {}).await;
}

async fn the_exported_step_gives_the_same(database: Database) {
    assert_whole_after(database, async |database| {
        let step = match database.is_sqlite() {
            true => Inbox::sqlite_schema_from(1),
            false => Inbox::postgres_schema_from(1),
        };
        database.run(&step).await;
        assert_eq!(database.count("webhook_inbox_version WHERE version = 2").await, 1);
    })
    .await;
}

async fn a_migration_that_fails_at_its_end_leaves_a_database_that_opens(database: Database) {
    assert_whole_after(database, async |database| {
        database.refuse("INSERT ON webhook_inbox_version", "true").await;
        let error = Inbox::open(&database.url).await.unwrap_err();
        assert!(error.to_string().contains("refused"), "{error}");
        database.stop_refusing().await;
    })
    .await;
}

async fn a_migration_that_is_killed_leaves_a_database_that_opens(database: Database) {
    load_format_1(&database).await;
    database.fill_with("history", 20_000, "'done', 1, NULL, 1").await;
    // Each process lives twice as long as the last, so one dies in the latter half of the work.
    let mut life = Duration::from_millis(5);
    loop {
        let url = database.url.clone();
        let open = async move {
            tokio::time::timeout(life, Inbox::open(&url)).await.map(|it| it.map(drop))
        };
        match tokio::task::spawn_blocking(|| runtime().block_on(open)).await.unwrap() {
            Ok(opened) => break opened.unwrap(),
            Err(_killed) => life *= 2,
        }
    }
    assert!(life > Duration::from_millis(5), "none was killed");
    let db = Db::open(database).await;
    let stats = db.inbox.stats().await.unwrap();
    assert_eq!(stats.iter().find(|it| it.source == "history").unwrap().done, 20_000);
    assert_its_work_finishes_once(&db).await;
}

async fn a_payment_after_a_refund_of_format_1_is_late(database: Database) {
    load_format_1(&database).await;
    let (db, seen) = (Db::open(database).await, Seen::default());
    db.noting::<novex::Novex>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    let mut late: Vec<_> = seen.all().into_iter().filter(|it| it.contains(" after ")).collect();
    late.sort();
    assert_eq!(late, ["charge.authorized after paid", "charge.paid after refunded"]);
}

/// Written as literals, so that a change to a key or to a rank fails here.
async fn rows_of_format_1_keep_their_meaning(database: Database) {
    load_format_1(&database).await;
    database.run(
        "DELETE FROM webhook_inbox;
        INSERT INTO webhook_inbox (provider, source, event_key, origin, resource, received_at, state, stage, stage_rank, finished_at)
        VALUES ('novex', 'novex', 'evt_1', 'webhook', 'ch_1', 1, 'done', 'refunded', 5068933788539387910, 1),
            ('fluxis', 'fluxis', 'r1:underpaid', 'polled', 'r1', 1, 'done', 'underpaid', 5, 1),
            ('nexiuz', 'nexiuz', 'msg_1', 'webhook', 'pix_1', 1, 'done', 'settled', 2, 1)",
    )
    .await;
    let db = Db::open(database).await;
    assert_eq!(db.deliver(&charge_paid().set("id", "evt_1")).await, Stored::Duplicate);
    assert_eq!(db.deliver(&fx::underpaid().resource("r1")).await, Stored::Duplicate);
    assert_eq!(db.deliver(&nx::pix_settled().delivery_id("msg_1")).await, Stored::Duplicate);

    for time in ["2026-08-07T17:35:02Z", "2026-08-07T17:35:03Z"] {
        db.deliver(&charge_paid().resource("ch_1").at(time.parse().unwrap())).await;
    }
    db.deliver(&fx::processing().resource("r1")).await;
    db.deliver(&fx::completed().resource("r1")).await;
    db.deliver(&nx::pix_expired().set("environment", "LIVE").resource("pix_1")).await;
    let seen = Seen::default();
    db.noting::<novex::Novex>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    db.noting::<fluxis::Fluxis>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    db.noting::<nexiuz::Nexiuz>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    assert_eq!(seen.all(), ["charge.paid after refunded", "charge.paid", "completed"]);
}
