//! What is particular to each provider's mock.

use fluxis::{client::TransactionQuery, event::PaymentStatus, signature::CanonicalForm};
use testkit::{fluxis as fx, nexiuz as nx, novex as nv};
use webhook_core::client::{Endpoints, Ensured, ErrorKind};

use crate::support::{HOUR, Taken, URL, answering, delivered, verifying};

#[tokio::test]
async fn nexiuz_checks_scopes_and_filters_events() {
    let mock = nx::Mock::start().await;
    let create =
        async || mock.client().create_endpoint(URL, [nexiuz::EventType::PixSettled].into()).await;
    for scopes in [["webhooks:write", "withdrawals:read"], ["pix:read", "withdrawals:read"]] {
        mock.set_scopes(&scopes);
        assert_eq!(create().await.unwrap_err().kind(), ErrorKind::Permission);
    }
    mock.set_scopes(&["webhooks:write", "pix:read"]);
    let _created = create().await.unwrap();
    mock.deliver_into(answering(200));
    assert_eq!(
        [mock.emit(nx::pix_settled()).await.len(), mock.emit(nx::pix_expired()).await.len()],
        [1, 0]
    );
    assert!(matches!(
        mock.client().ensure_endpoint(URL, Default::default()).await,
        Ok(Ensured::OtherEvents(_))
    ));
}

#[tokio::test]
async fn nexiuz_fails_after_eight_attempts_and_takes_manual_retries() {
    let (mock, taken) = (nx::Mock::start().await, Taken::default());
    let created = mock.client().create_endpoint(URL, Default::default()).await.unwrap();
    mock.set_page_size(2);
    mock.deliver_into(answering(500));
    for _ in 0..5 {
        mock.emit(nx::pix_settled()).await;
    }
    mock.settle().await;
    let log = mock.client().deliveries(&created.id).to_vec().await.unwrap();
    let endings: Vec<_> =
        log.into_iter().map(|record| (record.status.unwrap(), record.attempts.unwrap())).collect();
    assert_eq!(endings, vec![(nexiuz::client::DeliveryStatus::Failed, 8); 5]);

    mock.deliver_into(taken.app(&[&created.secret]));
    let retried = mock.client().retry_failed_deliveries(&created.id).await.unwrap();
    mock.settle().await;
    assert_eq!(
        (retried.iter().filter(|(_, result)| result.is_ok()).count(), taken.count()),
        (5, 5)
    );
}

#[tokio::test]
async fn fluxis_tokens_expire_and_can_be_revoked() {
    let mock = fx::Mock::start().await;
    let (client, on_real_time) = (
        mock.client(),
        mock.client_with(|builder| builder.clock(fluxis::signature::Clock::default())),
    );
    let logins_after = async |client: &fluxis::Client| {
        client.endpoints().to_vec().await.map(|_| mock.logins()).unwrap()
    };
    assert_eq!(
        [
            logins_after(&client).await,
            logins_after(&client.for_account("other")).await,
            logins_after(&on_real_time).await
        ],
        [1, 1, 2]
    );
    mock.advance(HOUR).await;
    assert_eq!([logins_after(&client).await, logins_after(&on_real_time).await], [3, 4]);
    mock.revoke_tokens();
    assert_eq!(logins_after(&client).await, 5);
}

#[tokio::test]
async fn fluxis_endpoints_move_pause_and_take_tests() {
    let (mock, taken) = (fx::Mock::start().await, Taken::default());
    let client = mock.client();
    let fluxis::Created { id, secret, .. } =
        client.create_endpoint(URL, Default::default()).await.unwrap();
    let _refunds = client.create_endpoint(URL, fluxis::Events::Refund).await.unwrap();
    let _elsewhere =
        client.for_account("other").create_endpoint(URL, Default::default()).await.unwrap();
    mock.deliver_into(taken.app(&[&secret]));

    client.deactivate_endpoint(&id).await.unwrap();
    assert!(mock.emit(fx::completed()).await.is_empty());
    assert!(matches!(
        client.ensure_endpoint(URL, Default::default()).await,
        Ok(Ensured::Disabled(_))
    ));
    client.activate_endpoint(&id).await.unwrap();
    client.update_endpoint_url(&id, "https://shop.example/new").await.unwrap();
    let [attempt] = mock.emit(fx::completed()).await.try_into().unwrap();
    assert_eq!((&*attempt.url, attempt.is_delivered), ("https://shop.example/new", true));

    client.test_endpoint(&id).await.unwrap();
    assert_eq!(delivered(&mock.settle().await), [true]);
    mock.set_page_size(1);
    assert_eq!((client.delivery_log().to_vec().await.unwrap().len(), taken.count()), (2, 2));
}

