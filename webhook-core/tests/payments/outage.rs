//! Two days down, with a payment each hour.

use fluxis::Fluxis;
use nexiuz::Nexiuz;
use novex::Novex;
use testkit::{Fixture, Profile, fluxis::POINT_OF_SALE_ID};
use webhook_core::{inbox::Watch, source::Recovery};

use crate::{
    shop::{DAY, ahead, changes_in, shop},
    support::{Db, HOUR},
};

on_all!(at_novex, at_fluxis, at_nexiuz);

/// A payment's events before the outage and during it, and the changes that it must end with.
type Story = [&'static [&'static str]; 3];

async fn at_novex(db: Db) {
    let stories: &[Story] = &[
        [&[], &["charge.paid"], &["paid"]],
        [&["charge.paid"], &["charge.refunded"], &["paid", "reversed"]],
        [&[], &["charge.paid", "charge.refunded"], &["cancelled"]],
        [&["charge.processing"], &["charge.paid", "charge.disputed"], &["paid", "disputed"]],
    ];
    survive::<Novex>(&db, stories, |id| novex::watch(id)).await;
}

/// Fluxis and Nexiuz publish no event for a refund.
async fn at_fluxis(db: Db) {
    let stories: &[Story] = &[
        [&[], &["processing", "completed"], &["paid"]],
        [&["processing"], &["overpaid"], &["paid"]],
        [&[], &["underpaid"], &["underpaid"]],
        [&[], &["expired"], &["cancelled"]],
    ];
    survive::<Fluxis>(&db, stories, |id| fluxis::watch(POINT_OF_SALE_ID, id)).await;
}

async fn at_nexiuz(db: Db) {
    let stories: &[Story] = &[
        [&[], &["pix.settled"], &["paid"]],
        [&[], &["pix.expired"], &["cancelled"]],
        [&["pix.expired"], &["pix.settled"], &["cancelled", "paid"]],
    ];
    survive::<Nexiuz>(&db, stories, |id| nexiuz::watch(id)).await;
}

async fn survive<P: Profile<Client: Recovery>>(
    db: &Db,
    stories: &[Story],
    watch: fn(&str) -> Watch<P>,
) {
    let (mock, catch_up) = db.provider::<P>().await;
    let ids = (0..48).map(|number| format!("payment_{number}"));
    let payments = Vec::from_iter(ids.zip(stories.iter().cycle()));
    let happen = async |id: &str, names: &[&str]| {
        for name in names {
            mock.emit(Fixture::named(name).unwrap().resource(id)).await;
        }
    };
    for (id, [before, ..]) in &payments {
        db.inbox.watch(watch(id)).await.unwrap();
        happen(id, before).await;
    }
    mock.settle().await;
    shop(&db.inbox).run_until_idle().await.unwrap();
    assert!(catch_up.run_once().await.is_complete());

    mock.deliver_into(axum::Router::new());
    for (id, [_, during, _]) in &payments {
        happen(id, during).await;
        mock.advance(HOUR).await;
    }

    mock.deliver_into(db.receiver::<P>());
    let caught_up = catch_up.with_clock(ahead(DAY * 2)).run_once().await;
    assert!(caught_up.found.len() as u64 + caught_up.retried >= 24, "{caught_up:?}");
    assert!(caught_up.unchecked.iter().all(|it| it.payment.is_none()), "{caught_up:?}");
    mock.settle().await;
    shop(&db.inbox).run_until_idle().await.unwrap();
    let effects = db.effects().await;
    for (id, [.., changes]) in &payments {
        assert_eq!(changes_in(&effects, id), *changes, "{id}");
    }
}
