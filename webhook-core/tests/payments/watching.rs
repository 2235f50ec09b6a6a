//! What watching a payment changes.

use std::{future::ready, time::Duration};

use fluxis::Fluxis;
use novex::{
    Centavos, Decimal, Endpoints, HandlerError, Payment,
    payment::{Fact, Watch},
};
use testkit::{fluxis as fx, nexiuz as nx};
use webhook_core::inbox::{Reason, State};

use crate::{
    shop::{NOTHING, changes_in, charge, enter, shop},
    support::{Db, Gate, HOUR, Seen},
};

on_all!(
    a_watch_stands_or_falls_with_its_transaction,
    a_short_amount_is_underpaid_and_never_paid,
    a_short_amount_stays_short_after_a_purge,
    the_handler_gets_what_the_watch_says,
    a_watch_that_commits_while_the_handler_runs_is_heeded,
    an_event_that_waits_for_its_order_runs_when_it_is_watched,
    a_webhook_waits_for_its_watch_where_payments_are_watched,
    a_payment_that_is_never_watched_is_handled_after_the_wait,
    a_test_delivery_does_not_pay_for_a_watched_order,
    no_other_payment_pays_for_a_watched_order,
    an_expired_watch_still_counts,
    a_watch_that_lacks_its_source_holds_the_payment,
    only_watched_holds_a_test_delivery_and_what_is_not_watched_yet,
    only_watched_hears_of_the_refund_of_an_older_payment,
    a_watch_that_cannot_be_kept_is_refused,
);

/// More than a fixture pays.
fn dear(id: &str) -> Watch {
    novex::watch(id).amount(Centavos(12_991))
}

async fn a_watch_stands_or_falls_with_its_transaction(db: Db) {
    macro_rules! place_orders {
        ($pool:expr) => {{
            let mut transaction = $pool.begin().await.unwrap();
            db.inbox.watch_in(&mut *transaction, dear("kept")).await.unwrap();
            transaction.commit().await.unwrap();
            let mut transaction = $pool.begin().await.unwrap();
            db.inbox.watch_in(&mut *transaction, dear("undone")).await.unwrap();
            transaction.rollback().await.unwrap();
        }};
    }
    match db.inbox.sqlite_pool() {
        Some(pool) => place_orders!(pool),
        None => place_orders!(db.inbox.postgres_pool().unwrap()),
    }
    db.deliver(&charge("paid", "kept", 0)).await;
    db.deliver(&charge("paid", "undone", 0)).await;
    shop(&db.inbox).run_until_settled().await.unwrap();
    assert_eq!(db.changes("kept").await, ["underpaid"]);
    assert_eq!(db.changes("undone").await, ["paid"]);
}

async fn a_short_amount_is_underpaid_and_never_paid(db: Db) {
    for (id, paid) in [("short", 12_990), ("exact", 12_991), ("more", 12_992)] {
        db.inbox.watch(dear(id)).await.unwrap();
        for minute in 0..2 {
            db.deliver(&charge("paid", id, minute).set("data.amount", paid)).await;
        }
        db.deliver(&charge("refunded", id, 2)).await;
    }
    assert_eq!(db.changes("short").await, ["underpaid", "cancelled"]);
    assert_eq!(db.changes("exact").await, ["paid", "reversed"]);
    assert_eq!(db.changes("more").await, ["paid", "reversed"]);

    db.inbox.watch(nexiuz::watch("pix").amount(Decimal::new(130, 0))).await.unwrap();
    db.deliver(&nx::pix_settled().resource("pix")).await;
    db.inbox
        .report(nexiuz::payment::Report::new("pix", Fact::Paid).amount(Decimal::TEN))
        .await
        .unwrap();
    assert_eq!(db.changes("pix").await, ["underpaid"]);
}

async fn a_short_amount_stays_short_after_a_purge(db: Db) {
    db.inbox.watch(dear("ch")).await.unwrap();
    db.inbox.watch(dear("abandoned")).await.unwrap();
    db.deliver(&charge("paid", "ch", 0)).await;
    assert_eq!(db.changes("ch").await, ["underpaid"]);
    db.purge_long_after().await;
    db.deliver(&charge("paid", "ch", 1)).await;
    assert_eq!(db.changes("ch").await, ["underpaid"]);
    assert_eq!(db.texts("SELECT resource FROM webhook_payments").await, ["ch"]);
}

