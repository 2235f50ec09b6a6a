//! Nexiuz's `TEST` events reach a handler only in a sandbox.

use axum::{Router, routing::post};
use nexiuz::{Inbox, Receiver, Verified, Verifier, inbox::Stored, receiver::Reply};
use testkit::nexiuz::{Fixture, SECRET, pix_settled};
use tower::ServiceExt;

use crate::log;

async fn stored(receiver: &Receiver, event: Fixture) -> Stored {
    let delivery = event.signed(SECRET);
    match receiver.receive(&delivery.headers, delivery.body.as_bytes()).await {
        Reply::Accepted(stored) => stored,
        Reply::Rejected(rejection) => panic!("{rejection}"),
    }
}

#[tokio::test]
async fn they_are_set_aside_unless_a_sandbox_accepts_them() {
    log::capture();
    let inbox = Inbox::temporary().await.unwrap();
    let receiver = Receiver::new(Verifier::new(SECRET).unwrap(), &inbox).with_source("live-shop");
    assert_eq!(stored(&receiver, pix_settled()).await, Stored::New);
    assert_eq!(stored(&receiver, pix_settled().set("environment", "TEST")).await, Stored::SetAside);
    let [line] = log::lines_with("live-shop").try_into().unwrap();
    assert!(line.contains("accepting_test_events()"), "{line}");
    assert_eq!(stored(&receiver, pix_settled().set("environment", "test")).await, Stored::SetAside);

    let sandbox = receiver.accepting_test_events();
    assert_eq!(stored(&sandbox, pix_settled().in_test_environment()).await, Stored::New);
    let strict = sandbox.setting_aside_test_events();
    assert_eq!(stored(&strict, pix_settled().in_test_environment()).await, Stored::SetAside);
}

async fn extracted(verifier: &Verifier, event: Fixture) -> u16 {
    let app = Router::new().route("/", post(async |_: Verified| ())).with_state(verifier.clone());
    app.oneshot(event.signed(SECRET).request("/")).await.unwrap().status().as_u16()
}

#[tokio::test]
async fn the_extractor_refuses_them_unless_a_sandbox_accepts_them() {
    let verifier = Verifier::new(SECRET).unwrap();
    assert_eq!(extracted(&verifier, pix_settled()).await, 200);
    assert_eq!(extracted(&verifier, pix_settled().in_test_environment()).await, 422);

    let sandbox = verifier.accepting_test_events();
    assert_eq!(extracted(&sandbox, pix_settled().in_test_environment()).await, 200);
    let receiver = Receiver::new(sandbox, &Inbox::temporary().await.unwrap());
    assert_eq!(stored(&receiver, pix_settled().in_test_environment()).await, Stored::New);
}
