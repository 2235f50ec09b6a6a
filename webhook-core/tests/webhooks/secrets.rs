//! The store key, and the secrets under it.

use fluxis::Fluxis;
use novex::Novex;
use webhook_core::{
    source::{StoreKey, StoreKeyError},
    webhooks::{Source, Webhooks, WebhooksError},
};

use crate::{
    shop::{KEY, Served, Shop, URL, assert_delivered, round},
    support::Db,
};

const NEW_KEY: &str = "f0e1d2c3b4a5968778695a4b3c2d1e0ff0e1d2c3b4a5968778695a4b3c2d1e0f";

on_all!(
    no_secret_is_stored_or_shown_in_clear,
    a_wrong_key_stops_the_start_and_replaces_nothing,
    the_key_can_be_changed,
    a_lost_key_can_be_forgotten,
    a_secret_does_not_open_in_another_sources_row,
);

async fn start_with<P: Served>(shop: &Shop<'_, P>, key: &str) -> Result<Webhooks, WebhooksError> {
    let webhooks = shop.builder_at(URL, key).await.provider(shop.mock.client()).build().await?;
    shop.mock.deliver_into(webhooks.service());
    Ok(webhooks)
}

#[test]
fn a_key_is_read_as_it_is_pasted_and_never_shown() {
    let error = |text: &str| text.parse::<StoreKey>().unwrap_err();
    assert_eq!(error(" "), StoreKeyError::Missing);
    assert_eq!(error(&KEY[1..]), StoreKeyError::Malformed(1));
    assert_eq!(error(&format!("{KEY} {}g", &KEY[1..])), StoreKeyError::Malformed(2));
    let pasted: StoreKey = format!("\"{NEW_KEY}, {KEY}\" # since May\n").parse().unwrap();
    assert_eq!(format!("{pasted:?}"), "StoreKey { keys: 2, .. }");
    let in_lines: StoreKey =
        format!("{NEW_KEY} # since May\n# {KEY}\n{KEY} # old").parse().unwrap();
    assert_eq!(format!("{in_lines:?}"), "StoreKey { keys: 2, .. }");
    assert_eq!(error(&format!("# {KEY}")), StoreKeyError::Malformed(1));
}

async fn no_secret_is_stored_or_shown_in_clear(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let (webhooks, endpoint) = (shop.live().await, shop.endpoint());
    let stored = db.texts("SELECT record FROM webhook_sources").await;
    let shown = format!("{stored:?} {webhooks:?} {:?}", db.inbox.sources().await);
    assert!(shown.contains(&endpoint.url));
    for secret in [&endpoint.secret, &const_hex::encode(&endpoint.secret), KEY] {
        assert!(!shown.contains(secret));
    }
}

async fn a_wrong_key_stops_the_start_and_replaces_nothing(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.instance().await;
    for _before_and_after_there_are_secrets in 0..2 {
        let calls = shop.mock.calls();
        let error = start_with(&shop, NEW_KEY).await.unwrap_err();
        assert!(matches!(error, WebhooksError::Key(StoreKeyError::Wrong)));
        assert!(error.to_string().contains("give the key that they were stored under"));
        assert_eq!(shop.mock.calls(), calls);
        round(&webhooks).await;
    }
    let endpoint = shop.endpoint();
    shop.assert_ends_well(&shop.instance().await).await;
    assert_eq!(shop.endpoint(), endpoint);
}

async fn the_key_can_be_changed(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let (unaware, endpoint) = (shop.live().await, shop.endpoint());
    assert_delivered(&shop.pay().await, 1);
    let with_both = start_with(&shop, &format!("{NEW_KEY} {KEY}")).await.unwrap();
    let too_soon = start_with(&shop, NEW_KEY).await.unwrap_err();
    assert!(too_soon.to_string().contains("give the old one too"), "{too_soon}");
    round(&with_both).await;

    round(&unaware).await;
    shop.mock.deliver_into(unaware.service());
    assert_delivered(&shop.pay().await, 1);
    assert!(start_with(&shop, KEY).await.is_err());
    shop.assert_ends_well(&start_with(&shop, NEW_KEY).await.unwrap()).await;
    assert_eq!(shop.endpoint(), endpoint);
}

async fn a_lost_key_can_be_forgotten(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    shop.live().await;
    shop.go_down();
    shop.pay().await;
    db.inbox.forget_store_key().await.unwrap();
    let elsewhere = shop.builder_at("https://copy.example", NEW_KEY).await;
    assert!(elsewhere.provider(shop.mock.client()).build().await.is_err());
    shop.assert_ends_well(&start_with(&shop, NEW_KEY).await.unwrap()).await;
    assert!(start_with(&shop, KEY).await.is_err());
}

async fn a_secret_does_not_open_in_another_sources_row(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let webhooks = shop.instance().await;
    for seller in ["thief", "victim"] {
        webhooks.add_source(Source::<Fluxis>::new(seller).account(seller)).await.unwrap();
    }
    let sealed = async |name| {
        let sql = format!("SELECT record FROM webhook_sources WHERE name = '{name}'");
        let record: serde_json::Value = serde_json::from_str(&db.texts(&sql).await[0]).unwrap();
        record["endpoints"][0]["secrets"][0]["sealed"].as_str().unwrap().to_owned()
    };
    let (own, moved) = (sealed("victim").await, sealed("thief").await);
    db.run(&format!("UPDATE webhook_sources SET record = replace(record, '{own}', '{moved}')"))
        .await;

    let error = start_with(&shop, KEY).await.unwrap_err();
    assert!(matches!(&error, WebhooksError::UnreadableSecret { name, .. } if name == "victim"));
    // What the message advises.
    db.inbox.rotate_leaked("victim").await.unwrap();
    round(&start_with(&shop, KEY).await.unwrap()).await;
    let event = testkit::fluxis::completed().set("data.account_id", "victim");
    assert_delivered(&shop.pay_as("victim", event).await, 1);
}
