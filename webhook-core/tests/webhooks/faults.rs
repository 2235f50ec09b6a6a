//! Kills and failing calls, while an endpoint is created, rotated and removed.

use std::time::Duration;

use testkit::{Faults, Stall};
use webhook_core::webhooks::{Source, Webhooks};

use crate::{
    shop::{KEY, MINUTE, OVERLAP, Served, Shop, URL, assert_delivered, fulfilling, round},
    support::{Db, SECOND},
};

on_both!(
    a_kill_at_any_call_of_creating_leaves_one_endpoint,
    a_kill_at_any_call_of_rotating_loses_nothing,
    rate_limits_lose_nothing,
    server_errors_lose_nothing,
    lost_answers_lose_nothing,
    slow_answers_lose_nothing,
    faulty_deliveries_lose_nothing,
    a_lost_answer_to_a_create_ends_in_a_working_endpoint,
    a_delivery_that_overtakes_its_secret_is_accepted,
    a_provider_that_always_says_retry_now_is_not_hammered,
);

at_each_provider! {
    a_kill_at_any_call_of_creating_leaves_one_endpoint => kill_creating,
    a_kill_at_any_call_of_rotating_loses_nothing => kill_rotating,
    rate_limits_lose_nothing => rate_limits,
    server_errors_lose_nothing => server_errors,
    lost_answers_lose_nothing => lost_answers,
    slow_answers_lose_nothing => slow_answers,
    faulty_deliveries_lose_nothing => faulty_deliveries,
    a_lost_answer_to_a_create_ends_in_a_working_endpoint => lose_the_creates_answer,
}

/// Drops `work` at the call that comes after `skip` others, which to the database and the provider
/// is a kill. False if it makes no such call.
async fn kill<P: Served>(
    shop: &Shop<'_, P>,
    (skip, stall): (usize, Stall),
    work: impl Future,
) -> bool {
    let stalled = shop.mock.stall(skip, stall);
    tokio::select! { () = stalled => true, _ = work => false }
}

/// Every write to the database lies between two of these.
fn moments() -> impl Iterator<Item = (usize, Stall)> {
    (0..).flat_map(|skip| [(skip, Stall::BeforeEffect), (skip, Stall::AfterEffect)])
}

/// An instance that starts once the killed one's lease has run out.
async fn restart<P: Served>(shop: &Shop<'_, P>) -> Webhooks {
    shop.pass(20 * SECOND).await;

    shop.live().await
}

/// So that no kill catches an event running, whose lease goes by the database's clock.
async fn handle(webhooks: &Webhooks) {
    fulfilling(webhooks.inbox()).run_until_idle().await.unwrap();
}

async fn kill_creating<P: Served>(shop: Shop<'_, P>) {
    for (kills, moment) in moments().enumerate() {
        let webhooks = shop.instance().await;
        if !kill(&shop, moment, round(&webhooks)).await {
            assert!(kills >= 2);
            return shop.assert_ends_well(&webhooks).await;
        }
        let webhooks = restart(&shop).await;
        assert_delivered(&shop.pay().await, 1);
        handle(&webhooks).await;

        // The same moment again, for removing.
        if kill(&shop, (0, moment.1), webhooks.remove_source(P::NAME)).await {
            shop.pass(20 * SECOND).await;
            webhooks.remove_source(P::NAME).await.unwrap();
        }
        assert_eq!(shop.mock.endpoints(), []);
    }
}

async fn kill_rotating<P: Served>(shop: Shop<'_, P>) {
    let mut webhooks = shop.live().await;
    for (kills, moment) in moments().enumerate() {
        let old = shop.endpoint();
        webhooks.inbox().rotate(P::NAME).await.unwrap();
        let rotating = async {
            round(&webhooks).await;
            shop.pay().await;
            handle(&webhooks).await;
            shop.pass(OVERLAP).await;
            round(&webhooks).await;
        };
        let was_killed = kill(&shop, moment, rotating).await;
        webhooks = restart(&shop).await;
        assert!(shop.pay().await.iter().all(|attempt| attempt.is_delivered));
        shop.assert_ends_well(&webhooks).await;
        assert_ne!(shop.endpoint().secret, old.secret);
        if !was_killed {
            return assert!(kills >= 2);
        }
    }
}

