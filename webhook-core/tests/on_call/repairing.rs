use testkit::{
    nexiuz::pix_settled,
    novex::{charge_paid, charge_refunded},
};
use webhook_core::inbox::{EntryId, Filter, InboxError, Payment, Repair, Retention, State};

use crate::{
    fail_all, fill_dead,
    support::{Db, Seen},
};

on_all!(
    a_replay_goes_in_audited_batches,
    a_replay_keeps_each_payments_order,
    a_discard_takes_later_events_first,
    only_what_was_previewed_changes,
    a_broad_filter_spares_waiting_events,
    one_wrong_id_stops_all,
    nothing_happens_that_cannot_be_audited,
    the_trail_says_who_did_what_until_it_is_purged,
);

async fn a_replay_goes_in_audited_batches(db: Db) {
    fill_dead(&db, 1200).await;
    let preview = db.inbox.preview(Repair::Replay, Filter::default()).await.unwrap();
    assert_eq!((preview.count(), preview.sample.len(), preview.shares[0].count), (1200, 10, 1200));
    assert_eq!(db.count("webhook_inbox WHERE state = 'dead'").await, 1200);

    let mut progress = Vec::new();
    let changed =
        db.inbox.acting_as("ana").apply(&preview, |seen| progress.push(seen)).await.unwrap();
    assert_eq!((changed, progress), (1200, vec![500, 1000, 1200]));
    assert_eq!(db.count("webhook_inbox WHERE state = 'new'").await, 1200);
    let trail = db.inbox.audit_trail(10).await.unwrap();
    let batches: Vec<_> =
        trail.iter().map(|it| (&*it.actor, &*it.action, it.event.unwrap().0, it.events)).collect();
    assert_eq!(
        batches,
        [("ana", "replay", 1001, 200), ("ana", "replay", 501, 500), ("ana", "replay", 1, 500)]
    );
}

async fn a_replay_keeps_each_payments_order(db: Db) {
    db.deliver(&charge_paid().resource("ch_1")).await;
    fail_all(&db, |_| "a bug".into()).await;
    fill_dead(&db, 500).await;
    db.run("UPDATE webhook_inbox SET source = 'unserved' WHERE source = 'dead'").await;
    db.deliver(&charge_refunded().resource("ch_1")).await;
    fail_all(&db, |_| "a bug".into()).await;

    let (seen, preview) =
        (Seen::default(), db.inbox.preview(Repair::Replay, Filter::default()).await.unwrap());
    let worker = db.worker().sources(["novex"]).on_payment_with(
        seen.clone(),
        async |seen, payment: Payment| {
            seen.note(payment.change);
            Ok(())
        },
    );
    // Whatever one batch sets free runs before the next.
    let runtime = tokio::runtime::Handle::current();
    let drain =
        |_| tokio::task::block_in_place(|| runtime.block_on(worker.run_until_idle()).unwrap());
    db.inbox.apply(&preview, drain).await.unwrap();
    assert_eq!(seen.all(), ["paid", "reversed"]);
}

async fn a_discard_takes_later_events_first(db: Db) {
    db.fill("novex", 501).await;
    db.run("UPDATE webhook_inbox SET resource = 'ch_1'").await;
    db.refuse("UPDATE ON webhook_inbox", "OLD.id = 1").await;
    let preview =
        db.inbox.preview(Repair::Discard, Filter::default().state(State::Waiting)).await.unwrap();
    assert!(db.inbox.apply(&preview, |_| {}).await.is_err());
    assert_eq!(db.states().await, [vec![State::Waiting; 500], vec![State::Discarded]].concat());
}

async fn only_what_was_previewed_changes(db: Db) {
    db.fill("novex", 3).await;
    db.run("UPDATE webhook_inbox SET state = 'dead', reason = 'failed' WHERE id > 1").await;
    let preview =
        db.inbox.preview(Repair::Discard, Filter::default().state(State::Dead)).await.unwrap();
    db.run("UPDATE webhook_inbox SET state = 'dead', reason = 'failed' WHERE id = 1").await;
    db.inbox.replay(EntryId(2)).await.unwrap();
    assert_eq!(db.inbox.apply(&preview, |_| {}).await.unwrap(), 1);
    assert_eq!(db.states().await, [State::Dead, State::Waiting, State::Discarded]);
}

async fn a_broad_filter_spares_waiting_events(db: Db) {
    db.deliver(&pix_settled()).await;
    db.deliver(&pix_settled().set("environment", "TEST")).await;
    let count = async |repair| {
        db.inbox.preview(repair, Filter::default().source("nexiuz")).await.unwrap().count()
    };
    assert_eq!(
        [count(Repair::Discard).await, count(Repair::Release).await, count(Repair::Replay).await],
        [1, 1, 0]
    );
}

async fn one_wrong_id_stops_all(db: Db) {
    db.deliver(&pix_settled().set("environment", "TEST")).await;
    db.deliver(&pix_settled()).await;
    let release = async |ids: [i64; 2]| {
        db.inbox.preview(Repair::Release, Filter::default().ids(ids.map(EntryId))).await
    };
    assert!(matches!(release([1, 2]).await, Err(InboxError::WrongState { id: EntryId(2), .. })));
    assert!(matches!(release([1, 9]).await, Err(InboxError::NotFound(EntryId(9)))));
    assert_eq!(release([1, 1]).await.unwrap().count(), 1);
}

async fn nothing_happens_that_cannot_be_audited(db: Db) {
    fill_dead(&db, 1).await;
    db.refuse("INSERT ON webhook_audit", "true").await;
    assert!(db.inbox.discard(EntryId(1)).await.is_err());
    assert!(db.inbox.reveal(EntryId(1)).await.is_err());
    assert_eq!(db.states().await, [State::Dead]);
}

async fn the_trail_says_who_did_what_until_it_is_purged(db: Db) {
    db.deliver(&charge_paid()).await;
    let ana = db.inbox.acting_as("ana");
    ana.pause("novex").await.unwrap();
    ana.reveal(EntryId(1)).await.unwrap();
    db.inbox.discard(EntryId(1)).await.unwrap();
    ana.replay(EntryId(1)).await.unwrap_err();
    let trail = async || {
        let trail = db.inbox.audit_trail(10).await.unwrap().into_iter();
        let mut trail: Vec<_> =
            trail.map(|it| format!("{} {} {}", it.actor, it.action, it.source.unwrap())).collect();
        trail.sort();
        trail
    };
    assert_eq!(trail().await, ["ana pause novex", "ana reveal novex", "application discard novex"]);
    assert_eq!(db.inbox.story(EntryId(1)).await.unwrap().audit.len(), 2);

    db.run("UPDATE webhook_audit SET made_at = 1 WHERE actor = 'ana'").await;
    db.inbox.purge(Retention::default()).await.unwrap();
    assert_eq!(trail().await, ["application discard novex"]);
}
