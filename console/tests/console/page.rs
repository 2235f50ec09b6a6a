use reqwest::{Client, Method, RequestBuilder};
use webhook_core::inbox::State::*;

use crate::{
    console::{Console, assert_in_order},
    scene::{EMAIL, assert_harmless, bad_night, hostile_event},
    support::{Db, SECOND},
};

on_both!(
    nothing_is_served_to_a_stranger,
    each_page_tells_its_part,
    empty_and_wrong_pages_say_what_to_do,
    only_a_post_changes_anything,
    a_long_repair_shows_its_progress_and_where_it_stopped,
    outside_text_stays_text,
);

fn request(method: Method, url: &str, path: &str) -> RequestBuilder {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap()
        .request(method, format!("{url}{path}"))
}

/// Checks the answer's status, and that it has each of `texts`, in this order.
async fn answers(request: RequestBuilder, status: u16, texts: &[&str]) -> String {
    let response = request.send().await.unwrap();
    let policy = response.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
    assert_eq!(response.headers()["cache-control"], "no-store");
    let (actual, page) = (response.status(), response.text().await.unwrap());
    assert_eq!(actual, status, "{page}");
    assert_in_order(&page, texts);
    page
}

async fn shows(url: &str, path: &str, texts: &[&str]) -> String {
    answers(request(Method::GET, url, path), 200, texts).await
}

/// Reloads a repair's page as a browser would, which is only when the page asks for it.
async fn until_progress(url: &str, run: u32, is_reached: impl Fn(&str) -> bool) {
    loop {
        let response =
            request(Method::GET, url, &format!("progress?run={run}")).send().await.unwrap();
        let reloads = response.headers().contains_key("refresh");
        let page = response.text().await.unwrap();
        assert_eq!(reloads, page.contains("Under way"), "{page}");
        if is_reached(&page) {
            return;
        }
        assert!(reloads, "{page}");
        tokio::time::sleep(SECOND / 20).await;
    }
}

