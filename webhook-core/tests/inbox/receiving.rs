//! What is stored, and under which identity.

use std::time::Duration;

use futures_util::future::join_all;
use testkit::{Fixture, Flaw, fluxis as fx, nexiuz as nx, novex as nv};
use webhook_core::{
    inbox::{Origin, State, Stored},
    receiver::Receiver,
};

use crate::support::{Db, Seen, accepted, status};

on_all! {
    a_duplicate_is_acknowledged_and_stored_once,
    concurrent_duplicates_are_stored_once,
    a_refused_delivery_stores_nothing,
    an_unknown_type_reaches_the_handler,
    an_unparsable_event_is_kept_with_its_reason_and_bytes,
    sources_and_providers_do_not_share_keys,
    nexiuz_is_deduplicated_by_its_header,
    test_events_can_be_set_aside,
    an_equal_fluxis_body_signed_anew_is_a_possible_duplicate,
    a_polled_status_makes_its_webhook_a_duplicate,
    awkward_ids_and_large_bodies_are_stored,
    one_bad_row_does_not_fail_its_neighbours,
    a_write_finishes_when_the_sender_hangs_up,
    a_failing_store_answers_503_and_recovers,
    no_commit_by_the_deadline_is_503_and_the_write_goes_on,
}

async fn a_duplicate_is_acknowledged_and_stored_once(db: Db) {
    let event = nv::charge_paid().resource("ch_1").reference("order-1").set("id", "evt_1");
    assert_eq!(
        [db.deliver(&event).await, db.deliver(&event).await],
        [Stored::New, Stored::Duplicate]
    );
    let entry = db.entry().await;
    assert_eq!([&*entry.provider, &entry.source, &entry.key], ["novex", "novex", "evt_1"]);
    assert_eq!(
        [entry.event_type, entry.resource, entry.reference].map(Option::unwrap),
        ["charge.paid", "ch_1", "order-1"]
    );
    assert_eq!((entry.state, entry.origin), (State::Waiting, Origin::Webhook));
    assert_eq!(db.inbox.body(entry.id).await.unwrap().unwrap(), event.body().as_bytes());
}

async fn concurrent_duplicates_are_stored_once(db: Db) {
    let receivers = [
        db.receiver(),
        Receiver::new(novex::Verifier::new(nv::SECRET).unwrap(), &db.another_instance().await),
    ];
    let events: Vec<_> = (0..200).map(|_| nv::charge_paid().signed(nv::SECRET)).collect();
    // Opposite orders, in which two batches could deadlock.
    let forwards = events.iter().chain(&events).map(|event| (&receivers[0], event));
    let backwards = events.iter().rev().map(|event| (&receivers[1], event));
    let stored = join_all(
        backwards.chain(forwards).map(|(receiver, event)| accepted(receiver, event.clone())),
    )
    .await;
    assert_eq!(stored.iter().filter(|stored| **stored == Stored::New).count(), 200);
    assert_eq!(db.entries().await.len(), 200);
}

async fn a_refused_delivery_stores_nothing(db: Db) {
    let flaws = [
        (Flaw::WrongSecret, 401),
        (Flaw::Tampered, 401),
        (Flaw::Stale, 400),
        (Flaw::Future, 400),
        (Flaw::MissingHeader, 400),
    ];
    for (flaw, status) in flaws {
        let delivery = fx::completed().broken(fx::SECRET, flaw);
        let reply = db
            .receiver::<fluxis::Fluxis>()
            .receive(&delivery.headers, delivery.body.as_bytes())
            .await;
        assert_eq!(reply.status(), status, "{flaw:?}");
    }
    assert_eq!(db.entries().await, []);
}

async fn an_unknown_type_reaches_the_handler(db: Db) {
    let seen = Seen::default();
    assert_eq!(db.deliver(&nv::Fixture::unknown()).await, Stored::New);
    db.noting::<novex::Novex>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    assert_eq!(seen.all(), ["testkit.unknown"]);
}

