//! Nexiuz does not publish its object.

use std::future::ready;

use nexiuz::{
    Decimal, Job, Nexiuz, Payment,
    payment::{Fact, Report},
};
use testkit::nexiuz::{Fixture, pix_settled};
use webhook_core::inbox::State;

use crate::{
    shop::{NOTHING, enter, shop},
    support::{Db, Gate, Seen, deliver},
};

on_all!(
    the_user_says_where_the_particulars_are,
    an_event_with_no_id_is_dead_until_a_layout_finds_one,
    catching_up_replays_what_a_new_layout_can_read,
    an_amount_that_is_due_is_never_guessed,
    a_layout_holds_for_every_instance,
    payments_that_were_handled_are_known_under_a_new_layout,
    a_new_layout_waits_for_the_handlers_that_run_under_the_old,
    an_id_that_the_application_knows_is_not_moved,
    an_id_that_paid_for_nothing_may_move_to_its_watch,
    an_event_that_lacks_the_new_path_keeps_its_id,
);

fn odd_pix() -> Fixture {
    let object =
        testkit::serde_json::json!({ "txid": 77, "value": 5.5, "meta": { "order": "o-1" } });
    pix_settled().set("data.object", object)
}

fn layout() -> nexiuz::event::Layout {
    let layout = nexiuz::layout().id("data.object.txid").amount("data.object.value");
    layout.reference("data.object.meta.order")
}

async fn set_layout(db: &Db) {
    db.inbox.set_layout(layout()).await.unwrap();
}

