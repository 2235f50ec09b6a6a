//! Nexiuz's fixtures and mock.
//!
//! Assumed, because Nexiuz does not publish them:
//!
//! - the fields of a Pix, of an endpoint and of a delivery, and that an amount is a decimal string;
//! - the environment `PRODUCTION`, which fixtures carry unless you call `in_test_environment`;
//! - the routes that the client marks as inferred, their paging, and 201, 202 and 204 as successes;
//! - the error body, and each refusal's status and code but the 409 for a repeated URL;
//! - which host names are private, since the mock asks no DNS. It takes loopback, as Nexiuz does not;
//! - the waits between the 8 attempts;
//! - that a statement row's `code` is the id of its Pix, and the row status `PENDING`.

use std::time::Duration;

use ::nexiuz::{Client, Nexiuz, client::ClientBuilder};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{minutes, short_id};
use crate::{
    Profile,
    audit::Case,
    fixture::random_secret,
    json,
    mock::{
        Call, Endpoint, Outgoing, Progress, Reply, Resource, World, created, is_private, ok, refuse,
    },
    profile::Fields,
};

profile_api!(Nexiuz {
    pix_settled = "pix.settled",
    pix_expired = "pix.expired",
});

/// The account whose statement the mock serves.
pub const ACCOUNT_ID: &str = "acc_testkit";
const API_TOKEN: &str = "testkit-nexiuz-token";
const LONGEST_OVERLAP: Duration = minutes(24 * 60);

/// What the mock keeps besides endpoints and deliveries.
pub struct Settings {
    scopes: Vec<String>,
    overlap: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scopes: ["webhooks:write", "pix:read", "withdrawals:read"].map(String::from).into(),
            overlap: LONGEST_OVERLAP,
        }
    }
}

impl Mock {
    /// Sets the token's scopes. By default it has `webhooks:write`, `pix:read` and `withdrawals:read`.
    pub fn set_scopes(&self, scopes: &[&str]) {
        self.world().own.scopes = scopes.iter().map(ToString::to_string).collect();
    }

    /// Sets how long the old secret also signs after a rotation: 24 hours by default, and at most.
    pub fn set_rotation_overlap(&self, overlap: Duration) {
        self.world().own.overlap = overlap.min(LONGEST_OVERLAP);
    }

    /// Adds a statement row that is not settled yet, with the assumed status `PENDING`. A later
    /// event about the Pix `id` changes that row.
    pub fn add_pending_pix(&self, id: &str) {
        self.world().record(pix_settled().resource(id).set("data.object.status", "PENDING"));
    }
}

impl Fixture {
    /// Marks the event as from Nexiuz's `TEST` environment, which a receiver sets aside by default.
    pub fn in_test_environment(self) -> Self {
        self.set("environment", "TEST")
    }
}

impl Profile for Nexiuz {
    type Client = Client;
    type State = Settings;

