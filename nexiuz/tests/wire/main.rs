//! What the Nexiuz client puts on the wire, and what it makes of the answers.
#![cfg(any(feature = "client", feature = "native-tls"))]

mod deliveries;
mod endpoints;
mod statement;
#[path = "../../../webhook-core/tests/client/stub.rs"]
mod stub;

use stub::Stub;

const AUTH: &[(&str, &str)] = &[("authorization", "Bearer nx_token")];
const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

async fn start() -> (Stub, nexiuz::Client) {
    let stub = Stub::start().await;
    let client = nexiuz::Client::builder(&stub.url(""), "nx_token").retry(nexiuz::Retry::NEVER);
    (stub, client.build().unwrap())
}
