//! Catching up at Novex: its log, its gaps and its inferred route.

use novex::{Endpoints, Novex, source::CatchUp};
use testkit::{
    Faults,
    novex::{self as nv, Mock},
    serde_json::json,
};
use webhook_core::inbox::{ProblemKind, State, Stored};
use wiremock::{MockServer, ResponseTemplate, matchers::path};

use crate::{
    shop::{DAY, MINUTE, NOTHING, URL, ahead, charge, lose},
    support::{Db, HOUR, Seen},
};

on_all!(
    what_the_log_shows_as_undelivered_is_looked_up,
    a_plain_handler_gets_a_lookup_or_its_webhook_but_not_both,
    without_the_route_the_ids_are_reported,
    a_lost_withdrawal_needs_a_person,
    a_gap_is_acted_on_when_it_opens_hourly_and_when_it_closes,
    a_gap_needs_a_person_where_nothing_is_watched,
    after_a_gap_a_payment_that_still_waits_is_looked_up,
    after_a_gap_no_withdrawal_is_looked_up_as_a_charge,
    a_long_absence_is_a_gap_even_if_the_first_survey_fails,
    a_second_page_matters_only_if_entries_went_by_unread,
    a_log_with_its_oldest_entries_first_is_never_complete,
    an_unparsable_event_is_healed,
    another_applications_endpoint_is_left_out,
);

/// Fails deliveries until Novex disables the endpoint.
async fn disable(mock: &Mock) {
    mock.deliver_into(axum::Router::new());
    for _ in 0..4 {
        mock.emit(nv::charge_processing()).await;
    }
    mock.settle().await;
}

async fn what_the_log_shows_as_undelivered_is_looked_up(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    mock.emit(charge("paid", "refunded", 0)).await;
    assert_eq!(db.changes("refunded").await, ["paid"]);
    for status in ["paid", "refunded", "disputed", "failed"] {
        lose(&mock, charge(status, status, 1)).await;
    }
    let caught_up = catch_up.run_once().await;
    assert_eq!((caught_up.found.len(), caught_up.unchecked), (5, vec![]));
    assert_eq!(db.changes("paid").await, ["paid"]);
    assert_eq!(db.changes("refunded").await, ["paid", "reversed"]);
    assert_eq!(db.changes("disputed").await, ["paid", "disputed"]);
    assert_eq!(db.changes("failed").await, ["cancelled"]);
    assert_eq!(catch_up.run_once().await, Default::default());

    lose(&mock, charge("chargeback", "disputed", 2)).await;
    catch_up.run_once().await;
    assert_eq!(db.changes("disputed").await, ["paid", "disputed", "reversed"]);
    assert!(db.inbox.health().await.unwrap().is_ok());
}

async fn a_plain_handler_gets_a_lookup_or_its_webhook_but_not_both(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    let (event, seen) = (charge("paid", "ch", 0), Seen::default());
    lose(&mock, event.clone()).await;
    catch_up.run_once().await;
    db.deliver(&event).await;
    db.noting::<Novex>(&seen, |_| Ok(())).run_until_idle().await.unwrap();
    assert_eq!(seen.all(), ["charge.paid"]);
}

async fn without_the_route_the_ids_are_reported(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    mock.set_charge_route(false);
    lose(&mock, charge("paid", "ch_lost", 0)).await;
    lose(&mock, charge("paid", "ch_lost_too", 0)).await;
    let unchecked = catch_up.run_once().await.unchecked;
    let mut ids = Vec::from_iter(unchecked.iter().map(|it| it.payment.as_deref().unwrap()));
    ids.sort();
    assert_eq!(ids, ["ch_lost", "ch_lost_too"]);
    let failed = db.inbox.failed_lookups().await.unwrap();
    assert_eq!(Vec::from_iter(failed.iter().map(|it| &*it.payment)), ids);
    assert!(failed[0].why.contains("404"), "{failed:?}");
    assert_eq!(db.changes("ch_lost").await, NOTHING);
    let problem = db.problem(ProblemKind::CatchUpFailing).await.unwrap();
    assert!(problem.contains("ch_lost"), "{problem}");

    mock.set_charge_route(true);
    assert!(catch_up.with_clock(ahead(HOUR)).run_once().await.is_complete());
    assert_eq!(db.changes("ch_lost").await, ["paid"]);
    assert_eq!(db.problem(ProblemKind::CatchUpFailing).await, None);
    assert_eq!(db.inbox.failed_lookups().await.unwrap(), []);
}

async fn a_lost_withdrawal_needs_a_person(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    lose(&mock, nv::withdrawal_paid().resource("wd_lost")).await;
    assert!(!catch_up.run_once().await.is_complete());
    assert!(db.problem(ProblemKind::NeedsPerson).await.unwrap().contains("wd_lost"));
}

