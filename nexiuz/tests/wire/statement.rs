use nexiuz::{Cursor, Direction, ErrorKind, Status};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::{
    AUTH, start,
    stub::{answer, text},
};

const FIRST: &str = "GET /api/public/v1/accounts/acc_1/transactions?limit=50";

fn after(cursor: &str) -> String {
    format!("{FIRST}&after={cursor}")
}

fn page(ids: &[&str], paging: Value) -> ResponseTemplate {
    let rows: Vec<_> = ids.iter().map(|id| json!({ "id": id })).collect();
    answer(200, json!({ "data": rows, "paging": paging }))
}

#[tokio::test]
async fn a_page_keeps_exact_amounts() {
    let (stub, client) = start().await;
    let body = r#"{"data": [
        {"id":"t1","code":"PIX_IN","amount":12345678901234567.10,"direction":"CREDIT","status":"SETTLED"},
        {"id":"t2","code":7,"amount":"-0.10","direction":"DEBIT","status":"HELD"}
    ], "paging": {"after": "c2"}}"#;
    stub.on(&after("a%2Bb%3D"), text(200, body)).await;
    let page = client.for_account("acc_1").statement_page(Some("a+b=".into())).await.unwrap();
    stub.assert_last(&after("a%2Bb%3D"), AUTH, None).await;
    assert_eq!((page.next, page.has_more), (Some("c2".into()), true));
    let [credit, debit] = &page.items[..] else { panic!("{:?}", page.items) };
    assert_eq!(credit.amount.unwrap().to_string(), "12345678901234567.10");
    assert_eq!(debit.amount.unwrap().to_string(), "-0.10");
    assert_eq!((credit.code.as_deref(), debit.code.as_deref()), (Some("PIX_IN"), Some("7")));
    assert_eq!(
        (&credit.direction, &debit.direction),
        (&Some(Direction::Credit), &Some(Direction::Debit))
    );
    assert_eq!((&credit.status, &debit.status), (&Some(Status::Settled), &Some("HELD".into())));
}

#[tokio::test]
async fn the_checkpoint_never_falls_back_to_empty() {
    for last in [json!({ "after": "" }), json!({ "after": null }), json!({}), Value::Null] {
        for rows in [&["t2"][..], &[]] {
            let (stub, client) = start().await;
            stub.on(FIRST, page(&["t1"], json!({ "after": "c1" }))).await;
            stub.on(&after("c1"), page(rows, last.clone())).await;
            let mut statement = client.for_account("acc_1").statement(None);
            while statement.try_next().await.unwrap().is_some() {}
            assert_eq!(statement.checkpoint(), Some(&"c1".into()), "{last}");
        }
    }
}

#[tokio::test]
async fn resuming_from_any_checkpoint_skips_no_row() {
    let (stub, client) = start().await;
    stub.on(FIRST, page(&["1", "2"], json!({ "after": "c1" }))).await;
    stub.on(&after("c1"), page(&["3", "4"], json!({ "after": "c2" }))).await;
    stub.on(&after("c2"), page(&["5"], json!({}))).await;
    let client = client.for_account("acc_1");
    let mut statement = client.statement(None);
    let mut resumed = Vec::new();
    while statement.try_next().await.unwrap().is_some() {
        let rows = client.statement(statement.checkpoint().cloned()).to_vec().await.unwrap();
        resumed.push(rows.iter().map(|row| row.id.as_str()).collect::<String>());
    }
    assert_eq!(resumed, ["12345", "12345", "345", "345", "5"]);
}

#[tokio::test]
async fn a_failure_keeps_the_checkpoint() {
    let (stub, client) = start().await;
    stub.on(&after("c1"), text(500, "")).await;
    let mut statement = client.for_account("acc_1").statement(Some("c1".into()));
    assert_eq!(statement.try_next().await.unwrap_err().kind(), ErrorKind::Server);
    assert_eq!(statement.checkpoint(), Some(&"c1".into()));
}

#[tokio::test]
async fn an_empty_saved_cursor_is_the_start() {
    let (stub, client) = start().await;
    stub.on(FIRST, page(&[], json!({}))).await;
    let (client, empty) = (client.for_account("acc_1"), Some(Cursor::from("")));
    client.statement(empty.clone()).to_vec().await.unwrap();
    client.statement_page(empty).await.unwrap();
    assert_eq!(stub.lines().await, [FIRST, FIRST]);
}

#[tokio::test]
async fn the_statement_needs_an_account() {
    let (stub, client) = start().await;
    let error = client.statement_page(None).await.unwrap_err();
    assert!(error.to_string().contains("NEXIUZ_ACCOUNT_ID"));
    assert_eq!((error.kind(), stub.count(FIRST).await), (ErrorKind::Config, 0));
}
