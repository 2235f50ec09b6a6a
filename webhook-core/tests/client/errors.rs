//! What an error tells, and the limit on an answer's size.

use novex::{ErrorKind, RawJson, http::Method};
use serde_json::json;
use wiremock::ResponseTemplate;

use crate::{
    LIST, novex, novex_builder,
    socket::Script,
    stub::{answer, text},
};

const LIMIT: usize = 16 * 1024 * 1024;

async fn error_for(reply: ResponseTemplate) -> novex::Error {
    let (stub, client) = novex().await;
    stub.on(LIST, reply).await;
    client.endpoints_page().await.unwrap_err()
}

#[tokio::test]
async fn each_status_has_its_kind_and_keeps_the_code_and_message() {
    for (status, kind) in [
        (400, ErrorKind::Validation),
        (401, ErrorKind::Authentication),
        (403, ErrorKind::Permission),
        (404, ErrorKind::NotFound),
        (409, ErrorKind::Conflict),
        (422, ErrorKind::Validation),
        (429, ErrorKind::RateLimit),
        (500, ErrorKind::Server),
    ] {
        let error = error_for(answer(status, json!({ "code": "E1", "message": "não deu" }))).await;
        assert_eq!((error.kind(), error.status().unwrap().as_u16()), (kind, status));
        assert_eq!((error.code(), error.message()), (Some("E1"), Some("não deu")));
        let shown = error.to_string();
        assert!(shown.starts_with("novex list endpoints: "), "{shown}");
        assert!(shown.ends_with(&format!("(HTTP {status}: E1: não deu)")), "{shown}");
    }
}

#[tokio::test]
async fn the_usual_shapes_of_an_error_body_are_read() {
    for (body, code) in [
        (json!({ "error": { "code": "E1", "message": "no" } }), Some("E1")),
        (json!({ "code": 17, "detail": "no" }), Some("17")),
        (json!({ "error": "no" }), None),
    ] {
        let error = error_for(answer(400, body)).await;
        assert_eq!((error.code(), error.message(), error.excerpt()), (code, Some("no"), None));
    }
}

#[tokio::test]
async fn a_body_that_is_not_json_gives_a_short_printable_excerpt() {
    let page = format!("<h1>Bad gateway</h1>\n\u{1b}[2J{}", "é".repeat(100_000));
    let error = error_for(text(502, &page)).await;
    let excerpt = error.excerpt().unwrap();
    assert_eq!(error.status().unwrap(), 502);
    assert!(excerpt.starts_with("<h1>Bad gateway</h1>"));
    assert!(excerpt.chars().count() < 400 && !excerpt.contains(char::is_control), "{excerpt}");
}

#[tokio::test]
async fn the_status_survives_an_error_body_that_breaks_off() {
    let server = Script::start(&["HTTP/1.1 403 Forbidden\r\ncontent-length: 99\r\n\r\n{"]);
    let error = novex_builder(&server.url).build().unwrap().endpoints_page().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Permission);
}

#[tokio::test]
async fn an_unexpected_success_is_a_decoding_error_and_not_an_empty_list() {
    let not_text = ResponseTemplate::new(200).set_body_bytes([0xff, 0xfe]);
    for reply in [text(200, "<html>"), text(200, ""), text(200, "{}"), not_text] {
        let error = error_for(reply).await;
        assert_eq!((error.kind(), error.status().unwrap().as_u16()), (ErrorKind::Decode, 200));
    }
    let error = error_for(answer(200, json!({ "data": [{ "id": "whe_1" }] }))).await;
    assert!(error.to_string().contains("data[0].url"), "{error}");
}

#[tokio::test]
async fn an_answer_may_be_16_mib_and_no_more_with_or_without_a_length() {
    for (size, is_accepted) in [(LIMIT, true), (LIMIT + 1, false)] {
        let body = format!("\"{}\"", "a".repeat(size - 2));
        for length in [format!("content-length: {size}\r\n"), String::new()] {
            let server = Script::start(&[&format!("HTTP/1.1 200 OK\r\n{length}\r\n{body}")]);
            let client = novex_builder(&server.url).build().unwrap();
            let result = client.request(Method::GET, "x").send::<RawJson>().await;
            let result = result.map(|json| json.as_str().len()).map_err(|error| error.kind());
            assert_eq!(result, if is_accepted { Ok(size) } else { Err(ErrorKind::Decode) });
            assert_eq!(server.requests(), 1);
        }
    }
}

#[tokio::test]
async fn a_huge_declared_length_is_refused_unread() {
    let server = Script::start(&["HTTP/1.1 200 OK\r\ncontent-length: 999999999999999\r\n\r\n"]);
    let error = novex_builder(&server.url).build().unwrap().endpoints_page().await.unwrap_err();
    assert!(error.to_string().contains("16 MiB"), "{error}");
}
