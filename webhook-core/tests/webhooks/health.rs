//! Each kind of problem comes and goes. Those of endpoints are with the care that they concern.

use std::time::Duration;

use fluxis::Fluxis;
use jiff::Timestamp;
use novex::Novex;
use testkit::{
    Faults, Flaw,
    novex::{charge_paid, charge_refunded},
};
use webhook_core::inbox::{
    AnyWatch, HandlerError, Payment, Problem,
    ProblemKind::{self, *},
};

use crate::{
    shop::{MINUTE, Shop, assert_delivered, post, round},
    sources::{sale, seller},
    support::{Db, HOUR},
};

on_all!(
    refused_signatures_name_their_source,
    a_dead_event_is_a_problem_and_leaves_the_instance_ready,
    a_test_event_is_held_unless_this_is_a_sandbox,
    waiting_events_show_why_they_wait,
    a_payment_after_its_reversal_is_shown,
    a_providers_outage_shows_until_it_ends,
    what_catching_up_cannot_check_needs_a_person,
    a_source_that_nobody_has_cared_for_is_shown,
    a_url_that_leads_nowhere_shows_even_though_lookups_hide_it,
    watches_of_a_source_that_does_not_exist_are_shown,
);

/// The only problem, as a process with no key and no client sees it.
async fn only_problem(db: &Db, kind: ProblemKind, source: &str) -> Problem {
    let [problem] = db.inbox.health().await.unwrap().problems.try_into().unwrap();
    assert_eq!((problem.kind, &*problem.source), (kind, source));
    assert!(problem.since.duration_until(Timestamp::now()).unsigned_abs() < 2 * HOUR);
    let line = problem.to_string();
    assert!(line.contains(source) && line.ends_with(problem.advice()), "{line}");
    problem
}

async fn assert_well(db: &Db) {
    assert_eq!(db.inbox.health().await.unwrap().to_string(), "all is well");
}

async fn refused_signatures_name_their_source(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let webhooks = shop.instance().await;
    for name in ["a", "b", "c"] {
        webhooks.add_source(seller(name)).await.unwrap();
    }
    let b = &shop.mock.endpoints()[1];
    for (flaw, status) in [(Flaw::WrongSecret, 401), (Flaw::Stale, 400)] {
        assert_eq!(post(&webhooks, &b.url, &sale("b").broken(&b.secret, flaw)).await, status);
    }
    assert_delivered(&shop.pay_as("a", sale("a")).await, 1);
    round(&webhooks).await;
    // They reach the database with nobody asking the instance that refused them.
    crate::support::until(async || db.count("webhook_refusals WHERE refusals = 2").await > 0).await;
    assert_eq!(only_problem(&db, RefusedSignatures, "b").await.count, Some(2));

    assert_delivered(&shop.pay_as("b", sale("b")).await, 1);
    round(&webhooks).await;
    assert_well(&db).await;
}

async fn a_dead_event_is_a_problem_and_leaves_the_instance_ready(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    shop.pay().await;
    let failing = async |_: Payment| Err(HandlerError::give_up("no such order"));
    webhooks.worker().on_payment(failing).run_until_idle().await.unwrap();
    let (problem, entry) = (only_problem(&db, DeadEvents, "novex").await, db.entry().await);
    assert_eq!((problem.count, problem.since), (Some(1), entry.received_at));
    assert!(webhooks.is_ready().await);

    db.inbox.replay(entry.id).await.unwrap();
    shop.assert_ends_well(&webhooks).await;
}

async fn a_test_event_is_held_unless_this_is_a_sandbox(db: Db) {
    let shop = Shop::<nexiuz::Nexiuz>::on(&db).await;
    let test_event = || testkit::nexiuz::pix_settled().in_test_environment();
    let webhooks = shop.live().await;
    assert_delivered(&shop.mock.emit(test_event()).await, 1);
    round(&webhooks).await;
    only_problem(&db, HeldEvents, "nexiuz").await;
    db.inbox.discard(db.entry().await.id).await.unwrap();

    let sandbox = shop.deploy(shop.builder().await.accepting_test_events()).await;
    shop.pay_as("nexiuz", test_event()).await;
    shop.assert_ends_well(&sandbox).await;
}

