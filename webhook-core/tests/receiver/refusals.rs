//! What a refusal says, to its sender and in the log.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use testkit::{Fixture, Flaw, Profile};
use webhook_core::{inbox::Inbox, receiver::Receiver, signature::Verifier};

use crate::log;

async fn receiver<P: Profile>() -> Receiver<P> {
    Receiver::new(Verifier::new(P::SECRET).unwrap(), &Inbox::temporary().await.unwrap())
}

#[derive(Default)]
struct Mismatches(Arc<AtomicU64>);

impl Recorder for Mismatches {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        match key.labels().any(|label| label.value() == "mismatch") {
            true => Counter::from_arc(self.0.clone()),
            false => Counter::noop(),
        }
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[tokio::test]
async fn a_flood_gives_a_few_lines_with_counts_and_the_source() {
    log::capture();
    let mismatches = Mismatches::default();
    let _recorder = metrics::set_default_local_recorder(&mismatches);
    let receiver = receiver::<novex::Novex>().await;
    let refuse = async |source, flaw, times| {
        let (receiver, forged) = (
            receiver.clone().with_source(source),
            testkit::novex::charge_paid().broken(testkit::novex::SECRET, flaw),
        );
        for _ in 0..times {
            let reply = receiver.receive(&forged.headers, forged.body.as_bytes()).await;
            assert!(reply.status().is_client_error());
        }
    };
    let counts = |source| -> Vec<u64> {
        let count = |line: &String| line.split_once("count=")?.1.split(' ').next()?.parse().ok();
        log::lines_with(source).iter().map(|line| count(line).expect(line)).collect()
    };

    tokio::time::pause();
    refuse("flooded", Flaw::WrongSecret, 1234).await;
    assert_eq!(counts("flooded"), [1, 9, 90, 900]);
    assert_eq!(mismatches.0.load(Ordering::Relaxed), 1234);

    // The flood hides neither another reason nor another source.
    refuse("flooded", Flaw::Stale, 1).await;
    refuse("second\nseller", Flaw::WrongSecret, 1).await;
    assert_eq!((counts("reason=\"stale\""), counts(r"second\nseller")), (vec![1], vec![1]));

    tokio::time::advance(Duration::from_secs(60)).await;
    refuse("flooded", Flaw::WrongSecret, 1).await;
    assert_eq!(counts("flooded").last(), Some(&235));
}

#[tokio::test]
async fn a_compressed_or_empty_body_is_named_and_the_secret_is_not_blamed() {
    async fn check<P: Profile>() {
        const GZIP: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab\xae\x05\0\x43\xbf\xa6\xa3\x02\0\0\0";
        let (receiver, signed) = (receiver::<P>().await, Fixture::<P>::paid().signed(P::SECRET));
        let mut labelled = signed.headers.clone();
        labelled.insert("content-encoding", "br".parse().unwrap());
        for (headers, body, cause) in [
            (&signed.headers, GZIP, "compressed"),
            (&labelled, b"\x8b\0\x80{}\x03", "compressed"),
            (&labelled, &[0x8b; 20_000], "compressed"),
            (&signed.headers, b"", "empty"),
        ] {
            let reply = receiver.receive(headers, body).await;
            let text = reply.to_string();
            assert!(text.contains(cause) && !text.contains("secret"), "{}: {text}", P::NAME);
            assert_eq!(reply.status(), 401);
        }
        // A proxy that decompressed the body may have left the header.
        assert_eq!(receiver.receive(&labelled, signed.body.as_bytes()).await.status(), 200);
    }
    check::<nexiuz::Nexiuz>().await;
    check::<fluxis::Fluxis>().await;
    check::<novex::Novex>().await;
}
