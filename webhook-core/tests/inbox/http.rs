//! The tower service and the axum extractor.

use std::convert::Infallible;

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    http::Request,
    routing::post,
};
use futures_util::{StreamExt, stream};
use novex::{Verified, Verifier};
use testkit::{
    Flaw,
    novex::{SECRET, charge_paid},
};
use tower::ServiceExt;

use crate::support::Db;

fn extracting() -> Router {
    let handler = async |Verified { event, identity, .. }: Verified| {
        format!("{identity} {}", event.summary().event_type)
    };
    Router::new().route("/", post(handler)).with_state(Verifier::new(SECRET).unwrap())
}

fn storing(db: &Db) -> Router {
    Router::new().route_service("/", db.receiver::<novex::Novex>())
}

async fn call(app: &Router, request: Request<impl Into<Body>>) -> (u16, String) {
    let response = app.clone().oneshot(request.map(Into::into)).await.unwrap();
    (
        response.status().as_u16(),
        String::from_utf8(to_bytes(response.into_body(), 1000).await.unwrap().into()).unwrap(),
    )
}

/// A genuine request's headers, with `bytes` of a body that then never ends.
fn stalled(bytes: usize) -> Request<Body> {
    let start = stream::iter([Ok::<_, Infallible>(Bytes::from(vec![b' '; bytes]))]);
    charge_paid()
        .signed(SECRET)
        .request("/")
        .map(|_| Body::from_stream(start.chain(stream::pending())))
}

#[tokio::test]
async fn the_extractor_gives_the_event_and_its_identity() {
    assert_eq!(
        call(&extracting(), charge_paid().set("id", "evt_1").signed(SECRET).request("/")).await,
        (200, "evt_1 charge.paid".into())
    );
    let unparsable = charge_paid().without("data.amount").signed(SECRET).request("/");
    assert_eq!(
        call(&extracting(), unparsable).await,
        (422, "cannot read `data.amount`: it is missing".into())
    );
}

#[tokio::test]
async fn the_service_answers_exactly_200_to_a_post_alone() {
    let db = Db::sqlite().await;
    let mut request = charge_paid().signed(SECRET).request("/");
    assert_eq!(call(&storing(&db), request.clone()).await, (200, String::new()));
    *request.method_mut() = axum::http::Method::GET;
    assert_eq!(call(&storing(&db), request).await.0, 405);
}

/// One test, because the room for large bodies is shared by the whole process.
#[tokio::test]
async fn bad_slow_and_large_requests_are_refused() {
    const MIB: usize = 1024 * 1024;
    let db = Db::sqlite().await;
    for app in [extracting(), storing(&db)] {
        assert_eq!(
            call(&app, charge_paid().broken(SECRET, Flaw::Tampered).request("/")).await.0,
            401
        );
        assert_eq!(call(&app, charge_paid().broken(SECRET, Flaw::Stale).request("/")).await.0, 400);
        assert_eq!(
            call(
                &app,
                charge_paid().set("data.description", "x".repeat(MIB)).signed(SECRET).request("/")
            )
            .await
            .0,
            413
        );
        assert_eq!(call(&app, stalled(MIB + 1)).await.0, 413, "the rest is not awaited");
        let broken =
            Body::from_stream(stream::iter([Err::<Bytes, _>(std::io::Error::other("cut"))]));
        assert_eq!(call(&app, stalled(0).map(|_| broken)).await.0, 400);

        let mut flood: stream::FuturesUnordered<_> =
            (0..70).map(|_| call(&app, stalled(MIB))).collect();
        assert_eq!(flood.next().await.unwrap().0, 503, "64 MiB is the most that is held");
        assert_eq!(
            call(&app, charge_paid().signed(SECRET).request("/")).await.0,
            200,
            "an ordinary event still gets in"
        );
        tokio::time::pause();
        assert_eq!(
            flood.filter(|(status, _)| std::future::ready(*status == 408)).count().await,
            65
        );
        tokio::time::resume();
    }
}

#[tokio::test]
async fn a_stalled_store_sheds_what_it_cannot_queue() {
    let db = Db::sqlite().await;
    let receiver = db.receiver::<novex::Novex>();
    let _blocker = db.inbox.sqlite_pool().unwrap().begin_with("BEGIN IMMEDIATE").await.unwrap();
    let delivery = charge_paid().set("data.description", "x".repeat(100_000)).signed(SECRET);
    let mut replies = (0..700).map(|_| {
        futures_util::FutureExt::now_or_never(
            receiver.receive(&delivery.headers, delivery.body.as_bytes()),
        )
    });
    let shed = replies.find_map(|reply| reply).expect("the queue is bounded");
    assert!(matches!(
        shed,
        novex::receiver::Reply::Rejected(novex::receiver::Rejection::Unavailable(
            novex::inbox::InboxError::Overloaded
        ))
    ));
}
