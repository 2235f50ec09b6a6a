//! Creating endpoints and bringing them back, and leaving others' alone.

use fluxis::Fluxis;
use novex::Novex;
use testkit::{Faults, Registered};
use webhook_core::inbox::ProblemKind::{EndpointDeactivated, NeedsPerson, NoEndpoint};

use crate::{
    shop::{MINUTE, OVERLAP, Served, Shop, URL, assert_delivered, round},
    support::{Db, HOUR, SECOND},
};

on_both!(
    instances_that_start_together_make_one_endpoint,
    a_lost_endpoint_comes_back,
    an_endpoint_that_novex_disabled_comes_back_and_catches_up,
    an_endpoint_that_keeps_being_disabled_comes_back_ever_later,
    an_endpoint_that_a_person_deactivated_is_reported_and_left,
    foreign_endpoints_are_never_touched,
    a_copy_of_our_url_is_not_ours,
    a_full_account_is_reported_until_there_is_room,
    an_endpoint_that_a_restored_backup_does_not_know_is_replaced,
    a_providers_outage_stops_neither_the_start_nor_receiving,
);

at_each_provider! {
    instances_that_start_together_make_one_endpoint => start_together,
    a_lost_endpoint_comes_back => lose,
    foreign_endpoints_are_never_touched => live_beside_others,
    a_providers_outage_stops_neither_the_start_nor_receiving => start_in_an_outage,
}

async fn start_together<P: Served>(shop: Shop<'_, P>) {
    let (first, second) = tokio::join!(shop.instance(), shop.instance());
    assert_eq!(shop.mock.calls(), 0);
    tokio::join!(round(&first), round(&second));
    let endpoint = shop.endpoint();
    assert!(endpoint.url.starts_with(&format!("{URL}/{}/", P::NAME)));
    for webhooks in [&first, &second] {
        shop.mock.deliver_into(webhooks.service());
        assert_delivered(&shop.pay().await, 1);
    }
    shop.assert_ends_well(&first).await;
    assert_eq!(shop.endpoint(), endpoint);
}

async fn lose<P: Served>(shop: Shop<'_, P>) {
    let webhooks = shop.live().await;
    assert_delivered(&shop.pay().await, 1);
    shop.mock.lose_endpoint(&shop.endpoint().url);
    let has_lookups = P::NAME != "nexiuz";
    if has_lookups {
        assert_delivered(&shop.pay().await, 0);
    }
    round(&webhooks).await;
    assert_eq!(shop.problems(&webhooks).await.contains(&NeedsPerson), !has_lookups);
    shop.assert_fulfilled().await;
    shop.assert_ends_well(&webhooks).await;
}

async fn an_endpoint_that_novex_disabled_comes_back_and_catches_up(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    shop.live().await;
    shop.go_down();
    for _ in 0..48 {
        shop.pay().await;
        shop.pass(HOUR).await;
    }
    assert!(!shop.endpoint().is_active);

    let webhooks = shop.instance().await;
    assert_eq!(round(&webhooks).await.found.len(), 48);
    shop.assert_fulfilled().await;
    shop.assert_ends_well(&webhooks).await;
}

async fn an_endpoint_that_keeps_being_disabled_comes_back_ever_later(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    let disable = async || {
        shop.mock.set_endpoint_active(&shop.endpoint().url, false);
        round(&webhooks).await;
    };
    disable().await;
    assert!(shop.endpoint().is_active, "the first time, it comes back at once");
    for wait in [10, 20, 40, 80] {
        disable().await;
        assert_eq!(shop.mock.endpoints(), []);
        assert!(shop.problems(&webhooks).await.contains(&NoEndpoint));
        shop.pay().await;
        shop.pass(wait * SECOND).await;
        round(&webhooks).await;
        assert!(shop.endpoint().is_active, "it is back after {wait} s");
        shop.assert_fulfilled().await;
    }
    disable().await;
    shop.pass(80 * SECOND).await;
    round(&webhooks).await;
    assert_eq!(shop.mock.endpoints(), [], "the wait has doubled again");
    shop.assert_ends_well(&webhooks).await;
}

