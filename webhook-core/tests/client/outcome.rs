//! Calls that must not be made twice, and the one-time secret in their answers.

use std::{error::Error as _, time::Duration};

use novex::{Endpoints, Error, ErrorKind, Events, Retry, http::Method, reqwest};
use serde_json::json;

use crate::{
    CREATE, HOOK, QUICK, SECRET, TOKEN, created, fluxis_login, nexiuz_at, novex, novex_builder,
    socket::{CUT_IN_BODY, CUT_IN_HEAD, NO_ANSWER, Script, closed_port, whole},
    stub::{Stub, answer, text},
};

fn cause_of_unknown_outcome(error: &Error) -> ErrorKind {
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown, "{error:?}");
    error.source().unwrap().downcast_ref::<Error>().unwrap().kind()
}

#[tokio::test]
async fn a_create_with_no_usable_answer_is_sent_once_and_says_how_to_recover() {
    for (reply, cause) in [
        (text(500, ""), ErrorKind::Server),
        (text(503, "").insert_header("retry-after", "0"), ErrorKind::Server),
        (text(303, ""), ErrorKind::Server),
        (text(201, "<html>"), ErrorKind::Decode),
        (text(204, ""), ErrorKind::Decode),
        (answer(201, json!({ "id": "whe_1" })), ErrorKind::Decode),
        (answer(201, json!({ "id": "whe_1", "secret": "" })), ErrorKind::Decode),
    ] {
        let (stub, client) = novex().await;
        stub.on(CREATE, reply).await;
        let error = client.create_endpoint(HOOK, Events::All).await.unwrap_err();
        assert_eq!((cause_of_unknown_outcome(&error), stub.count(CREATE).await), (cause, 1));
        assert!(error.status().is_some());
        let advice = error.to_string();
        assert!(advice.contains("one-time secret") && advice.contains("list the endpoints"));
    }
}

#[tokio::test]
async fn a_create_rotate_or_retry_on_a_cut_connection_is_sent_once() {
    for cut in [NO_ANSWER, CUT_IN_HEAD, CUT_IN_BODY] {
        let server = Script::start(&[cut]);
        let (client, id) = (nexiuz_at(&server.url), "we_1".into());
        let errors = [
            client.create_endpoint(HOOK, Default::default()).await.unwrap_err(),
            client.rotate_secret(&id).await.unwrap_err(),
            client.retry_delivery(&id, &"dl_1".into()).await.unwrap_err(),
        ];
        assert_eq!(errors.each_ref().map(cause_of_unknown_outcome), [ErrorKind::Network; 3]);
        assert!(errors[1].to_string().contains("rotate again"));
        assert_eq!(server.requests(), 3);
    }
}

#[tokio::test]
async fn a_create_that_times_out_is_sent_once() {
    let server = Stub::start().await;
    server.on(CREATE, created().set_delay(Duration::from_secs(5))).await;
    let client =
        novex_builder(&server.url("")).timeout(Duration::from_millis(500)).build().unwrap();
    let error = client.create_endpoint(HOOK, Events::All).await.unwrap_err();
    assert_eq!(cause_of_unknown_outcome(&error), ErrorKind::Network);
    assert_eq!(server.count(CREATE).await, 1);
}

#[tokio::test]
async fn the_users_retry_policy_cannot_repeat_a_create() {
    let stub = Stub::start().await;
    stub.on(CREATE, text(503, "")).await;
    let always = reqwest::retry::for_host("127.0.0.1").no_budget().classify_fn(|it| it.retryable());
    let http = reqwest::Client::builder().retry(always);
    let client = novex_builder(&stub.url("")).http(http).build().unwrap();
    client.create_endpoint(HOOK, Events::All).await.unwrap_err();
    assert_eq!(stub.count(CREATE).await, 1);
}

#[tokio::test]
async fn a_refused_connection_is_a_known_outcome_and_is_tried_again() {
    let (port, url) = closed_port();
    let client = novex_builder(&url).build().unwrap();
    let error = client.create_endpoint(HOOK, Events::All).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Network);

    let client = novex_builder(&url).retry(Retry { attempts: 20, ..QUICK }).build().unwrap();
    let (result, server) = tokio::join!(client.create_endpoint(HOOK, Events::All), async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        Script::on(port, &[&whole(&json!({ "id": "whe_1", "secret": SECRET }).to_string())])
    });
    assert_eq!((result.unwrap().secret.expose(), server.requests()), (SECRET, 1));
}

#[tokio::test]
async fn a_create_is_repeated_after_a_429_and_the_budget_does_not_cut_it_short() {
    let stub = Stub::start().await;
    stub.once(CREATE, text(429, "")).await;
    stub.on(CREATE, created().set_delay(Duration::from_millis(1200))).await;
    let retry = Retry { budget: Duration::from_secs(1), ..QUICK };
    let client = novex_builder(&stub.url("")).retry(retry).build().unwrap();
    assert_eq!(client.create_endpoint(HOOK, Events::All).await.unwrap().secret.expose(), SECRET);
}

#[tokio::test]
async fn an_id_and_a_secret_reach_the_caller_whatever_else_the_answer_holds() {
    for body in [
        json!({ "id": "7", "secret": SECRET, "url": 1, "events": {}, "data": [1], "status": 201 }),
        json!({ "id": 7, "secret": SECRET }),
        json!({ "id": "request_1", "data": { "id": "7", "secret": SECRET, "url": null } }),
        json!({ "data": { "id": "7" }, "secret": SECRET }),
        json!({ "id": "7", "data": { "secret": SECRET } }),
    ] {
        let stub = Stub::start().await;
        stub.on("POST /auth/token", fluxis_login()).await;
        for line in [CREATE, "POST /api/public/v1/webhook-endpoints", "POST /account/a/webhook"] {
            stub.on(line, answer(200, body.clone())).await;
        }
        let url = stub.url("");
        let fluxis = fluxis::Client::builder(TOKEN, TOKEN).base_url(&url).build().unwrap();
        assert_creates(&novex_builder(&url).build().unwrap()).await;
        assert_creates(&nexiuz_at(&url)).await;
        assert_creates(&fluxis.for_account("a")).await;
    }
}

async fn assert_creates<P: webhook_core::client::Api>(client: &dyn Endpoints<P>) {
    let created = client.create_endpoint(HOOK, Default::default()).await.unwrap();
    assert_eq!((created.id.to_string().as_str(), created.secret.expose()), ("7", SECRET));
}

#[tokio::test]
async fn a_raw_request_is_repeated_by_its_method_unless_it_says_otherwise() {
    let (stub, client) = novex().await;
    for (method, attempts) in [
        (Method::GET, 3),
        (Method::PUT, 3),
        (Method::DELETE, 3),
        (Method::POST, 1),
        (Method::PATCH, 1),
    ] {
        let line = format!("{method} /x");
        stub.on(&line, text(500, "")).await;
        let error = client.request(method, "x").send_only().await.unwrap_err();
        assert_eq!(stub.count(&line).await, attempts, "{line}");
        assert_eq!(error.kind() == ErrorKind::OutcomeUnknown, attempts == 1, "{line}");
    }
    client.request(Method::POST, "x").repeatable().send_only().await.unwrap_err();
    assert_eq!(stub.count("POST /x").await, 1 + 3);
    let error =
        client.request(Method::PUT, "x").once("Ask support.").send_only().await.unwrap_err();
    assert_eq!(stub.count("PUT /x").await, 3 + 1);
    assert!(error.to_string().contains("Ask support."));
}
