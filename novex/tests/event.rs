//! Reading Novex's events.

use std::collections::BTreeMap;

use novex::{
    Centavos, Event, EventType, Novex,
    event::{Charge, ChargeStatus, Currency, ParseError, PaymentMethod, Stage, WithdrawalStatus},
};
use serde_json::{Value, json};
use webhook_core::Provider;

/// The sample of Novex's documentation.
const SAMPLE: &str = r#"{
  "id": "evt_ac41f9b26d80375e1c4a",
  "object": "event",
  "type": "charge.paid",
  "created_at": "2026-08-07T14:35:02-03:00",
  "data": {
    "object": "charge",
    "id": "ch_9f2a71c4e8b35d06a147",
    "status": "paid",
    "amount": 12990,
    "currency": "BRL",
    "payment_method": "pix",
    "description": "Pedido #48219",
    "reference": "48219",
    "customer": {
      "name": "Maria Oliveira",
      "email": "maria@exemplo.com.br",
      "document": "39053344705"
    },
    "fee_amount": 129,
    "net_amount": 12861,
    "available_at": "2026-08-07T14:35:02-03:00",
    "paid_at": "2026-08-07T14:35:02-03:00",
    "metadata": {
      "canal": "app-ios"
    }
  }
}"#;
const SAMPLE_TIME: i64 = 1_786_124_102;
const EARLIER: &str = "2026-08-07T14:35:02-03:00";
// Sorts first as text, and is one second later.
const LATER: &str = "2026-08-07T13:35:03-04:00";

fn sample_with<const N: usize>(changes: [(&str, Value); N]) -> Result<Event, ParseError> {
    let mut body: Value = serde_json::from_str(SAMPLE).unwrap();
    for (pointer, value) in changes {
        *body.pointer_mut(pointer).unwrap() = value;
    }
    Novex::parse(&body.to_string())
}

fn charge_with(pointer: &str, value: Value) -> Charge {
    sample_with([(pointer, value)]).unwrap().charge().unwrap().clone()
}

fn stage(event_type: &str, time: &str) -> Stage {
    let event = sample_with([("/type", json!(event_type)), ("/created_at", json!(time))]);
    event.unwrap().summary().stage.unwrap()
}

fn rank(status: &str, time: &str) -> i64 {
    stage(&format!("charge.{status}"), time).rank()
}

#[test]
fn the_documented_sample_parses() {
    let event = Novex::parse(SAMPLE).unwrap();
    let Event::ChargePaid(paid) = &event else { panic!("{event:?}") };
    assert_eq!(event.id().as_str(), "evt_ac41f9b26d80375e1c4a");
    assert_eq!(event.json().as_str(), SAMPLE);
    assert_eq!(paid.created_at.unwrap().as_second(), SAMPLE_TIME);

    let charge = &paid.charge;
    assert_eq!(charge.id.as_str(), "ch_9f2a71c4e8b35d06a147");
    assert_eq!(charge.status, ChargeStatus::Paid);
    assert_eq!(charge.amount, Centavos(12990));
    assert_eq!(
        (charge.fee_amount, charge.net_amount),
        (Some(Centavos(129)), Some(Centavos(12861)))
    );
    assert_eq!(charge.currency, Some(Currency::Brl));
    assert_eq!(charge.payment_method, Some(PaymentMethod::Pix));
    assert_eq!(charge.description.as_deref(), Some("Pedido #48219"));
    assert_eq!([charge.available_at, charge.paid_at], [paid.created_at; 2]);
    assert_eq!(charge.metadata.get("canal").as_deref(), Some("app-ios"));

    let customer = charge.customer.as_ref().unwrap();
    assert_eq!(customer.name.as_deref(), Some("Maria Oliveira"));
    assert_eq!(customer.email.as_deref(), Some("maria@exemplo.com.br"));
    assert_eq!(customer.document.as_deref(), Some("39053344705"));

    let summary = event.summary();
    assert_eq!((summary.resource, summary.reference), (Some(charge.id.as_str()), Some("48219")));
}

#[test]
fn a_charge_reads_alone_as_it_does_in_an_event() {
    let data = serde_json::from_str::<Value>(SAMPLE).unwrap()["data"].take();
    let alone: Charge = serde_json::from_value(data).unwrap();
    assert_eq!(Some(&alone), Novex::parse(SAMPLE).unwrap().charge());
    assert_ne!(alone, charge_with("/data/metadata/canal", json!("web")));
}

