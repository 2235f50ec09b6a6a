//! Where a request may go: ids, raw paths, base URLs, redirects and proxies.

use novex::{Endpoints, ErrorKind, Events, http::Method, reqwest};
use serde_json::{Value, json};

use crate::{
    CREATE, HOOK, LIST, TOKEN, empty_list, novex, novex_builder,
    stub::{Stub, answer, text},
};

#[tokio::test]
async fn an_id_stays_one_segment() {
    let (stub, client) = novex().await;
    for (id, segment) in [
        ("a/b", "a%2Fb"),
        ("../x", "..%2Fx"),
        ("..\\x", "..%5Cx"),
        ("%2e%2e", "%252e%252e"),
        ("a?b=c#d", "a%3Fb%3Dc%23d"),
        (" .\t.\r\n", "%20.%09.%0D%0A"),
        ("...", "..."),
        ("ação", "a%C3%A7%C3%A3o"),
    ] {
        client.delete_endpoint(&id.into()).await.unwrap_err();
        stub.assert_last(&format!("DELETE /webhooks/{segment}"), &[], None).await;
    }
}

#[tokio::test]
async fn ids_and_paths_that_would_reach_another_route_are_refused_unsent() {
    let (stub, client) = novex().await;
    for id in ["", ".", ".."] {
        assert_eq!(client.delete_endpoint(&id.into()).await.unwrap_err().kind(), ErrorKind::Config);
    }
    let absolute = stub.url("/x");
    let without_scheme = absolute.strip_prefix("http:").unwrap();
    for path in ["../x", "a/../../x", "a/./b", "a//b", "a?b=c", "a#b", &absolute, without_scheme] {
        let error = client.request(Method::GET, path).send_only().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{path}");
    }
    assert_eq!(stub.lines().await, [""; 0]);
}

#[tokio::test]
async fn a_raw_request_is_authenticated_and_stays_under_the_base_url() {
    let stub = Stub::start().await;
    let line = "POST /api/v1/charges/a%2Fb/refund?why=a%26b%3Dc&n=2";
    stub.on(line, answer(200, json!({ "ok": true }))).await;
    let client = novex_builder(&stub.url("/api/v1")).build().unwrap();
    let request = client.request(Method::POST, "/charges").segment("a/b").path("refund");
    let request = request.query("why", "a&b=c").query("n", 2).json(&json!({ "amount": 1 }));
    assert_eq!(request.send::<Value>().await.unwrap(), json!({ "ok": true }));
    let bearer = format!("Bearer {TOKEN}");
    stub.assert_last(line, &[("authorization", &bearer)], Some(json!({ "amount": 1 }))).await;
}

#[tokio::test]
async fn a_base_url_keeps_its_path_with_or_without_a_final_slash() {
    let stub = Stub::start().await;
    for (base, path) in
        [("", ""), ("/", ""), ("/a/v1", "/a/v1"), ("/a/v1/", "/a/v1"), ("/a%20b", "/a%20b")]
    {
        novex_builder(&stub.url(base)).build().unwrap().endpoints_page().await.unwrap_err();
        stub.assert_last(&format!("GET {path}/webhooks"), &[], None).await;
    }
}

/// Building sends nothing.
#[test]
fn a_base_url_is_https_or_loopback() {
    for url in
        ["https://api.example/v1", "http://localhost:1", "http://127.0.0.2", "http://[::1]:1/"]
    {
        assert!(novex_builder(url).build().is_ok(), "{url}");
    }
    for url in [
        "",
        "api.example/v1",
        "http://api.example",
        "http://localhost.example",
        "http://127.0.0.1.example",
        "http://localhost@api.example",
        "ftp://localhost",
        "https://user:hunter2@api.example",
        "https://api.example?key=hunter2",
        "https://api.example#hunter2",
    ] {
        let error = novex_builder(url).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{url}");
        assert!(!format!("{error:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn an_endpoint_that_is_not_https_is_refused_unsent() {
    let (stub, client) = novex().await;
    for url in ["http://shop.example/hooks", "shop.example/hooks", ""] {
        let error = client.create_endpoint(url, Events::All).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{url}");
    }
    assert_eq!(stub.lines().await, [""; 0]);
}

#[tokio::test]
async fn redirects_are_not_followed_even_if_the_users_builder_would() {
    let elsewhere = Stub::start().await;
    for status in [301, 302, 303, 307, 308] {
        let (stub, default) = novex().await;
        for line in [LIST, CREATE] {
            stub.on(line, text(status, "").insert_header("location", elsewhere.url("/"))).await;
        }
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::limited(5));
        for client in [default, novex_builder(&stub.url("")).http(http).build().unwrap()] {
            assert_eq!(client.endpoints_page().await.unwrap_err().status().unwrap(), status);
            client.create_endpoint(HOOK, Events::All).await.unwrap_err();
        }
    }
    assert_eq!(elsewhere.lines().await, [""; 0]);
}

#[tokio::test]
async fn the_users_builder_is_used_but_loopback_is_never_proxied() {
    let (stub, proxy) = (Stub::start().await, Stub::start().await);
    stub.on(LIST, empty_list()).await;
    let http = reqwest::Client::builder().user_agent("shop/1");
    let http = http.proxy(reqwest::Proxy::all(proxy.url("")).unwrap());
    novex_builder(&stub.url("")).http(http).build().unwrap().endpoints_page().await.unwrap();
    stub.assert_last(LIST, &[("user-agent", "shop/1")], None).await;
    assert_eq!(proxy.lines().await, [""; 0]);
}
