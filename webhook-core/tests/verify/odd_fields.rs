//! An odd optional field never blocks a payment, and an ambiguous amount is never guessed.

use fluxis::Fluxis;
use nexiuz::Nexiuz;
use novex::{Centavos, Novex};
use serde_json::Value;
use testkit::{Fixture, Profile};
use webhook_core::Provider;

use crate::fixture::assert_says;

/// Every type, and the JSON that serde_json can skip but not read.
fn odd_values() -> Vec<String> {
    let values = [
        "null",
        "true",
        "42",
        "-1",
        "0.5",
        "1e999",
        r#""""#,
        r#""0,59""#,
        r#""cut \ud83d""#,
        "[]",
        "[1e999]",
        "{}",
        r#"{"\ud83d":1}"#,
        r#"{"$serde_json::private::RawValue":"x"}"#,
    ];
    values.map(String::from).into_iter().chain(["[".repeat(200) + &"]".repeat(200)]).collect()
}

/// The body of `event` with `json`, as it is written, at `path`.
fn body_with<P: Profile>(event: &Fixture<P>, path: &str, json: &str) -> String {
    event.clone().set(path, "@").body().replace(r#""@""#, json)
}

fn assert_all_are_optional<P: Profile<Event: serde::Serialize>>(paths: &[&str]) {
    let paid = Fixture::<P>::paid();
    let clean = paid.event();
    let facts = |event| {
        let summary = P::summarize(event);
        format!(
            "{} {:?} {:?}",
            summary.event_type,
            summary.resource,
            summary.stage.map(|it| it.name())
        )
    };
    let mut bodies = Vec::new();
    for path in paths {
        let repeated = format!(r#"1,"{}":2"#, path.rsplit('.').next().unwrap());
        bodies.extend(
            odd_values().iter().chain([&repeated]).map(|json| body_with(&paid, path, json)),
        );
    }
    let events: Vec<_> = bodies.iter().map(|body| P::parse(body).expect(body)).collect();
    for (body, event) in bodies.iter().zip(&events) {
        assert_eq!(facts(event), facts(&clean), "{body}");
        let raw = serde_json::to_string(event).unwrap();
        assert_eq!(
            &serde_json::from_str::<String>(&raw).unwrap_or(raw),
            body,
            "the raw JSON keeps it"
        );
        assert_eq!(P::event_key(None, body.as_bytes()), P::event_key(None, paid.body().as_bytes()));
    }
}

#[test]
fn at_nexiuz() {
    assert_all_are_optional::<Nexiuz>(&[
        "schema_version",
        "timestamp",
        "environment",
        "data.object.status",
        "data.object.amount",
    ]);
}

#[test]
fn at_fluxis() {
    assert_all_are_optional::<Fluxis>(&[
        "data.payment_request_type",
        "data.external_reference_id",
        "data.point_of_sale_id",
        "data.account_id",
    ]);
}

#[test]
fn at_novex() {
    assert_all_are_optional::<Novex>(&[
        "created_at",
        "data.currency",
        "data.payment_method",
        "data.description",
        "data.reference",
        "data.customer",
        "data.customer.name",
        "data.customer.email",
        "data.customer.document",
        "data.fee_amount",
        "data.net_amount",
        "data.available_at",
        "data.paid_at",
        "data.metadata",
    ]);
}

fn charge_with(path: &str, json: &str) -> Result<novex::event::Charge, novex::event::ParseError> {
    let body = body_with(&Fixture::<Novex>::paid().reference("order-1"), path, json);
    Ok(Novex::parse(&body)?.charge().unwrap().clone())
}

#[test]
fn each_reported_novex_case_holds() {
    for line in include_str!("../cases/novex-fields.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let (field, value) = case["set_in_data"].as_object().unwrap().iter().next().unwrap();
        let result = charge_with(&format!("data.{field}"), &value.to_string());
        assert_eq!(result.map_or("dead", |_| "event"), case["expect"], "{line}");
    }
}

#[test]
fn an_odd_field_has_its_one_reading_or_none_and_spoils_no_other() {
    let with = |path, json| charge_with(path, json).unwrap();
    assert_eq!(with("data.description", "42").description.as_deref(), Some("42"));
    let customer = with("data.customer.document", "12345678909").customer.unwrap();
    assert_eq!(customer.document.as_deref(), Some("12345678909"));
    assert_eq!(with("data.paid_at", r#""2026-08-07 14:35:02""#).paid_at, None);
    assert_eq!(with("data.reference", r#""a","reference":"b""#).reference, None);
    assert_eq!(with("data.reference", r#""a","reference":"a""#).reference.as_deref(), Some("a"));

    let cut = with("data.customer.name", r#""Ana \ud83d""#);
    let customer = cut.customer.unwrap();
    assert_eq!((customer.name, customer.email.as_deref()), (None, Some("cliente@example.com")));
    assert_eq!((cut.reference.as_deref(), cut.amount), (Some("order-1"), Centavos(12990)));
    assert_eq!(cut.metadata.get("canal").as_deref(), Some("web"));
}

#[test]
fn an_amount_is_read_only_if_it_is_plainly_centavos() {
    for json in ["5990", "5990.0", "5.99e3", r#""5990""#] {
        assert_eq!(charge_with("data.amount", json).unwrap().amount, Centavos(5990), "{json}");
        assert_eq!(charge_with("data.fee_amount", json).unwrap().fee_amount, Some(Centavos(5990)));
    }
    for json in [
        "59.9",
        "59.00",
        "5990.0000000000000001",
        "1e19",
        r#""59.90""#,
        r#""59,00""#,
        r#""5.990""#,
        r#""59.0""#,
    ] {
        assert_says(&charge_with("data.amount", json).expect_err(json), "`data.amount`");
        assert_eq!(charge_with("data.fee_amount", json).unwrap().fee_amount, None, "{json}");
    }
    let twice = charge_with("data.amount", r#"1,"amount":2"#);
    assert_says(&twice.unwrap_err(), "`data.amount`");
}

#[test]
fn an_undated_novex_event_hides_no_reversal() {
    let rank = |name, is_dated: bool| {
        let event = Fixture::<Novex>::named(name).unwrap();
        let event = if is_dated { event } else { event.set("created_at", "soon") };
        event.event().summary().stage.unwrap().rank()
    };
    for (earlier, later) in [
        ("charge.processing", "charge.failed"),
        ("charge.failed", "charge.paid"),
        ("charge.paid", "charge.disputed"),
        ("charge.paid", "charge.refunded"),
        ("charge.paid", "charge.chargeback"),
    ] {
        for (first_is_dated, second_is_dated) in [(true, false), (false, true), (false, false)] {
            assert!(rank(earlier, first_is_dated) < rank(later, second_is_dated), "{later}");
        }
    }
}
