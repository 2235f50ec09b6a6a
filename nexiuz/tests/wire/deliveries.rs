use std::time::Duration;

use nexiuz::{Endpoints, ErrorKind, Event, Secret, Verifier, client::DeliveryStatus};
use serde_json::json;

use crate::{
    AUTH, SECRET, start,
    stub::{Stub, answer, text},
};

const LOG: &str = "GET /api/public/v1/webhook-endpoints/we_1/deliveries";

fn retry(delivery: &str) -> String {
    format!("POST /api/public/v1/webhook-endpoints/we_1/deliveries/{delivery}/retry")
}

#[tokio::test]
async fn list() {
    let (stub, client) = start().await;
    let record = json!({ "id": "dl_1", "event_id": "ev_1", "status": "FAILED", "attempts": 8 });
    stub.on(LOG, answer(200, json!({ "data": [record], "paging": { "after": null } }))).await;
    let log = client.deliveries(&"we_1".into()).to_vec().await.unwrap();
    stub.assert_last(LOG, AUTH, None).await;
    let [record] = &log[..] else { panic!("{log:?}") };
    assert_eq!((&record.status, record.attempts), (&Some(DeliveryStatus::Failed), Some(8)));
}

#[tokio::test]
async fn retry_one() {
    let (stub, client) = start().await;
    stub.on(&retry("dl_1"), text(202, "queued")).await;
    client.retry_delivery(&"we_1".into(), &"dl_1".into()).await.unwrap();
    stub.assert_last(&retry("dl_1"), AUTH, None).await;
}

#[tokio::test]
async fn retry_all_takes_each_failed_delivery_once_and_goes_on_after_a_failure() {
    let (stub, client) = start().await;
    let row = |id, status| json!({ "id": id, "status": status });
    let first = [row("a", "FAILED"), row("b", "PENDING"), row("c", "FAILED")];
    let second = [row("c", "FAILED"), row("d", "DELIVERED"), row("e", "FAILED")];
    let next = format!("{LOG}?after=p2");
    stub.on(LOG, answer(200, json!({ "data": first, "paging": { "after": "p2" } }))).await;
    stub.on(&next, answer(200, json!({ "data": second }))).await;
    for (id, status) in [("a", 409), ("c", 500), ("e", 202)] {
        stub.once(&retry(id), text(status, "")).await;
    }
    let results = client.retry_failed_deliveries(&"we_1".into()).await.unwrap();
    let results: Vec<_> = results
        .iter()
        .map(|(id, it)| (id.as_str(), it.as_ref().err().map(|it| it.kind())))
        .collect();
    let expected =
        [("a", Some(ErrorKind::Conflict)), ("c", Some(ErrorKind::OutcomeUnknown)), ("e", None)];
    assert_eq!(results, expected);
    assert_eq!(stub.lines().await, [LOG.into(), next, retry("a"), retry("c"), retry("e")]);
}

#[tokio::test]
async fn the_probe_is_signed_and_is_no_payment() {
    let receiver = Stub::start().await;
    receiver.on("POST /hooks", text(204, "")).await;
    let report = nexiuz::probe(&receiver.url("/hooks"), &Secret::new(SECRET)).await.unwrap();
    assert_eq!((report.is_delivered, report.deadline), (true, Duration::from_secs(10)));

    let request = receiver.requests().await.remove(0);
    let reference = standardwebhooks::Webhook::new(SECRET).unwrap();
    reference.verify(&request.body, &request.headers).unwrap();
    let event = Verifier::new(SECRET).unwrap().verify(&request.headers, &request.body).unwrap();
    assert!(matches!(event, Event::Unknown(_)) && event.summary().resource.is_none());
    assert!(!request.headers.contains_key("authorization"));
}
