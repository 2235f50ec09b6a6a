//! What every mock does.

use axum::Router;
use testkit::{Fixture, Mock, Profile};
use webhook_core::client::{
    Attempt, Authenticator, DeliveryInfo, EndpointInfo, Endpoints, Ensured, Error, ErrorKind,
    async_trait,
};

use crate::support::{HOUR, Taken, URL, answering, delivered, serve, verifying};

for_each_provider! {
    an_endpoint_lives_from_creation_to_deletion,
    wrong_credentials_are_refused,
    a_delivery_goes_over_loopback_and_nowhere_else,
    a_failed_delivery_is_signed_afresh_on_the_virtual_clock,
    an_answer_past_the_deadline_or_a_panic_is_a_failure,
    only_fluxis_insists_on_200,
}

async fn an_endpoint_lives_from_creation_to_deletion<P: Profile>() {
    let (mock, other, taken) =
        (Mock::<P>::start().await, Mock::<P>::start().await, Taken::default());
    let client = mock.client();
    let Ok(Ensured::Created(created)) = client.ensure_endpoint(URL, Default::default()).await
    else {
        panic!("not created")
    };
    assert!(matches!(
        client.ensure_endpoint(URL, Default::default()).await,
        Ok(Ensured::Exists(_))
    ));
    assert_eq!(client.endpoint(&created.id).await.unwrap().url(), URL);
    assert!(other.client().endpoints().to_vec().await.unwrap().is_empty());

    mock.deliver_into(taken.app(&[&created.secret]));
    assert_eq!(delivered(&mock.emit(Fixture::paid()).await), [true]);
    let [record] = client.deliveries(&created.id).to_vec().await.unwrap().try_into().unwrap();
    assert_eq!(
        (taken.count(), record.is_delivered(), record.response_status()),
        (1, true, Some(200))
    );

    client.delete_endpoint(&created.id).await.unwrap();
    assert_eq!(client.delete_endpoint(&created.id).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(mock.emit(Fixture::paid()).await.is_empty());
}

async fn wrong_credentials_are_refused<P: Profile>() {
    struct WrongToken;

    #[async_trait]
    impl Authenticator for WrongToken {
        async fn authenticate(&self, attempt: &mut Attempt<'_>) -> Result<(), Error> {
            attempt.set_header("authorization", "Bearer wrong")
        }
    }
    let mock = Mock::<P>::start().await;
    let error = mock
        .client_with(|builder| builder.authenticator(WrongToken))
        .endpoints()
        .to_vec()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Authentication);
}

async fn a_delivery_goes_over_loopback_and_nowhere_else<P: Profile>() {
    let mock = Mock::<P>::start().await;
    mock.add_endpoint(&serve(verifying::<P>()).await, P::SECRET);
    mock.add_endpoint("https://shop.invalid/webhooks", P::SECRET);
    let attempts = mock.emit(Fixture::paid()).await;
    assert_eq!(delivered(&attempts), [true, false]);
    assert!(attempts[1].answer.text.contains("not on loopback"));
}

async fn a_failed_delivery_is_signed_afresh_on_the_virtual_clock<P: Profile>() {
    let mock = Mock::<P>::start().await;
    let start = mock.now();
    mock.add_endpoint(URL, P::SECRET);
    mock.set_retry_delays(&[HOUR, 24 * HOUR]);
    mock.deliver_into(answering(500));
    assert_eq!(delivered(&mock.emit(Fixture::paid()).await), [false]);
    assert_eq!(delivered(&mock.advance(24 * HOUR).await), [false]);
    mock.deliver_into(verifying::<P>());
    let [last] = mock.settle().await.try_into().unwrap();
    assert_eq!((last.is_delivered, last.number, last.at), (true, 3, start + 25 * HOUR));
    mock.assert_all_delivered();
}

