use fluxis::{Endpoints, ErrorKind, Events, http::Method};
use serde_json::json;

use crate::{
    CREATE, HOOK, LIST, failure, start,
    stub::{answer, text},
    success,
};

const LOGS: &str = "GET /v1/account/acc/webhook/logs?page=1&page_size=20";

#[tokio::test]
async fn an_empty_list_has_many_spellings() {
    let absent = answer(200, json!({ "status": "success" }));
    for reply in [success(json!([])), success(json!(null)), absent, text(200, ""), text(204, "")] {
        let (stub, client) = start().await;
        stub.on(LIST, reply.clone()).await;
        stub.on(LOGS, reply).await;
        assert_eq!(client.endpoints().to_vec().await.unwrap(), []);
        assert_eq!(client.delivery_log().to_vec().await.unwrap(), []);
    }
    for page in [json!({ "data": [] }), json!({ "data": null }), json!({ "total_pages": 0 })] {
        let (stub, client) = start().await;
        stub.on(LOGS, success(page)).await;
        assert_eq!(client.delivery_log().to_vec().await.unwrap(), []);
    }
}

#[tokio::test]
async fn other_json_is_not_an_empty_list() {
    for body in [json!({}), json!({ "status": "ok" }), json!({ "message": "Welcome" }), json!([])] {
        let (stub, client) = start().await;
        stub.on(LIST, answer(200, body.clone())).await;
        let result = client.endpoints_page().await.map_err(|error| error.kind());
        assert_eq!(result, Err(ErrorKind::Decode), "{body}");
    }
}

#[tokio::test]
async fn an_error_envelope_is_a_failure_whatever_the_status() {
    let delete = "DELETE /v1/account/acc/webhook/wh/delete";
    for (status, code, kind) in [
        (200, "XX0001", ErrorKind::Validation),
        (200, "AK0001", ErrorKind::Authentication),
        (400, "AK0001", ErrorKind::Authentication),
        (403, "XX0001", ErrorKind::Permission),
    ] {
        let (stub, client) = start().await;
        stub.on(LIST, failure(status, code)).await;
        stub.on(delete, failure(status, code)).await;
        let listing = client.endpoints_page().await.unwrap_err();
        for error in [listing, client.delete_endpoint(&"wh".into()).await.unwrap_err()] {
            assert_eq!((error.kind(), error.status().unwrap().as_u16()), (kind, status));
            assert_eq!((error.code(), error.message()), (Some(code), Some("no")));
        }
    }
}

#[tokio::test]
async fn an_error_envelope_wins_over_its_data() {
    let (stub, client) = start().await;
    let body =
        json!({ "status": "error", "code": "XX1", "data": { "id": "wh", "secret": "s3cr3t" } });
    stub.on(LIST, answer(200, body.clone())).await;
    stub.on(CREATE, answer(200, body)).await;
    assert_eq!(client.endpoints_page().await.unwrap_err().code(), Some("XX1"));
    let error = client.create_endpoint(HOOK, Events::Refund).await.unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::OutcomeUnknown, Some("XX1")));
    assert!(!format!("{error:?}").contains("s3cr3t"));
}

#[tokio::test]
async fn a_raw_request_gives_what_the_envelope_holds() {
    let (stub, client) = start().await;
    stub.on("GET /v1/pos", success(json!([1, 2]))).await;
    assert_eq!(client.request(Method::GET, "pos").send::<Vec<u8>>().await.unwrap(), [1, 2]);
    stub.assert_last("GET /v1/pos", crate::AUTH, None).await;
}