async fn waiting_events_show_why_they_wait(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    shop.pay().await;
    assert_well(&db).await;
    db.run("UPDATE webhook_inbox SET received_at = received_at - 3600000").await;
    only_problem(&db, OldBacklog, "novex").await;
    db.run("UPDATE webhook_notes SET written_at = written_at - 60000 WHERE name = 'worker'").await;
    only_problem(&db, NoWorker, "novex").await;

    db.inbox.pause("novex").await.unwrap();
    round(&webhooks).await;
    only_problem(&db, Paused, "novex").await;
    assert_eq!(db.count("effects").await, 0);
    db.inbox.resume("novex").await.unwrap();
    shop.assert_ends_well(&webhooks).await;
}

async fn a_payment_after_its_reversal_is_shown(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    for event in [charge_refunded(), charge_paid()] {
        shop.mock.emit(event.resource("ch_1")).await;
    }
    round(&webhooks).await;
    only_problem(&db, PaidAfterReversal, "novex").await;
    db.inbox.discard(db.entries().await[1].id).await.unwrap();
    assert_well(&db).await;
}

async fn a_providers_outage_shows_until_it_ends(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    shop.mock.set_faults(Faults::seeded(1).server_error(1.0));
    assert!(!round(&webhooks).await.is_complete());
    let first = db.inbox.health().await.unwrap().problems;
    assert_eq!(shop.problems(&webhooks).await, [CareFailing, CatchUpFailing]);
    assert!(first.iter().all(|problem| problem.detail.as_ref().unwrap().contains("503")));
    shop.pass(MINUTE).await;
    round(&webhooks).await;
    assert_eq!(db.inbox.health().await.unwrap().problems, first, "each keeps its beginning");

    shop.mock.set_faults(Faults::default());
    round(&webhooks).await;
    assert_well(&db).await;

    shop.mock.set_faults(Faults::seeded(1).server_error(1.0));
    round(&webhooks).await;
    shop.mock.set_faults(Faults::default());
    webhooks.remove_source("novex").await.unwrap();
    assert_well(&db).await;
}

async fn what_catching_up_cannot_check_needs_a_person(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    shop.live().await;
    shop.go_down();
    shop.mock.set_retry_delays(&[Duration::ZERO]);
    shop.mock.emit(testkit::novex::withdrawal_paid().resource("wd_lost")).await;
    shop.live().await;
    assert!(only_problem(&db, NeedsPerson, "novex").await.detail.unwrap().contains("wd_lost"));
    db.inbox.dismiss_unchecked("novex").await.unwrap();
    assert_well(&db).await;
}

async fn a_source_that_nobody_has_cared_for_is_shown(db: Db) {
    let shop = Shop::<Novex>::on(&db).await;
    shop.live().await;
    db.inbox.forget_store_key().await.unwrap();
    let first = only_problem(&db, NoEndpoint, "novex").await;
    shop.instance().await;
    assert_eq!(only_problem(&db, NoEndpoint, "novex").await.since, first.since);
}

async fn a_url_that_leads_nowhere_shows_even_though_lookups_hide_it(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let webhooks = shop.live().await;
    shop.go_down();
    shop.pay().await;
    shop.pass(2 * MINUTE).await;
    round(&webhooks).await;
    shop.assert_fulfilled().await;
    only_problem(&db, NoDeliveries, "fluxis").await;

    shop.assert_ends_well(&shop.live().await).await;
}

async fn watches_of_a_source_that_does_not_exist_are_shown(db: Db) {
    let shop = Shop::<Fluxis>::on(&db).await;
    let webhooks = shop.live().await;
    let watches: [AnyWatch; 2] =
        [fluxis::watch("pos", "request").source("a").into(), novex::watch("ch_1").into()];
    for watch in watches {
        db.inbox.watch(watch).await.unwrap();
    }
    assert_eq!(shop.problems(&webhooks).await, [UnknownSource]);
    webhooks.add_source(seller("a")).await.unwrap();
    assert_eq!(only_problem(&db, UnknownSource, "novex").await.count, Some(1));
}
