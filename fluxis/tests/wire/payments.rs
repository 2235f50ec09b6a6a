use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use fluxis::{
    ErrorKind,
    client::{Transaction, TransactionQuery, TransactionSort, TransactionStatus, TransactionType},
    event::PaymentStatus,
};
use serde_json::json;
use wiremock::{Mock, Request, matchers::method};

use crate::{AUTH, NOW, builder, page, start, stub::text, success};

#[tokio::test]
async fn get_a_payment_request() {
    let (stub, client) = start().await;
    let line = "GET /v1/pos/pos_1/payment-request/pr_1";
    let request = json!({
        "id": "pr_1", "status": "expired", "token": "pay-token",
        "reference_id": "order-123", "expiration": 1_712_345_678,
    });
    stub.on(line, success(request)).await;
    let found = client.payment_request(&"pos_1".into(), &"pr_1".into()).await.unwrap();
    stub.assert_last(line, AUTH, None).await;
    assert!(!format!("{found:?}").contains("pay-token"));
    assert_eq!((found.status, found.token.as_deref()), (PaymentStatus::Expired, Some("pay-token")));
    assert_eq!(found.reference_id.as_deref(), Some("order-123"));
    assert_eq!(found.expiration.unwrap().as_second(), 1_712_345_678);
}

#[tokio::test]
async fn polling_keeps_the_order_and_goes_on_after_a_failure() {
    let (stub, client) = start().await;
    let slow =
        success(json!({ "id": "a", "status": "failed" })).set_delay(Duration::from_millis(50));
    stub.on("GET /v1/pos/p/payment-request/a", slow).await;
    stub.on("GET /v1/pos/p/payment-request/c", success(json!({ "id": "c", "status": "created" })))
        .await;
    for concurrency in [0, 3] {
        let open = ["a", "b", "c"].map(|id| ("p".into(), id.into()));
        let results = client.poll_payment_requests(open, concurrency).await.into_iter();
        let results: Vec<_> =
            results.map(|(id, it)| (id, it.map(|it| it.status).map_err(|it| it.kind()))).collect();
        let expected = [
            ("a".into(), Ok(PaymentStatus::Failed)),
            ("b".into(), Err(ErrorKind::NotFound)),
            ("c".into(), Ok(PaymentStatus::Created)),
        ];
        assert_eq!(results, expected);
    }
}

#[tokio::test]
async fn polling_runs_as_many_at_once_as_asked_and_no_more() {
    const DELAY: Duration = Duration::from_millis(300);
    let (stub, client) = start().await;
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let recorded = Arc::clone(&arrivals);
    let respond = move |_: &Request| {
        recorded.lock().unwrap().push(Instant::now());
        success(json!({ "id": "a", "status": "pending" })).set_delay(DELAY)
    };
    Mock::given(method("GET")).respond_with(respond).mount(&stub.0).await;
    client.poll_payment_requests(vec![("p".into(), "a".into()); 9], 3).await;
    let arrivals = arrivals.lock().unwrap();
    let overlap = |count: usize| arrivals.windows(count).any(|it| it[count - 1] - it[0] < DELAY);
    assert_eq!((arrivals.len(), overlap(3), overlap(4)), (9, true, false));
}

#[tokio::test]
async fn transactions_take_their_filters() {
    let (stub, client) = start().await;
    let line = "GET /v1/transactions?accountID=acc&status=completed&sort=updated_at&order=asc&page=1&page_size=20";
    let row = json!({
        "id": "tx_1", "type": "payment_in", "status": "completed", "currency": "USDC",
        "network": "polygon", "unique_asset_id": "asset", "gross_amount": 10, "net_amount": "9.9",
        "expected_amount": "", "from": "0xpayer", "from_type": "wallet", "to": "0xshop",
        "to_type": "pos", "transaction_hash": "0xhash", "financial_provider": "provider",
        "account_external_id": "shop-1", "created_at": NOW, "updated_at": NOW,
    });
    stub.on(line, page(json!([row]), 1, 1)).await;
    let query = TransactionQuery {
        status: Some(TransactionStatus::Completed),
        sort: Some(TransactionSort::UpdatedAt),
        ascending: true,
    };
    let row = client.transactions(query).to_vec().await.unwrap().remove(0);
    stub.assert_last(line, AUTH, None).await;
    assert!(!format!("{row:?}").contains("0xpayer"));
    assert_eq!(row.transaction_type, Some(TransactionType::PaymentIn));
    let amounts = (row.gross_amount, row.net_amount, row.expected_amount);
    assert_eq!(amounts, (Some(10.into()), "9.9".parse().ok(), None));
    let texts = [
        row.currency,
        row.network,
        row.unique_asset_id,
        row.from,
        row.from_type,
        row.to,
        row.to_type,
        row.transaction_hash,
        row.financial_provider,
        row.account_external_id,
    ];
    let expected = "USDC polygon asset 0xpayer wallet 0xshop pos 0xhash provider shop-1";
    assert_eq!(texts.map(Option::unwrap).join(" "), expected);
}

/// Reads an amount from the organisation's transactions, which need no account.
async fn amount(json: &str) -> Result<Option<String>, ErrorKind> {
    let (stub, _) = start().await;
    let body =
        format!(r#"{{"status":"success","data":{{"data":[{{"id":"t","net_amount":{json}}}]}}}}"#);
    stub.on("GET /v1/transactions?page=1&page_size=20", text(200, &body)).await;
    let page = builder(&stub).build().unwrap().transactions_page(&Default::default(), None).await;
    let show = |row: &Transaction| row.net_amount.map(|amount| amount.to_string());
    page.map(|page| show(&page.items[0])).map_err(|error| error.kind())
}

#[tokio::test]
async fn amounts_are_exact() {
    for (json, expected) in [
        ("0.10", Some("0.10")),
        ("1.000000000000000001", Some("1.000000000000000001")),
        (r#""9007199254740993""#, Some("9007199254740993")),
        ("1e-7", Some("0.0000001")),
        ("1.5e+21", Some("1500000000000000000000")),
        (r#""123456789012.500000000000000000""#, Some("123456789012.5")),
        (r#""1000000000000.000000000000000000""#, Some("1000000000000")),
        (r#""""#, None),
        ("null", None),
    ] {
        assert_eq!(amount(json).await, Ok(expected.map(String::from)), "{json}");
    }
}

#[tokio::test]
async fn an_amount_is_never_rounded_or_guessed() {
    for json in [
        "0.12345678901234567890123456789012",
        "1000000000000000000000000000000",
        "1e400",
        "1e-40",
        "1.5e-28",
        "9e28",
        r#""1,50""#,
        r#""1_5""#,
        "true",
    ] {
        assert_eq!(amount(json).await, Err(ErrorKind::Decode), "{json}");
    }
}
