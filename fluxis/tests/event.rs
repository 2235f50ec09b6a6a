//! Reading Fluxis's events.

use fluxis::{
    Event, Fluxis,
    event::{ParseError, PaymentRequestType, PaymentStatus, PaymentUpdate},
};
use serde_json::{Value, json};
use webhook_core::Provider;

/// The sample of Fluxis's documentation.
const SAMPLE: &str = r#"{
  "data": {
    "notification_type": "payment_request_status_update",
    "payment_request_id": "aa5d6c80-0b0b-4a2a-bbc8-14a41e6245bf",
    "payment_request_type": "fixed",
    "external_reference_id": "your-order-id-123",
    "status": "completed",
    "point_of_sale_id": "3cc1f7ca-c017-4e7e-b00d-aca0da6e464e",
    "account_id": "c87464d1-c54a-48c3-80c9-bee4fddf593d"
  }
}"#;

/// The sample with one field set, or removed.
fn sample_with(key: &str, value: Option<Value>) -> Result<Event, ParseError> {
    let mut body: Value = serde_json::from_str(SAMPLE).unwrap();
    let data = body["data"].as_object_mut().unwrap();
    data.remove(key);
    data.extend(value.map(|value| (key.into(), value)));
    Fluxis::parse(&body.to_string())
}

fn update_with(key: &str, value: Option<Value>) -> PaymentUpdate {
    match sample_with(key, value) {
        Ok(Event::PaymentUpdate(update)) => update,
        other => panic!("{key}: {other:?}"),
    }
}

#[test]
fn the_documented_sample_parses() {
    let event = Fluxis::parse(SAMPLE).unwrap();
    let Event::PaymentUpdate(update) = &event else { panic!("{event:?}") };
    assert_eq!(update.payment_request_id.as_str(), "aa5d6c80-0b0b-4a2a-bbc8-14a41e6245bf");
    assert_eq!(update.payment_request_type, Some(PaymentRequestType::Fixed));
    assert_eq!(update.external_reference_id.as_deref(), Some("your-order-id-123"));
    assert_eq!(update.status, PaymentStatus::Completed);
    assert_eq!(update.point_of_sale_id, Some("3cc1f7ca-c017-4e7e-b00d-aca0da6e464e".into()));
    assert_eq!(update.account_id, Some("c87464d1-c54a-48c3-80c9-bee4fddf593d".into()));

    let summary = event.summary();
    assert_eq!(summary.resource, Some(update.payment_request_id.as_str()));
    assert_eq!(summary.reference, Some("your-order-id-123"));
}

#[test]
fn every_status_is_typed() {
    for (name, status, is_final, is_paid) in [
        ("pending", PaymentStatus::Pending, false, false),
        ("created", PaymentStatus::Created, false, false),
        ("processing", PaymentStatus::Processing, false, false),
        ("confirmed", PaymentStatus::Confirmed, false, false),
        ("completed", PaymentStatus::Completed, true, true),
        ("overpaid", PaymentStatus::Overpaid, true, true),
        ("underpaid", PaymentStatus::Underpaid, true, false),
        ("expired", PaymentStatus::Expired, true, false),
        ("failed", PaymentStatus::Failed, true, false),
        ("made_up", PaymentStatus::Other("made_up".into()), false, false),
    ] {
        assert_eq!(update_with("status", Some(json!(name))).status, status);
        assert_eq!((status.is_final(), status.is_paid()), (is_final, is_paid), "{name}");
    }
}

#[test]
fn every_request_type_is_typed() {
    for (name, kind) in [
        ("fixed", PaymentRequestType::Fixed),
        ("dynamic", PaymentRequestType::Dynamic),
        ("pre_loaded", PaymentRequestType::PreLoaded),
        ("open", PaymentRequestType::Open),
        ("made_up", PaymentRequestType::Other("made_up".into())),
    ] {
        let update = update_with("payment_request_type", Some(json!(name)));
        assert_eq!(update.payment_request_type, Some(kind));
    }
}

#[test]
fn optional_fields_may_be_null_or_absent() {
    for nothing in [None, Some(Value::Null)] {
        let without = |key| update_with(key, nothing.clone());
        assert_eq!(without("external_reference_id").external_reference_id, None);
        assert_eq!(without("account_id").account_id, None);
        assert_eq!(without("point_of_sale_id").point_of_sale_id, None);
        assert_eq!(without("payment_request_type").payment_request_type, None);
    }
}

#[test]
fn a_new_field_stays_reachable_and_out_of_debug() {
    let event = Event::PaymentUpdate(update_with("payer", Some(json!("Maria"))));
    assert_eq!(event.json().parse::<Value>().unwrap()["data"]["payer"], "Maria");
    assert!(!format!("{event:?}").contains("Maria"));
}

#[test]
fn any_other_object_is_an_unknown_event() {
    for (body, name) in [
        (SAMPLE.replace("payment_request_status_update", "made_up").as_str(), Some("made_up")),
        (r#"{"data":{"notification_type":"made_up","status":{}}}"#, Some("made_up")),
        (r#"{"data":{"notification_type":null}}"#, None),
        (r#"{"data":[]}"#, None),
        (r#"{"test":true}"#, None),
    ] {
        let event = Fluxis::parse(body).unwrap();
        let Event::Unknown(unknown) = &event else { panic!("{event:?}") };
        assert_eq!(unknown.notification_type.as_deref(), name);
        assert_eq!((event.summary().resource, event.summary().stage), (None, None));
        assert_eq!(event.json().as_str(), body);
    }
}

#[test]
fn an_empty_id_is_no_resource() {
    assert_eq!(
        sample_with("payment_request_id", Some(json!(""))).unwrap().summary().resource,
        None
    );
}

#[test]
fn a_broken_payment_update_names_the_field_and_never_the_value() {
    for (key, value) in [
        ("payment_request_id", None),
        ("status", None),
        ("status", Some(Value::Null)),
        ("status", Some(json!(4242.5))),
        ("payment_request_id", Some(json!({"4242": "4242"}))),
    ] {
        let error = sample_with(key, value).unwrap_err();
        assert!(error.to_string().contains(&format!("`data.{key}`")), "{error}");
        assert!(!format!("{error} {error:?}").contains("4242"), "{error}");
    }
}

#[test]
fn stages_end_in_payment() {
    let stage = |status| sample_with("status", Some(json!(status))).unwrap().summary().stage;
    let stages =
        ["processing", "underpaid", "completed", "overpaid"].map(|name| stage(name).unwrap());
    let [processing, underpaid, completed, overpaid] = stages.map(|stage| stage.rank());
    assert!(processing < underpaid && underpaid < completed && completed == overpaid);
    assert_eq!(stages.map(|stage| stage.moves_money()), [false, false, true, true]);
    for polled in ["pending", "created", "confirmed", "expired", "failed"] {
        assert!(stage(polled).unwrap().rank() < completed, "{polled}");
    }
    assert_eq!(stage("made_up"), None);
}