async fn rate_limits<P: Served>(shop: Shop<'_, P>) {
    live_with(&shop, Faults::seeded(1).rate_limit(0.7), 15 * SECOND).await;
}

async fn server_errors<P: Served>(shop: Shop<'_, P>) {
    live_with(&shop, Faults::seeded(2).server_error(0.5), 15 * SECOND).await;
}

async fn lost_answers<P: Served>(shop: Shop<'_, P>) {
    live_with(&shop, Faults::seeded(3).lost_answer(0.5), 15 * SECOND).await;
}

async fn slow_answers<P: Served>(shop: Shop<'_, P>) {
    live_with(&shop, Faults::seeded(4).slow_answer(0.3, MINUTE), SECOND / 20).await;
}

async fn faulty_deliveries<P: Served>(shop: Shop<'_, P>) {
    let faults = Faults::seeded(5).duplicate(0.3).concurrent_duplicate(0.3);
    live_with(&shop, faults.reorder(0.3).delay(0.3).drop(0.3), 15 * SECOND).await;
}

/// Creates and rotates under `faults`, with customers paying all the while.
async fn live_with<P: Served>(shop: &Shop<'_, P>, faults: Faults, timeout: Duration) {
    let client = shop.mock.client_with(|builder| builder.timeout(timeout));
    let webhooks = shop.deploy(shop.builder_at(URL, KEY).await.provider(client)).await;
    shop.mock.set_faults(faults);
    for turn in 0..9 {
        round(&webhooks).await;
        // Nexiuz cannot be asked about a Pix that it had nowhere to send.
        if P::NAME != "nexiuz" || !shop.mock.endpoints().is_empty() {
            shop.pay().await;
        }
        if turn % 3 == 1 {
            webhooks.inbox().rotate(P::NAME).await.unwrap();
        }
        shop.pass(OVERLAP / 2).await;
        assert!(shop.mock.endpoints().len() <= 2);
    }
    shop.mock.set_faults(Faults::default());
    let webhooks = shop.live().await;
    shop.pass(OVERLAP).await;
    round(&webhooks).await;
    shop.assert_ends_well(&webhooks).await;
}

async fn lose_the_creates_answer<P: Served>(shop: Shop<'_, P>) {
    let impatient = shop.mock.client_with(|builder| builder.timeout(2 * SECOND));
    let webhooks = shop.deploy(shop.builder_at(URL, KEY).await.provider(impatient)).await;
    let logins = usize::from(P::NAME == "fluxis");
    let _lost = shop.mock.stall(logins, Stall::AfterEffect);
    round(&webhooks).await;
    let orphan = shop.endpoint();
    assert_eq!(shop.pay().await[0].answer.status, Some(http::StatusCode::UNAUTHORIZED));

    let webhooks = shop.live().await;
    assert_ne!(shop.endpoint().secret, orphan.secret);
    shop.assert_ends_well(&webhooks).await;
}

async fn a_delivery_that_overtakes_its_secret_is_accepted(db: Db) {
    let shop = Shop::<novex::Novex>::on(&db).await;
    let (creator, receiver) = (shop.instance().await, shop.instance().await);
    shop.mock.set_faults(Faults::seeded(1).slow_answer(1.0, SECOND / 2));
    let paying = async {
        crate::support::until(async || !shop.mock.endpoints().is_empty()).await;
        shop.mock.set_faults(Faults::default());
        shop.pay().await
    };
    let (added, attempts) =
        tokio::join!(creator.add_source(Source::<novex::Novex>::new("novex")), paying);
    added.unwrap();
    assert_delivered(&attempts, 1);
    shop.assert_ends_well(&receiver).await;
}

async fn a_provider_that_always_says_retry_now_is_not_hammered(db: Db) {
    let shop = Shop::<novex::Novex>::on(&db).await;
    shop.mock.set_faults(Faults::seeded(1).rate_limit(1.0));
    shop.live().await;
    assert!(shop.mock.calls() <= 16, "{} calls", shop.mock.calls());
}
