//! What reaches `metrics` and `tracing`, and what must not.

use std::sync::Arc;

use metrics::{
    Counter, CounterFn, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit,
};
use testkit::{
    Flaw,
    novex::{SECRET, charge_paid},
};

use crate::support::{Db, Log, SECOND, Seen, until, within};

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

#[tokio::test]
async fn outcomes_are_counted_and_logged_without_personal_data() {
    let (counts, log) = (Seen::default(), Log::capture());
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
    let log = log.text();
    assert!(
        log.contains("mismatch")
            && log.lines().any(|line| line.contains("evt_logged") && line.contains("is dead"))
    );
    assert!(!log.contains("cliente@example.com") && !log.contains(SECRET));
}

#[tokio::test]
async fn an_outcome_is_counted_only_once_it_is_recorded() {
    let counts = Seen::default();
    let _recorder = metrics::set_default_local_recorder(&counts);
    let done = || counts.all().iter().filter(|it| *it == "webhook_jobs_total novex done").count();
    let (db, seen) = (Db::sqlite().await, Seen::default());
    db.deliver(&charge_paid()).await;
    db.refuse("UPDATE ON webhook_inbox", "NEW.state = 'done'").await;
    let worker = db.noting(&seen, |_: &novex::Job| Ok(())).lease(2 * SECOND);
    tokio::spawn(worker.run());
    seen.until_count(1).await;
    tokio::time::sleep(SECOND / 4).await;
    assert_eq!(done(), 0);

    db.stop_refusing().await;
    within(30 * SECOND, "it is counted", until(async || done() > 0)).await;
    assert_eq!((done(), db.states().await), (1, vec![novex::inbox::State::Done]));
}
