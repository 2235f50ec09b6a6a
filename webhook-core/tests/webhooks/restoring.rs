//! A backup is restored: each row of the manual's table, and its runbook.

use fluxis::Fluxis;
use nexiuz::Nexiuz;
use novex::Novex;
use testkit::{
    Fixture,
    novex::{charge_paid, charge_refunded},
};
use webhook_core::{
    inbox::{EntryId, Payment, ProblemKind, Report},
    payment::Fact,
    webhooks::{Source, Webhooks},
};

use crate::{
    shop::{OVERLAP, Served, Shop, assert_delivered, post, round},
    support::{Database, Db, SECOND, Seen},
};

on_sqlite!(
    what_was_paid_since_is_fulfilled_once_more_under_the_same_key,
    a_refund_since_is_found_at_novex,
    an_endpoint_made_since_is_replaced_in_turn,
    a_secret_rotated_since_at_nexiuz_must_be_rotated_again,
    a_leaked_secret_is_trusted_until_it_is_revoked_again,
    a_source_added_since_must_be_added_again,
    what_a_person_did_since_is_undone,
);

at_each_provider! {
    what_was_paid_since_is_fulfilled_once_more_under_the_same_key => lose_payments,
    an_endpoint_made_since_is_replaced_in_turn => lose_an_endpoint,
    a_leaked_secret_is_trusted_until_it_is_revoked_again => lose_a_revocation,
}

async fn back_up(db: &Db) -> Db {
    let copy = Database::sqlite();
    db.run(&format!("VACUUM INTO '{}'", copy.name())).await;
    Db::open(copy).await
}

/// A round whose handler also ships, outside its transaction. Gives each payment's id and key.
async fn ship(webhooks: &Webhooks) -> Vec<String> {
    let shipped = Seen::default();
    let worker =
        webhooks.worker().on_payment_with(shipped.clone(), async |shipped, it: Payment| {
            let effect = format!("{} {} {} {}", it.provider, it.source, it.change, it.id);
            let insert = sqlx::query("INSERT INTO effects VALUES ($1)").bind(effect);
            insert.execute(&mut *it.sqlite().await?).await?;
            shipped.note(format!("{} {}", it.id, it.idempotency_key()));
            Ok(())
        });
    webhooks.run_once(&worker, 120 * SECOND).await.unwrap();
    let mut shipped = shipped.all();
    shipped.sort();
    shipped
}

async fn lose_payments<P: Served>(shop: Shop<'_, P>) {
    let (webhooks, ids) = (shop.live().await, ["ordered_before", "ordered_since"]);
    shop.pay().await;
    round(&webhooks).await;
    shop.watch(P::NAME, ids[0]).await;
    let backup = back_up(shop.db).await;
    for id in ids {
        shop.pay_as(P::NAME, Fixture::paid().resource(id)).await;
    }
    let shipped = ship(&webhooks).await;
    assert_eq!(shipped.len(), 2);

    let shop = shop.moved_to(&backup);
    let webhooks = shop.live().await;
    assert!(shop.mock.settle().await.is_empty(), "nothing is sent again");
    assert_eq!(backup.count(&format!("effects WHERE name LIKE '{} %'", P::NAME)).await, 1);
    assert_eq!(shop.problems(&webhooks).await, []);

    backup.inbox.request_catch_up(P::NAME).await.unwrap();
    let found = usize::from(P::NAME != "nexiuz");
    assert_eq!(ship(&webhooks).await, shipped[..found]);
    // Reporting one that was found does no harm.
    for id in ids {
        backup.inbox.report(Report::<P>::new(id, Fact::Paid)).await.unwrap();
    }
    assert_eq!(ship(&webhooks).await, shipped[found..]);
    shop.assert_ends_well(&webhooks).await;
}

async fn a_refund_since_is_found_at_novex(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    shop.mock.emit(charge_paid().resource("ch")).await;
    round(&webhooks).await;
    let backup = back_up(&db).await;
    assert_delivered(&shop.mock.emit(charge_refunded().resource("ch")).await, 1);

    let shop = shop.moved_to(&backup);
    let webhooks = shop.live().await;
    assert_eq!(backup.effects().await, ["novex novex paid ch"]);
    backup.inbox.request_catch_up("novex").await.unwrap();
    round(&webhooks).await;
    assert_eq!(backup.effects().await, ["novex novex paid ch", "novex novex reversed ch"]);
}

