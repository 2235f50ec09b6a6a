//! Counting, listing, replaying, discarding and purging.

use std::time::Duration;

use novex::{HandlerError, Job};
use testkit::{nexiuz::pix_settled, novex as nv};
use webhook_core::inbox::{
    EntryId, Filter, InboxError, Retention,
    State::{Dead, Discarded, Done, Superseded, Waiting},
    Stored,
};

use crate::support::{Db, HOUR, Seen, recording};

on_all! {
    stats_count_each_source,
    lists_filter_and_page,
    a_dead_event_is_replayed_with_fresh_attempts,
    replay_parses_afresh_and_queues_under_the_resource,
    a_finished_event_is_replayed_only_by_force,
    only_an_unfinished_event_is_discarded,
    discarding_a_retrying_event_frees_its_resource,
    purging_never_forgets_what_settled_a_payment,
    purging_drops_bodies_first_and_keys_after_30_days_or_more,
}

/// Leaves one Novex event done, one superseded and one dead, and one Nexiuz event waiting.
async fn fill(db: &Db) -> [EntryId; 4] {
    db.deliver(&nv::charge_paid().set("id", "evt_1").resource("ch_1").reference("order-1")).await;
    db.deliver(&nv::charge_processing().resource("ch_1").reference("order-1")).await;
    db.deliver(&nv::charge_failed().resource("ch_2").reference("order-2")).await;
    db.deliver(&pix_settled()).await;
    let handler = async |job: Job| match job.event {
        novex::Event::ChargeFailed(_) => Err(HandlerError::give_up("no")),
        _ if job.attempt == 1 => Err("personal data".into()),
        _ => Ok(()),
    };
    db.worker().handle(handler).run_until_settled().await.unwrap();
    assert_eq!(db.states().await, [Done, Superseded, Dead, Waiting]);
    db.entries().await.iter().map(|entry| entry.id).collect::<Vec<_>>().try_into().unwrap()
}

async fn age_by_days(db: &Db, days: i64) {
    let shift = days * 24 * 3_600_000;
    db.run(&format!("UPDATE webhook_inbox SET received_at = received_at - {shift}, finished_at = finished_at - {shift}")).await;
}

async fn stats_count_each_source(db: Db) {
    fill(&db).await;
    let last_accepted_at = db.inbox.stats().await.unwrap()[1].last_accepted_at;
    assert_eq!(last_accepted_at, Some(db.entries().await[2].received_at));
    age_by_days(&db, 1).await;
    let [nexiuz, novex] = db.inbox.stats().await.unwrap().try_into().unwrap();
    assert_eq!(
        (&*nexiuz.source, nexiuz.waiting, nexiuz.oldest_waiting.unwrap().as_secs() / 3600),
        ("nexiuz", 1, 24)
    );
    assert_eq!(
        [novex.waiting, novex.running, novex.done, novex.superseded, novex.dead, novex.discarded],
        [0, 0, 1, 1, 1, 0]
    );
    assert_eq!(novex.oldest_waiting, None);
}

async fn lists_filter_and_page(db: Db) {
    let [done, superseded, dead, waiting] = fill(&db).await;
    let (all, now) = (Filter::default, novex::Timestamp::now());
    let cases = [
        (all().source("nexiuz"), vec![waiting]),
        (all().resource("ch_1"), vec![done, superseded]),
        (all().reference("order-2"), vec![dead]),
        (all().state(Waiting), vec![waiting]),
        (all().source("novex").state(Superseded), vec![superseded]),
        (all().since(now - HOUR).until(now + HOUR).after(done).limit(2), vec![superseded, dead]),
        (all().since(now + HOUR), vec![]),
        (all().until(now - HOUR), vec![]),
    ];
    for (filter, expected) in cases {
        let ids: Vec<_> =
            db.inbox.list(filter.clone()).await.unwrap().iter().map(|entry| entry.id).collect();
        assert_eq!(ids, expected, "{filter:?}");
    }
    assert!(matches!(db.inbox.get(EntryId(999)).await, Err(InboxError::NotFound(_))));
}

async fn a_dead_event_is_replayed_with_fresh_attempts(db: Db) {
    let [.., dead, _] = fill(&db).await;
    db.inbox.replay(dead).await.unwrap();
    db.worker().handle(async |_: Job| Ok(())).run_until_idle().await.unwrap();
    let entry = db.inbox.get(dead).await.unwrap();
    assert_eq!((entry.state, entry.attempts), (Done, 1));
}