#[tokio::test]
async fn fluxis_shows_by_polling_what_it_never_sends() {
    let mock = fx::Mock::start().await;
    mock.add_endpoint(URL, fx::SECRET);
    mock.deliver_into(answering(200));
    let events = [
        fx::expired().resource("a"),
        fx::failed().resource("b"),
        fx::processing().resource("c"),
        fx::completed().resource("c"),
    ];
    let mut sent = Vec::new();
    for event in events {
        sent.push(mock.emit(event).await.len());
    }
    assert_eq!(sent, [0, 0, 1, 1]);
    let polled = mock
        .client()
        .poll_payment_requests(
            ["a", "b", "c", "d"].map(|id| (fx::POINT_OF_SALE_ID.into(), id.into())),
            2,
        )
        .await;
    let statuses: Vec<_> = polled
        .into_iter()
        .map(|(_, result)| result.map(|request| request.status).map_err(|error| error.kind()))
        .collect();
    assert_eq!(
        statuses,
        [
            Ok(PaymentStatus::Expired),
            Ok(PaymentStatus::Failed),
            Ok(PaymentStatus::Completed),
            Err(ErrorKind::NotFound)
        ]
    );
    let [transaction] = mock
        .client()
        .transactions(TransactionQuery::default())
        .to_vec()
        .await
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!(
        (transaction.status.unwrap().as_str(), &*transaction.net_amount.unwrap().to_string()),
        ("completed", "24.75")
    );
}

#[tokio::test]
async fn fluxis_signs_in_either_canonical_form() {
    let mock = fx::Mock::start().await;
    mock.add_endpoint(URL, fx::SECRET);
    mock.deliver_into(verifying::<fluxis::Fluxis>());
    for (form, signed_as) in [(CanonicalForm::Node, "a&b"), (CanonicalForm::Go, r"a\u0026b")] {
        mock.set_canonical_form(form);
        let event = fx::completed().reference("a&b");
        for sent in [event.signed_in(form, fx::SECRET), mock.emit(event).await.remove(0).sent] {
            let verified = fluxis::Verifier::new(fx::SECRET)
                .unwrap()
                .verify(&sent.headers, sent.body.as_bytes())
                .unwrap();
            assert!(verified.json().as_str().contains(signed_as));
        }
    }
}

#[tokio::test]
async fn novex_follows_its_six_attempts() {
    let mock = nv::Mock::start().await;
    let start = mock.now();
    mock.add_endpoint(URL, nv::SECRET);
    mock.deliver_into(answering(500));
    mock.emit(nv::charge_paid().resource("ch_1")).await;
    assert_eq!(
        mock.client().undelivered_events().await.unwrap().events[0].next_retry_at,
        Some(start + HOUR / 60)
    );
    mock.settle().await;

    let attempts = mock.attempts();
    assert_eq!(
        attempts
            .iter()
            .map(|attempt| attempt.at.duration_since(start).as_mins())
            .collect::<Vec<_>>(),
        [0, 1, 6, 36, 156, 516]
    );
    assert_eq!(attempts[5].sent.headers["novex-delivery-attempt"], "6");
    let [lost] = mock.client().undelivered_events().await.unwrap().events.try_into().unwrap();
    assert_eq!((lost.object_id.as_deref(), lost.next_retry_at), (Some("ch_1"), None));
    mock.set_page_size(5);
    assert!(!mock.client().undelivered_events().await.unwrap().is_complete);
}

#[tokio::test]
async fn novex_disables_an_endpoint_after_20_failures_in_a_row() {
    let mock = nv::Mock::start().await;
    let id = mock.client().create_endpoint(URL, novex::Events::Transaction).await.unwrap().id;
    assert!(mock.emit(nv::withdrawal_paid()).await.is_empty());
    for (status, events, is_active, failures) in
        [(500, 19, true, 19), (200, 1, true, 0), (500, 25, false, 20)]
    {
        mock.deliver_into(answering(status));
        for _ in 0..events {
            mock.emit(nv::charge_paid()).await;
        }
        let endpoint = mock.client().endpoint(&id).await.unwrap();
        assert_eq!(
            (endpoint.active, endpoint.consecutive_failures, endpoint.last_status_code),
            (Some(is_active), Some(failures), Some(status))
        );
    }
    assert!(mock.settle().await.is_empty());
}

#[tokio::test]
async fn novex_gives_one_charges_events_rising_times() {
    let mock = nv::Mock::start().await;
    mock.add_endpoint(URL, nv::SECRET);
    mock.deliver_into(answering(200));
    for event in [nv::charge_paid(), nv::charge_disputed(), nv::charge_paid()] {
        mock.emit(event.resource("ch_1")).await;
    }
    let rank = |body: &str| {
        serde_json::from_str::<novex::Event>(body).unwrap().summary().stage.unwrap().rank()
    };
    assert!(
        mock.attempts().iter().map(|attempt| rank(&attempt.sent.body)).is_sorted_by(|a, b| a < b)
    );
}
