use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fluxis::{Client, Endpoints, ErrorKind, Events, Timestamp, signature::Clock};
use futures_util::{FutureExt, future::join_all};
use serde_json::json;
use wiremock::{Mock, matchers::header};

use crate::{
    CREATE, HOOK, KEY, LIST, LOGIN, NOW, builder, failure, start, start_without_login,
    stub::{Stub, text},
    success, token,
};

const SLOW: Duration = Duration::from_millis(100);

/// Gives the kinds of those that failed.
async fn hundred_calls(client: &Client) -> Vec<ErrorKind> {
    let results = join_all((0..100).map(|_| client.endpoints_page()));
    results.await.into_iter().filter_map(|result| Some(result.err()?.kind())).collect()
}

#[tokio::test]
async fn login_sends_the_key_and_secret_in_its_body() {
    let (stub, client) = start_without_login().await;
    stub.on(LOGIN, failure(401, "AK0001")).await;
    let error = client.endpoints_page().await.unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::Authentication, Some("AK0001")));
    stub.assert_last(LOGIN, &[], Some(json!({ "api_key": KEY, "api_secret": "api-secret" }))).await;
    assert_eq!(stub.lines().await, [LOGIN]);
}

#[tokio::test]
async fn a_hundred_calls_cause_one_login_even_for_a_short_lived_token() {
    let expired = success(json!({ "token": "token-1", "expired_at": NOW }));
    for reply in [token("token-1"), expired] {
        let (stub, client) = start_without_login().await;
        stub.on(LOGIN, reply.set_delay(SLOW)).await;
        stub.on(LIST, success(json!([]))).await;
        assert_eq!(hundred_calls(&client).await, []);
        assert_eq!((stub.count(LOGIN).await, stub.count(LIST).await), (1, 100));
    }
}

#[tokio::test]
async fn a_hundred_calls_share_one_failed_login_and_the_next_call_tries_again() {
    let (stub, client) = start_without_login().await;
    stub.once(LOGIN, failure(401, "AK0001").set_delay(SLOW)).await;
    stub.on(LOGIN, token("token-1")).await;
    stub.on(LIST, success(json!([]))).await;
    assert_eq!(hundred_calls(&client).await, [ErrorKind::Authentication; 100]);
    assert_eq!(stub.lines().await, [LOGIN]);
    client.endpoints_page().await.unwrap();
}

#[tokio::test]
async fn a_hundred_refusals_of_one_token_cause_one_more_login() {
    let (stub, client) = start_without_login().await;
    stub.once(LOGIN, token("token-1")).await;
    stub.on(LOGIN, token("token-2")).await;
    let revoked = Mock::given(header("authorization", "Bearer token-1"));
    revoked.respond_with(text(401, "")).mount(&stub.0).await;
    stub.on(LIST, success(json!([]))).await;
    assert_eq!(hundred_calls(&client).await, []);
    assert_eq!(stub.count(LOGIN).await, 2);
}

#[tokio::test]
async fn a_401_gets_a_new_login_and_one_repeat_even_for_a_create() {
    let (stub, client) = start_without_login().await;
    stub.once(LOGIN, token("token-1")).await;
    stub.on(LOGIN, token("token-2")).await;
    stub.on(CREATE, text(401, "")).await;
    let error = client.create_endpoint(HOOK, Events::Refund).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Authentication);
    assert_eq!(stub.lines().await, [LOGIN, CREATE, LOGIN, CREATE]);
    assert_eq!(stub.requests().await[3].headers["authorization"], "Bearer token-2");
}

#[tokio::test]
async fn the_token_is_renewed_60_seconds_before_it_expires() {
    let stub = Stub::start().await;
    stub.on(LOGIN, token("token-1")).await;
    stub.on(LIST, success(json!([]))).await;
    let now = Arc::new(Mutex::new(Timestamp::UNIX_EPOCH));
    let shown = Arc::clone(&now);
    let clock = Clock::new(move || *shown.lock().unwrap());
    let client = builder(&stub).clock(clock).build().unwrap().for_account("acc");
    for (time, logins) in [(NOW, 1), ("2026-08-10T12:58:59Z", 1), ("2026-08-10T12:59:00Z", 2)] {
        *now.lock().unwrap() = time.parse().unwrap();
        client.endpoints_page().await.unwrap();
        assert_eq!(stub.count(LOGIN).await, logins, "{time}");
    }
}

#[tokio::test]
async fn accounts_share_one_login() {
    let (stub, client) = start().await;
    let other = "GET /v1/account/a%2Fb/webhook/list";
    stub.on(LIST, success(json!([]))).await;
    stub.on(other, success(json!([]))).await;
    client.endpoints_page().await.unwrap();
    client.for_account("a/b").endpoints_page().await.unwrap();
    assert_eq!(stub.lines().await, [LOGIN, LIST, other]);
}

#[tokio::test]
async fn a_login_is_retried_and_its_failure_leaves_no_doubt_about_a_create() {
    let (stub, client) = start_without_login().await;
    stub.on(LOGIN, text(503, "")).await;
    let error = client.create_endpoint(HOOK, Events::Refund).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Server);
    assert_eq!(stub.lines().await, [LOGIN, LOGIN]);
}

#[tokio::test]
async fn a_call_abandoned_during_its_login_does_not_block_the_others() {
    for is_dropped in [true, false] {
        let (stub, client) = start().await;
        stub.on(LIST, success(json!([]))).await;
        // A list keeps its fetch when a timeout or `select!` gives up on `next`.
        let mut list = client.endpoints();
        assert!(list.next().now_or_never().is_none());
        let _kept = (!is_dropped).then_some(list);
        let call = tokio::time::timeout(Duration::from_secs(5), client.endpoints_page());
        assert!(matches!(call.await, Ok(Ok(_))), "dropped: {is_dropped}");
    }
}
