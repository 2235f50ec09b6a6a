//! Novex's fixtures and mock.
//!
//! Assumed, because Novex does not publish them:
//!
//! - the withdrawal object, the name of the card payment method, and every status but `paid`;
//! - the order of a charge's events in the histories, and above all that a charge is `paid` again
//!   after a won dispute. Novex has no event for that: do not wait for one;
//! - the error body, and each refusal's status and code but the 409 for a repeated URL;
//! - that a disabled endpoint's URL still counts as repeated, and towards the limit of 10;
//! - that the log is newest first, and omits events raised while an endpoint was disabled;
//! - the shape of the list of endpoints, and that retries follow Novex's table and not its text;
//! - the route `GET /charges/{id}`, which answers with the `data` of the charge's latest event,
//!   delivered or not. [`set_charge_route`](crate::Mock::set_charge_route) takes it away.

use std::time::Duration;

use ::novex::{Client, Novex, client::ClientBuilder};
use jiff::{Timestamp, tz};
use serde_json::{Value, json};

use super::{minutes, short_id};
use crate::{
    DeliveryAttempt, Profile, json,
    mock::{Call, Endpoint, Outgoing, Reply, World, created, ok, refuse},
    profile::Fields,
};

profile_api!(Novex {
    charge_paid = "charge.paid",
    charge_processing = "charge.processing",
    charge_authorized = "charge.authorized",
    charge_refused = "charge.refused",
    charge_failed = "charge.failed",
    charge_disputed = "charge.disputed",
    charge_refunded = "charge.refunded",
    charge_chargeback = "charge.chargeback",
    withdrawal_paid = "withdrawal.paid",
    withdrawal_failed = "withdrawal.failed",
    withdrawal_rejected = "withdrawal.rejected",
});

const SAMPLE_TIME: &str = "2026-08-07T14:35:02-03:00";
const API_KEY: &str = "testkit-novex-key";

/// What the mock keeps besides endpoints and deliveries.
#[derive(Default)]
pub struct State {
    lacks_charge_route: bool,
}

impl crate::Mock<Novex> {
    /// Whether `GET /charges/{id}` exists, as it does at first. Novex does not publish that route,
    /// so test without it too.
    pub fn set_charge_route(&self, exists: bool) {
        self.world().own.lacks_charge_route = !exists;
    }
}

impl Profile for Novex {
    type Client = Client;
    type State = State;

