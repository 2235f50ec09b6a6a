//! Adding and removing sources while running.

use std::collections::HashSet;

use fluxis::Fluxis;
use futures_util::{StreamExt, stream};
use novex::Novex;
use testkit::{Faults, Fixture, Mock};
use webhook_core::{
    inbox::ProblemKind,
    webhooks::{Source, WebhooksError},
};

use crate::{
    shop::{KEY, MINUTE, Shop, URL, assert_delivered, fulfilling, post, round},
    support::{Db, Gate, until},
};

on_all!(
    two_hundred_sellers_sign_up_under_traffic,
    one_sellers_secret_is_no_good_at_another,
    a_removed_source_leaves_nothing_and_can_come_back,
    a_source_is_added_and_removed_through_an_outage,
    sources_that_would_clash_are_refused,
    each_account_may_have_a_client_of_its_own,
);

pub(crate) fn seller(name: &str) -> Source<Fluxis> {
    Source::new(name).account(name)
}

pub(crate) fn sale(seller: &str) -> Fixture<Fluxis> {
    Fixture::paid().set("data.account_id", seller)
}

async fn two_hundred_sellers_sign_up_under_traffic(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let (instances, stop) = ([shop.live().await, shop.instance().await], Gate::default());
    let runs = instances.clone().map(|webhooks| {
        let (worker, stop) = (fulfilling(webhooks.inbox()), stop.clone());
        tokio::spawn(async move { webhooks.run_until(worker, stop.opened()).await })
    });
    let sign_up = async |number: usize| {
        let name = format!("seller-{number}");
        // Some sign up twice at once, as after a double click.
        let doors = (number..=number + usize::from(number.is_multiple_of(10))).map(|it| it % 2);
        let adding = doors.map(|door| instances[door].add_source(seller(&name)));
        futures_util::future::try_join_all(adding).await.unwrap();
        shop.pay_as(&name, sale(&name)).await;
        shop.pay().await;
    };
    stream::iter(0..200).for_each_concurrent(16, sign_up).await;
    // A starved machine may miss Fluxis's 2 s, but no secret or source may be unknown.
    shop.mock.settle().await;
    shop.mock.assert_all_delivered();
    let mut statuses = shop.mock.attempts().into_iter().filter_map(|attempt| attempt.answer.status);
    assert!(!statuses.any(|status| status.is_client_error()));
    until(async || db.count("effects").await >= 400).await;
    stop.open();
    for run in runs {
        run.await.unwrap().unwrap();
    }

    shop.assert_fulfilled().await;
    let sources = db.inbox.sources().await.unwrap();
    assert!(sources.len() == 201 && sources.iter().all(|source| source.urls.len() == 1));
    let ours: HashSet<_> = sources.iter().map(|source| &source.urls[0]).collect();
    let theirs = shop.mock.endpoints();
    assert!(theirs.len() == 201 && theirs.iter().all(|it| it.is_active && ours.contains(&it.url)));
    assert_eq!(db.inbox.health().await.unwrap().problems, []);
}

async fn one_sellers_secret_is_no_good_at_another(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let webhooks = shop.instance().await;
    webhooks.add_source(seller("a")).await.unwrap();
    webhooks.add_source(seller("b")).await.unwrap();
    let [a, b] = shop.mock.endpoints().try_into().unwrap();
    assert_eq!(post(&webhooks, &b.url, &sale("b").signed(&a.secret)).await, 401);
    assert_eq!(post(&webhooks, &b.url, &sale("b").signed(&b.secret)).await, 200);
}

