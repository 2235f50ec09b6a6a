//! Reading Nexiuz's events.

use nexiuz::{
    Decimal, Event, Nexiuz, RawJson, Status,
    event::{Environment, Object, ParseError},
};
use serde::Deserialize;
use serde_json::{Value, json};
use webhook_core::Provider;

/// The sample of Nexiuz's documentation, placeholders and all.
const SAMPLE: &str = r#"{
  "id": "<event-id>",
  "type": "pix.settled",
  "schema_version": 1,
  "timestamp": "<timestamp-utc>",
  "environment": "TEST",
  "data": {"object": {"<campos do recurso>": "…"}}
}"#;

fn sample_with(key: &str, value: Value) -> Result<Event, ParseError> {
    let mut body: Value = serde_json::from_str(SAMPLE).unwrap();
    body[key] = value;
    Nexiuz::parse(&body.to_string())
}

fn event(event_type: &str, object: &str) -> Event {
    Nexiuz::parse(&format!(r#"{{"id":"e","type":"{event_type}","data":{{"object":{object}}}}}"#))
        .unwrap()
}

fn amount(json: &str) -> Option<Decimal> {
    event("pix.settled", &format!(r#"{{"amount":{json}}}"#)).envelope().object.amount
}

#[test]
fn the_documented_sample_parses() {
    let event = Nexiuz::parse(SAMPLE).unwrap();
    let Event::PixSettled(envelope) = &event else { panic!("{event:?}") };
    assert_eq!(envelope.id.as_str(), "<event-id>");
    assert_eq!(envelope.schema_version, Some(1));
    assert_eq!(envelope.timestamp, None);
    assert_eq!(envelope.environment, Some(Environment::Test));
    assert_eq!(envelope.object, Object::default());
    assert_eq!(event.json().as_str(), SAMPLE);
    assert!(event.summary().is_test);
}

#[test]
fn the_time_is_an_instant() {
    let event = sample_with("timestamp", json!("2026-08-07T17:35:02.250Z")).unwrap();
    assert_eq!(event.envelope().timestamp.unwrap().as_millisecond(), 1_786_124_102_250);
}

#[test]
fn each_type_has_its_variant() {
    assert!(matches!(event("pix.settled", "{}"), Event::PixSettled(_)));
    assert!(matches!(event("pix.expired", "{}"), Event::PixExpired(_)));
    let new = event("made.up", r#"{"id":"w_1"}"#);
    assert!(matches!(new, Event::Unknown(_)));
    let summary = new.summary();
    assert_eq!(
        (summary.event_type, summary.resource, summary.stage),
        ("made.up", Some("w_1"), None)
    );
}

#[test]
fn an_unknown_type_may_have_any_data() {
    for data in ["7", "null", "[1,2]", r#"{"object":"x"}"#] {
        let event = Nexiuz::parse(&format!(r#"{{"id":"e","type":"made.up","data":{data}}}"#));
        assert!(matches!(event, Ok(Event::Unknown(_))), "{data}: {event:?}");
    }
}

#[test]
fn new_values_are_kept() {
    let live = sample_with("environment", json!("MADE_UP")).unwrap();
    assert_eq!(live.envelope().environment, Some(Environment::Other("MADE_UP".into())));
    assert!(!live.summary().is_test);
    let held = event("pix.settled", r#"{"status":"HELD"}"#);
    assert_eq!(held.envelope().object.status, Some(Status::Other("HELD".into())));
}

#[test]
fn optional_fields_may_be_null_or_absent() {
    for rest in [
        "",
        r#","schema_version":null,"timestamp":null,"environment":null,"data":null"#,
        r#","data":{}"#,
        r#","data":{"object":null}"#,
        r#","data":{"object":{"id":null,"status":null,"amount":null}}"#,
    ] {
        let event = Nexiuz::parse(&format!(r#"{{"id":"e","type":"pix.settled"{rest}}}"#)).unwrap();
        let envelope = event.envelope();
        assert_eq!((envelope.schema_version, envelope.timestamp), (None, None), "{rest}");
        assert_eq!(
            (&envelope.environment, &envelope.object),
            (&None, &Object::default()),
            "{rest}"
        );
    }
}

#[test]
fn an_inferred_field_of_another_type_spoils_nothing_else() {
    let event = event("pix.settled", r#"{"id":"pix_1","status":{},"amount":{"value":1}}"#);
    let object = &event.envelope().object;
    assert_eq!((&object.status, object.amount), (&None, None));
    assert_eq!(event.summary().resource, Some("pix_1"));
}

#[test]
fn an_empty_id_is_no_resource() {
    assert_eq!(event("pix.expired", r#"{"id":""}"#).summary().resource, None);
}

#[test]
fn amounts_are_exact() {
    for (json, exact) in [
        ("59.90", "59.90"),
        (r#""59.90""#, "59.90"),
        ("5990", "5990"),
        ("-0.1", "-0.1"),
        ("12345678901234567.89", "12345678901234567.89"),
        ("5.99E+1", "59.9"),
        ("599e-2", "5.99"),
    ] {
        assert_eq!(amount(json).unwrap().to_string(), exact);
    }
}

#[test]
fn an_amount_is_never_rounded_or_guessed() {
    for json in [
        "0.12345678901234567890123456789012",
        "0.12345678901234567890123456789012e2",
        "1e40",
        "1e-40",
        "1.5e-4294967295",
        r#""""#,
        r#""59,90""#,
        r#""1_000""#,
        "true",
    ] {
        assert_eq!(amount(json), None, "{json}");
    }
}

#[test]
fn the_object_reads_as_raw_json_or_as_the_users_type() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Pix {
        payer: String,
    }
    let object = r#"{"payer": "Maria", "fee": 0.10}"#;
    let event = event("pix.settled", object);
    assert_eq!(event.envelope().object_as(), Ok(Pix { payer: "Maria".into() }));
    assert_eq!(event.envelope().object_as::<RawJson>().unwrap().as_str(), object);
    assert!(!format!("{event:?}").contains("Maria"));
}

#[test]
fn a_parse_error_names_the_field_and_never_the_value() {
    #[derive(Debug, Deserialize)]
    struct Pix {
        #[serde(rename = "payer")]
        _payer: u32,
    }
    let private = r#"{"payer":"Maria, expected Maria at line 1"}"#;
    for (error, field) in [
        (sample_with("id", json!(["Maria"])).unwrap_err(), "id"),
        (sample_with("type", Value::Null).unwrap_err(), "type"),
        (sample_with("data", json!("Maria")).unwrap_err(), "data"),
        (sample_with("data", json!({"object": "Maria"})).unwrap_err(), "data.object"),
        (Nexiuz::parse(r#"{"id":"Maria"}"#).unwrap_err(), "type"),
        (event("a", private).envelope().object_as::<Pix>().unwrap_err(), "data.object.payer"),
    ] {
        assert!(error.to_string().contains(&format!("`{field}`")), "{error}");
        assert!(!format!("{error} {error:?}").contains("Maria"), "{error}");
    }
    assert!(matches!(Nexiuz::parse("{\n\"id\": Maria"), Err(ParseError::Syntax { line: 2, .. })));
}

#[test]
fn settling_outranks_expiry_and_moves_money() {
    let [expired, settled] =
        ["pix.expired", "pix.settled"].map(|name| event(name, "{}").summary().stage.unwrap());
    assert!(expired.rank() < settled.rank());
    assert_eq!((expired.moves_money(), settled.moves_money()), (false, true));
}