async fn the_user_says_where_the_particulars_are(db: Db) {
    set_layout(&db).await;
    db.deliver(&odd_pix()).await;
    db.deliver(&odd_pix()).await;
    let seen = Seen::default();
    let worker = db.worker().on_payment_with(seen.clone(), |seen: Seen, it: Payment| {
        seen.note(format!("{} {:?} {:?}", it.id, it.reference, it.amount));
        ready(Ok(()))
    });
    worker.run_until_idle().await.unwrap();
    assert_eq!(seen.all(), [r#"77 Some("o-1") Some(5.5)"#]);
    assert_eq!(db.entries().await[0].reference.as_deref(), Some("o-1"));
}

async fn an_event_with_no_id_is_dead_until_a_layout_finds_one(db: Db) {
    db.deliver(&odd_pix()).await;
    db.deliver(&odd_pix()).await;
    assert_eq!(db.changes("77").await, NOTHING);
    set_layout(&db).await;
    for entry in db.entries().await {
        assert_eq!(entry.state, State::Dead);
        assert!(entry.last_error.unwrap().contains("Inbox::set_layout"));
        db.inbox.replay(entry.id).await.unwrap();
    }
    assert_eq!(db.changes("77").await, ["paid"]);
}

async fn catching_up_replays_what_a_new_layout_can_read(db: Db) {
    let (_mock, catch_up) = db.provider::<Nexiuz>().await;
    db.deliver(&odd_pix()).await;
    assert_eq!(db.changes("77").await, NOTHING);
    catch_up.run_once().await;
    assert_eq!(db.changes("77").await, NOTHING);
    set_layout(&db).await;
    catch_up.run_once().await;
    assert_eq!(db.changes("77").await, ["paid"]);
}

async fn an_amount_that_is_due_is_never_guessed(db: Db) {
    db.inbox.watch(nexiuz::watch("pix").amount(Decimal::TEN)).await.unwrap();
    db.deliver(&pix_settled().resource("pix").without("data.object.amount")).await;
    assert_eq!(db.changes("pix").await, NOTHING);
    assert!(db.entry().await.last_error.unwrap().contains("an amount is due"));
}

async fn a_layout_holds_for_every_instance(db: Db) {
    let started_before = db.another_instance().await;
    set_layout(&db).await;
    deliver(&db.another_instance().await, &odd_pix()).await;
    assert_eq!(db.entry().await.resource.as_deref(), Some("77"));
    deliver(&started_before, &odd_pix()).await;
    shop(&started_before).run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [State::Done; 2]);
    assert_eq!(db.changes("77").await, ["paid"]);
}

async fn payments_that_were_handled_are_known_under_a_new_layout(db: Db) {
    // More than are read again at once.
    db.fill_with("other", 1200, "'done', 1, NULL, 1").await;
    db.deliver(&odd_pix().set("data.object.txid", "had_no_id")).await;
    db.worker().handle(async |_: Job| Ok(())).run_until_idle().await.unwrap();
    db.deliver(&odd_pix().set("data.object.id", "old_id")).await;
    assert_eq!(db.changes("old_id").await, ["paid"]);

    db.inbox.force_layout(layout()).await.unwrap();
    set_layout(&db).await;
    for id in ["had_no_id", "77", "new"] {
        db.inbox.report(Report::new(id, Fact::Paid)).await.unwrap();
        db.deliver(&odd_pix().set("data.object.txid", id)).await;
    }
    assert_eq!(db.changes("new").await, ["paid"]);
    assert_eq!(db.effects().await.len(), 2);
}

async fn a_new_layout_waits_for_the_handlers_that_run_under_the_old(db: Db) {
    let (pix, seen, gate) =
        (|| odd_pix().set("data.object.id", "old_id"), Seen::default(), Gate::default());
    db.deliver(&pix()).await;
    let is_sqlite = db.is_sqlite();
    let handler = move |(seen, gate): (Seen, Gate), payment: Payment| async move {
        seen.note(&payment.id);
        gate.opened().await;
        enter(is_sqlite, payment).await
    };
    let worker = db.worker().on_payment_with((seen.clone(), gate.clone()), handler);
    let deploy = async {
        seen.until_count(1).await;
        set_layout(&db).await;
        db.deliver(&pix()).await;
        shop(&db.inbox).run_until_idle().await.unwrap();
        gate.open();
        db.until_states(&[State::Done; 2]).await;
    };
    worker.run_until(deploy).await.unwrap();
    assert_eq!(db.effects().await.len(), 1);
}

async fn an_id_that_the_application_knows_is_not_moved(db: Db) {
    let assert_refused = async || {
        let refused = db.inbox.set_layout(layout()).await;
        assert!(refused.is_err_and(|error| error.to_string().contains("force_layout")));
    };
    db.deliver(&odd_pix().set("data.object.id", "old_id")).await;
    db.inbox.watch(nexiuz::watch("old_id")).await.unwrap();
    assert_refused().await;

    db.run("DELETE FROM webhook_payments").await;
    db.inbox.report(Report::new("old_id", Fact::Reversed)).await.unwrap();
    assert_refused().await;

    db.run("DELETE FROM webhook_inbox WHERE origin = 'reported'").await;
    assert_eq!(db.changes("old_id").await, ["paid"]);
    assert_refused().await;
    db.inbox.set_layout(nexiuz::layout().reference("data.object.meta.order")).await.unwrap();
    assert_refused().await;
}

async fn an_id_that_paid_for_nothing_may_move_to_its_watch(db: Db) {
    db.deliver(&testkit::nexiuz::pix_expired().resource("unpaid")).await;
    assert_eq!(db.changes("unpaid").await, ["cancelled"]);
    db.inbox.watch(nexiuz::watch("77")).await.unwrap();
    db.deliver(&odd_pix().set("data.object.id", "old_id")).await;
    shop(&db.inbox).only_watched().run_until_idle().await.unwrap();
    assert_eq!(db.states().await, [State::Done, State::Held]);
    set_layout(&db).await;
    assert_eq!(db.changes("77").await, ["paid"]);
}

async fn an_event_that_lacks_the_new_path_keeps_its_id(db: Db) {
    db.deliver(&pix_settled().resource("77")).await;
    db.worker().handle(async |_: Job| Ok(())).run_until_idle().await.unwrap();
    set_layout(&db).await;
    db.deliver(&odd_pix()).await;
    assert_eq!(db.changes("77").await, NOTHING);
}