async fn a_removed_source_leaves_nothing_and_can_come_back(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let (first, second) = (shop.instance().await, shop.instance().await);
    first.add_source(seller("a")).await.unwrap();
    let (old, event) = (shop.endpoint(), sale("a"));
    assert_delivered(&shop.pay_as("a", event.clone()).await, 1);
    db.inbox.rotate("a").await.unwrap();
    first.add_source(seller("a")).await.unwrap();
    assert_eq!(shop.mock.endpoints().len(), 2);

    second.remove_source("a").await.unwrap();
    assert_eq!((shop.mock.endpoints(), db.inbox.sources().await.unwrap()), (vec![], vec![]));
    until(async || post(&first, &old.url, &event.signed(&old.secret)).await == 404).await;
    assert!(second.remove_source("never added").await.is_err());
    let renamed = first.add_source(seller("b").account("a")).await;
    assert!(matches!(renamed, Err(WebhooksError::SourceConflict { .. })));

    first.add_source(seller("a")).await.unwrap();
    assert_delivered(&shop.mock.emit(event).await, 1);
    round(&first).await;
    shop.assert_fulfilled().await;
}

async fn a_source_is_added_and_removed_through_an_outage(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let (webhooks, outage) = (shop.live().await, Faults::seeded(1).server_error(1.0));
    shop.mock.set_faults(outage);
    webhooks.add_source(seller("a")).await.unwrap();
    let [problem] = webhooks.health().await.unwrap().problems.try_into().unwrap();
    assert_eq!((problem.kind, &*problem.source), (ProblemKind::NoEndpoint, "a"));
    shop.mock.set_faults(Faults::default());
    round(&webhooks).await;
    assert_delivered(&shop.pay_as("a", sale("a")).await, 1);

    shop.mock.set_faults(outage);
    webhooks.remove_source("a").await.unwrap();
    assert_eq!(shop.problems(&webhooks).await, [ProblemKind::CareFailing]);
    shop.mock.set_faults(Faults::default());
    shop.assert_ends_well(&webhooks).await;
}

async fn sources_that_would_clash_are_refused(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let webhooks = shop.instance().await;
    webhooks.add_source(seller("a")).await.unwrap();
    for clash in [seller("b").account("a"), seller("a").account("b")] {
        let error = webhooks.add_source(clash).await.unwrap_err();
        assert!(matches!(error, WebhooksError::SourceConflict { .. }), "{error}");
    }
    let long = "x".repeat(600);
    for bad in [seller("").account("b"), seller("b").account(""), seller("b\0"), seller(&long)] {
        assert!(matches!(webhooks.add_source(bad).await, Err(WebhooksError::Config(_))));
    }
    let unserved = webhooks.add_source(Source::<Novex>::new("novex")).await.unwrap_err();
    assert!(unserved.to_string().contains("no novex client"));
    assert_eq!((shop.mock.endpoints().len(), db.inbox.sources().await.unwrap().len()), (1, 1));

    // A name under which nothing happened can still be corrected.
    webhooks.remove_source("a").await.unwrap();
    webhooks.add_source(seller("b").account("a")).await.unwrap();
}

async fn each_account_may_have_a_client_of_its_own(db: Db) {
    let (shop, other) = (Shop::<Novex>::on(&db).await, Mock::<Novex>::start().await);
    let clients = [("first", shop.mock.client()), ("second", other.client())];
    let client_of = move |account: String| {
        let found = clients.iter().find(|(name, _)| *name == account);
        std::future::ready(found.map(|(_, client)| client.clone()).ok_or("no such tenant"))
    };
    let webhooks = shop.deploy(shop.builder_at(URL, KEY).await.clients(client_of)).await;
    other.deliver_into(webhooks.service());
    let tenant = |name| Source::<Novex>::new(name).account(name);
    webhooks.add_source(tenant("first")).await.unwrap();
    webhooks.add_source(tenant("second")).await.unwrap();
    let error = webhooks.add_source(tenant("third")).await.unwrap_err();
    assert!(error.to_string().contains("no such tenant"));

    // Two accounts' payments may have one id.
    let event = Fixture::paid();
    shop.expect("second", &event);
    assert_delivered(&other.emit(event.clone()).await, 1);
    shop.mock.lose_endpoint(&shop.endpoint().url);
    shop.pay_as("first", event).await;
    shop.pass(MINUTE).await;
    round(&webhooks).await;
    shop.assert_fulfilled().await;
    assert_eq!((shop.mock.endpoints().len(), other.endpoints().len()), (1, 1));
}
