//! Each change comes once, whatever befalls its events.

use std::future::{pending, ready};

use novex::{Change, HandlerError, Novex, Payment};
use testkit::{fluxis as fx, nexiuz as nx};
use webhook_core::inbox::{Filter, ProblemKind, Reason, State};

use crate::{
    shop::{NOTHING, changes_in, charge, enter, shop},
    support::{Database, Db, SECOND, Seen, deliver, runtime, until},
};

on_all!(
    a_dead_payment_is_fulfilled_when_replayed_after_a_dispute,
    a_dead_payment_is_not_fulfilled_when_replayed_after_its_refund,
    a_refund_dated_before_a_dispute_reverses,
    a_dispute_dated_2090_hides_no_payment,
    a_dispute_makes_no_money_late_for_a_plain_handler,
    several_events_that_say_paid_make_one_change,
    two_instances_make_each_change_once,
    a_killed_handler_has_made_no_change,
    a_forced_replay_makes_no_change_again,
    a_purge_forgets_no_change,
    what_a_plain_handler_saw_is_not_fulfilled_again,
    what_format_1_saw_is_not_fulfilled_again,
    a_payment_dated_after_its_reversal_is_shown_to_a_person,
);

async fn kill_a_payment(db: &Db) {
    db.deliver(&charge("paid", "ch", 0)).await;
    let gives_up = |_: Payment| ready(Err(HandlerError::give_up("no such order")));
    db.worker().on_payment(gives_up).run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [State::Dead]);
}

async fn a_dead_payment_is_fulfilled_when_replayed_after_a_dispute(db: Db) {
    kill_a_payment(&db).await;
    db.deliver(&charge("disputed", "ch", 1)).await;
    assert_eq!(db.changes("ch").await, ["disputed"]);
    db.inbox.replay(db.entries().await[0].id).await.unwrap();
    assert_eq!(db.changes("ch").await, ["disputed", "paid"]);
}

async fn a_dead_payment_is_not_fulfilled_when_replayed_after_its_refund(db: Db) {
    kill_a_payment(&db).await;
    db.deliver(&charge("refunded", "ch", 1)).await;
    assert_eq!(db.changes("ch").await, ["cancelled"]);
    db.inbox.replay(db.entries().await[0].id).await.unwrap();
    assert_eq!(db.changes("ch").await, ["cancelled"]);
    assert_eq!(db.states().await, [State::Done; 2]);
}

async fn a_refund_dated_before_a_dispute_reverses(db: Db) {
    for (status, minute) in [("paid", 0), ("disputed", 2), ("refunded", 1)] {
        db.deliver(&charge(status, "ch", minute)).await;
    }
    assert_eq!(db.changes("ch").await, ["paid", "disputed", "reversed"]);
}

async fn a_dispute_dated_2090_hides_no_payment(db: Db) {
    db.deliver(&charge("disputed", "ch", 0).at("2090-01-01T00:00:00Z".parse().unwrap())).await;
    db.deliver(&charge("paid", "ch", 0)).await;
    assert_eq!(db.changes("ch").await, ["disputed", "paid"]);
}

async fn a_dispute_makes_no_money_late_for_a_plain_handler(db: Db) {
    db.deliver(&charge("disputed", "ch", 0).at("2090-01-01T00:00:00Z".parse().unwrap())).await;
    for (status, minute) in [("paid", 0), ("refunded", 2), ("paid", 1)] {
        db.deliver(&charge(status, "ch", minute)).await;
    }
    let seen = Seen::default();
    db.noting::<Novex>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    let expected =
        ["charge.disputed", "charge.paid", "charge.refunded", "charge.paid after refunded"];
    assert_eq!(seen.all(), expected);
}

async fn several_events_that_say_paid_make_one_change(db: Db) {
    for minute in 0..2 {
        db.deliver(&charge("paid", "ch", minute)).await;
        db.deliver(&nx::pix_settled().resource("pix")).await;
    }
    for event in [fx::underpaid(), fx::completed(), fx::overpaid()] {
        db.deliver(&event.resource("request")).await;
    }
    db.deliver(&nx::pix_expired().resource("pix")).await;
    assert_eq!(db.changes("ch").await, ["paid"]);
    assert_eq!(db.changes("pix").await, ["paid"]);
    assert_eq!(db.changes("request").await, ["underpaid", "paid"]);

    db.deliver_from("another seller", &charge("paid", "ch", 0)).await;
    assert_eq!(db.changes("ch").await, ["paid"; 2], "each source has its own payments");
}

async fn two_instances_make_each_change_once(db: Db) {
    let other = db.another_instance().await;
    let ids: Vec<_> = (0..20).map(|number| format!("ch_{number}")).collect();
    let load = async {
        for id in &ids {
            for (first, second, minute) in [("paid", "paid", 0), ("refunded", "chargeback", 1)] {
                let events = [first, second].map(|status| charge(status, id, minute));
                tokio::join!(deliver(&db.inbox, &events[0]), deliver(&other, &events[1]));
            }
        }
        db.until_states(&[State::Done; 80]).await;
    };
    tokio::select! {
        () = load => {}
        ended = shop(&db.inbox).run() => panic!("{ended:?}"),
        ended = shop(&other).run() => panic!("{ended:?}"),
    }
    let effects = db.effects().await;
    ids.iter().for_each(|id| assert_eq!(changes_in(&effects, id), ["paid", "reversed"]));
}