async fn lose_an_endpoint<P: Served>(shop: Shop<'_, P>) {
    let (webhooks, known) = (shop.live().await, shop.endpoint());
    let backup = back_up(shop.db).await;
    shop.mock.lose_endpoint(&known.url);
    round(&webhooks).await;
    let unknown = shop.endpoint();

    let shop = shop.moved_to(&backup);
    let webhooks = shop.instance().await;
    let refused = Fixture::<P>::paid();
    assert!(!shop.pay_as(P::NAME, refused.clone()).await[0].is_delivered);
    let found = round(&webhooks).await.found;
    assert!(![known.url, unknown.url].contains(&shop.endpoint().url));
    if P::NAME == "nexiuz" {
        assert!(shop.problems(&webhooks).await.contains(&ProblemKind::NeedsPerson));
        backup.inbox.report(Report::<P>::new(refused.resource_id(), Fact::Paid)).await.unwrap();
    } else {
        assert_eq!(Vec::from_iter(found.iter().map(|it| &*it.id)), [refused.resource_id()]);
    }
    shop.assert_ends_well(&webhooks).await;
}

async fn a_secret_rotated_since_at_nexiuz_must_be_rotated_again(db: Db) {
    let shop = Shop::<Nexiuz>::on(&db).await;
    let webhooks = shop.live().await;
    let backup = back_up(&db).await;
    db.inbox.rotate("nexiuz").await.unwrap();
    round(&webhooks).await;

    let shop = shop.moved_to(&backup);
    let webhooks = shop.live().await;
    assert_delivered(&shop.pay().await, 1);
    shop.pass(OVERLAP).await;
    round(&webhooks).await;
    assert!(!shop.pay().await[0].is_delivered);
    assert_eq!(shop.problems(&webhooks).await, [ProblemKind::RefusedSignatures]);

    backup.inbox.rotate("nexiuz").await.unwrap();
    round(&webhooks).await;
    shop.assert_ends_well(&webhooks).await;
}

async fn lose_a_revocation<P: Served>(shop: Shop<'_, P>) {
    let (webhooks, leaked) = (shop.live().await, shop.endpoint());
    let (backup, second_backup) = (back_up(shop.db).await, back_up(shop.db).await);
    shop.db.inbox.rotate_leaked(P::NAME).await.unwrap();
    round(&webhooks).await;
    let forge = async |webhooks: &Webhooks| {
        post(webhooks, &leaked.url, &Fixture::<P>::paid().signed(&leaked.secret)).await
    };

    let shop = shop.moved_to(&second_backup);
    assert_eq!(forge(&shop.instance().await).await, 200, "started before the secret is revoked");

    let shop = shop.moved_to(&backup);
    backup.inbox.rotate_leaked(P::NAME).await.unwrap();
    let webhooks = shop.instance().await;
    assert_eq!(forge(&webhooks).await, 401);
    shop.assert_ends_well(&webhooks).await;
}

async fn a_source_added_since_must_be_added_again(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let seller = || Source::<Fluxis>::new("seller").account("seller");
    let sale = || testkit::fluxis::completed().set("data.account_id", "seller");
    let webhooks = shop.live().await;
    let backup = back_up(&db).await;
    webhooks.add_source(seller()).await.unwrap();
    let forgotten = shop.mock.endpoints().pop().unwrap();

    let shop = shop.moved_to(&backup);
    let webhooks = shop.live().await;
    assert!(!shop.pay_as("seller", sale()).await[0].is_delivered);
    webhooks.add_source(seller()).await.unwrap();
    backup.inbox.request_catch_up("seller").await.unwrap();
    shop.pay_as("seller", sale()).await;
    round(&webhooks).await;
    shop.assert_fulfilled().await;
    assert!(shop.mock.endpoints().contains(&forgotten), "it is left for a person to delete");
}

async fn what_a_person_did_since_is_undone(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.instance().await;
    webhooks.add_source(Source::<Novex>::new("seller")).await.unwrap();
    shop.pay_as("seller", Fixture::paid()).await;
    let backup = back_up(&db).await;
    db.inbox.pause("seller").await.unwrap();
    db.inbox.discard(EntryId(1)).await.unwrap();
    webhooks.remove_source("seller").await.unwrap();
    assert_eq!(shop.mock.endpoints(), []);

    let shop = shop.moved_to(&backup);
    let webhooks = shop.live().await;
    assert_delivered(&shop.pay_as("seller", Fixture::paid()).await, 1);
    round(&webhooks).await;
    shop.assert_fulfilled().await;
}