async fn an_answer_past_the_deadline_or_a_panic_is_a_failure<P: Profile>() {
    let mock = Mock::<P>::start().await;
    mock.add_endpoint(URL, P::SECRET);
    tokio::time::pause();
    for (delay, expected) in [(P::DEADLINE * 9 / 10, true), (P::DEADLINE * 11 / 10, false)] {
        mock.deliver_into(Router::new().fallback(move || tokio::time::sleep(delay)));
        assert_eq!(delivered(&mock.emit(Fixture::paid()).await), [expected]);
    }
    mock.deliver_into(Router::new().fallback(async |body: String| assert!(body.is_empty())));
    assert_eq!(mock.emit(Fixture::paid()).await[0].answer.text, "the service panicked");
}

async fn only_fluxis_insists_on_200<P: Profile>() {
    let mock = Mock::<P>::start().await;
    mock.add_endpoint(URL, P::SECRET);
    mock.deliver_into(answering(204));
    assert_eq!(delivered(&mock.emit(Fixture::paid()).await), [P::NAME != "fluxis"]);
}

async fn takes_ten_distinct_urls<P: Profile>() {
    let mock = Mock::<P>::start().await;
    mock.set_page_size(3);
    let client = mock.client();
    let create = async |n: u8| {
        client
            .create_endpoint(&format!("{URL}/{n}"), Default::default())
            .await
            .map(drop)
            .map_err(|error| error.kind())
    };
    for n in 0..10 {
        assert_eq!(create(n).await, Ok(()));
    }
    assert_eq!(
        [create(0).await, create(10).await],
        [Err(ErrorKind::Conflict), Err(ErrorKind::Validation)]
    );
    assert_eq!(client.endpoints().to_vec().await.unwrap().len(), 10);
}

#[tokio::test]
async fn nexiuz_and_novex_take_ten_distinct_urls() {
    takes_ten_distinct_urls::<nexiuz::Nexiuz>().await;
    takes_ten_distinct_urls::<novex::Novex>().await;
}

#[tokio::test]
async fn plain_http_is_refused_and_a_secret_is_shown_once() {
    let mock = testkit::novex::Mock::start().await;
    let client = mock.client();
    let create = async |url| {
        client
            .request(http::Method::POST, "webhooks")
            .json(&serde_json::json!({ "url": url }))
            .send::<novex::RawJson>()
            .await
    };
    assert_eq!(create("http://shop.example/").await.unwrap_err().kind(), ErrorKind::Validation);
    assert!(create(URL).await.unwrap().as_str().contains("whsec_"));
    let list: novex::RawJson = client.request(http::Method::GET, "webhooks").send().await.unwrap();
    assert!(list.as_str().contains(URL) && !list.as_str().contains("whsec_"));
}

#[tokio::test]
async fn the_mock_keeps_answering_when_it_sheds_recorded_requests() {
    let mock = testkit::novex::Mock::start().await;
    let (client, padding) =
        (mock.client_with(|builder| builder.retry(novex::Retry::NEVER)), "x".repeat(1 << 20));
    for _ in 0..40 {
        client.request(http::Method::GET, "webhooks").json(&padding).send_only().await.unwrap();
    }
}

/// These are only registered: nothing is emitted, so nothing is sent to them.
#[tokio::test]
async fn nexiuz_refuses_private_addresses_other_than_loopback() {
    let mock = testkit::nexiuz::Mock::start().await;
    let create = async |host: &str| {
        let url = format!("https://{host}/hook");
        mock.client()
            .create_endpoint(&url, Default::default())
            .await
            .map(drop)
            .map_err(|it| it.kind())
    };
    for host in [
        "10.0.0.1",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "[fd00::1]",
        "[fe80::1]",
        "[::ffff:10.0.0.1]",
        "shop",
        "shop.internal",
        "shop.local.",
    ] {
        assert_eq!(create(host).await, Err(ErrorKind::Validation), "{host}");
    }
    for host in ["127.0.0.1", "[::1]", "localhost", "203.0.113.1", "shop.example"] {
        assert_eq!(create(host).await, Ok(()), "{host}");
    }
}
