use fluxis::{Endpoints, Ensured, ErrorKind, Events, Replace, client::DeliveryInfo};
use serde_json::{Value, json};

use crate::{AUTH, CREATE, HOOK, LIST, NOW, builder, page, start, stub::text, success};

const DELETE: &str = "DELETE /v1/account/acc/webhook/wh_1/delete";
const UPDATE: &str = "PUT /v1/account/acc/webhook/wh_1/url";
const TEST: &str = "POST /v1/account/acc/webhook/wh_1/test";
const THIRTY_HOURS_AGO: &str = "2026-08-09T06:00:00Z";

fn logs(page: u32) -> String {
    format!("GET /v1/account/acc/webhook/logs?page={page}&page_size=20")
}

fn webhook(id: &str, enabled: bool, created_at: &str) -> Value {
    json!({
        "id": id, "account_id": "acc", "event_type": "payment_request", "url": HOOK,
        "description": "Order status updates", "enabled": enabled, "secret": "s3cr3t",
        "created_at": created_at, "updated_at": NOW,
    })
}

fn entry(webhook: &str, status: u16) -> Value {
    json!({
        "id": "log_1", "webhook_id": webhook, "account_id": "acc", "event_type": "payment_request",
        "response_status": status, "response_body": "Maria", "duration_ms": 41, "error": "",
        "created_at": NOW, "payload": { "name": "Maria" },
    })
}

fn sample_request() -> Option<Value> {
    Some(
        json!({ "url": HOOK, "event_type": "payment_request", "description": "Order status updates" }),
    )
}

#[tokio::test]
async fn create() {
    let (stub, client) = start().await;
    stub.on(CREATE, success(webhook("wh_1", true, NOW))).await;
    let created =
        client.create_described_endpoint(HOOK, Events::PaymentRequest, "Order status updates");
    let created = created.await.unwrap();
    stub.assert_last(CREATE, AUTH, sample_request()).await;
    assert_eq!((created.id.as_str(), created.secret.expose()), ("wh_1", "s3cr3t"));
    assert_eq!(created.endpoint.unwrap().url, HOOK);
}

#[tokio::test]
async fn list_drops_the_secret() {
    let (stub, client) = start().await;
    stub.on(LIST, success(json!([webhook("wh_1", true, THIRTY_HOURS_AGO)]))).await;
    let found = client.endpoint(&"wh_1".into()).await.unwrap();
    stub.assert_last(LIST, AUTH, None).await;
    assert!(!format!("{found:?}").contains("s3cr3t"));
    assert_eq!((found.account_id, found.event_type), (Some("acc".into()), Events::PaymentRequest));
    assert_eq!(
        (found.created_at, found.updated_at),
        (THIRTY_HOURS_AGO.parse().ok(), NOW.parse().ok())
    );
}

#[tokio::test]
async fn webhook_routes_need_an_account() {
    let (stub, _) = start().await;
    let error = builder(&stub).build().unwrap().endpoints_page().await.unwrap_err();
    assert_eq!((error.kind(), stub.lines().await.len()), (ErrorKind::Config, 0));
}

#[tokio::test]
async fn update_url() {
    let (stub, client) = start().await;
    stub.on(UPDATE, success(webhook("wh_1", true, NOW))).await;
    assert_eq!(client.update_endpoint_url(&"wh_1".into(), HOOK).await.unwrap().url, HOOK);
    stub.assert_last(UPDATE, AUTH, Some(json!({ "url": HOOK }))).await;
}

#[tokio::test]
async fn update_url_succeeds_on_an_empty_answer() {
    let (stub, client) = start().await;
    stub.on(UPDATE, text(204, "")).await;
    stub.on(LIST, success(json!([webhook("wh_1", true, NOW)]))).await;
    assert_eq!(client.update_endpoint_url(&"wh_1".into(), HOOK).await.unwrap().url, HOOK);
}

#[tokio::test]
async fn activate_deactivate_test_and_delete_depend_on_no_body() {
    let activate = "PATCH /v1/account/acc/webhook/wh_1/activate";
    let deactivate = "PATCH /v1/account/acc/webhook/wh_1/deactivate";
    let id = "wh_1".into();
    for reply in
        [success(json!({ "ok": true })), success(webhook("wh_1", true, NOW)), text(204, "")]
    {
        let (stub, client) = start().await;
        for line in [activate, deactivate, DELETE] {
            stub.once(line, text(503, "")).await;
            stub.on(line, reply.clone()).await;
        }
        stub.on(TEST, reply).await;
        client.activate_endpoint(&id).await.unwrap();
        stub.assert_last(activate, AUTH, None).await;
        client.deactivate_endpoint(&id).await.unwrap();
        stub.assert_last(deactivate, AUTH, None).await;
        client.test_endpoint(&id).await.unwrap();
        stub.assert_last(TEST, AUTH, None).await;
        client.delete_endpoint(&id).await.unwrap();
        stub.assert_last(DELETE, AUTH, None).await;
    }
}