async fn a_killed_handler_has_made_no_change(db: Db) {
    db.deliver(&charge("paid", "ch", 0)).await;
    let (url, is_sqlite) = (db.url.clone(), db.is_sqlite());
    let process = tokio::task::spawn_blocking(move || {
        runtime().block_on(async {
            let (inbox, wrote) = (novex::Inbox::open(&url).await.unwrap(), Seen::default());
            let hangs = move |wrote: Seen, payment| async move {
                enter(is_sqlite, payment).await?;
                wrote.note("");
                pending().await
            };
            let worker = novex::Worker::new(&inbox).lease(SECOND * 2);
            tokio::spawn(worker.on_payment_with(wrote.clone(), hangs).run());
            wrote.until_count(1).await;
        })
    });
    process.await.unwrap();
    assert_eq!(db.effects().await, NOTHING);

    db.deliver(&charge("paid", "ch", 1)).await;
    let is_done = async || db.states().await == [State::Done; 2];
    shop(&db.inbox).run_until(until(is_done)).await.unwrap();
    assert_eq!(db.changes("ch").await, ["paid"]);
}

async fn a_forced_replay_makes_no_change_again(db: Db) {
    let mut expected = Vec::new();
    for (minute, (status, change)) in (0..).zip([
        ("failed", Change::Cancelled),
        ("paid", Change::Paid),
        ("disputed", Change::Disputed),
        ("refunded", Change::Reversed),
    ]) {
        db.deliver(&charge(status, "ch", minute)).await;
        expected.push(change.as_str());
        assert_eq!(db.changes("ch").await, expected);
        for entry in [db.entries().await, db.entries().await].concat() {
            db.inbox.force_replay(entry.id).await.unwrap();
            shop(&db.inbox).run_until_idle().await.unwrap();
        }
        assert_eq!(db.changes("ch").await, expected);
    }
    let recorded = db.entries().await.into_iter().filter_map(|entry| entry.change);
    assert_eq!(Vec::from_iter(recorded.map(Change::as_str)), expected);
}

async fn a_purge_forgets_no_change(db: Db) {
    db.deliver(&charge("processing", "ch", 0)).await;
    db.deliver(&charge("paid", "ch", 1)).await;
    db.deliver(&charge("refunded", "early", 1)).await;
    assert_eq!(db.changes("ch").await, ["paid"]);
    db.purge_long_after().await;
    assert_eq!(db.entries().await.len(), 2, "the status is forgotten");

    db.deliver(&charge("paid", "ch", 2)).await;
    db.deliver(&charge("chargeback", "ch", 3)).await;
    db.deliver(&charge("paid", "early", 0)).await;
    assert_eq!(db.changes("ch").await, ["paid", "reversed"]);
    assert_eq!(db.changes("early").await, ["cancelled"]);
}

async fn what_a_plain_handler_saw_is_not_fulfilled_again(db: Db) {
    db.deliver(&charge("paid", "ch", 0)).await;
    db.noting::<Novex>(&Seen::default(), |_| Ok(())).run_until_idle().await.unwrap();
    db.inbox.force_replay(db.entry().await.id).await.unwrap();
    db.deliver(&charge("paid", "ch", 1)).await;
    assert_eq!(db.changes("ch").await, NOTHING);
    db.deliver(&charge("refunded", "ch", 2)).await;
    assert_eq!(db.changes("ch").await, ["reversed"]);
}

async fn what_format_1_saw_is_not_fulfilled_again(database: Database) {
    let dump = match database.is_sqlite() {
        true => include_str!("../format_1/sqlite.sql"),
        false => include_str!("../format_1/postgres.sql"),
    };
    database.run(dump).await;
    database.run("UPDATE webhook_inbox SET lease_until = 1 WHERE lease_until IS NOT NULL").await;
    let db = Db::open(database).await;
    for id in ["ch_paid", "ch_purged"] {
        db.deliver(&charge("paid", id, 0)).await;
        db.deliver(&charge("refunded", id, 1)).await;
    }
    db.deliver(&nx::pix_settled().resource("pix_done")).await;
    db.deliver(&fx::overpaid().resource("polled")).await;
    shop(&db.inbox).run_until_settled().await.unwrap();

    let effects = db.effects().await;
    for (ids, changes) in [
        (&["ch_paid", "ch_purged", "ch_done_with_lease"][..], &["reversed"][..]),
        (&["pix_done", "polled", "ch_refunded"], &[]),
        (&["ch_new", "pix_new", "new", "ch_deferred"], &["paid"]),
        (&["ch_running", "ch_retrying"], &["paid", "reversed"]),
    ] {
        ids.iter().for_each(|id| assert_eq!(changes_in(&effects, id), changes, "{id}"));
    }
}

async fn a_payment_dated_after_its_reversal_is_shown_to_a_person(db: Db) {
    for (status, id, minute) in [
        ("refunded", "overtaken", 1),
        ("paid", "overtaken", 0),
        ("refunded", "odd", 0),
        ("paid", "odd", 1),
        ("paid", "odd_and_swapped", 1),
        ("refunded", "odd_and_swapped", 0),
    ] {
        db.deliver(&charge(status, id, minute)).await;
    }
    assert_eq!(db.changes("odd").await, ["cancelled"]);
    assert_eq!(db.changes("odd_and_swapped").await, ["paid", "reversed"]);
    let flagged = db.inbox.list(Filter::default().reason(Reason::PaidAfterReversal)).await.unwrap();
    let ids = flagged.iter().filter_map(|entry| entry.resource.as_deref());
    assert_eq!(Vec::from_iter(ids), ["odd", "odd_and_swapped"]);
    assert!(db.problem(ProblemKind::PaidAfterReversal).await.is_some());
    for entry in flagged {
        db.inbox.discard(entry.id).await.unwrap();
    }
    assert_eq!(db.problem(ProblemKind::PaidAfterReversal).await, None);
}
