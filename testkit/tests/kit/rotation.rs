//! Changing a secret loses no event, even with 25 events before the new one is deployed.

use testkit::{Fixture, Mock, Profile};
use webhook_core::client::{Created, EndpointInfo, Endpoints, ErrorKind, Replace};

use crate::support::{HOUR, Taken, URL, delivered};

async fn running<P: Profile>() -> (Mock<P>, Taken, Created<P>) {
    let (mock, taken) = (Mock::<P>::start().await, Taken::default());
    let old = mock.client().create_endpoint(URL, Default::default()).await.unwrap();
    mock.deliver_into(taken.app(&[&old.secret]));
    (mock, taken, old)
}

async fn emit<P: Profile>(mock: &Mock<P>, count: usize) {
    for _ in 0..count {
        mock.emit(Fixture::paid()).await;
    }
}

async fn assert_kept<P: Profile<Client: Replace<P>>>(
    mock: &Mock<P>,
    old: &Created<P>,
    new: &Created<P>,
    reason: &str,
) {
    let error = mock.client().retire_endpoint(&old.id, &new.id).await.unwrap_err();
    assert!(error.kind() == ErrorKind::NotReady && error.to_string().contains(reason), "{error}");
}

#[tokio::test]
async fn at_nexiuz_both_secrets_sign_during_the_overlap() {
    let (mock, taken, old) = running::<nexiuz::Nexiuz>().await;
    mock.set_rotation_overlap(100 * HOUR);
    let new = mock.client().rotate_secret(&old.id).await.unwrap();
    emit(&mock, 25).await;
    mock.advance(23 * HOUR).await;
    assert_eq!(delivered(&mock.emit(Fixture::paid()).await), [true]);
    mock.advance(HOUR).await;
    assert_eq!(
        delivered(&mock.emit(Fixture::paid()).await),
        [false],
        "the overlap is 24 hours at most"
    );
    mock.deliver_into(taken.app(&[&new.secret]));
    mock.settle().await;
    assert_eq!(taken.count(), 27);
}

#[tokio::test]
async fn at_fluxis_the_old_endpoint_stays_for_30_hours() {
    let (mock, taken, old) = running::<fluxis::Fluxis>().await;
    let new = mock.client().replace_endpoint(&old.id, URL).await.unwrap();
    emit(&mock, 25).await;
    assert_kept(&mock, &old, &new, "no successful delivery").await;

    mock.deliver_into(taken.app(&[&old.secret, &new.secret]));
    mock.advance(29 * HOUR).await;
    assert_kept(&mock, &old, &new, "retries may still be due").await;
    mock.advance(HOUR).await;
    mock.client().retire_endpoint(&old.id, &new.id).await.unwrap();
    mock.deliver_into(taken.app(&[&new.secret]));
    assert_eq!(delivered(&mock.emit(Fixture::paid()).await), [true]);
    assert_eq!(taken.count(), 26);
}

#[tokio::test]
async fn at_novex_a_disabled_replacement_is_registered_again() {
    let (mock, taken, old) = running::<novex::Novex>().await;
    let client = mock.client();
    let first = client.replace_endpoint(&old.id, &format!("{URL}?v=2")).await.unwrap();
    emit(&mock, 25).await;
    assert_kept(&mock, &old, &first, "disabled").await;

    let new = client.reregister_endpoint(&first.id).await.unwrap();
    assert_eq!(new.endpoint.as_ref().unwrap().url(), format!("{URL}?v=2"));
    assert_kept(&mock, &old, &new, "no successful delivery").await;
    // Deploying the new secret alone leaves a retry pending for the old endpoint.
    mock.deliver_into(taken.app(&[&new.secret]));
    emit(&mock, 1).await;
    assert_kept(&mock, &old, &new, "retries may still be due").await;
    mock.deliver_into(taken.app(&[&old.secret, &new.secret]));
    mock.advance(HOUR).await;
    client.retire_endpoint(&old.id, &new.id).await.unwrap();

    assert_eq!(delivered(&mock.emit(Fixture::paid()).await), [true]);
    assert_eq!((taken.count(), client.undelivered_events().await.unwrap().events), (27, vec![]));
}
