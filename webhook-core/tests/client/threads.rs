//! Clients are shared between tasks, and their calls can be spawned.

use std::time::Duration;

use novex::{Endpoints, ErrorKind, Replace, http::Method};
use tokio::io::AsyncWriteExt;

use crate::{
    HOOK, SECRET, TOKEN, nexiuz_at, novex, novex_builder,
    socket::{accept_request, closed_port, read_request},
};

fn shared<T: Clone + Send + Sync + 'static>(client: T) -> T {
    client
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn calls_can_be_spawned() {
    let (stub, novex) = novex().await;
    let fluxis = fluxis::Client::builder(TOKEN, TOKEN).base_url(&stub.url("")).build().unwrap();
    let (nexiuz, fluxis, novex) =
        shared((nexiuz_at(&stub.url("")), fluxis.for_account("a"), novex));
    let errors = tokio::spawn(async move {
        let orders = [("pos", "request")];
        let open = orders.iter().map(|(pos, id)| ((*pos).into(), (*id).into()));
        [
            nexiuz.statement(None).try_next().await.err(),
            nexiuz.rotate_secret(&"a".into()).await.err(),
            nexiuz.retry_failed_deliveries(&"a".into()).await.err(),
            fluxis.poll_payment_requests(open, 2).await.remove(0).1.err(),
            fluxis.transactions(Default::default()).to_vec().await.err(),
            fluxis.update_endpoint_url(&"a".into(), HOOK).await.err(),
            fluxis.retire_endpoint(&"a".into(), &"b".into()).await.err(),
            novex.undelivered_events_at(&[HOOK]).await.err(),
            novex.reregister_endpoint(&"a".into()).await.err(),
            novex.ensure_endpoint(HOOK, Default::default()).await.err(),
            novex.request(Method::GET, "x").send::<u8>().await.err(),
        ]
    });
    // At Fluxis it is the login that gets the 404, which must not read as a missing endpoint.
    let [missing, no_login] = [ErrorKind::NotFound, ErrorKind::Config];
    assert_eq!(
        errors.await.unwrap().map(|error| error.unwrap().kind()).to_vec(),
        [&[missing; 3][..], &[no_login; 4], &[missing; 4]].concat()
    );
}

#[tokio::test]
async fn clones_share_a_connection() {
    let (port, url) = closed_port();
    let listener = port.listen(1).unwrap();
    let server = tokio::spawn(async move {
        let reply = b"HTTP/1.1 204 No Content\r\n\r\n";
        let mut only_connection = accept_request(&listener).await;
        only_connection.write_all(reply).await.unwrap();
        read_request(&mut only_connection).await;
        only_connection.write_all(reply).await.unwrap();
    });
    let client = novex_builder(&url).timeout(Duration::from_secs(2)).build().unwrap();
    for clone in [client.clone(), client] {
        assert!(clone.delete_endpoint(&"a".into()).await.is_ok());
    }
    server.await.unwrap();
}

#[tokio::test]
async fn a_spawned_probe_gives_up_at_the_providers_deadline() {
    let (port, url) = closed_port();
    let listener = port.listen(1).unwrap();
    let probe = tokio::spawn(async move { novex::probe(&url, &novex::Secret::new(SECRET)).await });
    let _connection = accept_request(&listener).await;
    tokio::time::pause();
    let report = probe.await.unwrap().unwrap();
    assert_eq!((report.status, report.is_delivered, report.elapsed.as_secs()), (None, false, 8));
}