    const SECRET: &'static str = "whsec_dGVzdGtpdC1uZXhpdXotc2VjcmV0LTAx";
    const EVENTS: &'static [&'static str] = EVENTS;
    const PAID: &'static str = "pix.settled";
    const FIELDS: Fields = Fields {
        event_type: "type",
        resource: "data.object.id",
        reference: "data.object.reference",
        time: Some("timestamp"),
        key_order: &[
            "id",
            "type",
            "schema_version",
            "timestamp",
            "environment",
            "data",
            "status",
            "amount",
        ],
    };
    const STORIES: &'static [&'static [&'static str]] =
        &[&["pix.settled"], &["pix.expired"], &["pix.expired", "pix.settled"]];
    const RETRY_DELAYS: &'static [Duration] =
        &[minutes(1), minutes(3), minutes(9), minutes(27), minutes(81), minutes(243), minutes(729)];
    const ADVISED_ANSWER_TIME: Option<Duration> = Some(Duration::from_secs(2));
    const BASE_PATH: &'static str = "";
    const CREDENTIALS: &'static [(&'static str, &'static str)] =
        &[("NEXIUZ_API_TOKEN", API_TOKEN), ("NEXIUZ_ACCOUNT_ID", ACCOUNT_ID)];

    fn sample(name: &str, serial: u128) -> Value {
        let status = name.trim_start_matches("pix.").to_uppercase();
        json!({
            "id": short_id("evt", serial), "type": name, "schema_version": 1, "environment": "PRODUCTION",
            "data": { "object": { "id": short_id("pix", serial), "status": status, "amount": "129.90" } },
        })
    }

    fn make_secret(random: [u8; 24]) -> String {
        format!("whsec_{}", STANDARD.encode(random))
    }

    fn receives(endpoint: &Endpoint, event: &Value) -> bool {
        endpoint.filter.as_array().is_none_or(|types| types.contains(&event["type"]))
    }

    fn route(world: &mut World<Self>, call: &Call<'_>) -> Reply {
        if call.bearer() != API_TOKEN {
            return refuse(401, "UNAUTHORIZED", "the token is not valid");
        }
        let size = call.count("limit")?.unwrap_or(usize::MAX).min(world.page_size);
        match (
            call.method(),
            call.path().strip_prefix(&["api", "public", "v1"]).unwrap_or_default(),
        ) {
            ("POST", ["webhook-endpoints"]) => create(world, call),
            ("GET", ["webhook-endpoints"]) => {
                page(call, size, world.endpoints.iter().map(|it| (&it.serial, it)), |_, it| {
                    endpoint_json(it)
                })
            }
            (method, ["webhook-endpoints", id, rest @ ..]) => {
                endpoint_route(world, call, size, (method, id, rest))
            }
            ("GET", ["accounts", ACCOUNT_ID, "transactions"]) => {
                page(call, size, world.resources.iter(), row_json)
            }
            _ => refuse(404, "NOT_FOUND", "there is no such route or account"),
        }
    }

    fn error_body(code: &str, message: &str) -> Value {
        json!({ "code": code, "message": message })
    }

    fn client_builder(base_url: &str) -> ClientBuilder {
        Client::builder(base_url, API_TOKEN)
    }

    fn finish_client(client: Client) -> Client {
        client.for_account(ACCOUNT_ID)
    }

    fn audit_cases(paid: &dyn Fn() -> Fixture, secret: &str) -> Vec<Case> {
        let other = random_secret::<Self>();
        let case = |name, secrets: [&str; 2]| {
            let event = paid();
            let fix = "Split the header at spaces and accept any signature that matches, or each rotation loses events.";
            Case::accepts(
                name,
                "a payment with two signatures, as during a rotation",
                event.sign(&secrets, Timestamp::now(), event.body()),
                fix,
            )
        };
        vec![
            case("accepts its signature first of two", [secret, &other]),
            case("accepts its signature second of two", [&other, secret]),
        ]
    }
}

fn create(world: &mut World<Nexiuz>, call: &Call<'_>) -> Reply {
    let types: Option<Vec<_>> =
        call.body["events"].as_array().and_then(|types| types.iter().map(Value::as_str).collect());
    let Some(types) = types.filter(|types| !types.is_empty()) else {
        return refuse(422, "INVALID_EVENTS", "events must list at least one event type");
    };
    let read_scopes = types
        .iter()
        .map(|name| if name.starts_with("pix.") { "pix:read" } else { "withdrawals:read" });
    if !read_scopes
        .chain(["webhooks:write"])
        .all(|scope| world.own.scopes.iter().any(|held| held == scope))
    {
        return refuse(
            403,
            "MISSING_SCOPE",
            "this needs webhooks:write, and the read scope of each event",
        );
    }
    if is_private(call.field("url")) {
        return refuse(422, "INVALID_URL", "the URL must resolve only to public addresses");
    }
    created(json_with_secret(world.add_distinct_endpoint(call.field("url"), types.into())?))
}