async fn nothing_is_served_to_a_stranger(db: Db) {
    let console = bad_night(&db).await;
    let (url, _server) = console.ui().await;
    let (origin, token) = url.trim_end_matches('/').rsplit_once('/').unwrap();
    assert!(origin.starts_with("http://127.0.0.1:") && token.len() == 32);
    assert!(!console.ui().await.0.contains(token));
    for path in
        ["/", "/style.css", "/find?q=1234", &format!("/{}/", &token[1..]), &format!("/x/{token}/")]
    {
        answers(request(Method::GET, origin, path), 401, &["whole URL"]).await;
    }
    let pause = || request(Method::POST, &url, "source?provider=novex&name=novex&request=pause");
    for (name, value) in [
        ("host", "shop.example"),
        ("host", "localhost.shop.example"),
        ("origin", "https://shop.example"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
    ] {
        answers(request(Method::GET, &url, "").header(name, value), 403, &[]).await;
        answers(pause().header(name, value), 403, &[]).await;
    }
    assert_eq!(db.count("webhook_audit").await, 0);
    answers(pause().header("origin", origin), 200, &["Handling stops", "Resume"]).await;
    let port = origin.rsplit(':').next().unwrap();
    console.run(&format!("ui --port {port}")).await.says(2, &["give another --port"]);
}

async fn each_page_tells_its_part(db: Db) {
    let (url, _server) = bad_night(&db).await.ui().await;
    shows(
        &url,
        "",
        &[
            "3 problems",
            "2 dead events",
            "A worker was last seen",
            "<strong>7</strong> received",
            "<rect",
            "<strong>4</strong> of them",
            "Sources",
            "seller-7",
        ],
    )
    .await;
    shows(
        &url,
        "find?q=1234",
        &["ch_1234", "stuck", "Watched", "made no change", "no shipping address", "Replay event 4"],
    )
    .await;
    shows(&url, "failures", &["2 dead", "Replay all 2", "1 dead", "1 held", "Release it"]).await;
    shows(&url, "events?like=5&source=&state=", &["Replay all that match", "Event 5", "Event 4"])
        .await;
    assert!(
        !shows(&url, "event?id=4", &["charge.paid", "[hidden]", "Reveal"]).await.contains(EMAIL)
    );
    db.fill("flood", 51).await;
    shows(&url, "events?source=flood", &["Event 58", "source=flood&amp;after=9"]).await;
    assert!(!shows(&url, "events?source=flood&after=9", &["Event 8"]).await.contains("Event 9"));
}

async fn empty_and_wrong_pages_say_what_to_do(db: Db) {
    let (url, _server) = Console::on(&db).ui().await;
    for (path, status, text) in [
        ("", 200, "No event has come yet"),
        ("failures", 200, "No event is dead or held"),
        ("audit", 200, "Nothing has been changed"),
        ("find", 200, "What are you looking for?"),
        ("find?q=%00%ff", 200, "catch up"),
        ("preview?repair=replay&state=dead", 200, "No event that matches"),
        ("preview?repair=discard", 400, "Choose events"),
        ("events?since=then", 400, "write an age"),
        ("event?id=x", 400, "valid `id`"),
        ("event?id=1", 404, "no event 1"),
        ("source?provider=a&name=b", 404, "no source"),
        ("progress?run=77", 410, "too old"),
        ("nowhere", 404, "no such page"),
    ] {
        answers(request(Method::GET, &url, path), status, &[text]).await;
    }
    db.run("DROP TABLE webhook_audit").await;
    answers(request(Method::GET, &url, "audit"), 503, &["The database failed", "reload"]).await;
}

async fn only_a_post_changes_anything(db: Db) {
    let (url, _server) = bad_night(&db).await.ui().await;
    shows(&url, "preview?repair=replay&like=4", &["Replay 2 events?", "action=\"apply?run=1\""])
        .await;
    answers(request(Method::GET, &url, "apply?run=1"), 405, &[]).await;
    shows(&url, "source?provider=novex&name=novex&request=pause", &["Pause"]).await;
    assert_eq!(db.count("webhook_audit").await, 0);

    // The second is a double click.
    for _ in 0..2 {
        answers(request(Method::POST, &url, "apply?run=1"), 200, &[]).await;
        until_progress(&url, 1, |page| !page.contains("Under way")).await;
        shows(&url, "progress?run=1", &["2 events replayed."]).await;
    }
    assert_eq!(db.states().await[3..], [Waiting, Waiting, Held, Dead]);
    answers(request(Method::POST, &url, "event?id=4"), 200, &["was recorded", EMAIL]).await;
    shows(
        &url,
        "audit",
        &["ana", "revealed the body of event 4", "name=novex", "ana", "replayed 2 events"],
    )
    .await;
}

async fn a_long_repair_shows_its_progress_and_where_it_stopped(db: Db) {
    db.fill("old", 1200).await;
    db.run("UPDATE webhook_inbox SET state = 'dead', reason = 'failed'").await;
    db.refuse("UPDATE ON webhook_inbox", "NEW.id > 1000").await;
    let (url, _server) = Console::on(&db).ui().await;
    shows(&url, "preview?repair=replay&state=dead", &["Replay 1,200 events?"]).await;
    answers(request(Method::GET, &url, "progress?run=1"), 400, &["never confirmed"]).await;

    // Only PostgreSQL can hold up the second batch alone.
    let (lock, seen) = match db.is_sqlite() {
        true => ("BEGIN IMMEDIATE", 0),
        false => ("BEGIN; SELECT FROM webhook_inbox WHERE id = 501 FOR UPDATE", 500),
    };
    let mut in_the_way = db.session().await;
    in_the_way.run(lock).await;
    answers(request(Method::POST, &url, "apply?run=1"), 200, &["Under way"]).await;
    let bar = format!("{seen} of 1,200 events<progress value=\"{seen}\" max=\"1200\">");
    until_progress(&url, 1, |page| page.contains(&bar)).await;
    in_the_way.run("ROLLBACK").await;
    until_progress(&url, 1, |page| page.contains("It stopped")).await;
    answers(request(Method::GET, &url, "progress?run=1"), 503, &["refused", "Preview it again"])
        .await;

    db.stop_refusing().await;
    shows(&url, "preview?repair=replay&state=dead", &["Replay 200 events?"]).await;
    answers(request(Method::POST, &url, "apply?run=2"), 200, &[]).await;
    until_progress(&url, 2, |page| page.contains("200 events replayed.")).await;
    assert_eq!(db.count("webhook_inbox WHERE state = 'dead'").await, 0);
}

async fn outside_text_stays_text(db: Db) {
    let (url, _server) = hostile_event(&db).await.ui().await;
    let paths = [
        "",
        "find?q=evt_hostile",
        "find?q=%22><script>",
        "failures",
        "events",
        "events?error=%22><script>",
        "preview?repair=replay&id=1",
    ];
    let pages = paths.map(|path| request(Method::GET, &url, path));
    for request in pages.into_iter().chain([request(Method::POST, &url, "event?id=1")]) {
        let page = answers(request, 200, &["&lt;script&gt;"]).await;
        assert!(!page.contains("<script") && !page.contains("<img"), "{page}");
        assert_harmless(&page);
    }
}
