//! The shared transport, driven through the providers' clients against servers on loopback.

mod authenticator;
mod environment;
mod errors;
mod listing;
mod outcome;
mod retries;
mod secrecy;
mod socket;
mod stub;
mod targets;
mod threads;

use std::time::Duration;

use serde_json::json;
use webhook_core::client::Retry;
use wiremock::ResponseTemplate;

const TOKEN: &str = "token_9d41c7e0b2";
const SECRET: &str = "whsec_c2VjcmV0LXNob3duLW9uY2U=";
const HOOK: &str = "https://shop.example/hooks";
const LIST: &str = "GET /webhooks";
const CREATE: &str = "POST /webhooks";
const QUICK: Retry =
    Retry { attempts: 3, first_delay: Duration::from_millis(1), budget: Duration::from_secs(20) };

fn novex_builder(base_url: &str) -> novex::client::ClientBuilder {
    novex::Client::builder(TOKEN).base_url(base_url).retry(QUICK)
}

/// Novex has the plainest API, so it stands for all three wherever the provider does not matter.
async fn novex() -> (stub::Stub, novex::Client) {
    let stub = stub::Stub::start().await;
    let client = novex_builder(&stub.url("")).build().unwrap();
    (stub, client)
}

fn nexiuz_at(base_url: &str) -> nexiuz::Client {
    nexiuz::Client::builder(base_url, TOKEN).retry(QUICK).build().unwrap().for_account("acc")
}

fn empty_list() -> ResponseTemplate {
    stub::answer(200, json!({ "data": [] }))
}

fn created() -> ResponseTemplate {
    stub::answer(201, json!({ "id": "whe_1", "url": HOOK, "secret": SECRET }))
}

fn fluxis_login() -> ResponseTemplate {
    stub::answer(200, json!({ "status": "success", "data": { "token": TOKEN } }))
}
