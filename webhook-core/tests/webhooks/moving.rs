//! Whose database it is: copies, and moves to another public URL.

use novex::Novex;
use webhook_core::{
    inbox::ProblemKind,
    webhooks::{Webhooks, WebhooksError},
};

use crate::{
    shop::{KEY, OVERLAP, Served, Shop, URL, assert_delivered, round},
    support::Db,
};

pub(crate) const NEW_URL: &str = "https://new.example/webhooks";

on_both!(
    a_copy_under_another_url_changes_nothing,
    endpoints_move_to_a_new_url,
    the_old_endpoint_stays_until_the_new_url_is_seen_to_work,
    a_url_that_providers_cannot_use_is_refused,
);

async fn a_copy_under_another_url_changes_nothing(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    shop.live().await;
    let calls = shop.mock.calls();
    let staging = "https://staging.example/webhooks";
    // A move that was left in the code does not let a copy through.
    for (from, to) in [(URL, URL), (URL, NEW_URL), (NEW_URL, staging)] {
        let copy = shop.builder_at(staging, KEY).await.provider(shop.mock.client());
        let error = copy.moving(from, to).build().await.unwrap_err();
        assert!(matches!(error, WebhooksError::OtherUrl { .. }));
        assert!([URL, staging, "copy"].iter().all(|part| error.to_string().contains(part)));
    }
    assert_eq!(shop.mock.calls(), calls);

    let respelled = shop.builder_at("https://SHOP.example:443/webhooks/", KEY).await;
    let endpoint = shop.endpoint();
    shop.assert_ends_well(&shop.deploy(respelled.provider(shop.mock.client())).await).await;
    assert_eq!(shop.endpoint(), endpoint);
}

pub(crate) async fn moved<P: Served>(shop: &Shop<'_, P>) -> Webhooks {
    let builder = shop.builder_at(NEW_URL, KEY).await.provider(shop.mock.client());
    shop.deploy(builder.moving(URL, NEW_URL)).await
}

async fn endpoints_move_to_a_new_url(db: Db) {
    let (nexiuz, fluxis, novex) = (
        Shop::<nexiuz::Nexiuz>::on(&db).await,
        Shop::<fluxis::Fluxis>::on(&db).await,
        Shop::<Novex>::on(&db).await,
    );
    let left_behind = [nexiuz.live().await, fluxis.live().await, novex.live().await];
    move_away(&nexiuz, &left_behind[0]).await;
    move_away(&fluxis, &left_behind[1]).await;
    move_away(&novex, &left_behind[2]).await;
    assert!(novex.builder().await.build().await.is_err(), "the old URL is now a copy's");
}

async fn move_away<P: Served>(shop: &Shop<'_, P>, left_behind: &Webhooks) {
    let webhooks = moved(shop).await;
    round(&webhooks).await;
    assert_delivered(&shop.pay().await, 2);
    shop.assert_ends_well(&webhooks).await;
    let endpoint = shop.endpoint();
    assert!(endpoint.url.starts_with(NEW_URL));
    round(left_behind).await;
    assert_eq!(shop.endpoint(), endpoint, "an instance at the old URL moves nothing back");
}

async fn the_old_endpoint_stays_until_the_new_url_is_seen_to_work(db: Db) {
    let shop = Shop::<fluxis::Fluxis>::on(&db).await;
    shop.live().await;
    let webhooks = moved(&shop).await;
    round(&webhooks).await;
    shop.pass(OVERLAP).await;
    round(&webhooks).await;
    assert_eq!(shop.problems(&webhooks).await, [ProblemKind::RotationStalled]);
    assert_delivered(&shop.pay().await, 2);
    shop.assert_ends_well(&webhooks).await;
}

async fn a_url_that_providers_cannot_use_is_refused(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    for url in ["shop.example/webhooks", "http://shop.example", "https://shop.example/?a=b"] {
        let error = shop.builder_at(url, KEY).await.provider(shop.mock.client()).build().await;
        assert!(error.unwrap_err().to_string().contains("public URL"));
    }
    let error = shop.builder_at(URL, KEY).await.build().await.unwrap_err();
    assert!(error.to_string().contains("no provider is set up"));
    shop.assert_ends_well(&shop.live().await).await;
}