async fn an_endpoint_that_a_person_deactivated_is_reported_and_left(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let (webhooks, endpoint) = (shop.live().await, shop.endpoint());
    shop.mock.set_endpoint_active(&endpoint.url, false);
    webhooks.inbox().rotate("fluxis").await.unwrap();
    round(&webhooks).await;
    assert!(!shop.endpoint().is_active);
    assert_eq!(
        shop.problems(&webhooks).await,
        [EndpointDeactivated, NeedsPerson],
        "nothing is watched"
    );

    // A failure to look must not pass for the end of the gap.
    shop.mock.set_faults(Faults::seeded(1).server_error(1.0));
    round(&webhooks).await;
    shop.mock.set_faults(Faults::default());
    assert_delivered(&shop.pay().await, 0);
    shop.mock.set_endpoint_active(&endpoint.url, true);
    assert_eq!(round(&webhooks).await.found.len(), 1);
    shop.assert_ends_well(&webhooks).await;
}

fn add_foreign<P: Served>(shop: &Shop<'_, P>, count: usize) -> Vec<Registered> {
    for number in 0..count {
        let url = format!("{URL}/{}/{number:016x}/{number:08x}", P::NAME);
        shop.mock.add_endpoint(&url, P::SECRET);
    }
    shop.mock.endpoints()
}

async fn live_beside_others<P: Served>(shop: Shop<'_, P>) {
    shop.mock.add_endpoint(&format!("{URL}/{}", P::NAME), P::SECRET);
    shop.mock.set_endpoint_active(&shop.endpoint().url, false);
    let foreign = add_foreign(&shop, 2);
    let webhooks = shop.live().await;
    webhooks.inbox().rotate(P::NAME).await.unwrap();
    round(&webhooks).await;
    webhooks.inbox().rotate_leaked(P::NAME).await.unwrap();
    shop.pass(OVERLAP).await;
    round(&webhooks).await;
    assert_eq!(shop.mock.endpoints().len(), 4);
    webhooks.remove_source(P::NAME).await.unwrap();
    assert_eq!(shop.mock.endpoints(), foreign);
}

async fn a_copy_of_our_url_is_not_ours(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let webhooks = shop.live().await;
    shop.mock.add_endpoint(&shop.endpoint().url, testkit::fluxis::SECRET);
    let both = shop.mock.endpoints();
    round(&webhooks).await;
    assert_eq!(shop.mock.endpoints(), both);
}

async fn a_full_account_is_reported_until_there_is_room(db: Db) {
    fill(Shop::<nexiuz::Nexiuz>::on(&db).await).await;
    fill(Shop::<Novex>::on(&db).await).await;
}

async fn fill<P: Served>(shop: Shop<'_, P>) {
    let foreign = add_foreign(&shop, 10);
    let webhooks = shop.live().await;
    assert_eq!(shop.mock.endpoints(), foreign);
    assert_eq!(shop.problems(&webhooks).await, [NoEndpoint]);
    assert!(webhooks.health().await.unwrap().to_string().contains("limit of 10 endpoints"));

    shop.mock.lose_endpoint(&foreign[0].url);
    round(&webhooks).await;
    assert_eq!(shop.mock.endpoints()[..9], foreign[1..]);
    foreign[1..].iter().for_each(|endpoint| shop.mock.lose_endpoint(&endpoint.url));
    shop.assert_ends_well(&webhooks).await;
}

async fn an_endpoint_that_a_restored_backup_does_not_know_is_replaced(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    db.run("CREATE TABLE backup AS SELECT record FROM webhook_sources").await;
    webhooks.inbox().rotate("novex").await.unwrap();
    round(&webhooks).await;
    shop.assert_ends_well(&webhooks).await;

    db.run("UPDATE webhook_sources SET record = (SELECT record FROM backup)").await;
    let webhooks = shop.instance().await;
    assert!(!shop.pay().await[0].is_delivered);
    shop.assert_ends_well(&webhooks).await;
}

async fn start_in_an_outage<P: Served>(shop: Shop<'_, P>) {
    let outage = Faults::seeded(1).server_error(1.0);
    shop.mock.set_faults(outage);
    let webhooks = shop.live().await;
    assert!(shop.problems(&webhooks).await.contains(&NoEndpoint));
    shop.mock.set_faults(Faults::default());
    shop.pass(MINUTE).await;
    round(&webhooks).await;

    let endpoint = shop.endpoint();
    shop.mock.set_faults(outage);
    let webhooks = shop.live().await;
    assert!(webhooks.is_ready().await);
    assert_delivered(&shop.pay().await, 1);
    round(&webhooks).await;
    shop.assert_fulfilled().await;
    shop.mock.set_faults(Faults::default());
    shop.assert_ends_well(&webhooks).await;
    assert_eq!(shop.endpoint(), endpoint);
}
