//! An instance that is stopped at the worst moment holds up no other.

use futures_util::future::join_all;
use novex::Job;
use testkit::{
    fluxis::{self, completed},
    novex::{charge_paid, charge_refunded},
};
use webhook_core::inbox::Stored;

use crate::support::{Db, Gate, Moment, Relay, SECOND, effect, recording, status, within, worker};

on_servers! {
    a_duplicate_of_a_row_that_is_being_changed_holds_up_no_delivery,
    a_duplicate_of_a_row_that_is_being_inserted_holds_up_no_delivery,
    an_instance_frozen_in_a_step_fails_no_delivery_to_another,
    a_freeze_just_before_a_commit_doubles_nothing_and_frees_the_resource,
    a_freeze_just_after_a_commit_repeats_nothing_and_frees_the_resource,
    an_instance_frozen_while_it_is_sent_large_bodies_stalls_no_other,
}

/// Fluxis has the shortest deadline. Half come with `awkward`, and half while it may be waiting.
async fn assert_others_are_acknowledged_beside(db: &Db, awkward: &fluxis::Fixture) {
    let others = async {
        for _ in 0..2 {
            let events: Vec<_> = (0..10).map(|_| completed()).collect();
            let statuses = join_all(events.iter().map(|event| status(&db.inbox, event))).await;
            assert_eq!(statuses, [200; 10]);
        }
    };
    tokio::join!(status(&db.inbox, awkward), others);
}

async fn a_duplicate_of_a_row_that_is_being_changed_holds_up_no_delivery(db: Db) {
    let (event, mut stopped) = (completed(), db.session().await);
    db.deliver(&event).await;
    stopped.run("BEGIN; UPDATE webhook_inbox SET attempts = 1").await;
    assert_others_are_acknowledged_beside(&db, &event).await;
    assert_eq!(db.deliver(&event).await, Stored::Duplicate);
}

async fn a_duplicate_of_a_row_that_is_being_inserted_holds_up_no_delivery(db: Db) {
    let mut stopped = db.session().await;
    stopped
        .run(
            "BEGIN; INSERT INTO webhook_inbox (provider, source, event_key, origin, received_at, state)
            VALUES ('fluxis', 'fluxis', 'r1:completed', 'webhook', 1, 'new')",
        )
        .await;
    assert_others_are_acknowledged_beside(&db, &completed().resource("r1")).await;
}

async fn an_instance_frozen_in_a_step_fails_no_delivery_to_another(db: Db) {
    let (event, (frozen, relay)) = (completed(), db.relayed_instance().await);
    db.deliver(&event).await;
    relay.freeze_at(Moment::BeforeCommit);
    tokio::spawn(recording(&frozen).run());
    relay.frozen().await;
    assert_others_are_acknowledged_beside(&db, &event).await;
}

/// Another instance finishes the payment and the refund behind it, and the first then wakes up.
async fn freeze_a_handler(db: &Db, moment: Moment) {
    let (frozen, relay) = db.relayed_instance().await;
    db.deliver(&charge_paid().resource("ch_1")).await;
    db.deliver(&charge_refunded().resource("ch_1")).await;
    let handler = move |relay: Relay, job: Job| async move {
        effect(&job, false, &job.key).await?;
        relay.freeze_at(moment);
        Ok(())
    };
    let stop = Gate::default();
    let (stopping, first) = (stop.clone(), worker(&frozen).lease(2 * SECOND));
    let first = first.handle_with(relay.clone(), handler);
    let first = tokio::spawn(first.run_until(async move { stopping.opened().await }));
    relay.frozen().await;

    tokio::spawn(recording(&db.inbox).run());
    within(20 * SECOND, "the other takes over", db.until_each_took_effect_once(2)).await;
    relay.thaw();
    stop.open();
    first.await.unwrap().unwrap();
    db.until_each_took_effect_once(2).await;
}

async fn a_freeze_just_before_a_commit_doubles_nothing_and_frees_the_resource(db: Db) {
    freeze_a_handler(&db, Moment::BeforeCommit).await;
}

async fn a_freeze_just_after_a_commit_repeats_nothing_and_frees_the_resource(db: Db) {
    freeze_a_handler(&db, Moment::AfterCommit).await;
}

async fn an_instance_frozen_while_it_is_sent_large_bodies_stalls_no_other(db: Db) {
    let (frozen, relay) = db.relayed_instance().await;
    for _ in 0..16 {
        db.deliver(&charge_paid().set("data.description", "x".repeat(900_000))).await;
    }
    relay.freeze_at(Moment::Receiving(500_000));
    tokio::spawn(recording(&frozen).lease(2 * SECOND).run());
    relay.frozen().await;

    let other = within(8 * SECOND, "another starts", db.another_instance()).await;
    tokio::spawn(recording(&other).run());
    db.deliver(&charge_paid()).await;
    within(25 * SECOND, "it takes over", db.until_each_took_effect_once(17)).await;
}
