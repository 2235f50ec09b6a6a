//! Credentials, secrets and personal data stay out of errors, `Debug` and traces.

use std::{
    io::{self, Write},
    sync::{Arc, Mutex},
};

use novex::{Endpoints, Events, http::Method};
use serde_json::json;
use tracing::{Instrument, Level, field::Empty};

use crate::{
    CREATE, HOOK, LIST, SECRET, TOKEN, created, empty_list, nexiuz_at, novex, novex_builder,
    socket::closed_port,
    stub::{Stub, answer, text},
};

fn assert_hides(shown: &str, private: &[&str]) {
    for text in private {
        assert!(!shown.contains(text), "{text} is in: {shown}");
    }
}

fn everything_in(error: &novex::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
    chain.map(|error| format!("{error} {error:?}")).collect()
}

#[tokio::test]
async fn a_success_body_never_goes_into_an_error() {
    for body in [
        json!({ "secret": SECRET }).to_string(),
        json!({ "data": SECRET }).to_string(),
        json!({ "data": [{ "id": "1", "url": HOOK, "active": SECRET }] }).to_string(),
        json!({ "data": [{ "id": "1", "url": HOOK, "created_at": SECRET }] }).to_string(),
        json!(SECRET).to_string(),
        format!(r#"{{"id":"1","secret":"{SECRET}""#),
    ] {
        let (stub, client) = novex().await;
        stub.on(CREATE, text(201, &body)).await;
        stub.on(LIST, text(200, &body)).await;
        let create = client.create_endpoint(HOOK, Events::All).await.unwrap_err();
        let list = client.endpoints_page().await.unwrap_err();
        assert_hides(&(everything_in(&create) + &everything_in(&list)), &["whsec_"]);
    }
}

#[tokio::test]
async fn credentials_that_the_server_echoes_are_struck() {
    let across_the_cut = format!("{} {TOKEN}", "x".repeat(290));
    for reply in
        [answer(401, json!({ "code": TOKEN, "message": TOKEN })), text(401, &across_the_cut)]
    {
        let (stub, client) = novex().await;
        stub.on(LIST, reply).await;
        assert_hides(&everything_in(&client.endpoints_page().await.unwrap_err()), &["token_"]);
    }

    let stub = Stub::start().await;
    stub.on("POST /auth/token", text(400, &format!("bad pair {TOKEN} {SECRET}"))).await;
    let client = fluxis::Client::builder(TOKEN, SECRET).base_url(&stub.url("")).build().unwrap();
    let error = client.for_account("a").endpoints_page().await.unwrap_err();
    assert_eq!(error.excerpt(), Some("bad pair [hidden] [hidden]"));
}

#[tokio::test]
async fn a_network_error_does_not_quote_the_url() {
    let (_port, url) = closed_port();
    let client = novex_builder(&url).build().unwrap();
    let request = client.request(Method::GET, "people").query("document", "39053344705");
    assert_hides(&everything_in(&request.send_only().await.unwrap_err()), &["39053344705"]);
}

#[tokio::test]
async fn debug_shows_no_credential_or_secret() {
    let (stub, client) = novex().await;
    stub.on(CREATE, created()).await;
    let fluxis = || fluxis::Client::builder(TOKEN, SECRET).base_url(&stub.url(""));
    let shown = format!(
        "{:?}",
        (
            (novex_builder(&stub.url("")), fluxis()),
            (&client, nexiuz_at(&stub.url("")), fluxis().build().unwrap()),
            client.request(Method::POST, "x").json(&SECRET).query("key", TOKEN),
            client.create_endpoint(HOOK, Events::All).await.unwrap(),
        )
    );
    assert!(shown.contains("whe_1"));
    assert_hides(&shown, &[TOKEN, SECRET]);
}

#[derive(Default)]
struct Log(Mutex<Vec<u8>>);

impl Write for &Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What `work` logs at `level`.
pub(crate) async fn trace(level: Level, work: impl Future<Output = ()>) -> String {
    // With a single subscriber, tracing caches "disabled" for a call site first hit by another test.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let log = Arc::new(Log::default());
    let subscriber = tracing_subscriber::fmt().with_max_level(level).with_writer(Arc::clone(&log));
    let _guard = tracing::subscriber::set_default(subscriber.finish());
    work.await;
    String::from_utf8(log.0.lock().unwrap().clone()).unwrap()
}

#[tokio::test]
async fn traces_name_the_call_and_hold_nothing_private() {
    let (stub, client) = novex().await;
    stub.once(CREATE, answer(429, json!({ "message": "maria@exemplo.com.br" }))).await;
    stub.on(CREATE, created()).await;
    let log = trace(Level::TRACE, async {
        drop(client.create_endpoint(HOOK, Events::All).await.unwrap());
    })
    .await;
    for expected in ["provider_call", "novex", "create endpoint", "status=429", "retrying"] {
        assert!(log.contains(expected), "{expected} is not in: {log}");
    }
    assert_hides(&log, &[TOKEN, SECRET, HOOK, "maria"]);
}

#[tokio::test]
async fn the_callers_span_is_left_alone_when_ours_is_filtered_out() {
    let (stub, client) = novex().await;
    stub.on(LIST, empty_list()).await;
    let log = trace(Level::WARN, async {
        let span = tracing::warn_span!("checkout", status = Empty, attempts = Empty);
        client.endpoints_page().instrument(span.clone()).await.unwrap();
        span.in_scope(|| tracing::warn!("done"));
    })
    .await;
    assert!(log.contains("checkout: "), "{log}");
}