    const SECRET: &'static str = "whsec_746573746b69742d6e6f7665782d7365637265742d303031";
    const EVENTS: &'static [&'static str] = EVENTS;
    const PAID: &'static str = "charge.paid";
    #[rustfmt::skip]
    const FIELDS: Fields = Fields {
        event_type: "type",
        resource: "data.id",
        reference: "data.reference",
        time: Some("created_at"),
        key_order: &[
            "id", "object", "type", "created_at", "data", "data.object", "data.id",
            "status", "amount", "currency", "payment_method",
            "description", "reference", "customer", "name", "email", "document", "fee_amount", "net_amount",
            "available_at", "paid_at", "metadata",
        ],
    };
    const STORIES: &'static [&'static [&'static str]] = &[
        &["charge.paid"],
        &["charge.processing", "charge.paid"],
        &["charge.processing", "charge.failed"],
        &["charge.processing", "charge.refused"],
        &["charge.paid", "charge.refunded"],
        &["charge.processing", "charge.authorized", "charge.paid", "charge.refunded"],
        &["charge.authorized", "charge.paid", "charge.disputed", "charge.chargeback"],
        &["charge.authorized", "charge.paid", "charge.disputed", "charge.paid"],
    ];
    const RETRY_DELAYS: &'static [Duration] =
        &[minutes(1), minutes(5), minutes(30), minutes(120), minutes(360)];
    const FAILURES_TO_DISABLE: Option<u32> = Some(20);
    const BASE_PATH: &'static str = "/api/v1";
    const CREDENTIALS: &'static [(&'static str, &'static str)] = &[("NOVEX_API_KEY", API_KEY)];

    fn sample(name: &str, serial: u128) -> Value {
        let (object, status) = name.split_once('.').unwrap_or_default();
        let reference = (serial % 1_000_000).to_string();
        let paid_at = matches!(status, "paid" | "disputed" | "refunded" | "chargeback")
            .then_some(SAMPLE_TIME);
        let data = match object {
            "withdrawal" => json!({
                "object": object, "id": short_id("wd", serial), "status": status,
                "amount": 50_000, "currency": "BRL", "reference": reference,
            }),
            _ => json!({
                "object": object, "id": short_id("ch", serial), "status": status, "amount": 12_990, "currency": "BRL",
                "payment_method": if matches!(status, "authorized" | "refused" | "disputed" | "chargeback") { "card" } else { "pix" },
                "description": "Pedido de teste", "reference": reference,
                "customer": { "name": "Cliente Exemplo", "email": "cliente@example.com", "document": "00000000000" },
                "fee_amount": 129, "net_amount": 12_861, "available_at": paid_at, "paid_at": paid_at,
                "metadata": { "canal": "web" },
            }),
        };
        json!({ "id": short_id("evt", serial), "object": "event", "type": name, "created_at": SAMPLE_TIME, "data": data })
    }

    /// A field that was set to something else no longer follows.
    fn keep_consistent(event: &mut Value, path: &str, value: &Value) {
        let number = |name| event["data"][name].as_i64();
        let net = |amount: Option<i64>, fee: Option<i64>| {
            Value::from(amount.zip(fee).map(|(amount, fee)| amount.saturating_sub(fee)))
        };
        let (amount, fee) = (number("amount"), number("fee_amount"));
        let (followers, old, new): (&[_], _, _) = match path {
            "created_at" => {
                (&["paid_at", "available_at"], event["created_at"].clone(), value.clone())
            }
            "data.amount" => (&["net_amount"], net(amount, fee), net(value.as_i64(), fee)),
            "data.fee_amount" => (&["net_amount"], net(amount, fee), net(amount, value.as_i64())),
            _ => return,
        };
        for name in followers {
            if let Some(field) =
                event["data"].get_mut(name).filter(|field| **field == old && !old.is_null())
            {
                field.clone_from(&new);
            }
        }
    }

    fn write_time(time: Timestamp) -> String {
        format!("{:.0}", time.display_with_offset(tz::offset(-3)))
    }

    fn make_secret(random: [u8; 24]) -> String {
        format!("whsec_{}", const_hex::encode(random))
    }

    fn extra_headers(event: &Value, attempt: u32) -> Vec<(&'static str, String)> {
        vec![
            ("novex-event-id", json::text(event, "id").into()),
            ("novex-event-type", json::text(event, "type").into()),
            ("novex-delivery-attempt", attempt.to_string()),
        ]
    }

    fn receives(endpoint: &Endpoint, event: &Value) -> bool {
        match endpoint.filter.as_str() {
            Some("transaction") => json::text(event, "type").starts_with("charge."),
            Some("withdrawal") => json::text(event, "type").starts_with("withdrawal."),
            _ => true,
        }
    }

    fn route(world: &mut World<Self>, call: &Call<'_>) -> Reply {
        if call.bearer() != API_KEY {
            return refuse(401, "UNAUTHORIZED", "the API key is not valid");
        }
        match (call.method(), call.path().strip_prefix(&["api", "v1"]).unwrap_or_default()) {
            ("POST", ["webhooks"]) => {
                let events = call.body.get("events").map_or(Some("all"), Value::as_str);
                if !matches!(events, Some("all" | "transaction" | "withdrawal")) {
                    return refuse(
                        422,
                        "INVALID_EVENTS",
                        "events must be all, transaction or withdrawal",
                    );
                }
                let endpoint = world.add_distinct_endpoint(call.field("url"), events.into())?;
                let mut body = endpoint_json(endpoint);
                body["secret"] = endpoint.secret.as_str().into();
                created(body)
            }
            ("GET", ["webhooks"]) => list(
                usize::MAX,
                world.endpoints.iter().map(|endpoint| {
                    let mut body = endpoint_json(endpoint);
                    body["consecutive_failures"] = endpoint.failures_in_a_row.into();
                    body["last_status_code"] = endpoint.last_status.into();
                    body
                }),
            ),
            ("DELETE", ["webhooks", id]) => {
                let serial = world.endpoint(|endpoint| endpoint_id(endpoint) == *id)?.serial;
                world.remove_endpoint(serial);
                Ok((204, Value::Null))
            }
            ("GET", ["webhook-deliveries"]) => {
                list(world.page_size, world.outbox.log().map(attempt_json))
            }
            ("GET", ["charges", id]) if !world.own.lacks_charge_route => {
                match world.resource(id).map(|resource| resource.latest.get("data")) {
                    Some(charge) if charge["object"] == "charge" => ok(charge.clone()),
                    _ => refuse(404, "NOT_FOUND", "there is no such charge"),
                }
            }
            _ => refuse(404, "NOT_FOUND", "there is no such route"),
        }
    }

    fn error_body(code: &str, message: &str) -> Value {
        json!({ "error": { "code": code, "message": message } })
    }

    fn client_builder(base_url: &str) -> ClientBuilder {
        Client::builder(API_KEY).base_url(base_url)
    }
}

fn list(limit: usize, mut entries: impl Iterator<Item = Value>) -> Reply {
    let data: Vec<_> = entries.by_ref().take(limit).collect();
    ok(json!({ "object": "list", "data": data, "has_more": entries.next().is_some() }))
}

fn endpoint_id(endpoint: &Endpoint) -> String {
    format!("whe_{}", endpoint.serial)
}

fn endpoint_json(endpoint: &Endpoint) -> Value {
    json!({
        "object": "webhook_endpoint",
        "id": endpoint_id(endpoint),
        "url": endpoint.url,
        "events": endpoint.filter.as_str().unwrap_or("all"),
        "active": endpoint.is_active,
        "created_at": Novex::write_time(endpoint.created_at),
    })
}

fn attempt_json((attempt, delivery): (&DeliveryAttempt, &Outgoing<Novex>)) -> Value {
    json!({
        "object": "webhook_delivery",
        "event_id": delivery.event.get("id"),
        "event": attempt.event,
        "object_type": delivery.event.get("data.object"),
        "object_id": attempt.resource,
        "url": attempt.url,
        "attempt": attempt.number,
        "response_code": attempt.answer.status.map(|status| status.as_u16()),
        "delivered": attempt.is_delivered,
        "next_retry_at": attempt.next_retry_at.map(Novex::write_time),
        "created_at": Novex::write_time(attempt.at),
    })
}
