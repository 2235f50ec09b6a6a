use novex::{ErrorKind, Replace};
use serde_json::{Value, json};

use crate::{
    AUTH, CREATE, DELETE, HOOK, LIST, LOG, NOW, SECRET, attempt, created, endpoint, list, start,
    stub::text, with,
};

const NEW_HOOK: &str = "https://sualoja.com.br/webhooks/novex?v=2";
const THIRTY_HOURS_AGO: &str = "2026-08-09T06:00:00Z";
const A_SECOND_LATER: &str = "2026-08-09T06:00:01Z";

fn success() -> Value {
    attempt(json!({ "url": NEW_HOOK, "delivered": true, "response_code": 200, "created_at": NOW }))
}

fn pending_for_old() -> Value {
    attempt(json!({ "event_id": "evt_pending" }))
}

/// Retires `whe_12` for a replacement with `changes`, and gives the reason if that is refused.
async fn refusal(changes: Value, log: &[Value], has_more: bool) -> Option<String> {
    let (stub, client) = start().await;
    let new = endpoint(json!({ "id": "whe_13", "url": NEW_HOOK, "created_at": A_SECOND_LATER }));
    stub.on(LIST, list(&[endpoint(json!({})), with(new, changes)], false)).await;
    stub.on(LOG, list(log, has_more)).await;
    stub.on(DELETE, text(204, "")).await;
    let result = client.retire_endpoint(&"whe_12".into(), &"whe_13".into()).await;
    assert_eq!(stub.count(DELETE).await, usize::from(result.is_ok()));
    result
        .err()
        .inspect(|error| assert_eq!(error.kind(), ErrorKind::NotReady))
        .map(|it| it.to_string())
}

#[tokio::test]
async fn a_replacement_takes_the_same_events_at_another_url() {
    let (stub, client) = start().await;
    stub.on(LIST, list(&[endpoint(json!({ "events": "transaction" }))], false)).await;
    stub.on(CREATE, created()).await;
    let error = client.replace_endpoint(&"whe_12".into(), HOOK).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    let created = client.replace_endpoint(&"whe_12".into(), NEW_HOOK).await.unwrap();
    assert_eq!(created.secret.expose(), SECRET);
    stub.assert_last(CREATE, AUTH, Some(json!({ "url": NEW_HOOK, "events": "transaction" }))).await;
    assert_eq!(stub.lines().await, [LIST, LIST, CREATE]);
}

#[tokio::test]
async fn retiring_needs_an_active_replacement_for_the_same_events() {
    let disabled = refusal(json!({ "active": false }), &[success()], false).await;
    assert!(disabled.unwrap().contains("disabled"));
    let narrower = refusal(json!({ "events": "withdrawal" }), &[success()], false).await;
    assert!(narrower.unwrap().contains("other events"));
}

#[tokio::test]
async fn retiring_needs_a_success_at_the_replacement_itself() {
    let log = [
        with(success(), json!({ "delivered": false, "response_code": 401 })),
        with(success(), json!({ "url": HOOK })),
        with(success(), json!({ "created_at": "2026-08-08T00:00:00Z" })),
    ];
    let old_enough = json!({ "created_at": THIRTY_HOURS_AGO, "last_status_code": 401 });
    assert!(refusal(old_enough, &log, false).await.unwrap().contains("no successful delivery"));
    assert_eq!(refusal(json!({ "last_status_code": 200 }), &[], false).await, None);
}

#[tokio::test]
async fn retiring_early_needs_a_complete_log_with_nothing_pending() {
    let pending = refusal(json!({}), &[success(), pending_for_old()], false).await;
    assert!(pending.unwrap().contains("after 2026-08-10T12:00:01Z"));
    assert!(refusal(json!({}), &[success()], true).await.unwrap().contains("retries may still"));
    let ageless = refusal(json!({ "created_at": null }), &[success()], true).await;
    assert!(ageless.unwrap().contains("age is unknown"));

    let recovered = with(pending_for_old(), json!({ "attempt": 2, "delivered": true }));
    assert_eq!(refusal(json!({}), &[success(), pending_for_old(), recovered], false).await, None);
}

#[tokio::test]
async fn thirty_hours_of_overlap_are_enough() {
    let old_enough = json!({ "created_at": THIRTY_HOURS_AGO });
    assert_eq!(refusal(old_enough, &[success(), pending_for_old()], true).await, None);
}

#[tokio::test]
async fn forcing_needs_only_that_a_replacement_exists() {
    let (stub, client) = start().await;
    let disabled = endpoint(json!({ "id": "whe_13", "url": NEW_HOOK, "active": false }));
    stub.on(LIST, list(&[endpoint(json!({})), disabled], false)).await;
    stub.on(DELETE, text(204, "")).await;
    let old = "whe_12".into();
    for (new, kind) in [("whe_12", ErrorKind::Config), ("whe_99", ErrorKind::NotFound)] {
        assert_eq!(client.retire_endpoint(&old, &new.into()).await.unwrap_err().kind(), kind);
        assert_eq!(client.force_retire_endpoint(&old, &new.into()).await.unwrap_err().kind(), kind);
    }
    client.force_retire_endpoint(&old, &"whe_13".into()).await.unwrap();
    assert_eq!(stub.count(DELETE).await, 1);
}
