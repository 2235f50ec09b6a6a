//! Seeded faults.

use std::{sync::Arc, time::Duration};

use axum::Router;
use nexiuz::{Endpoints, ErrorKind, Retry};
use testkit::{
    Faults,
    nexiuz::{Mock, SECRET, pix_settled},
};

use crate::support::{URL, answering, delivered};

/// The numbers of 20 payments, in the order in which the mock attempted them.
async fn order_under(faults: Faults) -> (Mock, Vec<u32>) {
    let mock = Mock::start().await;
    mock.add_endpoint(URL, SECRET);
    mock.deliver_into(answering(200));
    mock.set_faults(faults);
    for number in 0..20 {
        mock.emit(pix_settled().resource(&number.to_string())).await;
    }
    mock.settle().await;
    let order = mock.attempts().iter().map(|attempt| attempt.resource.parse().unwrap()).collect();
    (mock, order)
}

#[tokio::test]
async fn a_seed_gives_the_same_faults_and_is_in_the_transcript() {
    let messy = |seed| Faults::seeded(seed).duplicate(0.3).reorder(0.3).delay(0.3);
    let (mock, order) = order_under(messy(42)).await;
    assert_eq!(order, order_under(messy(42)).await.1);
    assert_ne!(order, order_under(messy(43)).await.1);
    let transcript = mock.transcript();
    assert!(
        transcript.starts_with("nexiuz mock, fault seed 42")
            && transcript.contains("pix.settled 7 to https://shop.example"),
        "{transcript}"
    );
}

#[tokio::test]
async fn deliveries_are_duplicated_reordered_and_delayed() {
    assert_eq!(order_under(Faults::default()).await.1, Vec::from_iter(0..20));
    assert_eq!(
        order_under(Faults::seeded(1).duplicate(1.0)).await.1,
        Vec::from_iter((0..20).flat_map(|n| [n, n]))
    );
    for (faults, is_over_a_minute) in
        [(Faults::seeded(1).reorder(0.5), false), (Faults::seeded(1).delay(0.5), true)]
    {
        let (mock, order) = order_under(faults).await;
        assert!(order.len() == 20 && !order.is_sorted());
        assert_eq!(
            mock.now().duration_since(mock.attempts()[0].at).as_mins() >= 1,
            is_over_a_minute
        );
    }
}

#[tokio::test]
async fn a_concurrent_duplicate_is_in_flight_with_its_twin() {
    let (mock, both) = (Mock::start().await, Arc::new(tokio::sync::Barrier::new(2)));
    mock.add_endpoint(URL, SECRET);
    mock.deliver_into(Router::new().fallback(async move || _ = both.wait().await));
    mock.set_faults(Faults::seeded(1).concurrent_duplicate(1.0));
    assert_eq!(delivered(&mock.emit(pix_settled()).await), [true, true]);
}

#[tokio::test]
#[should_panic = "20 of 20 deliveries have not succeeded"]
async fn dropped_deliveries_are_in_the_statement() {
    let (mock, _) = order_under(Faults::seeded(1).drop(1.0)).await;
    mock.set_page_size(7);
    let codes: Vec<u32> = mock
        .client()
        .statement(None)
        .to_vec()
        .await
        .unwrap()
        .into_iter()
        .map(|row| row.code.unwrap().parse().unwrap())
        .collect();
    assert_eq!(codes, Vec::from_iter(0..20));
    mock.assert_all_delivered();
}

#[tokio::test]
async fn api_faults_change_something_only_when_they_say_so() {
    let seeded = Faults::seeded(1);
    let cases = [
        (seeded.rate_limit(1.0), Some(429), ErrorKind::RateLimit, 0),
        (seeded.server_error(1.0), Some(503), ErrorKind::OutcomeUnknown, 0),
        (seeded.slow_answer(1.0, Duration::from_secs(60)), None, ErrorKind::OutcomeUnknown, 1),
        (seeded.lost_answer(1.0), None, ErrorKind::OutcomeUnknown, 1),
    ];
    for (faults, status, kind, endpoints) in cases {
        let mock = Mock::start().await;
        mock.set_faults(faults);
        let client = mock.client_with(|builder| builder.timeout(Duration::from_secs(1)));
        let error = client.create_endpoint(URL, Default::default()).await.unwrap_err();
        assert_eq!((error.status().map(|status| status.as_u16()), error.kind()), (status, kind));
        mock.set_faults(Faults::default());
        assert_eq!(client.endpoints().to_vec().await.unwrap().len(), endpoints);
    }
}

#[tokio::test]
async fn a_statement_is_read_whole_through_a_flaky_api() {
    let (mock, _) =
        order_under(Faults::seeded(1).rate_limit(0.2).server_error(0.2).lost_answer(0.2)).await;
    mock.set_page_size(2);
    let client = mock.client_with(|builder| {
        builder.retry(Retry { attempts: 30, first_delay: Duration::ZERO, ..Retry::default() })
    });
    assert_eq!(client.statement(None).to_vec().await.unwrap().len(), 20);
}