async fn an_unparsable_event_is_kept_with_its_reason_and_bytes(db: Db) {
    let event = nv::charge_paid().set("id", "evt_1").set("data.amount", "a lot");
    assert_eq!(
        [db.deliver(&event).await, db.deliver(&event).await],
        [Stored::SetAside, Stored::Duplicate]
    );
    let not_text = b"\xff\0\xfe";
    let headers = novex::signature::Signer::new(nv::SECRET)
        .unwrap()
        .sign("", novex::Timestamp::now(), not_text)
        .unwrap();
    assert_eq!(db.receiver::<novex::Novex>().receive(&headers, not_text).await.status(), 200);

    let [typed, binary] = db.entries().await.try_into().unwrap();
    assert_eq!((typed.state, &*typed.key), (State::Dead, "evt_1"));
    assert_eq!(
        typed.last_error.unwrap(),
        "cannot read `data.amount`: expected a whole number of centavos"
    );
    assert_eq!(
        (binary.state, db.inbox.body(binary.id).await.unwrap().unwrap()),
        (State::Dead, not_text.to_vec())
    );
}

async fn sources_and_providers_do_not_share_keys(db: Db) {
    let delivery = nv::charge_paid().set("id", "same").signed(nv::SECRET);
    for source in ["one", "two"] {
        assert_eq!(
            accepted(&db.receiver::<novex::Novex>().with_source(source), delivery.clone()).await,
            Stored::New
        );
    }
    let other = nx::pix_settled().delivery_id("same").signed(nx::SECRET);
    assert_eq!(
        accepted(&db.receiver::<nexiuz::Nexiuz>().with_source("one"), other).await,
        Stored::New
    );
}

async fn nexiuz_is_deduplicated_by_its_header(db: Db) {
    let event = nx::pix_settled().delivery_id("msg_1");
    assert_eq!(db.deliver(&event).await, Stored::New);
    assert_eq!(db.deliver(&nx::pix_settled().delivery_id("msg_1")).await, Stored::Duplicate);
    assert_eq!(db.deliver(&event.delivery_id("msg_2")).await, Stored::New);
}

async fn test_events_can_be_set_aside(db: Db) {
    let receiver = db.receiver::<nexiuz::Nexiuz>().setting_aside_test_events();
    let test_event = nx::pix_settled().set("environment", "TEST");
    assert_eq!(accepted(&receiver, test_event.signed(nx::SECRET)).await, Stored::SetAside);
    assert_eq!(
        accepted(&receiver, nx::pix_settled().set("environment", "OTHER").signed(nx::SECRET)).await,
        Stored::New
    );
    assert_eq!(db.states().await, [State::Held, State::Waiting]);
}

async fn an_equal_fluxis_body_signed_anew_is_a_possible_duplicate(db: Db) {
    let (event, receiver, now) = (
        Fixture::<fluxis::Fluxis>::unknown(),
        db.receiver::<fluxis::Fluxis>(),
        fluxis::Timestamp::now(),
    );
    let mut stored = Vec::new();
    for age in [9, 9, 0, 0] {
        stored.push(
            accepted(&receiver, event.signed_at(fx::SECRET, now - Duration::from_secs(age))).await,
        );
    }
    assert_eq!(stored, [Stored::New, Stored::Duplicate, Stored::SetAside, Stored::Duplicate]);
    assert_eq!(db.states().await, [State::Waiting, State::Held]);
}

