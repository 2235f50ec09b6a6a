use serde_json::{Value, json};
use webhook_core::inbox::EntryId;

use crate::support::Db;

async fn redacted(db: &Db, body: &str) -> Value {
    db.run("DELETE FROM webhook_inbox").await;
    db.fill("novex", 1).await;
    db.run(&format!("UPDATE webhook_inbox SET body = CAST('{body}' AS BLOB)")).await;
    db.inbox.redacted_body(EntryId(1)).await.unwrap().unwrap().parse().unwrap()
}

#[tokio::test]
async fn what_is_harmless_in_each_providers_events_is_shown() {
    let db = Db::sqlite().await;
    for body in [testkit::nexiuz::pix_settled().body(), testkit::fluxis::Fixture::paid().body()] {
        assert_eq!(redacted(&db, &body).await, body.parse::<Value>().unwrap());
    }
    let charge = testkit::novex::charge_paid();
    let mut expected: Value = charge.body().parse().unwrap();
    for personal in ["customer", "description", "metadata"] {
        expected["data"][personal] = "[hidden]".into();
    }
    assert_eq!(redacted(&db, &charge.body()).await, expected);
}

#[tokio::test]
async fn an_unknown_name_place_or_shape_is_hidden() {
    let db = Db::sqlite().await;
    let body = json!({ "data": {
        "mother": "Maria", "ana@example.com": { "status": "paid" }, "customer": { "id": "cus_1" },
        "id": 12345678901_u64, "reference": "ana@example.com", "account_id": "123-456-789-01", "reference_id": "ana-souza",
        "status": "Ana Souza", "amount": "11987654321", "paid_at": "1990-05-17", "type": ["Ana"], "data": ["ana"],
    }});
    let Value::Object(shown) = redacted(&db, &body.to_string()).await["data"].take() else {
        panic!()
    };
    assert_eq!(shown.len(), 11);
    for (name, value) in shown {
        assert_eq!(
            value,
            if name == "[other fields]" { "[2 hidden]" } else { "[hidden]" },
            "{name}"
        );
    }
    for body in ["name=Ana", "\"ana\"", "[\"ana\"]", &"{\"data\":".repeat(10_000)] {
        let hidden = format!("[hidden: {} bytes that are not a JSON object]", body.len());
        assert_eq!(redacted(&db, body).await, hidden);
    }
}
