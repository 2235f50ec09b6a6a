//! Fixtures and strategies, against the real verifiers.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestError, TestRunner},
};
use testkit::{Fixture, FixtureError, Flaw, Profile, strategy};
use webhook_core::signature::Verifier;

for_each_provider! {
    every_documented_event_verifies_as_a_known_type,
    any_event_verifies_under_any_secret,
    each_invalid_delivery_is_refused_for_its_flaw,
    a_history_shrinks_to_the_simplest_failure,
}

fn runner() -> TestRunner {
    TestRunner::new(Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

async fn every_documented_event_verifies_as_a_known_type<P: Profile>() {
    for name in P::EVENTS {
        let delivery = Fixture::<P>::named(name).unwrap().resource("r1").signed(P::SECRET);
        let event = Verifier::<P>::new(P::SECRET)
            .unwrap()
            .verify(&delivery.headers, delivery.body.as_bytes())
            .unwrap();
        let summary = P::summarize(&event);
        assert_eq!(
            (summary.event_type, summary.resource, summary.stage.is_some()),
            (*name, Some("r1"), true)
        );
    }
    assert_eq!(P::summarize(&Fixture::<P>::unknown().event()).stage, None);
    assert_ne!(Fixture::<P>::paid().resource_id(), Fixture::<P>::paid().resource_id());
    assert!(Fixture::<P>::named("paid!").unwrap_err().to_string().contains(P::PAID));
}

async fn any_event_verifies_under_any_secret<P: Profile>() {
    let property = |(event, secret): (Fixture<P>, String)| {
        let delivery = event.signed(&secret);
        let verified =
            Verifier::<P>::new(&secret)?.verify(&delivery.headers, delivery.body.as_bytes())?;
        prop_assert_eq!(
            format!("{:?}", P::summarize(&verified)),
            format!("{:?}", P::summarize(&event.event()))
        );
        Ok(())
    };
    runner().run(&(strategy::events(), strategy::secrets::<P>()), property).unwrap();
}

async fn each_invalid_delivery_is_refused_for_its_flaw<P: Profile>() {
    let verifier = Verifier::<P>::new(P::SECRET).unwrap();
    let result = runner().run(&strategy::invalid_deliveries::<P>(P::SECRET), |(flaw, delivery)| {
        let expected = match flaw {
            Flaw::Stale => "stale",
            Flaw::Future => "future",
            Flaw::MissingHeader => "missing_header",
            _ => "mismatch",
        };
        prop_assert_eq!(
            verifier
                .authenticate(&delivery.headers, delivery.body.as_bytes())
                .unwrap_err()
                .reason(),
            expected
        );
        Ok(())
    });
    result.unwrap();
}

async fn a_history_shrinks_to_the_simplest_failure<P: Profile>() {
    let result = runner().run(&strategy::histories::<P>(), |history| {
        prop_assert_eq!(history.deliveries.len(), history.events.len(), "a duplicate");
        Ok(())
    });
    let Err(TestError::Fail(_, smallest)) = result else { panic!("no history had a duplicate") };
    assert_eq!(smallest.deliveries.len(), smallest.events.len() + 1);
    assert!(
        smallest.events.iter().all(|event| event.resource_id() == smallest.events[0].resource_id())
    );
}

#[test]
fn any_field_can_be_set_or_left_out() {
    let fixture = testkit::novex::charge_paid()
        .set("data.metadata.cart.items", [1, 2])
        .set("data.metadata.cart.items.1", 5);
    assert_eq!(fixture.get("data.metadata.cart.items").to_string(), "[1,5]");
    assert_eq!(fixture.clone().without("data.customer").event().charge().unwrap().customer, None);
    for path in ["data.amount.cents", "data..id", "", "data.metadata.cart.items.2"] {
        assert_eq!(
            fixture.clone().try_set(path, 1.into()).unwrap_err(),
            FixtureError::BadPath(path.into())
        );
    }
}

#[test]
fn a_novex_charge_stays_consistent_unless_told_otherwise() {
    let (time, other) = ("2027-01-02T10:00:00-03:00", "2027-02-01T10:00:00-03:00");
    let charge = testkit::novex::charge_paid()
        .set("data.available_at", other)
        .at(time.parse().unwrap())
        .set("data.amount", 1000);
    assert_eq!([charge.get("data.paid_at"), charge.get("data.available_at")], [time, other]);
    assert_eq!(charge.get("data.net_amount"), 871);
    assert_eq!(charge.set("data.net_amount", 1).set("data.amount", 2000).get("data.net_amount"), 1);
}

#[test]
fn a_request_has_the_providers_headers_and_key_order() {
    let request = testkit::novex::charge_paid()
        .set("id", "evt_1")
        .signed(testkit::novex::SECRET)
        .request("/hook");
    let headers = ["content-type", "novex-event-id", "novex-event-type", "novex-delivery-attempt"]
        .map(|name| &request.headers()[name]);
    assert_eq!(headers, ["application/json", "evt_1", "charge.paid", "1"]);
    assert!(
        request
            .body()
            .starts_with(r#"{"id":"evt_1","object":"event","type":"charge.paid","created_at":"2"#)
    );
}
