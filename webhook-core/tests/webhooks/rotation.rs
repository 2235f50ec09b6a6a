//! Replacing a secret, at leisure and after a leak.

use fluxis::Fluxis;
use novex::Novex;
use testkit::Fixture;
use webhook_core::inbox::{Filter, ProblemKind, Reason};

use crate::{
    shop::{MINUTE, OVERLAP, Served, Shop, assert_delivered, post, post_slowly, round},
    support::Db,
};

on_both!(
    a_rotation_ends_by_itself_across_restarts,
    the_old_endpoint_stays_while_retries_are_due_to_it,
    fluxis_refusing_a_second_endpoint_keeps_the_old_one,
    a_leaked_secret_is_dead_on_every_instance,
    a_request_that_began_before_the_leak_is_held,
    a_rotation_that_nobody_begins_is_reported,
);

at_each_provider! {
    a_rotation_ends_by_itself_across_restarts => rotate,
    a_leaked_secret_is_dead_on_every_instance => leak,
}

async fn rotate<P: Served>(shop: Shop<'_, P>) {
    let (first, old) = (shop.live().await, shop.endpoint());
    let is_in_place = P::NAME == "nexiuz";
    // As the console would: it has neither the key nor a client.
    shop.db.inbox.rotate(P::NAME).await.unwrap();
    let second = shop.instance().await;
    round(&first).await;
    assert_delivered(&shop.pay().await, if is_in_place { 1 } else { 2 });
    let late = Fixture::<P>::paid();
    shop.expect(P::NAME, &late);
    assert_eq!(post(&second, &old.url, &late.signed(&old.secret)).await, 200);

    shop.assert_ends_well(&shop.instance().await).await;
    let new = shop.endpoint();
    assert_eq!((new.url == old.url, new.secret == old.secret), (is_in_place, false));
    let forged = Fixture::<P>::paid().signed(&old.secret);
    assert_eq!(post(&shop.instance().await, &new.url, &forged).await, 401);
    assert!(shop.db.inbox.sources().await.unwrap().iter().all(|source| !source.is_rotating));
}

async fn the_old_endpoint_stays_while_retries_are_due_to_it(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    shop.live().await;
    shop.go_down();
    shop.pay().await;
    db.inbox.rotate("novex").await.unwrap();
    let webhooks = shop.live().await;
    assert_delivered(&shop.pay().await, 2);
    round(&webhooks).await;
    assert_eq!(shop.mock.endpoints().len(), 2);

    shop.pass(2 * MINUTE).await;
    shop.mock.assert_all_delivered();
    round(&webhooks).await;
    assert_eq!(shop.mock.endpoints().len(), 1, "the log shows that nothing is due");
    shop.assert_ends_well(&webhooks).await;
}

async fn fluxis_refusing_a_second_endpoint_keeps_the_old_one(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    shop.mock.refuse_second_endpoints();
    let (webhooks, old) = (shop.live().await, shop.endpoint());
    db.inbox.rotate("fluxis").await.unwrap();
    for _ in 0..2 {
        round(&webhooks).await;
        assert_eq!(shop.endpoint(), old);
        assert_eq!(shop.problems(&webhooks).await, [ProblemKind::RotationStalled]);
        assert_delivered(&shop.pay().await, 1);
        shop.pass(OVERLAP).await;
    }

    // What health advises.
    db.inbox.rotate_leaked("fluxis").await.unwrap();
    shop.assert_ends_well(&webhooks).await;
    assert_ne!(shop.endpoint().secret, old.secret);
}

async fn leak<P: Served>(shop: Shop<'_, P>) {
    let instances = [shop.live().await, shop.instance().await];
    let (old, before) = (shop.endpoint(), Fixture::paid());
    shop.pay_as(P::NAME, before.clone()).await;
    // The first instance has the secret in memory too.
    assert_eq!(post(&instances[0], &old.url, &before.signed(&old.secret)).await, 200);

    let [leaked] = shop.db.inbox.rotate_leaked(P::NAME).await.unwrap().try_into().unwrap();
    for webhooks in &instances {
        assert_eq!(post(webhooks, &old.url, &Fixture::<P>::paid().signed(&old.secret)).await, 401);
    }
    assert!(shop.problems(&instances[0]).await.contains(&ProblemKind::NoEndpoint));
    assert!(!shop.pay().await[0].is_delivered);
    round(&instances[0]).await;
    assert_delivered(&shop.pay().await, 1);
    let forged = Fixture::<P>::paid().signed(&old.secret);
    assert_eq!(post(&instances[1], &shop.endpoint().url, &forged).await, 401);
    shop.assert_ends_well(&instances[1]).await;

    let verified = shop.db.inbox.list(Filter::default().verified_by(leaked)).await.unwrap();
    let verified: Vec<_> = verified.iter().filter_map(|it| it.resource.as_deref()).collect();
    assert_eq!(verified, [before.resource_id()]);
}

async fn a_request_that_began_before_the_leak_is_held(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let (webhooks, old) = (shop.live().await, shop.endpoint());
    let forged = Fixture::<Novex>::paid().signed(&old.secret);
    let leaking = async { _ = db.inbox.rotate_leaked("novex").await.unwrap() };
    post_slowly(&webhooks, &old.url, &forged, leaking).await;
    round(&webhooks).await;
    assert_eq!(db.entry().await.reason, Some(Reason::LeakedSecret));
    shop.assert_fulfilled().await;
}

async fn a_rotation_that_nobody_begins_is_reported(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    db.inbox.rotate("novex").await.unwrap();
    assert_eq!(shop.problems(&webhooks).await, []);
    // Takes the first digit off the request's time.
    db.run(r#"UPDATE webhook_sources SET record = replace(record, '"rotate_since":1', '"rotate_since":')"#)
        .await;
    assert_eq!(shop.problems(&webhooks).await, [ProblemKind::RotationStalled]);
}
