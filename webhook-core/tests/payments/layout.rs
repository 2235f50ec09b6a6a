//! Nexiuz does not publish its object.

use std::future::ready;

use nexiuz::{Decimal, Nexiuz, Payment};
use testkit::nexiuz::{Fixture, pix_settled};
use webhook_core::inbox::State;

use crate::{
    shop::NOTHING,
    support::{Db, Seen},
};

on_all!(
    the_user_says_where_the_particulars_are,
    an_event_with_no_id_is_dead_until_a_layout_finds_one,
    catching_up_replays_what_a_new_layout_can_read,
    an_amount_that_is_due_is_never_guessed,
);

fn odd_pix() -> Fixture {
    let object =
        testkit::serde_json::json!({ "txid": 77, "value": 5.5, "meta": { "order": "o-1" } });
    pix_settled().set("data.object", object)
}

fn set_layout(db: &Db) {
    let layout = nexiuz::layout().id("data.object.txid").amount("data.object.value");
    db.inbox.set_layout(layout.reference("data.object.meta.order"));
}

async fn the_user_says_where_the_particulars_are(db: Db) {
    set_layout(&db);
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
    set_layout(&db);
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
    set_layout(&db);
    catch_up.run_once().await;
    assert_eq!(db.changes("77").await, ["paid"]);
}

async fn an_amount_that_is_due_is_never_guessed(db: Db) {
    db.inbox.watch(nexiuz::watch("pix").amount(Decimal::TEN)).await.unwrap();
    db.deliver(&pix_settled().resource("pix").without("data.object.amount")).await;
    assert_eq!(db.changes("pix").await, NOTHING);
    assert!(db.entry().await.last_error.unwrap().contains("an amount is due"));
}