#[tokio::test]
async fn a_test_delivery_is_never_repeated() {
    let (stub, client) = start().await;
    stub.on(TEST, text(502, "")).await;
    let error = client.test_endpoint(&"wh_1".into()).await.unwrap_err();
    assert_eq!((error.kind(), stub.count(TEST).await), (ErrorKind::OutcomeUnknown, 1));
}

#[tokio::test]
async fn the_log_is_paged_from_1_and_only_200_is_delivered() {
    let (stub, client) = start().await;
    stub.on(&logs(1), page(json!([entry("wh_1", 200), entry("wh_2", 200)]), 1, 2)).await;
    stub.on(&logs(2), page(json!([entry("wh_1", 204)]), 2, 2)).await;
    assert_eq!(client.delivery_log().to_vec().await.unwrap().len(), 3);
    stub.assert_last(&logs(2), AUTH, None).await;
    let log = client.deliveries(&"wh_1".into()).to_vec().await.unwrap();
    assert_eq!(log.iter().map(DeliveryInfo::is_delivered).collect::<Vec<_>>(), [true, false]);
    assert_eq!((log[0].duration_ms, log[0].response_body.as_deref()), (Some(41), Some("Maria")));
    assert_eq!(log[0].payload.as_ref().unwrap().as_str(), r#"{"name":"Maria"}"#);
    assert!(!format!("{log:?}").contains("Maria"));
}

#[tokio::test]
async fn a_server_that_ignores_the_page_number_is_an_error_and_not_a_loop() {
    let (stub, client) = start().await;
    for number in [1, 2] {
        stub.on(&logs(number), page(json!([entry("wh_1", 200)]), 1, 9)).await;
    }
    assert_eq!(client.delivery_log().to_vec().await.unwrap_err().kind(), ErrorKind::Decode);
}

#[tokio::test]
async fn ensure_gives_each_kind_of_event_its_own_endpoint() {
    let (stub, client) = start().await;
    stub.on(LIST, success(json!([webhook("wh_1", false, NOW)]))).await;
    stub.on(CREATE, success(webhook("wh_2", true, NOW))).await;
    let payments = client.ensure_endpoint(HOOK, Events::PaymentRequest).await.unwrap();
    assert!(matches!(payments, Ensured::Disabled(_)) && stub.count(CREATE).await == 0);
    assert!(matches!(client.ensure_endpoint(HOOK, Events::Refund).await, Ok(Ensured::Created(_))));
    let _ = client.create_endpoint(HOOK, Events::Refund).await.unwrap();
    let body = json!({ "url": HOOK, "event_type": "refund", "description": "refund events" });
    stub.assert_last(CREATE, AUTH, Some(body)).await;
}

#[tokio::test]
async fn ensure_keeps_the_secret_when_it_cannot_check_for_a_second_endpoint() {
    let (stub, client) = start().await;
    stub.once(LIST, success(json!([]))).await;
    stub.on(LIST, success(json!("not a list"))).await;
    stub.on(CREATE, success(webhook("wh_1", true, NOW))).await;
    let ensured = client.ensure_endpoint(HOOK, Events::PaymentRequest).await;
    assert!(matches!(ensured, Ok(Ensured::Created(_))), "{ensured:?}");
    assert_eq!((stub.count(LIST).await, stub.count(DELETE).await), (2, 0));
}

#[tokio::test]
async fn a_replacement_copies_the_old_endpoint_and_may_keep_its_url() {
    let (stub, client) = start().await;
    stub.on(LIST, success(json!([webhook("wh_1", true, NOW)]))).await;
    stub.on(CREATE, success(webhook("wh_2", true, NOW))).await;
    assert_eq!(client.replace_endpoint(&"wh_1".into(), HOOK).await.unwrap().id.as_str(), "wh_2");
    stub.assert_last(CREATE, AUTH, sample_request()).await;
}

#[tokio::test]
async fn retiring_needs_an_enabled_replacement_with_a_200_and_30_hours() {
    for (enabled, created_at, status, refusal) in [
        (false, THIRTY_HOURS_AGO, 200, Some("disabled")),
        (true, THIRTY_HOURS_AGO, 204, Some("no successful delivery")),
        (true, "2026-08-09T06:00:01Z", 200, Some("Try again after")),
        (true, "", 200, Some("age is unknown")),
        (true, THIRTY_HOURS_AGO, 200, None),
    ] {
        let (stub, client) = start().await;
        let old = webhook("wh_1", true, "2026-01-01T00:00:00Z");
        stub.on(LIST, success(json!([old, webhook("wh_2", enabled, created_at)]))).await;
        stub.on(&logs(1), page(json!([entry("wh_1", 200)]), 1, 2)).await;
        stub.on(&logs(2), page(json!([entry("wh_2", status)]), 2, 2)).await;
        stub.on(DELETE, success(json!({ "ok": true }))).await;
        let result = client.retire_endpoint(&"wh_1".into(), &"wh_2".into()).await;
        assert_eq!(stub.count(DELETE).await, usize::from(refusal.is_none()));
        match (result, refusal) {
            (Ok(()), None) => {}
            (Err(error), Some(reason)) if error.to_string().contains(reason) => {
                assert_eq!(error.kind(), ErrorKind::NotReady);
            }
            other => panic!("{other:?}"),
        }
    }
}
