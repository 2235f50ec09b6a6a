//! What is repeated, how soon, and for how long.

use std::time::{Duration, Instant};

use novex::{Endpoints, ErrorKind, Retry, Timestamp, jiff::fmt::rfc2822::DateTimePrinter};

use crate::{
    LIST, QUICK, empty_list, novex, novex_builder,
    secrecy::trace,
    socket::{self, CUT_IN_BODY, CUT_IN_HEAD, NO_ANSWER, Script, whole},
    stub::{Stub, text},
};

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

#[tokio::test]
async fn a_read_is_repeated_after_429_and_5xx() {
    for status in [429, 500, 502, 503, 504] {
        let (stub, client) = novex().await;
        stub.once(LIST, text(status, "")).await;
        stub.on(LIST, empty_list()).await;
        client.endpoints_page().await.unwrap();
        assert_eq!(stub.count(LIST).await, 2, "{status}");
    }
}

#[tokio::test]
async fn other_failures_are_not_repeated() {
    for status in [200, 301, 400, 401, 403, 404, 409, 422] {
        let (stub, client) = novex().await;
        stub.on(LIST, text(status, "not JSON")).await;
        client.endpoints_page().await.unwrap_err();
        assert_eq!(stub.count(LIST).await, 1, "{status}");
    }
}

#[tokio::test]
async fn attempts_are_limited() {
    for (retry, attempts) in [(QUICK, 3), (Retry::NEVER, 1), (Retry { attempts: 0, ..QUICK }, 1)] {
        let stub = Stub::start().await;
        stub.on(LIST, text(503, "")).await;
        let client = novex_builder(&stub.url("")).retry(retry).build().unwrap();
        assert_eq!(client.endpoints_page().await.unwrap_err().kind(), ErrorKind::Server);
        assert_eq!(stub.count(LIST).await, attempts);
    }
}

#[tokio::test]
async fn the_delay_doubles() {
    let stub = Stub::start().await;
    stub.on(LIST, text(503, "")).await;
    let retry = Retry { attempts: 5, first_delay: ms(20), ..QUICK };
    let client = novex_builder(&stub.url("")).retry(retry).build().unwrap();
    let started = Instant::now();
    client.endpoints_page().await.unwrap_err();
    assert!(started.elapsed() >= ms(20 + 40 + 80 + 160));
}

#[tokio::test]
async fn two_calls_do_not_wait_in_step() {
    let (stub, client) = novex().await;
    stub.on(LIST, text(503, "")).await;
    let delays = async || {
        let log = trace(tracing::Level::DEBUG, async { drop(client.endpoints_page().await) }).await;
        log.lines().filter_map(|line| Some(line.split_once("delay=")?.1)).collect::<String>()
    };
    assert_ne!(delays().await, delays().await);
}

#[tokio::test]
async fn a_read_is_repeated_after_a_cut_connection() {
    for cut in [NO_ANSWER, CUT_IN_HEAD, CUT_IN_BODY] {
        let server = Script::start(&[cut, &whole(r#"{"data":[]}"#)]);
        novex_builder(&server.url).build().unwrap().endpoints_page().await.unwrap();
        assert_eq!(server.requests(), 2, "{cut:?}");

        let server = Script::start(&[cut]);
        let error = novex_builder(&server.url).build().unwrap().endpoints_page().await.unwrap_err();
        assert_eq!((error.kind(), server.requests()), (ErrorKind::Network, 3), "{cut:?}");
    }
}

#[tokio::test]
async fn retry_after_is_waited_for() {
    let (stub, client) = novex().await;
    stub.once(LIST, text(429, "").insert_header("retry-after", "1")).await;
    stub.on(LIST, empty_list()).await;
    let started = Instant::now();
    client.endpoints_page().await.unwrap();
    assert!(started.elapsed() >= ms(1000));
}

#[tokio::test]
async fn a_retry_after_beyond_the_budget_is_reported_at_once() {
    let in_an_hour = Timestamp::now() + Duration::from_secs(3600);
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&in_an_hour).unwrap();
    for value in ["3600", &date, "18446744073709551615"] {
        let (stub, client) = novex().await;
        stub.on(LIST, text(429, "").insert_header("retry-after", value)).await;
        let error = client.endpoints_page().await.unwrap_err();
        assert_eq!((error.kind(), stub.count(LIST).await), (ErrorKind::RateLimit, 1));
        assert!(error.retry_after().unwrap() > Duration::from_secs(3500), "{value}");
    }
}

#[tokio::test]
async fn a_past_or_unreadable_retry_after_leaves_the_backoff() {
    for value in ["Sun, 06 Nov 1994 08:49:37 GMT", "-1", "soon", ""] {
        let (stub, client) = novex().await;
        stub.on(LIST, text(429, "").insert_header("retry-after", value)).await;
        client.endpoints_page().await.unwrap_err();
        assert_eq!(stub.count(LIST).await, 3, "{value}");
    }
}

#[tokio::test]
async fn the_budget_ends_the_retries() {
    let stub = Stub::start().await;
    stub.on(LIST, text(503, "")).await;
    let retry = Retry { attempts: 100, first_delay: ms(50), budget: ms(300) };
    let client = novex_builder(&stub.url("")).retry(retry).build().unwrap();
    client.endpoints_page().await.unwrap_err();
    // Three waits take at least 50 + 100 + 200 ms.
    assert!(stub.count(LIST).await <= 3);
}

#[tokio::test]
async fn the_budget_cuts_a_slow_repeat_short() {
    let stub = Stub::start().await;
    stub.once(LIST, text(503, "")).await;
    stub.on(LIST, empty_list().set_delay(ms(5000))).await;
    let retry = Retry { budget: ms(500), ..QUICK };
    let client = novex_builder(&stub.url("")).retry(retry).build().unwrap();
    assert!(client.endpoints_page().await.is_err());
}

#[tokio::test]
async fn a_silent_server_times_out_by_default_even_with_the_users_builder() {
    let (port, url) = socket::closed_port();
    let listener = port.listen(1).unwrap();
    let builder = novex_builder(&url).http(novex::reqwest::Client::builder());
    let client = builder.retry(Retry::NEVER).build().unwrap();
    let started = tokio::time::Instant::now();
    let call = tokio::spawn(async move { client.endpoints_page().await });
    let _connection = socket::accept_request(&listener).await;
    tokio::time::pause();
    let result = tokio::time::timeout(Duration::from_secs(20), call).await.unwrap().unwrap();
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Network);
    assert!(started.elapsed() >= Duration::from_secs(15));
}

#[tokio::test]
async fn a_delete_whose_answer_was_lost_succeeds_when_the_repeat_finds_nothing() {
    let not_found = "HTTP/1.1 404 Not Found\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
    let server = Script::start(&[NO_ANSWER, not_found]);
    let client = novex_builder(&server.url).build().unwrap();
    client.delete_endpoint(&"whe_1".into()).await.unwrap();
    let error = client.delete_endpoint(&"whe_1".into()).await.unwrap_err();
    assert_eq!((error.kind(), server.requests()), (ErrorKind::NotFound, 3));
}
