//! Large forgeries hold up no genuine delivery.

use std::{
    sync::{
        Arc, RwLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use axum::{Router, body::Body, routing::post};
use fluxis::{Inbox, Receiver, Timestamp, Verified, Verifier, signature::Clock};
use futures_util::{StreamExt, stream::FuturesUnordered};
use testkit::{
    Signed,
    fluxis::{SECRET, completed},
};
use tower::ServiceExt;

const FORGERIES: usize = 48;

async fn status(app: &Router, delivery: &Signed) -> u16 {
    app.clone().oneshot(delivery.request("/").map(Body::from)).await.unwrap().status().as_u16()
}

/// One test, because the whole process shares the threads for large bodies.
#[tokio::test]
async fn genuine_deliveries_pass_while_large_forgeries_wait_their_turn() {
    let inbox = Inbox::temporary().await.unwrap();
    let storing = |verifier| Router::new().route_service("/", Receiver::new(verifier, &inbox));
    let extracting =
        |verifier| Router::new().route("/", post(async |_: Verified| ())).with_state(verifier);
    check(storing).await;
    check(extracting).await;
}

#[expect(clippy::await_holding_lock, reason = "the lock stalls other threads only")]
async fn check(app: impl Fn(Verifier) -> Router) {
    // A verifier reads its clock as it starts to work, so this one makes a forgery take for ever.
    let (gate, started) = (Arc::new(RwLock::new(())), Arc::new(AtomicUsize::new(0)));
    let (closed, async_thread) = (gate.write().unwrap(), thread::current().id());
    let stalling = Clock::new({
        let (gate, started) = (Arc::clone(&gate), Arc::clone(&started));
        move || {
            assert_ne!(thread::current().id(), async_thread, "heavy work on the async thread");
            started.fetch_add(1, Ordering::SeqCst);
            drop(gate.read());
            Timestamp::now()
        }
    });
    let verifier = Verifier::new(SECRET).unwrap();
    let (flooded, app) = (app(verifier.clone().with_clock(stalling)), app(verifier));

    let keys: Vec<_> = (0..90_000).map(|n| format!("\"{}\":0", n * 7919 % 90_000)).collect();
    let forged = Signed { body: format!("{{{}}}", keys.join(",")), ..completed().signed(SECRET) };
    let mut flood: FuturesUnordered<_> =
        (0..FORGERIES).map(|_| status(&flooded, &forged)).collect();
    let padded = |bytes| completed().set("data.note", "x".repeat(bytes)).signed(SECRET);
    let genuine = async { [status(&app, &padded(0)).await, status(&app, &padded(20_000)).await] };
    tokio::select! {
        biased;
        _ = flood.by_ref().count() => panic!("the forgeries went first"),
        statuses = genuine => assert_eq!(statuses, [200, 200]),
    }

    // Those that never get a turn are shed at the deadline, and no thread starts for them.
    assert_eq!(flood.next().await, Some(503));
    let cores = thread::available_parallelism().unwrap().get();
    assert!((1..=cores).contains(&started.load(Ordering::SeqCst)));
    drop((flood, closed));

    // A turn ends even though its request was dropped.
    let large = padded(100_000);
    let mut answer = 503;
    for _ in 0..20 {
        if answer == 503 {
            answer = status(&app, &large).await;
        }
    }
    assert_eq!(answer, 200);
}
