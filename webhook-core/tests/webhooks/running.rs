//! The one future: what it does by itself, and how it ends.

use std::future::pending;

use novex::Novex;
use testkit::{Fixture, Stall};
use tokio::task::JoinHandle;
use webhook_core::{
    inbox::{InboxError, Payment, Retention, State},
    webhooks::{Webhooks, WebhooksError},
};

use crate::{
    shop::{MINUTE, OVERLAP, Shop, assert_delivered, fulfilling, post, post_slowly, round},
    support::{Db, Gate, HOUR, SECOND, Seen, until, within},
};

on_both!(
    a_run_creates_heals_catches_up_and_rotates,
    a_shutdown_lets_deliveries_and_handlers_finish,
    a_shutdown_does_not_wait_for_ever,
    a_run_that_can_never_work_fails,
    an_instance_that_cannot_store_is_not_ready,
    a_round_ends_by_its_deadline_having_handled_what_is_due,
    old_bodies_are_purged_and_payments_stay_fulfilled,
);

fn spawn(webhooks: &Webhooks, stop: &Gate) -> JoinHandle<Result<(), WebhooksError>> {
    let (worker, webhooks, stop) = (fulfilling(webhooks.inbox()), webhooks.clone(), stop.clone());
    tokio::spawn(async move { webhooks.run_until(worker, stop.opened()).await })
}

async fn a_run_creates_heals_catches_up_and_rotates(db: Db) {
    let (shop, stop) = (Shop::<Novex>::on(&db).await, Gate::default());
    let webhooks = shop.instance().await;
    let run = spawn(&webhooks, &stop);
    let endpoints = async |count| until(async || shop.mock.endpoints().len() == count).await;
    let fulfilled = async |count| until(async || db.count("effects").await == count).await;
    endpoints(1).await;
    assert_delivered(&shop.pay().await, 1);
    fulfilled(1).await;

    shop.mock.set_endpoint_active(&shop.endpoint().url, false);
    assert_delivered(&shop.pay().await, 0);
    shop.pass(25 * SECOND).await;
    fulfilled(2).await;
    until(async || shop.mock.endpoints().iter().any(|endpoint| endpoint.is_active)).await;

    db.inbox.rotate("novex").await.unwrap();
    endpoints(2).await;
    assert_delivered(&shop.pay().await, 2);
    shop.pass(OVERLAP).await;
    endpoints(1).await;
    fulfilled(3).await;
    stop.open();
    run.await.unwrap().unwrap();
    shop.assert_fulfilled().await;
}

async fn a_shutdown_lets_deliveries_and_handlers_finish(db: Db) {
    let (shop, stop, seen) = (Shop::<Novex>::on(&db).await, Gate::default(), Seen::default());
    let (webhooks, endpoint) = (shop.live().await, shop.endpoint());
    let state = (seen.clone(), webhooks.clone());
    let worker = webhooks.worker().on_payment_with(state, async |(seen, webhooks), _: Payment| {
        seen.note("started");
        webhooks.stopping().await;
        Ok(())
    });
    let delivery = Fixture::<Novex>::paid().signed(&endpoint.secret);
    let shutting_down = async {
        shop.pay().await;
        seen.until_count(1).await;
        assert!(webhooks.is_ready().await);
        stop.open();
        db.until_states(&[State::Done]).await;
        assert!(!webhooks.is_ready().await);
        // Time for a run that does not wait for this request to close the inbox.
        tokio::time::sleep(SECOND / 4).await;
    };
    let (ended, status) = tokio::join!(
        webhooks.run_until(worker, stop.opened()),
        post_slowly(&webhooks, &endpoint.url, &delivery, shutting_down),
    );
    ended.unwrap();
    assert_eq!((status, db.states().await), (200, vec![State::Done, State::Waiting]));
    assert!(matches!(webhooks.health().await, Err(InboxError::Closed)));
    assert_eq!(post(&webhooks, &endpoint.url, &delivery).await, 503);
}

async fn a_shutdown_does_not_wait_for_ever(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let (webhooks, endpoint) = (shop.live().await, shop.endpoint());
    shop.pay().await;
    db.inbox.rotate("novex").await.unwrap();
    let (stalled, seen) = (shop.mock.stall(0, Stall::AfterEffect), Seen::default());
    let hanging = async |seen: Seen, _: Payment| {
        seen.note("started");
        pending().await
    };
    let worker = webhooks.worker().shutdown_grace(SECOND).on_payment_with(seen.clone(), hanging);
    let all_hang = async { tokio::join!(stalled, seen.until_count(1)) };
    let delivery = Fixture::<Novex>::paid().signed(&endpoint.secret);
    let half_sent = async {
        post_slowly(&webhooks, &endpoint.url, &delivery, pending::<()>()).await;
        pending().await
    };
    let run = within(14 * SECOND, "the run ends", webhooks.run_until(worker, all_hang));
    tokio::select! { ended = run => ended.unwrap(), () = half_sent => {} }

    shop.pass(MINUTE).await;
    shop.assert_ends_well(&shop.live().await).await;
}

async fn a_run_that_can_never_work_fails(db: Db) {
    let shop = Shop::<fluxis::Fluxis>::on(&db).await;
    let webhooks = shop.live().await;
    let ended = webhooks.run_until(webhooks.worker(), pending::<()>()).await;
    assert!(matches!(ended, Err(WebhooksError::Inbox(InboxError::NoHandler))));

    let of_another_account = shop.mock.client().for_account("another");
    let webhooks = shop.deploy(shop.builder().await.provider(of_another_account)).await;
    let ended = spawn(&webhooks, &Gate::default()).await.unwrap();
    assert!(matches!(ended, Err(WebhooksError::SourceConflict { .. })));
}

async fn an_instance_that_cannot_store_is_not_ready(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    let lock = db.lock().await;
    assert!(!within(10 * SECOND, "it answers", webhooks.is_ready()).await);
    drop(lock);
    until(async || webhooks.is_ready().await).await;
}

async fn a_round_ends_by_its_deadline_having_handled_what_is_due(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    shop.pay().await;
    db.inbox.rotate("novex").await.unwrap();
    let _stalled = shop.mock.stall(0, Stall::BeforeEffect);
    let job = async move { webhooks.run_once(&fulfilling(webhooks.inbox()), 3 * SECOND).await };
    let caught_up = within(10 * SECOND, "the round ends", tokio::spawn(job)).await;
    assert!(!caught_up.unwrap().unwrap().is_complete());
    shop.assert_fulfilled().await;
}

async fn old_bodies_are_purged_and_payments_stay_fulfilled(db: Db) {
    assert_eq!(Retention::default().bodies, 30 * 24 * HOUR);
    let (shop, event) = (Shop::<Novex>::on(&db).await, Fixture::paid());
    let webhooks = shop.live().await;
    shop.pay_as("novex", event.clone()).await;
    round(&webhooks).await;
    let bodies_after = async |days: i64| {
        let earlier = format!("finished_at = finished_at - {}", days * 86_400_000);
        db.run(&format!("UPDATE webhook_inbox SET {earlier}")).await;
        shop.pass(7 * HOUR).await;
        round(&webhooks).await;
        db.count("webhook_inbox WHERE body IS NOT NULL").await
    };
    assert_eq!([bodies_after(29).await, bodies_after(2).await, bodies_after(999).await], [1, 0, 0]);

    assert_delivered(&shop.mock.emit(event.clone()).await, 1);
    assert_delivered(&shop.mock.emit(event.set("id", "evt_again")).await, 1);
    round(&webhooks).await;
    shop.assert_fulfilled().await;
}