async fn replay_parses_afresh_and_queues_under_the_resource(db: Db) {
    let seen = Seen::default();
    let worker = db.noting(&seen, |_: &Job| Ok(()));
    // As an earlier release that could not read it would have left it.
    db.deliver(&nv::charge_paid().resource("ch_1")).await;
    db.run("UPDATE webhook_inbox SET state = 'dead', reason = 'unparsable', event_type = NULL, resource = NULL, reference = NULL").await;
    db.deliver(&nv::charge_paid().set("data.amount", "still unreadable")).await;
    db.deliver(&nv::charge_refunded().resource("ch_1")).await;
    worker.run_until_idle().await.unwrap();

    for entry in db.inbox.list(Filter::default().state(Dead)).await.unwrap() {
        db.inbox.replay(entry.id).await.unwrap();
    }
    worker.run_until_idle().await.unwrap();
    assert_eq!(seen.all(), ["charge.refunded", "charge.paid after refunded"]);
    assert_eq!(
        (db.states().await, db.entries().await[0].resource.as_deref()),
        (vec![Done, Dead, Done], Some("ch_1"))
    );
}

async fn a_finished_event_is_replayed_only_by_force(db: Db) {
    let ([done, superseded, ..], seen) = (fill(&db).await, Seen::default());
    for id in [done, superseded] {
        assert!(matches!(db.inbox.replay(id).await, Err(InboxError::WrongState { .. })));
        db.inbox.force_replay(id).await.unwrap();
    }
    db.noting(&seen, |_: &Job| Ok(())).run_until_idle().await.unwrap();
    assert_eq!(seen.all(), ["charge.paid", "charge.processing after paid"]);
}

async fn only_an_unfinished_event_is_discarded(db: Db) {
    let [done, _, dead, waiting] = fill(&db).await;
    assert!(matches!(db.inbox.discard(done).await, Err(InboxError::WrongState { .. })));
    for id in [dead, waiting] {
        db.inbox.discard(id).await.unwrap();
    }
    assert_eq!(db.states().await, [Done, Superseded, Discarded, Discarded]);
}

async fn discarding_a_retrying_event_frees_its_resource(db: Db) {
    db.deliver(&nv::charge_paid().set("id", "failing").resource("ch_1")).await;
    db.deliver(&nv::charge_refunded().resource("ch_1")).await;
    let decide = |job: &Job| if job.key == "failing" { Err("no".into()) } else { Ok(()) };
    let worker = db.noting(&Seen::default(), decide);
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [Waiting, Waiting]);
    db.inbox.discard(db.entries().await[0].id).await.unwrap();
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [Discarded, Done]);
}

async fn purging_never_forgets_what_settled_a_payment(db: Db) {
    let fates = ["paid", "refunded", "chargeback", "refused", "disputed"]
        .map(|name| nv::Fixture::named(&format!("charge.{name}")).unwrap());
    for event in &fates {
        db.deliver(event).await;
    }
    db.deliver(&testkit::fluxis::underpaid()).await;
    db.deliver(&testkit::nexiuz::pix_expired().set("environment", "LIVE")).await;
    db.deliver(&nv::charge_processing()).await;
    recording(&db.inbox).run_until_idle().await.unwrap();
    age_by_days(&db, 1000).await;

    assert_eq!(db.inbox.purge(Retention::default()).await.unwrap().keys, 1);
    assert_eq!(db.states().await, [Done; 7]);
    assert_eq!(db.count("webhook_inbox WHERE body IS NOT NULL").await, 0);
    for event in &fates {
        assert_eq!(db.deliver(event).await, Stored::Duplicate);
    }
}

async fn purging_drops_bodies_first_and_keys_after_30_days_or_more(db: Db) {
    let [done, _, dead, waiting] = fill(&db).await;
    let purge = async |retention| {
        db.inbox.purge(retention).await.map(|purged| (purged.bodies, purged.keys)).unwrap()
    };
    let at_once = Retention { bodies: Duration::ZERO, keys: Duration::ZERO };
    assert_eq!(purge(Retention::default()).await, (0, 0));
    age_by_days(&db, 29).await;
    assert_eq!([purge(at_once).await, purge(at_once).await], [(2, 0), (0, 0)]);
    assert_eq!(
        (db.inbox.body(done).await.unwrap(), db.inbox.get(done).await.unwrap().last_error),
        (None, None)
    );
    assert!(db.inbox.force_replay(done).await.is_err());

    assert_eq!(db.deliver(&nv::charge_paid().set("id", "evt_1")).await, Stored::Duplicate);
    db.deliver(&nv::charge_authorized().resource("ch_1")).await;
    age_by_days(&db, 2).await;
    assert_eq!(
        purge(at_once).await,
        (0, 0),
        "the resource has a waiting event, which needs its stage"
    );
    db.worker().handle(async |_: Job| Ok(())).run_until_idle().await.unwrap();
    assert_eq!(purge(at_once).await, (1, 1));
    assert_eq!(db.states().await, [Done, Dead, Waiting, Superseded]);
    assert!(
        db.inbox.body(dead).await.unwrap().is_some()
            && db.inbox.body(waiting).await.unwrap().is_some()
    );
}
