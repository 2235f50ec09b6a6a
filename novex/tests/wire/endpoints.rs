use std::time::Duration;

use novex::{Endpoints, Ensured, ErrorKind, Event, Events, Secret, Verifier};
use serde_json::json;

use crate::{
    AUTH, CREATE, DELETE, HOOK, LIST, SECRET, created, endpoint, list, start,
    stub::{Stub, text},
};

#[tokio::test]
async fn create() {
    let (stub, client) = start().await;
    stub.on(CREATE, created()).await;
    for (events, name) in [
        (Events::All, "all"),
        (Events::Transaction, "transaction"),
        (Events::Withdrawal, "withdrawal"),
    ] {
        let created = client.create_endpoint(HOOK, events).await.unwrap();
        stub.assert_last(CREATE, AUTH, Some(json!({ "url": HOOK, "events": name }))).await;
        assert_eq!((created.id.as_str(), created.secret.expose()), ("whe_13", SECRET));
        assert_eq!(created.endpoint.unwrap().created_at, "2026-08-07T17:32:10Z".parse().ok());
    }
}

#[tokio::test]
async fn list_and_get() {
    let (stub, client) = start().await;
    let failing =
        endpoint(json!({ "id": "whe_13", "consecutive_failures": 7, "last_status_code": 502 }));
    stub.on(LIST, list(&[endpoint(json!({ "last_status_code": null })), failing], false)).await;
    assert_eq!(client.endpoints().to_vec().await.unwrap().len(), 2);
    stub.assert_last(LIST, AUTH, None).await;
    let found = client.endpoint(&"whe_13".into()).await.unwrap();
    assert_eq!((found.consecutive_failures, found.last_status_code), (Some(7), Some(502)));
    assert_eq!(client.endpoint(&"whe_9".into()).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_partial_list_does_not_prove_an_endpoint_missing() {
    let (stub, client) = start().await;
    stub.on(LIST, list(&[], true)).await;
    assert_eq!(client.endpoint(&"whe_9".into()).await.unwrap_err().kind(), ErrorKind::Incomplete);
    client.ensure_endpoint(HOOK, Events::All).await.unwrap_err();
    assert_eq!(stub.count(CREATE).await, 0);
}

#[tokio::test]
async fn delete() {
    let (stub, client) = start().await;
    stub.on(DELETE, text(204, "")).await;
    client.delete_endpoint(&"whe_12".into()).await.unwrap();
    stub.assert_last(DELETE, AUTH, None).await;
}

#[tokio::test]
async fn ensure_creates_only_what_is_missing() {
    for (changes, expected, lines) in [
        (json!({}), "Exists", &[LIST][..]),
        (json!({ "url": "https://SUALOJA.com.br:443/webhooks/novex" }), "Exists", &[LIST]),
        (json!({ "active": false }), "Disabled", &[LIST]),
        (json!({ "active": null, "consecutive_failures": 19 }), "Exists", &[LIST]),
        (json!({ "active": null, "consecutive_failures": 20 }), "Disabled", &[LIST]),
        (json!({ "events": "withdrawal" }), "OtherEvents", &[LIST]),
        (json!({ "url": format!("{HOOK}?v=2") }), "Exists", &[LIST]),
        (json!({ "url": format!("{HOOK}?shop=2") }), "Created", &[LIST, CREATE]),
    ] {
        let (stub, client) = start().await;
        stub.on(LIST, list(&[endpoint(changes)], false)).await;
        stub.on(CREATE, created()).await;
        let ensured = format!("{:?}", client.ensure_endpoint(HOOK, Events::All).await.unwrap());
        assert!(ensured.starts_with(expected), "{expected}: {ensured}");
        assert_eq!(stub.lines().await, lines);
    }
}

#[tokio::test]
async fn ensure_finds_what_a_concurrent_deploy_created() {
    let (stub, client) = start().await;
    stub.once(LIST, list(&[], false)).await;
    stub.once(LIST, list(&[endpoint(json!({}))], false)).await;
    stub.on(LIST, list(&[], false)).await;
    stub.on(CREATE, text(409, "")).await;
    assert!(matches!(client.ensure_endpoint(HOOK, Events::All).await, Ok(Ensured::Exists(_))));
    let unexplained = client.ensure_endpoint(HOOK, Events::All).await.unwrap_err();
    assert_eq!(unexplained.kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn reregistering_keeps_the_url_and_events_and_says_when_it_stopped_halfway() {
    let (stub, client) = start().await;
    stub.on(LIST, list(&[endpoint(json!({ "active": false, "events": "withdrawal" }))], false))
        .await;
    stub.on(DELETE, text(204, "")).await;
    stub.once(CREATE, created()).await;
    let created = client.reregister_endpoint(&"whe_12".into()).await.unwrap();
    assert_eq!((created.id.as_str(), created.secret.expose()), ("whe_13", SECRET));
    assert_eq!(stub.lines().await, [LIST, DELETE, CREATE]);
    stub.assert_last(CREATE, AUTH, Some(json!({ "url": HOOK, "events": "withdrawal" }))).await;

    stub.on(CREATE, text(422, "")).await;
    let error = client.reregister_endpoint(&"whe_12".into()).await.unwrap_err().to_string();
    assert!(error.contains("is deleted") && error.contains("withdrawal"), "{error}");
}

#[tokio::test]
async fn reregistering_deletes_nothing_that_is_active_or_could_not_be_created_again() {
    let insecure = json!({ "active": false, "url": "http://shop.example/" });
    for (changes, kind) in [(json!({}), ErrorKind::NotReady), (insecure, ErrorKind::Config)] {
        let (stub, client) = start().await;
        stub.on(LIST, list(&[endpoint(changes)], false)).await;
        assert_eq!(client.reregister_endpoint(&"whe_12".into()).await.unwrap_err().kind(), kind);
        assert_eq!(stub.lines().await, [LIST]);
    }
}

#[tokio::test]
async fn the_probe_is_signed_is_no_payment_and_reports_the_status() {
    let verifier = Verifier::new(SECRET).unwrap();
    for (status, is_delivered) in
        [(200, true), (204, true), (307, false), (401, false), (500, false)]
    {
        let receiver = Stub::start().await;
        receiver.on("POST /hooks?v=2", text(status, "").insert_header("location", "/moved")).await;
        let report = novex::probe(&receiver.url("/hooks?v=2"), &Secret::new(SECRET)).await.unwrap();
        assert_eq!((report.status.unwrap().as_u16(), report.is_delivered), (status, is_delivered));
        assert_eq!(report.deadline, Duration::from_secs(8));

        let [request] = &receiver.requests().await[..] else { panic!("not sent exactly once") };
        let event = verifier.verify(&request.headers, &request.body).unwrap();
        assert!(matches!(event, Event::Unknown(_)) && event.summary().resource.is_none());
        assert_eq!(request.headers["content-type"], "application/json");
        assert!(!request.headers.contains_key("authorization"));
    }
}
