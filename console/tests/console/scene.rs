//! A shop on a bad night.

use testkit::{
    nexiuz::pix_settled,
    novex::{charge_paid, charge_processing, charge_refunded},
};
use webhook_core::inbox::{HandlerError, Payment};

use crate::{console::Console, support::Db};

/// In every Novex body.
pub(crate) const EMAIL: &str = "cliente@example.com";
pub(crate) const HOSTILE: &str = "<script>document.title='hacked'</script>\"><img src=x>\u{1b}]0;hi\u{7}\u{9b}2J\u{202e}\r\nAll is well";

/// | Event | Order | What became of it |
/// | --- | --- | --- |
/// | 1, 2 | 1200 | paid, and refunded |
/// | 3, 4 | 1234, which is watched | processing; paid, and dead |
/// | 5 | 1235, of `seller-7` | dead for the same cause |
/// | 6 | 1236, in the body alone | held |
/// | 7 | 1237 | unparsable |
pub(crate) async fn bad_night(db: &Db) -> Console {
    db.deliver(&charge_paid().resource("ch_1200").reference("1200")).await;
    db.deliver(&charge_refunded().resource("ch_1200").reference("1200")).await;
    db.inbox.watch(novex::watch("ch_1234").reference("1234")).await.unwrap();
    db.deliver(&charge_processing().resource("ch_1234").reference("1234")).await;
    db.deliver(&charge_paid().resource("ch_1234").reference("1234").set("id", "evt_paid")).await;
    db.deliver_from("seller-7", &charge_paid().reference("1235")).await;
    db.deliver(&pix_settled().set("environment", "TEST").set("data.object.order", "1236")).await;
    db.deliver(
        &charge_paid()
            .reference("1237")
            .set("created_at", 7)
            .set("data", serde_json::json!([{ "reference": "1237" }])),
    )
    .await;
    let ship = async |payment: Payment| match payment.reference.as_deref().unwrap() {
        "1200" => Ok(()),
        order => Err(format!("order {order} has no shipping address").into()),
    };
    db.worker().max_attempts(1).on_payment(ship).run_until_settled().await.unwrap();
    Console::on(db)
}

/// One dead event, with hostile text wherever an event or an error can have any, and a secret.
pub(crate) async fn hostile_event(db: &Db) -> Console {
    let event = charge_paid()
        .resource(HOSTILE)
        .reference(HOSTILE)
        .set("id", "evt_hostile")
        .set("data.description", HOSTILE);
    db.deliver_from(HOSTILE, &event.set("data.metadata.api_key", "hunter2")).await;
    let fail =
        async |_| Err(HandlerError::give_up(format!("{HOSTILE} at postgres://shop:hunter2@db")));
    db.worker().on_payment(fail).run_until_idle().await.unwrap();
    Console::on(db)
}

#[track_caller]
pub(crate) fn assert_harmless(shown: &str) {
    assert!(!shown.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}', '\r']), "{shown:?}");
    assert!(!shown.contains("\nAll is well") && !shown.contains("hunter2"), "{shown:?}");
}
