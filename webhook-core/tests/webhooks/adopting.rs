//! Endpoints that exist already: adopted, or left as they are.

use fluxis::Fluxis;
use nexiuz::Nexiuz;
use novex::Novex;
use testkit::Fixture;
use webhook_core::{
    Secret,
    client::{Created, EndpointInfo, Endpoints},
    receiver::Receiver,
    signature::Verifier,
    webhooks::{Source, WebhooksError},
};

use crate::{
    moving::{NEW_URL, moved},
    shop::{KEY, MINUTE, Served, Shop, URL, assert_delivered, post, round},
    support::{Db, accepted},
};

on_both!(
    an_adopted_endpoint_is_kept_until_it_is_rotated,
    an_adopted_source_keeps_its_name_and_what_it_handled,
    an_adopted_endpoint_moves_with_the_application,
    a_replacement_takes_the_adopted_endpoints_events,
    adopting_is_refused_beside_an_endpoint_for_other_events,
    an_endpoint_that_takes_no_payments_is_not_adopted,
    adopting_ends_the_trust_in_a_secret_that_is_still_in_the_environment,
    what_cannot_be_adopted_is_refused,
    a_manual_sources_endpoint_is_left_alone,
    a_manual_source_needs_no_client,
    a_manual_sources_verifier_may_accept_test_events,
    a_manual_source_of_another_account_leaves_the_clients_own,
);

at_each_provider! {
    an_adopted_endpoint_is_kept_until_it_is_rotated => adopt,
    a_manual_sources_endpoint_is_left_alone => receive_by_hand,
}

async fn create<P: Served>(shop: &Shop<'_, P>, url: &str) -> Created<P> {
    shop.mock.client().create_endpoint(url, Default::default()).await.unwrap()
}

fn adopting<P: Served>(name: &str, created: &Created<P>) -> Source<P> {
    Source::new(name).adopting(&created.id, created.secret.clone())
}

async fn adopt<P: Served>(shop: Shop<'_, P>) {
    let created = create(&shop, &format!("{URL}/{}?v=2", P::NAME)).await;
    let (webhooks, old) = (shop.instance().await, shop.endpoint());
    webhooks.add_source(adopting(P::NAME, &created)).await.unwrap();
    shop.assert_ends_well(&webhooks).await;
    assert_eq!(shop.endpoint(), old);

    webhooks.inbox().rotate(P::NAME).await.unwrap();
    round(&webhooks).await;
    shop.pay().await;
    shop.assert_ends_well(&webhooks).await;
    // The call may stay in the code.
    let webhooks = shop.instance().await;
    webhooks.add_source(adopting(P::NAME, &created)).await.unwrap();
    assert_eq!(post(&webhooks, &old.url, &Fixture::<P>::paid().signed(&old.secret)).await, 401);
    shop.assert_ends_well(&webhooks).await;
}

async fn an_adopted_source_keeps_its_name_and_what_it_handled(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let (created, event) = (create(&shop, "https://shop.example/hook").await, Fixture::paid());
    let verifier = Verifier::from_secrets([created.secret.clone()]).unwrap();
    let receiver = Receiver::new(verifier, &db.inbox).with_source("main");
    accepted(&receiver, event.signed(created.secret.expose())).await;

    let webhooks = shop.instance().await;
    shop.mock.deliver_into(axum::Router::new().route_service("/hook", webhooks.service()));
    webhooks.add_source(adopting("main", &created)).await.unwrap();
    round(&webhooks).await;
    assert_delivered(&shop.pay_as("main", event).await, 1);
    round(&webhooks).await;
    shop.assert_fulfilled().await;
    let [source] = db.inbox.sources().await.unwrap().try_into().unwrap();
    assert_eq!((&*source.name, source.urls), ("main", vec![shop.endpoint().url]));
}