async fn a_gap_is_acted_on_when_it_opens_hourly_and_when_it_closes(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    for id in ["a", "b", "c", "d"] {
        mock.emit(charge("paid", id, 0)).await;
    }
    assert_eq!(db.changes("a").await, ["paid"]);
    assert!(catch_up.run_once().await.is_complete());
    let finds_refund = async |id, time| {
        mock.emit(charge("refunded", id, 1)).await;
        let caught_up = catch_up.clone().with_clock(ahead(time)).run_once().await;
        assert!(!caught_up.is_complete(), "the log is not whole");
        caught_up.found.iter().any(|found| found.id == id)
    };

    disable(&mock).await;
    assert!(finds_refund("a", MINUTE).await);
    assert!(!finds_refund("b", MINUTE * 10).await);
    assert!(finds_refund("b", HOUR * 2).await);

    mock.emit(charge("refunded", "c", 1)).await;
    let endpoint = mock.client().endpoints().to_vec().await.unwrap().remove(0);
    let _new = mock.client().reregister_endpoint(&endpoint.id).await.unwrap();
    catch_up.clone().with_clock(ahead(HOUR * 2 + MINUTE)).run_once().await;
    for id in ["a", "b", "c"] {
        assert_eq!(db.changes(id).await, ["paid", "reversed"]);
    }
    mock.set_charge_route(false);
    let later = catch_up.with_clock(ahead(HOUR * 5)).run_once().await;
    assert!(later.unchecked.iter().all(|it| it.payment.as_deref() != Some("d")), "{later:?}");
}

async fn a_gap_needs_a_person_where_nothing_is_watched(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    disable(&mock).await;
    assert!(!mock.client().undelivered_events().await.unwrap().is_complete);
    assert!(!catch_up.run_once().await.is_complete());
    assert!(db.problem(ProblemKind::NeedsPerson).await.unwrap().contains("not watched"));
}

async fn after_a_gap_a_payment_that_still_waits_is_looked_up(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    mock.emit(charge("paid", "ch", 0)).await;
    disable(&mock).await;
    mock.emit(charge("refunded", "ch", 1)).await;
    catch_up.run_once().await;
    assert_eq!(db.changes("ch").await, ["paid", "reversed"]);
}

async fn after_a_gap_no_withdrawal_is_looked_up_as_a_charge(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    mock.emit(nv::withdrawal_paid().resource("wd")).await;
    assert_eq!(db.changes("wd").await, NOTHING);
    let unchecked = catch_up.run_after_gap().await.unchecked;
    assert!(unchecked.iter().all(|it| it.payment.is_none()), "{unchecked:?}");
}

async fn a_long_absence_is_a_gap_even_if_the_first_survey_fails(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    mock.set_page_size(1);
    mock.emit(charge("paid", "ch", 0)).await;
    assert_eq!(db.changes("ch").await, ["paid"]);
    catch_up.run_once().await;
    lose(&mock, charge("refunded", "ch", 1)).await;
    mock.emit(nv::charge_processing()).await;

    let catch_up = catch_up.with_clock(ahead(DAY));
    mock.set_faults(Faults::default().server_error(1.0));
    assert!(!catch_up.run_once().await.is_complete());
    mock.set_faults(Faults::default());
    catch_up.run_once().await;
    assert_eq!(db.changes("ch").await, ["paid", "reversed"]);
}

async fn a_second_page_matters_only_if_entries_went_by_unread(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    mock.set_page_size(3);
    for (new_entries, is_complete) in [(4, false), (0, true), (2, true), (3, false), (1, true)] {
        for _ in 0..new_entries {
            mock.emit(nv::charge_processing()).await;
        }
        let caught_up = catch_up.run_once().await;
        assert_eq!(caught_up.is_complete(), is_complete, "after {new_entries}: {caught_up:?}");
    }
    assert_eq!(catch_up.with_clock(ahead(DAY)).run_once().await.unchecked, []);
}

async fn a_log_with_its_oldest_entries_first_is_never_complete(db: Db) {
    let entry =
        |id, time| json!({ "event_id": id, "url": URL, "delivered": true, "created_at": time });
    let oldest = [entry("evt_1", "2026-08-07T10:00:00Z"), entry("evt_2", "2026-08-07T11:00:00Z")];
    let server = MockServer::start().await;
    for (route, list) in [
        ("/webhook-deliveries", json!({ "data": oldest, "has_more": true })),
        ("/webhooks", json!({ "data": [] })),
    ] {
        let answer = ResponseTemplate::new(200).set_body_json(list);
        wiremock::Mock::given(path(route)).respond_with(answer).mount(&server).await;
    }
    let client = novex::Client::builder("key").base_url(&server.uri()).build().unwrap();
    let catch_up = CatchUp::new(&db.inbox).with(client);
    for _ in 0..2 {
        let [unchecked] = catch_up.run_once().await.unchecked.try_into().unwrap();
        assert!(unchecked.why.contains("the log has more"), "{unchecked}");
    }
}

async fn an_unparsable_event_is_healed(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    let event = charge("paid", "ch", 0);
    lose(&mock, event.clone()).await;
    assert_eq!(db.deliver(&event.set("data.amount", "a lot")).await, Stored::SetAside);
    catch_up.run_once().await;
    assert_eq!(db.changes("ch").await, ["paid"]);
    assert_eq!(db.states().await, [State::Superseded, State::Done]);
}

async fn another_applications_endpoint_is_left_out(db: Db) {
    let (mock, catch_up) = db.provider::<Novex>().await;
    lose(&mock, charge("paid", "ch", 0)).await;
    let elsewhere = catch_up.clone().at_urls(["https://other.example/webhooks"]);
    assert_eq!(elsewhere.run_once().await.found, []);
    assert_eq!(catch_up.at_urls([URL]).run_once().await.found.len(), 1);
}
