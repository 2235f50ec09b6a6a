//! The user's own authentication.

use std::sync::atomic::{AtomicU32, Ordering};

use novex::{
    Attempt, Authenticator, Error, ErrorKind, async_trait,
    http::{HeaderMap, Method},
};

use crate::{
    LIST, TOKEN, empty_list, novex_builder,
    stub::{Stub, text},
};

#[derive(Default)]
struct Nonce(AtomicU32);

#[async_trait]
impl Authenticator for Nonce {
    async fn authenticate(&self, attempt: &mut Attempt<'_>) -> Result<(), Error> {
        let body = str::from_utf8(attempt.body()).unwrap();
        let count = self.0.fetch_add(1, Ordering::SeqCst);
        let nonce = format!("{count} {} {} {body}", attempt.method(), attempt.url());
        attempt.set_header("x-nonce", &nonce)
    }
}

/// Sends this as the authorization, and claims to have renewed it after each refusal.
struct Renewing(&'static str);

#[async_trait]
impl Authenticator for Renewing {
    async fn authenticate(&self, attempt: &mut Attempt<'_>) -> Result<(), Error> {
        attempt.set_header("authorization", self.0)
    }

    async fn refused(&self, sent: &HeaderMap) -> bool {
        sent["authorization"] == self.0
    }
}

#[tokio::test]
async fn it_sees_the_method_url_and_body_of_each_attempt() {
    let stub = Stub::start().await;
    stub.on("PUT /x?a=1", text(503, "")).await;
    let client = novex_builder(&stub.url("")).authenticator(Nonce::default()).build().unwrap();
    client.request(Method::PUT, "x").query("a", 1).json(&[7]).send_only().await.unwrap_err();
    let requests = stub.requests().await;
    assert_eq!(requests.len(), 3);
    for (count, request) in requests.iter().enumerate() {
        assert_eq!(request.headers["x-nonce"], format!("{count} PUT {} [7]", stub.url("/x?a=1")));
        assert_eq!(request.headers["authorization"], format!("Bearer {TOKEN}"));
    }
}

#[tokio::test]
async fn it_can_replace_the_token_and_have_one_repeat_after_a_401() {
    let stub = Stub::start().await;
    stub.on(LIST, text(401, "")).await;
    let client = novex_builder(&stub.url("")).authenticator(Renewing("Own 1")).build().unwrap();
    assert_eq!(client.endpoints_page().await.unwrap_err().kind(), ErrorKind::Authentication);
    assert_eq!(stub.count(LIST).await, 2);
    stub.assert_last(LIST, &[("authorization", "Own 1")], None).await;
}

#[tokio::test]
async fn its_error_ends_the_call_unsent_and_does_not_quote_the_value() {
    let stub = Stub::start().await;
    stub.on(LIST, empty_list()).await;
    let client = novex_builder(&stub.url("")).authenticator(Renewing("hunter2\n")).build().unwrap();
    let error = client.endpoints_page().await.unwrap_err();
    assert_eq!((error.kind(), stub.count(LIST).await), (ErrorKind::Config, 0));
    assert!(!format!("{error:?}").contains("hunter2"));
}