async fn an_adopted_endpoint_moves_with_the_application(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let created = create(&shop, &format!("{URL}/novex")).await;
    shop.instance().await.add_source(adopting("novex", &created)).await.unwrap();
    let webhooks = moved(&shop).await;
    round(&webhooks).await;
    assert_delivered(&shop.pay().await, 2);
    shop.assert_ends_well(&webhooks).await;
    assert!(shop.endpoint().url.starts_with(NEW_URL));
}

async fn a_replacement_takes_the_adopted_endpoints_events(db: Db) {
    async fn replace<P: Served>(shop: Shop<'_, P>, events: P::Events) {
        let (client, url) = (shop.mock.client(), format!("{URL}/{}", P::NAME));
        let created = client.create_endpoint(&url, events.clone()).await.unwrap();
        let webhooks = shop.instance().await;
        webhooks.add_source(adopting(P::NAME, &created)).await.unwrap();
        let assert_events = async || {
            for endpoint in client.endpoints().to_vec().await.unwrap() {
                assert_eq!(endpoint.events(), Some(&events), "{endpoint:?}");
            }
        };
        shop.mock.lose_endpoint(&url);
        round(&webhooks).await;
        assert_ne!(shop.endpoint().url, url);
        assert_events().await;

        webhooks.inbox().rotate(P::NAME).await.unwrap();
        round(&shop.instance().await).await;
        assert_events().await;
    }
    let with_an_unpublished_type = [nexiuz::EventType::PixSettled, "testkit.unknown".into()];
    replace(Shop::<Nexiuz>::on(&db).await, with_an_unpublished_type.into()).await;
    replace(Shop::<Novex>::on(&db).await, novex::Events::Transaction).await;
}

async fn adopting_is_refused_beside_an_endpoint_for_other_events(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let (webhooks, client) = (shop.live().await, shop.mock.client());
    let charges =
        client.create_endpoint(&format!("{URL}/charges"), novex::Events::Transaction).await;
    let error = webhooks.add_source(adopting("novex", &charges.unwrap())).await.unwrap_err();
    assert!(error.to_string().contains("other events"), "{error}");

    let all = create(&shop, &format!("{URL}/novex")).await;
    webhooks.add_source(adopting("novex", &all)).await.unwrap();
}

async fn an_endpoint_that_takes_no_payments_is_not_adopted(db: Db) {
    async fn refuse<P: Served>(shop: Shop<'_, P>, events: P::Events) {
        let created =
            shop.mock.client().create_endpoint(&format!("{URL}/{}", P::NAME), events).await;
        let adoption = shop.instance().await.add_source(adopting(P::NAME, &created.unwrap())).await;
        assert!(adoption.unwrap_err().to_string().contains("takes no payments"));
    }
    refuse(Shop::<Nexiuz>::on(&db).await, [nexiuz::EventType::PixExpired].into()).await;
    refuse(Shop::<Fluxis>::on(&db).await, fluxis::Events::Refund).await;
    refuse(Shop::<Novex>::on(&db).await, novex::Events::Withdrawal).await;
    assert_eq!(db.inbox.sources().await.unwrap(), []);
}

async fn adopting_ends_the_trust_in_a_secret_that_is_still_in_the_environment(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let created = create(&shop, &format!("{URL}/novex?v=2")).await;
    let start = async || {
        let verifier = Verifier::from_secrets([created.secret.clone()]).unwrap();
        let builder = shop.builder().await.manual_source(Source::new("novex"), verifier);
        let webhooks = shop.deploy(builder).await;
        webhooks.add_source(adopting("novex", &created)).await.unwrap();
        round(&webhooks).await;
        webhooks
    };
    let webhooks = start().await;
    db.inbox.rotate_leaked("novex").await.unwrap();
    let forged = Fixture::<Novex>::paid().signed(created.secret.expose());
    assert_eq!(post(&webhooks, &format!("{URL}/novex"), &forged).await, 404);

    // Nor does a restart hand the source back while it has no endpoint.
    round(&webhooks).await;
    shop.mock.lose_endpoint(&shop.endpoint().url);
    round(&webhooks).await;
    shop.assert_ends_well(&start().await).await;
}

