use testkit::novex::charge_paid;
use webhook_core::inbox::{EntryId, Filter, Inbox, InboxError, Reason};

use crate::{
    fail_all,
    support::{Database, Db, HOUR},
};

on_all!(
    failures_group_by_cause,
    filters_take_their_text_literally,
    activity_counts_each_period,
    activity_estimates_a_flood
);

async fn ids(db: &Db, filter: Filter) -> Vec<i64> {
    db.inbox.list(filter).await.unwrap().iter().map(|event| event.id.0).collect()
}

async fn failures_group_by_cause(db: Db) {
    assert_eq!(db.inbox.failures(10).await.unwrap(), []);
    for (source, reference) in [("a", "XK-PQ"), ("a", "7"), ("b", "ZZ-1000")] {
        db.deliver_from(source, &charge_paid().reference(reference)).await;
    }
    fail_all(&db, |it| {
        format!("no order {:?} for {} (trace {})", it.reference, it.id, it.idempotency_key())
    })
    .await;
    db.deliver(&charge_paid()).await;
    fail_all(&db, |_| "the ledger is closed".into()).await;
    db.deliver(&testkit::nexiuz::pix_settled().set("environment", "TEST")).await;

    let failures = db.inbox.failures(10).await.unwrap();
    let groups: Vec<_> =
        failures.iter().map(|it| (it.reason, it.count, it.sources, it.latest.id.0)).collect();
    assert_eq!(
        groups,
        [(Reason::GaveUp, 3, 2, 3), (Reason::TestEvent, 1, 1, 5), (Reason::GaveUp, 1, 1, 4)]
    );
    assert_eq!(ids(&db, Filter::default().failed_like(EntryId(2))).await, [1, 2, 3]);
    assert_eq!(db.inbox.failures(1).await.unwrap(), failures[..1]);
}

async fn filters_take_their_text_literally(db: Db) {
    for reference in ["100% Sure!", "1000 sure", "a_b", "axb"] {
        db.deliver(&charge_paid().reference(reference)).await;
    }
    fail_all(&db, |payment| payment.reference.clone().unwrap()).await;
    for (text, found) in
        [("0% sure!", &[1][..]), ("SURE", &[1, 2]), ("a_b", &[3]), ("\0", &[]), ("\\", &[])]
    {
        assert_eq!(ids(&db, Filter::default().error_containing(text)).await, found, "{text}");
    }
    let paid = Filter::default().event_type("charge.paid").newest_first();
    assert_eq!(ids(&db, paid.after(EntryId(4)).limit(2)).await, [3, 2]);
    assert_eq!(ids(&db, Filter::default().event_type("charge")).await, [0; 0]);
}

/// Has the events arrive at `time`, in hours from the start of this hour.
async fn arrive_at(db: &Db, time: &str) -> i64 {
    let hour = db.inbox.activity(HOUR, 1).await.unwrap().periods[0].start.as_millisecond();
    db.run(&format!("UPDATE webhook_inbox SET received_at = {hour} + 3600000 * ({time})")).await;
    hour
}

/// Events and failures in the three hours before `hour`, even if another has begun meanwhile.
async fn hours_before(db: &Db, hour: i64) -> (Vec<(u64, u64)>, bool) {
    let activity = db.inbox.activity(HOUR, 5).await.unwrap();
    let wanted = activity
        .periods
        .iter()
        .filter(|it| (hour - 3 * 3_600_000..hour).contains(&it.start.as_millisecond()));
    (wanted.map(|it| (it.events, it.failures)).collect(), activity.is_estimate)
}

async fn activity_counts_each_period(db: Db) {
    db.fill("novex", 10).await;
    db.run("DELETE FROM webhook_inbox WHERE id = 8; UPDATE webhook_inbox SET state = 'dead', reason = 'failed' WHERE id IN (1, 3)").await;
    let hour = arrive_at(&db, "CASE WHEN id < 3 THEN -9 WHEN id < 7 THEN -3 ELSE -1 END").await;
    assert_eq!(hours_before(&db, hour).await, (vec![(4, 1), (0, 0), (3, 0)], false));
}

async fn activity_estimates_a_flood(db: Db) {
    db.fill("novex", 10).await;
    db.run("UPDATE webhook_inbox SET id = 50000 WHERE id = 10").await;
    let hour = arrive_at(
        &db,
        "CASE WHEN id < 3 THEN -9 WHEN id < 7 THEN -3 WHEN id < 9 THEN -2 ELSE 0 END",
    )
    .await;
    assert_eq!(hours_before(&db, hour).await, (vec![(4, 0), (2, 0), (0, 0)], true));
}

#[tokio::test]
async fn opening_what_exists_leaves_the_journal_alone() {
    let database = Database::sqlite();
    database.run(&Inbox::sqlite_schema()).await;
    let inbox = Inbox::options().existing().open(&database.url).await.unwrap();
    assert!(matches!(inbox.get(EntryId(1)).await, Err(InboxError::NotFound(_))));
    inbox.close().await.unwrap();
    assert_eq!(database.texts("PRAGMA journal_mode").await, ["delete"]);
}