async fn the_handler_gets_what_the_watch_says(db: Db) {
    let watch = dear("ch").source("seller").reference("ours").expires_in(Duration::MAX);
    db.inbox.watch(watch).await.unwrap();
    db.deliver_from("seller", &charge("paid", "ch", 0).reference("theirs")).await;
    let seen = Seen::default();
    let worker = db.worker().on_payment_with(seen.clone(), |seen: Seen, it: Payment| {
        seen.note(format!("{} {:?} {:?}", it.is_watched, it.reference, it.amount_due));
        ready(Ok(()))
    });
    worker.run_until_idle().await.unwrap();
    assert_eq!(seen.all(), [r#"true Some("ours") Some(129.91)"#]);
}

async fn a_watch_that_commits_while_the_handler_runs_is_heeded(db: Db) {
    db.deliver(&charge("paid", "ch", 0)).await;
    let (seen, gate, is_sqlite) = (Seen::default(), Gate::default(), db.is_sqlite());
    let handler = move |(seen, gate): (Seen, Gate), payment: Payment| async move {
        seen.note(payment.change);
        gate.opened().await;
        enter(is_sqlite, payment).await
    };
    let worker = db.worker().max_attempts(1).on_payment_with((seen.clone(), gate.clone()), handler);
    let order_is_placed = async {
        seen.until_count(1).await;
        db.inbox.watch(dear("ch")).await.unwrap();
        gate.open();
        db.until_states(&[State::Done]).await;
    };
    worker.run_until(order_is_placed).await.unwrap();
    assert_eq!(seen.all(), ["paid", "underpaid"]);
    assert_eq!(db.changes("ch").await, ["underpaid"]);
}

async fn an_event_that_waits_for_its_order_runs_when_it_is_watched(db: Db) {
    let worker = db.worker().on_payment_with(db.is_sqlite(), async |is_sqlite, it: Payment| {
        if it.is_watched { enter(is_sqlite, it).await } else { Err(HandlerError::defer(HOUR)) }
    });
    db.deliver(&charge("paid", "waited_too_long", 0)).await;
    worker.clone().max_deferrals(0).run_until_idle().await.unwrap();
    db.deliver(&charge("paid", "waiting", 0)).await;
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [State::Dead, State::Waiting]);

    let orders_are_placed = async {
        for id in ["waited_too_long", "waiting"] {
            db.inbox.watch(novex::watch(id)).await.unwrap();
        }
        db.until_states(&[State::Done; 2]).await;
    };
    worker.run_until(orders_are_placed).await.unwrap();
    assert_eq!(db.effects().await.len(), 2);
}

async fn a_webhook_waits_for_its_watch_where_payments_are_watched(db: Db) {
    db.inbox.watch(dear("earlier")).await.unwrap();
    db.deliver(&charge("paid", "ch", 0)).await;
    assert_eq!(db.changes("ch").await, NOTHING);
    // Another arrival has a waiting event run early.
    db.deliver(&charge("paid", "ch", 1)).await;
    assert_eq!(db.changes("ch").await, NOTHING);
    db.inbox.watch(dear("ch")).await.unwrap();
    assert_eq!(db.changes("ch").await, ["underpaid"]);
}

async fn a_payment_that_is_never_watched_is_handled_after_the_wait(db: Db) {
    db.inbox.watch(dear("watched")).await.unwrap();
    db.inbox.watch(novex::watch("bare").source("other")).await.unwrap();
    db.deliver(&charge("paid", "old", 0)).await;
    db.run("UPDATE webhook_inbox SET received_at = received_at - 30000").await;
    db.deliver_from("other", &charge("paid", "nothing_to_wait_for", 0)).await;
    db.deliver(&charge("paid", "new", 0)).await;
    shop(&db.inbox).max_deferrals(0).run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [State::Done, State::Done, State::Waiting]);
    assert_eq!(
        db.count("webhook_inbox WHERE due_at BETWEEN received_at + 29000 AND received_at + 40000")
            .await,
        1
    );

    shop(&db.inbox).run_until_settled().await.unwrap();
    db.deliver(&charge("refunded", "new", 1)).await;
    assert_eq!(db.changes("new").await, ["paid", "reversed"]);
}

