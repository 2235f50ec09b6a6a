//! What reaches `metrics` and `tracing`, and what must not.

use std::sync::Arc;

use metrics::{
    Counter, CounterFn, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit,
};
use testkit::{
    Flaw,
    novex::{SECRET, charge_paid},
};

use crate::support::{Db, Seen};

struct Count(Seen, String);

impl CounterFn for Count {
    fn increment(&self, _: u64) {
        self.0.note(&self.1);
    }

    fn absolute(&self, _: u64) {}
}

impl Recorder for Seen {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        let labels: Vec<_> = key.labels().map(metrics::Label::value).collect();
        Counter::from_arc(Arc::new(Count(
            self.clone(),
            format!("{} {}", key.name(), labels.join(" ")),
        )))
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

impl std::io::Write for Seen {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.note(String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn outcomes_are_counted_and_logged_without_personal_data() {
    let (counts, log) = (Seen::default(), Seen::default());
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(move || writer.clone())
        .finish();
    // Global, because a thread's own subscriber races with other tests over which events are enabled.
    tracing::subscriber::set_global_default(subscriber).unwrap();
    let _recorder = metrics::set_default_local_recorder(&counts);

    let (db, event) = (Db::sqlite().await, charge_paid().set("id", "evt_logged"));
    db.deliver(&event).await;
    db.deliver(&event).await;
    let forged = event.broken(SECRET, Flaw::WrongSecret);
    assert_eq!(
        db.receiver::<novex::Novex>()
            .with_source("logged")
            .receive(&forged.headers, forged.body.as_bytes())
            .await
            .status(),
        401
    );
    let leaky = async |job: novex::Job| Err(job.event.json().as_str().into());
    db.worker().max_attempts(2).handle(leaky).run_until_settled().await.unwrap();

    let deliveries = ["stored", "duplicate", "mismatch"]
        .map(|outcome| format!("webhook_deliveries_total novex {outcome}"));
    let jobs = ["retry", "dead"].map(|outcome| format!("webhook_jobs_total novex {outcome}"));
    assert_eq!(counts.all(), [&deliveries[..], &jobs].concat());
    let log = log.all().concat();
    assert!(
        log.contains("mismatch")
            && log.lines().any(|line| line.contains("evt_logged") && line.contains("is dead"))
    );
    assert!(!log.contains("cliente@example.com") && !log.contains(SECRET));
}
