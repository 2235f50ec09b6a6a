//! What the Fluxis client puts on the wire, and what it makes of the answers.
#![cfg(any(feature = "client", feature = "native-tls"))]

mod envelope;
mod login;
mod payments;
#[path = "../../../webhook-core/tests/client/stub.rs"]
mod stub;
mod webhooks;

use std::time::Duration;

use fluxis::{Client, Retry, client::ClientBuilder, signature::Clock};
use serde_json::{Value, json};
use stub::Stub;
use wiremock::ResponseTemplate;

const KEY: &str = "fxs.stg.3cc1f7ca";
const AUTH: &[(&str, &str)] = &[("authorization", "Bearer token-1"), ("x-fluxis-api-key", KEY)];
const HOOK: &str = "https://your-server.com/webhooks/fluxis";
const LOGIN: &str = "POST /v1/auth/token";
const CREATE: &str = "POST /v1/account/acc/webhook";
const LIST: &str = "GET /v1/account/acc/webhook/list";
const NOW: &str = "2026-08-10T12:00:00Z";

fn builder(stub: &Stub) -> ClientBuilder {
    let retry = Retry { attempts: 2, first_delay: Duration::from_millis(1), ..Retry::default() };
    let builder = Client::builder(KEY, "api-secret").base_url(&stub.url("/v1"));
    builder.retry(retry).clock(Clock::fixed(NOW.parse().unwrap()))
}

async fn start_without_login() -> (Stub, Client) {
    let stub = Stub::start().await;
    let client = builder(&stub).build().unwrap().for_account("acc");
    (stub, client)
}

async fn start() -> (Stub, Client) {
    let (stub, client) = start_without_login().await;
    stub.on(LOGIN, token("token-1")).await;
    (stub, client)
}

/// A token that is good for an hour.
fn token(token: &str) -> ResponseTemplate {
    success(json!({ "token": token, "expired_at": "2026-08-10T13:00:00Z" }))
}

fn success(data: Value) -> ResponseTemplate {
    stub::answer(200, json!({ "status": "success", "data": data }))
}

fn failure(status: u16, code: &str) -> ResponseTemplate {
    stub::answer(
        status,
        json!({ "status": "error", "code": code, "message": "no", "details": "x" }),
    )
}

fn page(data: Value, page: u32, total_pages: u32) -> ResponseTemplate {
    success(json!({ "data": data, "page": page, "page_size": 20, "total_pages": total_pages }))
}