async fn a_test_delivery_does_not_pay_for_a_watched_order(db: Db) {
    let watch = |id| fluxis::watch(fx::POINT_OF_SALE_ID, id).reference("order-1");
    db.inbox.watch(watch("first")).await.unwrap();
    for id in ["sample", "second"] {
        db.deliver(&fx::completed().resource(id).reference("order-1")).await;
    }
    db.deliver_from("other", &fx::completed().reference("order-1")).await;
    shop(&db.inbox).run_until_settled().await.unwrap();
    assert_eq!(db.states().await, [State::Held, State::Held, State::Done]);
    assert_eq!(db.entries().await[0].reason, Some(Reason::Unwatched));

    db.inbox.watch(watch("second")).await.unwrap();
    assert_eq!(db.changes("second").await, ["paid"]);
    assert_eq!(db.changes("sample").await, NOTHING);
}

async fn no_other_payment_pays_for_a_watched_order(db: Db) {
    let (mock, catch_up) = db.provider::<novex::Novex>().await;
    db.inbox.watch(dear("ours").reference("order-1")).await.unwrap();
    db.deliver(&charge("refused", "retried", 0).reference("order-1")).await;
    db.deliver(&charge("paid", "retried", 1).reference("order-1")).await;
    mock.deliver_into(axum::Router::new());
    mock.emit(charge("paid", "looked_up", 0).reference("order-1")).await;
    mock.settle().await;
    assert_eq!(catch_up.run_once().await.found.len(), 1);
    shop(&db.inbox).run_until_settled().await.unwrap();
    assert_eq!(db.states().await, [State::Done, State::Held, State::Held]);
}

async fn an_expired_watch_still_counts(db: Db) {
    db.inbox.watch(dear("ours").reference("order-1")).await.unwrap();
    db.run("UPDATE webhook_payments SET expires_at = 1").await;
    db.deliver(&charge("paid", "theirs", 0).reference("order-1")).await;
    db.deliver(&charge("paid", "next", 0)).await;
    shop(&db.inbox).run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [State::Waiting; 2]);
    shop(&db.inbox).run_until_settled().await.unwrap();
    assert_eq!(db.states().await, [State::Held, State::Done]);
}

async fn a_watch_that_lacks_its_source_holds_the_payment(db: Db) {
    db.inbox.watch(dear("ch")).await.unwrap();
    db.deliver_from("main", &charge("paid", "ch", 0)).await;
    shop(&db.inbox).run_until_settled().await.unwrap();
    assert!(db.entry().await.last_error.is_some_and(|why| why.contains("`.source(name)`")));
    db.inbox.watch(dear("ch").source("main")).await.unwrap();
    assert_eq!(db.changes("ch").await, ["underpaid"]);
}

async fn only_watched_holds_a_test_delivery_and_what_is_not_watched_yet(db: Db) {
    let (mock, _) = db.provider::<Fluxis>().await;
    let endpoint = mock.client().endpoints().to_vec().await.unwrap().remove(0);
    mock.client().test_endpoint(&endpoint.id).await.unwrap();
    mock.settle().await;
    db.deliver(&fx::completed().resource("early")).await;
    let worker = shop(&db.inbox).only_watched();
    worker.run_until_idle().await.unwrap();
    let reasons = Vec::from_iter(db.entries().await.into_iter().map(|entry| entry.reason));
    assert_eq!(reasons, [Some(Reason::Unwatched); 2]);
    assert_eq!(db.effects().await, NOTHING);

    db.inbox.watch(fluxis::watch(fx::POINT_OF_SALE_ID, "early")).await.unwrap();
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [State::Held, State::Done]);
    assert_eq!(changes_in(&db.effects().await, "early"), ["paid"]);

    db.inbox.release(db.entries().await[0].id).await.unwrap();
    worker.run_until_idle().await.unwrap();
    assert_eq!(db.effects().await.len(), 2);
}

async fn only_watched_hears_of_the_refund_of_an_older_payment(db: Db) {
    db.deliver(&charge("paid", "ch", 0)).await;
    assert_eq!(db.changes("ch").await, ["paid"]);
    db.deliver(&charge("refunded", "ch", 1)).await;
    shop(&db.inbox).only_watched().run_until_idle().await.unwrap();
    assert_eq!(changes_in(&db.effects().await, "ch"), ["paid", "reversed"]);
}

async fn a_watch_that_cannot_be_kept_is_refused(db: Db) {
    for watch in [novex::watch(""), novex::watch("ch").reference("x".repeat(5000))] {
        assert!(db.inbox.watch(watch).await.unwrap_err().to_string().contains("a watch needs"));
    }
}
