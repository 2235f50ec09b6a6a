//! Lists as lazy streams, over Nexiuz's cursors.

use nexiuz::ErrorKind;
use serde_json::json;
use wiremock::{Mock, Request, matchers::any};

use crate::{
    nexiuz_at,
    stub::{Stub, answer},
};

/// A page's cursor, its rows, and the cursor that it gives.
type Pages<'a> = &'a [(&'a str, &'a [&'a str], &'a str)];

async fn serve(pages: Pages<'_>) -> (Stub, nexiuz::Client) {
    let stub = Stub::start().await;
    for (cursor, ids, next) in pages {
        let after = if cursor.is_empty() { String::new() } else { format!("&after={cursor}") };
        let rows: Vec<_> = ids.iter().map(|id| json!({ "id": id })).collect();
        let line = format!("GET /api/public/v1/accounts/acc/transactions?limit=50{after}");
        stub.on(&line, answer(200, json!({ "data": rows, "paging": { "after": next } }))).await;
    }
    let client = nexiuz_at(&stub.url(""));
    (stub, client)
}

/// Every row's id, and every error's kind.
async fn read(pages: Pages<'_>) -> Vec<String> {
    let (_stub, client) = serve(pages).await;
    let (mut list, mut seen) = (client.statement(None), Vec::new());
    while let Some(row) = list.next().await {
        seen.push(row.map_or_else(|error| format!("{:?}", error.kind()), |row| row.id.to_string()));
        assert!(seen.len() < 20, "the list does not end");
    }
    seen
}

#[tokio::test]
async fn a_page_is_fetched_only_when_it_is_needed() {
    let (stub, client) = serve(&[("", &["1", "2"], "a"), ("a", &["3"], "")]).await;
    let mut list = client.statement(None);
    let mut fetched = vec![stub.lines().await.len()];
    while list.try_next().await.unwrap().is_some() {
        fetched.push(stub.lines().await.len());
    }
    assert_eq!(fetched, [0, 1, 1, 2]);
}

#[tokio::test]
async fn an_empty_page_with_a_new_cursor_goes_on() {
    assert_eq!(read(&[("", &[], "a"), ("a", &[], "b"), ("b", &["1"], "")]).await, ["1"]);
}

#[tokio::test]
async fn an_empty_page_that_echoes_its_cursor_ends_the_list() {
    assert_eq!(read(&[("", &["1"], "a"), ("a", &[], "a")]).await, ["1"]);
}

#[tokio::test]
async fn any_other_repeated_cursor_is_an_error_after_the_rows() {
    assert_eq!(read(&[("", &["1"], "a"), ("a", &["2"], "a")]).await, ["1", "2", "Decode"]);
    assert_eq!(read(&[("", &["1"], "a"), ("a", &[], "b"), ("b", &[], "a")]).await, ["1", "Decode"]);
}

#[tokio::test]
async fn the_list_ends_after_a_failed_page() {
    assert_eq!(read(&[("", &["1"], "gone")]).await, ["1", "NotFound"]);
}

#[tokio::test]
async fn a_long_cycle_of_cursors_is_found() {
    const CYCLE: usize = 150;
    let stub = Stub::start().await;
    let next_in_cycle = |request: &Request| {
        let after = request.url.query_pairs().find(|(name, _)| name == "after");
        let number: usize = after.map_or(0, |(_, number)| number.parse().unwrap());
        answer(
            200,
            json!({ "data": [], "paging": { "after": ((number + 1) % CYCLE).to_string() } }),
        )
    };
    let cycle = Mock::given(any()).respond_with(next_in_cycle).up_to_n_times(3 * CYCLE as u64);
    cycle.mount(&stub.0).await;
    let error = nexiuz_at(&stub.url("")).statement(None).to_vec().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Decode);
}