fn endpoint_route(
    world: &mut World<Nexiuz>,
    call: &Call<'_>,
    size: usize,
    (method, id, rest): (&str, &str, &[&str]),
) -> Reply {
    if method != "GET" && !world.own.scopes.iter().any(|scope| scope == "webhooks:write") {
        return refuse(403, "MISSING_SCOPE", "this needs webhooks:write");
    }
    let overlap_end = world.now + world.own.overlap;
    let endpoint = world.endpoint(|endpoint| endpoint_id(endpoint) == id)?;
    let serial = endpoint.serial;
    match (method, rest) {
        ("GET", []) => ok(endpoint_json(endpoint)),
        ("DELETE", []) => {
            world.remove_endpoint(serial);
            Ok((204, Value::Null))
        }
        ("POST", ["rotate-secret"]) => {
            let old = std::mem::replace(&mut endpoint.secret, random_secret::<Nexiuz>());
            endpoint.previous_secret = Some((old, overlap_end));
            ok(json_with_secret(endpoint))
        }
        ("GET", ["deliveries"]) => page(
            call,
            size,
            world.outbox.deliveries.iter().filter(|(_, it)| it.endpoint == serial),
            delivery_json,
        ),
        ("POST", ["deliveries", delivery_id, "retry"]) => {
            let number = delivery_id
                .strip_prefix("dlv_")
                .and_then(|digits| digits.parse().ok())
                .unwrap_or_default();
            if world
                .outbox
                .deliveries
                .get(&number)
                .is_none_or(|delivery| delivery.endpoint != serial)
            {
                return refuse(404, "NOT_FOUND", "there is no such delivery");
            }
            world.outbox.resend(number, world.now);
            Ok((202, Value::Null))
        }
        _ => refuse(404, "NOT_FOUND", "there is no such route"),
    }
}

/// The cursor is the serial of the last entry given. The last page has none.
fn page<'a, T: 'a>(
    call: &Call<'_>,
    size: usize,
    entries: impl Iterator<Item = (&'a u64, &'a T)>,
    write: impl Fn(u64, &T) -> Value,
) -> Reply {
    let after = call.count("after")?.unwrap_or_default() as u64;
    let mut entries = entries.skip_while(|(serial, _)| **serial <= after);
    let page: Vec<_> = entries.by_ref().take(size).collect();
    let next = entries.next().and(page.last()).map(|(serial, _)| serial.to_string());
    let data: Vec<_> = page.into_iter().map(|(serial, entry)| write(*serial, entry)).collect();
    ok(json!({ "data": data, "paging": { "after": next } }))
}

fn endpoint_id(endpoint: &Endpoint) -> String {
    format!("we_{}", endpoint.serial)
}

fn endpoint_json(endpoint: &Endpoint) -> Value {
    json!({
        "id": endpoint_id(endpoint),
        "url": endpoint.url,
        "events": if endpoint.filter.is_null() { json!(EVENTS) } else { endpoint.filter.clone() },
        "active": endpoint.is_active,
        "created_at": Nexiuz::write_time(endpoint.created_at),
    })
}

fn json_with_secret(endpoint: &Endpoint) -> Value {
    let mut body = endpoint_json(endpoint);
    body["secret"] = endpoint.secret.as_str().into();
    body
}

fn delivery_json(serial: u64, delivery: &Outgoing<Nexiuz>) -> Value {
    json!({
        "id": format!("dlv_{serial}"),
        "event_id": delivery.event.get("id"),
        "event_type": delivery.event.get("type"),
        "status": match delivery.progress {
            Progress::Pending => "PENDING",
            Progress::Delivered => "DELIVERED",
            Progress::GivenUp => "FAILED",
        },
        "attempts": delivery.attempts,
        "response_status": delivery.last_status,
        "created_at": Nexiuz::write_time(delivery.created_at),
    })
}

fn row_json(serial: u64, pix: &Resource<Nexiuz>) -> Value {
    let object = json::get(&pix.latest.json, "data.object");
    json!({ "id": format!("txn_{serial}"), "code": object["id"], "amount": object["amount"], "direction": "CREDIT", "status": object["status"] })
}