#[test]
fn debug_hides_the_customer_and_the_metadata() {
    let shown = format!("{:#?}", Novex::parse(SAMPLE).unwrap());
    for private in ["Maria", "maria@", "39053344705", "app-ios"] {
        assert!(!shown.contains(private), "{shown}");
    }
}

#[test]
fn each_of_the_eleven_types_has_its_variant() {
    let types = [
        ("charge.paid", "ChargePaid(", true),
        ("charge.refused", "ChargeRefused(", false),
        ("charge.failed", "ChargeFailed(", false),
        ("charge.refunded", "ChargeRefunded(", true),
        ("charge.chargeback", "ChargeChargeback(", true),
        ("charge.disputed", "ChargeDisputed(", false),
        ("charge.authorized", "ChargeAuthorized(", false),
        ("charge.processing", "ChargeProcessing(", false),
        ("withdrawal.paid", "WithdrawalPaid(", true),
        ("withdrawal.failed", "WithdrawalFailed(", true),
        ("withdrawal.rejected", "WithdrawalRejected(", true),
    ];
    assert_eq!(EventType::KNOWN.len(), types.len());
    for (name, variant, moves_money) in types {
        let event = sample_with([("/type", json!(name))]).unwrap();
        assert!(format!("{event:?}").starts_with(variant), "{event:?}");
        assert_eq!(event.summary().event_type, name);
        assert_eq!(event.summary().stage.unwrap().moves_money(), moves_money, "{name}");
        assert_eq!(event.charge().is_some(), name.starts_with("charge."));
        assert_eq!(event.withdrawal().is_some(), name.starts_with("withdrawal."));
    }
}

#[test]
fn every_field_of_a_withdrawal_is_optional() {
    let withdrawal = |data| {
        let event = sample_with([("/type", json!("withdrawal.failed")), ("/data", data)]);
        event.unwrap().withdrawal().unwrap().clone()
    };
    assert_eq!(withdrawal(json!({ "withdrawal_id": "wd_1" })).id, None);
    let full = withdrawal(
        json!({"id": "w_1", "status": "failed", "amount": 500, "currency": "BRL", "reference": "r"}),
    );
    assert_eq!((full.status, full.amount), (Some(WithdrawalStatus::Failed), Some(Centavos(500))));
    assert_eq!((full.currency, full.reference), (Some(Currency::Brl), Some("r".into())));

    for data in [json!({"id": "w_1"}), json!({"id": "w_1", "status": [], "amount": 5.5})] {
        let bare = withdrawal(data);
        assert_eq!((bare.id, bare.status, bare.amount), (Some("w_1".into()), None, None));
    }
}

#[test]
fn an_unknown_type_may_have_any_data() {
    for data in [json!({"id": "x_1"}), json!([]), json!(7), Value::Null] {
        let event = sample_with([("/type", json!("made.up")), ("/data", data.clone())]).unwrap();
        let Event::Unknown(unknown) = &event else { panic!("{event:?}") };
        assert_eq!(unknown.event_type, "made.up");
        assert_eq!(unknown.created_at.unwrap().as_second(), SAMPLE_TIME);
        assert_eq!(event.summary().stage, None);
        assert_eq!(event.json().parse::<Value>().unwrap()["data"], data);
    }
}

#[test]
fn new_values_are_kept() {
    let new = || json!("made_up");
    assert_eq!(charge_with("/data/status", new()).status.as_str(), "made_up");
    assert_eq!(charge_with("/data/currency", new()).currency.unwrap().as_str(), "made_up");
    let method = charge_with("/data/payment_method", new()).payment_method;
    assert_eq!(method, Some(PaymentMethod::Other("made_up".into())));
    let customer = charge_with("/data/customer", json!({"name": null, "phone": "1"})).customer;
    assert_eq!(customer, Some(Default::default()));
}

