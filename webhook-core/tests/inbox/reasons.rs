//! Why an event stopped, and what may be done with it then.

use novex::{HandlerError, Job, Timestamp};
use testkit::{fluxis as fx, nexiuz as nx, novex::charge_paid};
use webhook_core::inbox::{
    EntryId, Filter, InboxError, Reason,
    State::{Dead, Discarded, Done, Held, Waiting},
};

use crate::support::{Db, HOUR, SECOND, accepted, recording};

on_all! {
    each_reason_is_kept_and_can_be_filtered_by,
    replaying_every_dead_event_runs_no_held_one,
    a_held_event_is_released_or_discarded,
    a_deferral_can_carry_a_note,
}

/// Leaves a test event, an event with no id, and its possible duplicate. Gives the first and last.
async fn hold_two(db: &Db) -> [EntryId; 2] {
    let test_event = nx::pix_settled().set("environment", "TEST").signed(nx::SECRET);
    accepted(&db.receiver::<nexiuz::Nexiuz>().setting_aside_test_events(), test_event).await;
    let (without_id, now) = (fx::Fixture::unknown(), Timestamp::now());
    for time in [now - 9 * SECOND, now] {
        accepted(&db.receiver::<fluxis::Fluxis>(), without_id.signed_at(fx::SECRET, time)).await;
    }
    let entries = db.entries().await;
    [entries[0].id, entries[2].id]
}

async fn each_reason_is_kept_and_can_be_filtered_by(db: Db) {
    hold_two(&db).await;
    db.deliver(&charge_paid().set("data.amount", "a lot")).await;
    for key in ["fails", "gives_up", "defers", "recovers"] {
        db.deliver(&charge_paid().set("id", key)).await;
    }
    let handler = async |job: Job| match &*job.key {
        "gives_up" => Err(HandlerError::give_up("no")),
        "defers" => Err(HandlerError::defer(HOUR)),
        "recovers" if job.attempt == 2 => Ok(()),
        _ => Err("no".into()),
    };
    db.worker().max_attempts(2).max_deferrals(1).handle(handler).run_until_settled().await.unwrap();

    let entries = db.entries().await;
    assert_eq!(
        entries.iter().map(|entry| (entry.state, entry.reason)).collect::<Vec<_>>(),
        [
            (Held, Some(Reason::TestEvent)),
            (Waiting, None),
            (Held, Some(Reason::PossibleDuplicate)),
            (Dead, Some(Reason::Unparsable)),
            (Dead, Some(Reason::Failed)),
            (Dead, Some(Reason::GaveUp)),
            (Dead, Some(Reason::DeferredTooLong)),
            (Done, None),
        ]
    );
    for entry in entries {
        let Some(reason) = entry.reason else { continue };
        assert_eq!(db.inbox.list(Filter::default().reason(reason)).await.unwrap(), [entry]);
    }
    let stats = db.inbox.stats().await.unwrap();
    let counts: Vec<_> = stats.iter().map(|it| (&*it.source, it.held, it.dead)).collect();
    assert_eq!(counts, [("fluxis", 1, 0), ("nexiuz", 1, 0), ("novex", 0, 4)]);
}

async fn replaying_every_dead_event_runs_no_held_one(db: Db) {
    let held = hold_two(&db).await;
    db.deliver(&charge_paid()).await;
    let give_up = async |_: Job| Err(HandlerError::give_up("no"));
    db.worker().handle(give_up).run_until_idle().await.unwrap();

    for entry in db.inbox.list(Filter::default().state(Dead)).await.unwrap() {
        db.inbox.replay(entry.id).await.unwrap();
    }
    recording(&db.inbox).run_until_settled().await.unwrap();
    assert_eq!(db.states().await, [Held, Done, Held, Done]);
    assert_eq!(db.entries().await[3].reason, None);
    for id in held {
        for refusal in [db.inbox.replay(id).await, db.inbox.force_replay(id).await] {
            assert!(
                matches!(refusal, Err(InboxError::WrongState { state: Held, .. })),
                "{refusal:?}"
            );
        }
    }
}

async fn a_held_event_is_released_or_discarded(db: Db) {
    let [test_event, duplicate] = hold_two(&db).await;
    db.inbox.release(test_event).await.unwrap();
    db.inbox.discard(duplicate).await.unwrap();
    assert_eq!(db.states().await, [Waiting, Waiting, Discarded]);
    recording(&db.inbox).run_until_idle().await.unwrap();
    assert_eq!((db.states().await, db.count("effects").await), (vec![Done, Done, Discarded], 2));
    for id in [test_event, duplicate] {
        assert!(matches!(db.inbox.release(id).await, Err(InboxError::WrongState { .. })));
    }
}

async fn a_deferral_can_carry_a_note(db: Db) {
    db.deliver(&charge_paid()).await;
    let defer = async |_: Job| Err(HandlerError::defer(HOUR).note("the order is not saved yet"));
    db.worker().handle(defer).run_until_idle().await.unwrap();
    let entry = db.entry().await;
    assert_eq!(
        (entry.state, entry.attempts, entry.reason, entry.last_error.as_deref()),
        (Waiting, 0, None, Some("the order is not saved yet"))
    );
}
