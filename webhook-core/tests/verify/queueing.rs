//! An event serializes as its JSON and reads back equal, wherever a job type puts it.

use std::fmt::Debug;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::fixture::*;

for_each_provider!(
    alone,
    indented,
    with_content_that_a_value_cannot_hold,
    in_a_tagged_enum,
    flattened,
    other_content_is_not_equal,
);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "job")]
enum Tagged<E> {
    Field { event: E },
    Whole(E),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flattened<T> {
    attempt: u8,
    #[serde(flatten)]
    rest: T,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Holder<E> {
    event: E,
}

fn sample<P: Fixture>() -> (P::Event, Value) {
    let body = body_with::<P>(r#"{"a":[null,true,-7,0.25,"ç\n"]}"#);
    (event_of::<P>(&body), serde_json::from_str(&body).unwrap())
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

#[track_caller]
fn assert_round_trip<T: Debug + PartialEq + Serialize + DeserializeOwned>(job: T, json: Value) {
    let text = serde_json::to_string(&job).unwrap();
    assert!(!text.contains("serde_json"), "{text}");
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), json);
    assert_eq!(serde_json::from_str::<T>(&text).unwrap(), job);
    assert_eq!(serde_json::from_reader::<_, T>(text.as_bytes()).unwrap(), job);
    assert_eq!(serde_json::to_value(&job).unwrap(), json);
    assert_eq!(T::deserialize(&json).unwrap(), job);
    assert_eq!(serde_json::from_value::<T>(json).unwrap(), job);
}

fn alone<P: Fixture>() {
    assert_eq!(serde_json::to_string(&event_of::<P>(P::BODY)).unwrap(), P::BODY);
    let (event, json) = sample::<P>();
    assert_round_trip(event, json);
}

fn indented<P: Fixture>() {
    let (_, json) = sample::<P>();
    assert_round_trip(event_of::<P>(&format!("\n{json:#}\n")), json);
}

fn with_content_that_a_value_cannot_hold<P: Fixture>() {
    for content in ["1e999".into(), r#""\ud800""#.into(), "[".repeat(200) + &"]".repeat(200)] {
        let body = body_with::<P>(&content).replace(r#""x":"#, r#" "\u0078" : "#) + "\n";
        let event = P::parse(&body).unwrap();
        let text = serde_json::to_string(&event).unwrap();
        assert!(text.contains(&content));
        assert_eq!(serde_json::from_str::<P::Event>(&text).unwrap(), event);
    }
}

#[test]
fn serde_jsons_private_key_is_an_ordinary_key() {
    let private = r#"{"$serde_json::private::RawValue":"not JSON"}"#;
    let charge = format!(
        r#"{{"id":"e","type":"charge.paid","created_at":"2026-08-07T17:35:02Z","data":{{"id":"c","status":"paid","amount":1,"metadata":{private}}}}}"#
    );
    let event = event_of::<novex::Novex>(&charge);
    let queued: novex::Event =
        serde_json::from_str(&serde_json::to_string(&event).unwrap()).unwrap();
    assert_eq!((event.json().as_str(), &queued), (charge.as_str(), &event));
    let metadata = &queued.charge().unwrap().metadata;
    assert_eq!(metadata.get("$serde_json::private::RawValue").unwrap(), "not JSON");
}

fn in_a_tagged_enum<P: Fixture>() {
    let (event, json) = sample::<P>();
    assert_round_trip(Tagged::Field { event }, json!({"job": "Field", "event": json}));
    assert_round_trip(Tagged::Whole(sample::<P>().0), with(json, "job", json!("Whole")));
}

fn flattened<P: Fixture>() {
    let (event, json) = sample::<P>();
    let job = Flattened { attempt: 2, rest: Holder { event } };
    assert_round_trip(job, json!({"attempt": 2, "event": json}));
    let job = Flattened { attempt: 2, rest: sample::<P>().0 };
    assert_round_trip(job, with(json, "attempt", json!(2)));
}

fn other_content_is_not_equal<P: Fixture>() {
    for (one, other) in [("1", "2"), ("1e999", "2e999"), ("1", r#"1,"y":1"#)] {
        assert_ne!(
            P::parse(&body_with::<P>(one)).unwrap(),
            P::parse(&body_with::<P>(other)).unwrap()
        );
    }
}