#[test]
fn optional_fields_may_be_null_or_absent() {
    let bare = json!({"id": "ch_1", "status": "paid", "amount": 1});
    let mut nulls = serde_json::from_str::<Value>(SAMPLE).unwrap()["data"].take();
    for (key, value) in nulls.as_object_mut().unwrap() {
        *value = bare[key].clone();
    }
    let charge = charge_with("/data", bare);
    assert_eq!(charge_with("/data", nulls), charge);
    assert_eq!((charge.customer, charge.paid_at, charge.reference), (None, None, None));
}

#[test]
fn empty_metadata_has_three_spellings() {
    for empty in [json!({}), json!([]), Value::Null] {
        let metadata = charge_with("/data/metadata", empty).metadata;
        assert_eq!(metadata.parse(), Ok(BTreeMap::<String, String>::new()));
        assert_eq!(metadata.get("canal"), None);
    }
}

#[test]
fn metadata_and_references_need_not_be_strings() {
    let metadata = charge_with("/data/metadata", json!({"n": 7, "l": [true], "z": null})).metadata;
    assert_eq!(
        ["n", "l", "z"].map(|key| metadata.get(key)),
        [Some("7".into()), Some("[true]".into()), None]
    );
    assert_eq!(charge_with("/data/reference", json!(48219)).reference.as_deref(), Some("48219"));
}

#[test]
fn an_empty_id_is_no_resource() {
    assert_eq!(sample_with([("/data/id", json!(""))]).unwrap().summary().resource, None);
}

#[test]
fn amounts_are_exact() {
    for (centavos, shown) in [(12990, "129.90"), (-5, "-0.05"), (i64::MAX, "92233720368547758.07")]
    {
        let amount = charge_with("/data/amount", json!(centavos)).amount;
        assert_eq!(amount.to_string(), shown);
        assert_eq!(amount.to_decimal(), shown.parse().unwrap());
    }
}

#[test]
fn a_parse_error_names_the_field_and_never_the_value() {
    for (pointer, value, field) in [
        ("/id", json!(["4242"]), "id"),
        ("/data", json!("4242"), "data"),
        ("/data", json!({"id": "4242", "status": "paid"}), "data.amount"),
        ("/data/amount", json!(4242.5), "data.amount"),
        ("/data/amount", json!("4242.50"), "data.amount"),
        ("/data/id", json!(["4242"]), "data.id"),
        ("/data/status", json!(4242.5), "data.status"),
    ] {
        let error = sample_with([(pointer, value)]).unwrap_err();
        assert!(error.to_string().contains(&format!("`{field}`")), "{error}");
        assert!(!format!("{error} {error:?}").contains("4242"), "{error}");
    }
}

const BEFORE_PAID: [&str; 4] = ["processing", "authorized", "refused", "failed"];
const FROM_PAID_ON: [&str; 4] = ["paid", "disputed", "refunded", "chargeback"];

#[test]
fn at_the_same_time_the_stage_decides() {
    let [processing, authorized, refused, failed] = BEFORE_PAID.map(|name| rank(name, EARLIER));
    let [paid, disputed, refunded, chargeback] = FROM_PAID_ON.map(|name| rank(name, EARLIER));
    assert!([processing, authorized, refused, paid, disputed, refunded].is_sorted_by(|a, b| a < b));
    assert_eq!((refused, refunded), (failed, chargeback));
}

#[test]
fn on_either_side_of_payment_the_later_time_decides() {
    for side in [BEFORE_PAID, FROM_PAID_ON] {
        for (first, second) in side.into_iter().flat_map(|first| side.map(|second| (first, second)))
        {
            assert!(rank(first, EARLIER) < rank(second, LATER), "{first}, then {second}");
        }
    }
}

#[test]
fn payment_and_beyond_outrank_earlier_stages_whatever_the_times() {
    for (early, late) in BEFORE_PAID.into_iter().flat_map(|a| FROM_PAID_ON.map(|b| (a, b))) {
        assert!(rank(early, "9999-01-01T00:00:00Z") < rank(late, "1900-01-01T00:00:00Z"));
    }
}

#[test]
fn withdrawal_stages_differ_only_by_time() {
    let paid = stage("withdrawal.paid", EARLIER).rank();
    for other in ["withdrawal.failed", "withdrawal.rejected"] {
        assert_eq!(stage(other, EARLIER).rank(), paid);
        assert!(stage(other, LATER).rank() > paid);
    }
}
