//! What the Novex client puts on the wire, and what it makes of the answers.
#![cfg(any(feature = "client", feature = "native-tls"))]

mod endpoints;
mod log;
mod replace;
#[path = "../../../webhook-core/tests/client/stub.rs"]
mod stub;

use serde_json::{Value, json};
use stub::Stub;
use wiremock::ResponseTemplate;

const AUTH: &[(&str, &str)] = &[("authorization", "Bearer nv_key")];
const HOOK: &str = "https://sualoja.com.br/webhooks/novex";
const SECRET: &str = "whsec_6a1f92c04b7e35d8fa1c60b394e27d5081af6c3b92e4d70a";
const CREATE: &str = "POST /api/v1/webhooks";
const LIST: &str = "GET /api/v1/webhooks";
const DELETE: &str = "DELETE /api/v1/webhooks/whe_12";
const LOG: &str = "GET /api/v1/webhook-deliveries";
const NOW: &str = "2026-08-10T12:00:00Z";

async fn start() -> (Stub, novex::Client) {
    let stub = Stub::start().await;
    let builder = novex::Client::builder("nv_key").base_url(&stub.url("/api/v1"));
    let builder = builder
        .retry(novex::Retry::NEVER)
        .clock(novex::signature::Clock::fixed(NOW.parse().unwrap()));
    (stub, builder.build().unwrap())
}

fn with(mut object: Value, changes: Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

/// Novex's sample endpoint, with `changes`.
fn endpoint(changes: Value) -> Value {
    let sample = json!({
        "object": "webhook_endpoint",
        "id": "whe_12",
        "url": HOOK,
        "events": "all",
        "active": true,
        "created_at": "2026-08-07T14:32:10-03:00",
    });
    with(sample, changes)
}

/// Novex's sample log entry, with `changes`.
fn attempt(changes: Value) -> Value {
    let sample = json!({
        "object": "webhook_delivery",
        "event_id": "evt_ac41f9b26d80375e1c4a",
        "event": "charge.paid",
        "object_type": "charge",
        "object_id": "ch_9f2a71c4e8b35d06a147",
        "url": HOOK,
        "attempt": 1,
        "response_code": 500,
        "delivered": false,
        "next_retry_at": "2026-08-07T14:36:02-03:00",
        "created_at": "2026-08-07T14:35:02-03:00",
    });
    with(sample, changes)
}

fn list(data: &[Value], has_more: bool) -> ResponseTemplate {
    stub::answer(200, json!({ "object": "list", "data": data, "has_more": has_more }))
}

fn created() -> ResponseTemplate {
    stub::answer(201, endpoint(json!({ "id": "whe_13", "secret": SECRET })))
}