async fn a_polled_status_makes_its_webhook_a_duplicate(db: Db) {
    let (mock, event, seen) = (
        fx::Mock::start().await,
        fx::completed().resource("request_1").reference("order-1"),
        Seen::default(),
    );
    mock.emit(event.clone()).await;
    let polled = mock
        .client()
        .payment_request(&fx::POINT_OF_SALE_ID.into(), &"request_1".into())
        .await
        .unwrap();
    assert_eq!(db.receiver().store_polled(&polled).await.unwrap(), Stored::New);
    assert_eq!(db.deliver(&event).await, Stored::Duplicate);

    let only_polled = |job: &fluxis::Job| {
        if job.origin == Origin::Polled { Ok(()) } else { Err("not marked".into()) }
    };
    db.noting(&seen, only_polled).run_until_idle().await.unwrap();
    let entry = db.entry().await;
    assert_eq!(
        (seen.all(), entry.state, entry.reference.unwrap()),
        (vec!["completed".into()], State::Done, "order-1".into())
    );
}

async fn awkward_ids_and_large_bodies_are_stored(db: Db) {
    let long: String = std::iter::repeat_with(fastrand::alphanumeric).take(10_000).collect();
    for text in ["nul\0inside", &long, "'); DROP TABLE webhook_inbox; -- ? {now} $1"] {
        let event = nv::charge_paid()
            .set("id", text)
            .resource(text)
            .reference(text)
            .set("data.description", "x".repeat(900_000));
        assert_eq!(
            [db.deliver(&event).await, db.deliver(&event).await],
            [Stored::New, Stored::Duplicate]
        );
        let filter = webhook_core::inbox::Filter::default().resource(text).reference(text);
        assert_eq!(db.inbox.list(filter).await.unwrap().len(), 1);
    }
    db.worker()
        .handle(async |_: novex::Job| Err("a nul \0 in an error".into()))
        .run_until_settled()
        .await
        .unwrap();
    assert_eq!(db.states().await, [State::Dead; 3]);
}

async fn one_bad_row_does_not_fail_its_neighbours(db: Db) {
    db.refuse("INSERT ON webhook_inbox", "NEW.resource = 'ch_7'").await;
    let receiver = db.receiver::<novex::Novex>();
    let deliveries: Vec<_> = (0..20)
        .map(|n| nv::charge_paid().resource(&format!("ch_{n}")).signed(nv::SECRET))
        .collect();
    let replies =
        join_all(deliveries.iter().map(|it| receiver.receive(&it.headers, it.body.as_bytes())))
            .await;
    let statuses: Vec<_> = replies.iter().map(|reply| reply.status().as_u16()).collect();
    assert_eq!(statuses, (0..20).map(|n| if n == 7 { 503 } else { 200 }).collect::<Vec<_>>());
    assert_eq!(db.entries().await.len(), 19);
}

async fn a_write_finishes_when_the_sender_hangs_up(db: Db) {
    let delivery = nv::charge_paid().signed(nv::SECRET);
    let hung_up = futures_util::FutureExt::now_or_never(
        db.receiver::<novex::Novex>().receive(&delivery.headers, delivery.body.as_bytes()),
    );
    assert!(hung_up.is_none());
    db.until_states(&[State::Waiting]).await;
}

async fn no_commit_by_the_deadline_is_503_and_the_write_goes_on(db: Db) {
    let (event, lock) = (fx::completed(), db.lock().await);
    assert_eq!(status(&db.inbox, &event).await, 503);
    drop(lock);
    db.until_states(&[State::Waiting]).await;
    assert_eq!(db.deliver(&event).await, Stored::Duplicate);
}

async fn a_failing_store_answers_503_and_recovers(db: Db) {
    let event = nv::charge_paid();
    let delivery = event.signed(nv::SECRET);
    db.run("ALTER TABLE webhook_inbox RENAME TO away").await;
    let reply =
        db.receiver::<novex::Novex>().receive(&delivery.headers, delivery.body.as_bytes()).await;
    assert_eq!(
        (reply.status().as_u16(), &*reply.to_string()),
        (503, "the event could not be stored: try again later")
    );
    db.run("ALTER TABLE away RENAME TO webhook_inbox").await;
    assert_eq!(db.deliver(&event).await, Stored::New);
}
