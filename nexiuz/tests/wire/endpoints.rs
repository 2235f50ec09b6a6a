use nexiuz::{Endpoints, Ensured, ErrorKind, EventType, Events};
use serde_json::{Value, json};

use crate::{
    AUTH, SECRET, start,
    stub::{answer, text},
};

const HOOK: &str = "https://shop.example/nexiuz";
const CREATE: &str = "POST /api/public/v1/webhook-endpoints";
const LIST: &str = "GET /api/public/v1/webhook-endpoints";

fn endpoint(id: &str, active: bool) -> Value {
    json!({ "id": id, "url": HOOK, "events": ["pix.settled", "pix.expired"], "active": active })
}

fn bare_and_wrapped(object: Value) -> [Value; 2] {
    [json!({ "data": object }), object]
}

#[tokio::test]
async fn create() {
    let object = json!({ "id": "we_1", "url": HOOK, "events": ["pix.settled"], "secret": SECRET });
    for body in bare_and_wrapped(object) {
        let (stub, client) = start().await;
        stub.on(CREATE, answer(201, body)).await;
        let created = client.create_endpoint(HOOK, [EventType::PixSettled].into()).await.unwrap();
        stub.assert_last(CREATE, AUTH, Some(json!({ "url": HOOK, "events": ["pix.settled"] })))
            .await;
        assert_eq!((created.id.as_str(), created.secret.expose()), ("we_1", SECRET));
        assert_eq!(created.endpoint.unwrap().url, HOOK);
    }
}

#[tokio::test]
async fn a_repeated_url_is_a_conflict() {
    let (stub, client) = start().await;
    stub.on(CREATE, answer(409, json!({ "code": "ENDPOINT_ALREADY_EXISTS" }))).await;
    let error = client.create_endpoint(HOOK, Events::default()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.code()),
        (ErrorKind::Conflict, Some("ENDPOINT_ALREADY_EXISTS"))
    );
}

#[tokio::test]
async fn list() {
    let (stub, client) = start().await;
    let second = "GET /api/public/v1/webhook-endpoints?after=c1";
    let first = json!({ "data": [endpoint("we_1", true)], "paging": { "after": "c1" } });
    stub.on(LIST, answer(200, first)).await;
    stub.on(second, answer(200, json!({ "data": [endpoint("we_2", false)] }))).await;
    let endpoints = client.endpoints().to_vec().await.unwrap();
    stub.assert_last(second, AUTH, None).await;
    let seen: Vec<_> = endpoints.iter().map(|it| (it.id.as_str(), it.active)).collect();
    assert_eq!(seen, [("we_1", Some(true)), ("we_2", Some(false))]);
}

#[tokio::test]
async fn get_tolerates_wrongly_inferred_fields() {
    let object = json!({ "id": 1, "url": HOOK, "events": "all", "active": "yes", "created_at": 5 });
    for body in bare_and_wrapped(object) {
        let (stub, client) = start().await;
        let line = "GET /api/public/v1/webhook-endpoints/1";
        stub.on(line, answer(200, body)).await;
        let found = client.endpoint(&"1".into()).await.unwrap();
        stub.assert_last(line, AUTH, None).await;
        assert_eq!((found.id.as_str(), found.url.as_str()), ("1", HOOK));
        assert_eq!((found.events, found.active, found.created_at), (None, None, None));
    }
}

#[tokio::test]
async fn delete() {
    let (stub, client) = start().await;
    let line = "DELETE /api/public/v1/webhook-endpoints/we_1";
    stub.on(line, text(204, "")).await;
    client.delete_endpoint(&"we_1".into()).await.unwrap();
    stub.assert_last(line, AUTH, None).await;
}

#[tokio::test]
async fn rotate_needs_only_the_secret_in_its_answer() {
    for body in bare_and_wrapped(json!({ "secret": SECRET })) {
        let (stub, client) = start().await;
        let line = "POST /api/public/v1/webhook-endpoints/we_1/rotate-secret";
        stub.on(line, answer(200, body)).await;
        let rotated = client.rotate_secret(&"we_1".into()).await.unwrap();
        stub.assert_last(line, AUTH, None).await;
        assert_eq!((rotated.id.as_str(), rotated.secret.expose()), ("we_1", SECRET));
    }
}

#[tokio::test]
async fn ensure_prefers_the_active_endpoint_and_ignores_the_order_of_events() {
    let (stub, client) = start().await;
    let endpoints = [endpoint("we_1", false), endpoint("we_2", true), endpoint("we_3", false)];
    stub.on(LIST, answer(200, json!({ "data": endpoints }))).await;
    let events = [EventType::PixExpired, EventType::PixSettled].into();
    let ensured = client.ensure_endpoint(HOOK, events).await.unwrap();
    assert!(matches!(&ensured, Ensured::Exists(it) if it.id.as_str() == "we_2"), "{ensured:?}");
    assert_eq!(stub.lines().await, [LIST]);
}
