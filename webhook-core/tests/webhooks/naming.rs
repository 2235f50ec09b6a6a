//! An account has one name, so that no payment is fulfilled under two.

use fluxis::Fluxis;
use nexiuz::Nexiuz;
use novex::Novex;
use testkit::Fixture;
use webhook_core::{
    signature::Verifier,
    webhooks::{Source, WebhooksError},
};

use crate::{
    shop::{MINUTE, Served, Shop, fulfilling, round},
    support::Db,
};

on_both!(
    a_receivers_account_does_not_get_a_second_name_unasked,
    the_clients_account_is_refused_a_new_name,
    a_manual_source_with_a_second_name_receives_nothing,
    a_name_that_has_events_keeps_its_account,
    the_clients_account_stays_removed_under_a_name_of_its_own,
);

#[track_caller]
fn assert_in_the_way<T>(name: &str, result: Result<T, WebhooksError>) {
    let error = result.err();
    assert!(
        matches!(&error, Some(WebhooksError::SourceConflict { existing, .. }) if existing == name),
        "{error:?}"
    );
}

async fn a_receivers_account_does_not_get_a_second_name_unasked(db: Db) {
    async fn start<P: Served>(shop: Shop<'_, P>, name: &str) {
        shop.db.deliver_from("main", &Fixture::<P>::paid()).await;
        let webhooks = shop.instance().await;
        let started = webhooks.run_once(&fulfilling(webhooks.inbox()), MINUTE).await;
        assert_in_the_way("main", started);
        assert_eq!(shop.mock.endpoints(), []);

        webhooks.add_source(Source::<P>::new(name)).await.unwrap();
        round(&webhooks).await;
        assert!(shop.endpoint().is_active);
    }
    start(Shop::<Novex>::on(&db).await, "main").await;
    start(Shop::<Nexiuz>::on(&db).await, "nexiuz").await;
}

async fn the_clients_account_is_refused_a_new_name(db: Db) {
    let webhooks = Shop::<Novex>::on(&db).await.instance().await;
    db.deliver(&Fixture::<Novex>::paid()).await;
    assert_in_the_way("novex", webhooks.add_source(novex::Source::new("main")).await);
    assert_eq!(db.inbox.sources().await.unwrap(), []);
}

async fn a_manual_source_with_a_second_name_receives_nothing(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let build = async |name| {
        let verifier = Verifier::<Novex>::new(testkit::novex::SECRET).unwrap();
        shop.builder().await.manual_source(Source::new(name), verifier).build().await
    };
    db.deliver_from("main", &Fixture::<Novex>::paid()).await;
    assert_in_the_way("main", build("shop").await);
    round(&build("main").await.unwrap()).await;
    assert_in_the_way("main", build("novex").await);
}

async fn a_name_that_has_events_keeps_its_account(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let webhooks = shop.instance().await;
    let add = async |name, it| webhooks.add_source(fluxis::Source::new(name).account(it)).await;
    add("seller", "mistyped").await.unwrap();
    webhooks.remove_source("seller").await.unwrap();
    add("seller", "a").await.unwrap();

    db.deliver_from("seller", &Fixture::<Fluxis>::paid()).await;
    webhooks.remove_source("seller").await.unwrap();
    assert_in_the_way("seller", add("seller", "b").await);
    assert_in_the_way("seller", add("another", "a").await);

    let verifier = Verifier::<Fluxis>::new(testkit::fluxis::SECRET).unwrap();
    let by_hand = shop.builder().await.manual_source(Source::new("seller").account("b"), verifier);
    assert_in_the_way("seller", by_hand.build().await);
}

async fn the_clients_account_stays_removed_under_a_name_of_its_own(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.instance().await;
    webhooks.add_source(novex::Source::new("main")).await.unwrap();
    db.deliver_from("main", &Fixture::<Novex>::paid()).await;
    webhooks.remove_source("main").await.unwrap();
    shop.live().await;
    assert_eq!(shop.mock.endpoints(), []);
}
