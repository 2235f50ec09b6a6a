use novex::{Endpoints, ErrorKind, EventType};
use serde_json::json;

use crate::{AUTH, HOOK, LIST, LOG, attempt, endpoint, list, start};

const OTHER: &str = "https://other.example/hooks";

#[tokio::test]
async fn a_page_takes_the_users_parameters() {
    let (stub, client) = start().await;
    let line = "GET /api/v1/webhook-deliveries?limit=100";
    stub.on(line, list(&[attempt(json!({}))], true)).await;
    let page = client.delivery_log_page(&[("limit", "100")]).await.unwrap();
    stub.assert_last(line, AUTH, None).await;
    assert_eq!((page.has_more, page.next), (true, None));
    let record = &page.items[0];
    assert_eq!(record.event_id.as_str(), "evt_ac41f9b26d80375e1c4a");
    assert_eq!((&record.event, record.url.as_str()), (&Some(EventType::ChargePaid), HOOK));
    assert_eq!(record.object_type.as_deref(), Some("charge"));
    assert_eq!(record.object_id.as_deref(), Some("ch_9f2a71c4e8b35d06a147"));
    assert_eq!(
        (record.attempt, record.response_code, record.delivered),
        (Some(1), Some(500), false)
    );
    assert_eq!(record.next_retry_at, "2026-08-07T17:36:02Z".parse().ok());
    assert_eq!(record.created_at, "2026-08-07T17:35:02Z".parse().ok());
}

#[tokio::test]
async fn undelivered_events_are_those_with_no_success_in_any_order_of_the_log() {
    let mut log = [
        attempt(json!({ "event_id": "recovered" })),
        attempt(json!({ "event_id": "recovered", "attempt": 2, "delivered": true })),
        attempt(json!({ "event_id": "given_up", "attempt": 5 })),
        attempt(json!({ "event_id": "given_up", "attempt": 6, "next_retry_at": null })),
        attempt(json!({ "event_id": "pending", "response_code": null })),
        attempt(json!({ "event_id": "elsewhere" })),
        attempt(json!({ "event_id": "elsewhere", "url": OTHER, "delivered": true })),
    ];
    for has_more in [false, true] {
        log.reverse();
        let (stub, client) = start().await;
        stub.on(LOG, list(&log, has_more)).await;
        let found = client.undelivered_events().await.unwrap();
        let events: Vec<_> = found
            .events
            .iter()
            .map(|it| (it.event_id.as_str(), it.next_retry_at.is_some()))
            .collect();
        assert_eq!(events, [("given_up", false), ("pending", true)]);
        assert_eq!(found.is_complete, !has_more);

        let ours = client.undelivered_events_at(&[HOOK]).await.unwrap();
        let ids: Vec<_> = ours.events.iter().map(|it| it.event_id.as_str()).collect();
        assert_eq!(ids, ["elsewhere", "given_up", "pending"]);
    }
}

#[tokio::test]
async fn an_endpoints_deliveries_are_its_own_and_a_partial_log_ends_in_an_error() {
    let (stub, client) = start().await;
    let log = [
        attempt(json!({ "url": OTHER })),
        attempt(json!({ "created_at": "2026-08-01T00:00:00-03:00" })),
        attempt(json!({ "event_id": "ours" })),
    ];
    stub.on(LIST, list(&[endpoint(json!({}))], false)).await;
    stub.on(LOG, list(&log, true)).await;
    let mut deliveries = client.deliveries(&"whe_12".into());
    assert_eq!(deliveries.try_next().await.unwrap().unwrap().event_id.as_str(), "ours");
    assert_eq!(deliveries.try_next().await.unwrap_err().kind(), ErrorKind::Incomplete);
    assert!(deliveries.next().await.is_none());
}