async fn what_cannot_be_adopted_is_refused(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let (webhooks, url) = (shop.instance().await, format!("{URL}/fluxis"));
    let create_for = async |account| {
        let client = shop.mock.client().for_account(account);
        client.create_endpoint(&url, Default::default()).await.unwrap()
    };
    let (first, second) = (create_for("a").await, create_for("b").await);
    let endpoints = shop.mock.endpoints();

    let of_another = webhooks.add_source(adopting("a", &second).account("a")).await;
    assert!(of_another.unwrap_err().to_string().contains("has no endpoint"));
    let with_no_secret =
        Source::<Fluxis>::new("a").account("a").adopting(&first.id, Secret::new(""));
    assert!(matches!(webhooks.add_source(with_no_secret).await, Err(WebhooksError::Secret(_))));
    webhooks.add_source(adopting("a", &first).account("a")).await.unwrap();
    let at_the_same_path = webhooks.add_source(adopting("b", &second).account("b")).await;
    assert!(matches!(at_the_same_path, Err(WebhooksError::SourceConflict { .. })));
    assert_eq!(shop.mock.endpoints(), endpoints);
    assert_eq!(db.inbox.sources().await.unwrap().len(), 1);
}

async fn receive_by_hand<P: Served>(shop: Shop<'_, P>) {
    shop.mock.add_endpoint(&format!("{URL}/{}", P::NAME), P::SECRET);
    let (endpoint, verifier) = (shop.endpoint(), Verifier::<P>::new(P::SECRET).unwrap());
    let builder = shop.builder().await.manual_source(Source::new(P::NAME), verifier);
    shop.go_down();
    shop.pay().await;
    shop.mock.settle().await;

    let webhooks = shop.deploy(builder).await;
    shop.pass(2 * MINUTE).await;
    shop.assert_ends_well(&webhooks).await;
    let error = webhooks.inbox().rotate(P::NAME).await.unwrap_err();
    assert!(error.to_string().contains("made by hand"));
    webhooks.remove_source(P::NAME).await.unwrap();
    assert_eq!(shop.endpoint(), endpoint);
}

async fn a_manual_source_needs_no_client(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let (name, secret) = ("São Paulo/2", testkit::novex::SECRET);
    shop.mock.add_endpoint(&format!("{URL}/novex/S%C3%A3o%20Paulo%2F2"), secret);
    let verifier = Verifier::<Novex>::new(secret).unwrap();
    let builder = shop.builder_at(URL, KEY).await.manual_source(Source::new(name), verifier);
    let webhooks = shop.deploy(builder).await;
    assert_delivered(&shop.pay_as(name, Fixture::paid()).await, 1);
    round(&webhooks).await;
    shop.assert_fulfilled().await;
    assert_eq!((shop.mock.calls(), shop.problems(&webhooks).await), (0, vec![]));
}

async fn a_manual_sources_verifier_may_accept_test_events(db: Db) {
    let shop = Shop::<Nexiuz>::on(&db).await;
    shop.mock.add_endpoint(&format!("{URL}/nexiuz"), testkit::nexiuz::SECRET);
    let verifier =
        Verifier::<Nexiuz>::new(testkit::nexiuz::SECRET).unwrap().accepting_test_events();
    let webhooks =
        shop.deploy(shop.builder().await.manual_source(Source::new("nexiuz"), verifier)).await;
    shop.pay_as("nexiuz", Fixture::paid().set("environment", "TEST")).await;
    round(&webhooks).await;
    shop.assert_fulfilled().await;
}

async fn a_manual_source_of_another_account_leaves_the_clients_own(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let verifier = Verifier::<Fluxis>::new(testkit::fluxis::SECRET).unwrap();
    let builder = shop.builder().await.manual_source(Source::new("old").account("old"), verifier);
    shop.assert_ends_well(&shop.deploy(builder).await).await;
}
