//! The replay window and the clock.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use webhook_core::{
    Clock,
    signature::{AuthError, Verifier},
};

use crate::fixture::*;

for_each_provider!(
    a_stale_timestamp_says_by_how_much,
    a_future_timestamp_says_by_how_much,
    milliseconds_are_pointed_out,
    extreme_timestamps_are_refused,
    the_tolerance_can_be_set,
    the_clock_is_asked_each_time,
    the_default_clock_is_the_systems,
);

const TOLERANCE: Duration = Duration::from_secs(300);

fn refusal_at<P: Fixture>(timestamp: i64) -> AuthError {
    refusal::<P>(&edited::<P>(P::TIMESTAMP_HEADER, |value| {
        value.replace(&NOW.to_string(), &timestamp.to_string())
    }))
}

fn a_stale_timestamp_says_by_how_much<P: Fixture>() {
    let error = outcome(&verifier::<P>(), SECRET, NOW - 301).unwrap_err();
    assert_eq!(error, AuthError::Stale { age: Duration::from_secs(301), tolerance: TOLERANCE });
    assert_says(&error, "301 s old and the tolerance is 300 s");
    assert_eq!((error.reason(), error.status().as_u16()), ("stale", 400));
}

fn a_future_timestamp_says_by_how_much<P: Fixture>() {
    let error = outcome(&verifier::<P>(), SECRET, NOW + 301).unwrap_err();
    let ahead = Duration::from_secs(301);
    assert_eq!(
        error,
        AuthError::Future { ahead, tolerance: TOLERANCE, looks_like_milliseconds: false }
    );
    assert_says(&error, "301 s in the future");
    assert!(!error.to_string().contains("milliseconds"));
    assert_eq!((error.reason(), error.status().as_u16()), ("future", 400));
}

fn milliseconds_are_pointed_out<P: Fixture>() {
    assert_says(&refusal_at::<P>(NOW * 1000 + 123), "looks like milliseconds");
}

fn extreme_timestamps_are_refused<P: Fixture>() {
    for (timestamp, reason) in [(i64::MIN, "stale"), (0, "stale"), (i64::MAX, "future")] {
        assert_eq!(refusal_at::<P>(timestamp).reason(), reason);
    }
}

fn the_tolerance_can_be_set<P: Fixture>() {
    for seconds in [0, 10, 86_400] {
        let verifier = verifier::<P>().with_tolerance(Duration::from_secs(seconds as u64));
        let accepted = [-seconds - 1, -seconds, seconds, seconds + 1]
            .map(|offset| outcome(&verifier, SECRET, NOW + offset).is_ok());
        assert_eq!(accepted, [false, true, true, false], "{seconds} s");
    }
    assert_eq!(outcome(&verifier::<P>().with_tolerance(Duration::MAX), SECRET, 0), Ok(()));
}

fn the_clock_is_asked_each_time<P: Fixture>() {
    let now = Arc::new(AtomicI64::new(NOW + 300));
    let read = Arc::clone(&now);
    let verifier =
        verifier::<P>().with_clock(Clock::new(move || instant(read.load(Ordering::SeqCst))));
    let headers = sign::<P>(SECRET, NOW, P::BODY);

    let delivery = verifier.authenticate(&headers, P::BODY.as_bytes()).unwrap();
    assert_eq!(delivery.signed_at(), instant(NOW));
    now.fetch_add(1, Ordering::SeqCst);
    assert_eq!(outcome(&verifier, SECRET, NOW).unwrap_err().reason(), "stale");
}

fn the_default_clock_is_the_systems<P: Fixture>() {
    let (verifier, now) = (Verifier::<P>::new(SECRET).unwrap(), Timestamp::now().as_second());
    assert_eq!(outcome(&verifier, SECRET, now), Ok(()));
    assert_eq!(outcome(&verifier, SECRET, now - 3600).unwrap_err().reason(), "stale");
}
