//! Gauges, and what strangers' requests cost the database.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use futures_util::{StreamExt, stream};
use novex::{
    Novex,
    metrics::{self, Counter, Gauge, Histogram, Key, KeyName, Metadata, SharedString, Unit},
};
use testkit::{Fixture, Flaw};
use webhook_core::inbox::{HandlerError, Payment};

use crate::{
    shop::{Shop, URL, assert_delivered, post},
    support::{Db, HOUR, SECOND, until, within},
};

/// Each series, by its name and its labels' values.
#[derive(Default)]
struct Series(Mutex<HashMap<String, Arc<AtomicU64>>>);

impl Series {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let parts = [key.name()].into_iter().chain(key.labels().map(metrics::Label::value));
        Arc::clone(self.0.lock().unwrap().entry(Vec::from_iter(parts).join(" ")).or_default())
    }

    fn counter(&self, name: &str) -> Option<u64> {
        Some(self.0.lock().unwrap().get(name)?.load(Ordering::Relaxed))
    }

    fn gauge(&self, name: &str) -> Option<f64> {
        self.counter(name).map(f64::from_bits)
    }
}

impl metrics::Recorder for Series {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[tokio::test]
async fn a_run_exports_gauges_that_fall_again() {
    let (series, db) = (Series::default(), Db::sqlite().await);
    let _recorder = metrics::set_default_local_recorder(&series);
    let shop = Shop::<Novex>::on(&db).await;
    let webhooks = shop.live().await;
    shop.pay().await;
    let worker = webhooks.worker().on_payment(async |_: Payment| Err(HandlerError::give_up("no")));
    worker.run_until_idle().await.unwrap();
    let names = ["webhook_inbox_events novex dead", "webhook_problems dead_events"];
    let exported = until(async || names.map(|name| series.gauge(name)) == [Some(1.0); 2]);
    within(60 * SECOND, "gauges", webhooks.run_until(worker, exported)).await.unwrap();

    db.inbox.replay(db.entry().await.id).await.unwrap();
    db.run("UPDATE webhook_inbox SET received_at = received_at - 3600000").await;
    db.inbox.export_gauges().await.unwrap();
    assert_eq!(names.map(|name| series.gauge(name)), [Some(0.0); 2]);
    assert_eq!(series.gauge("webhook_inbox_events novex waiting"), Some(1.0));
    let oldest = series.gauge("webhook_inbox_oldest_waiting_seconds novex").unwrap();
    assert!(oldest >= HOUR.as_secs_f64());
}

#[tokio::test]
async fn unknown_sources_and_forgeries_do_not_flood_the_database() {
    let (series, db) = (Series::default(), Db::sqlite().await);
    let _recorder = metrics::set_default_local_recorder(&series);
    let shop = Shop::<Novex>::on(&db).await;
    let (webhooks, endpoint) = (shop.live().await, shop.endpoint());
    let reads = || series.counter("webhook_source_reads_total").unwrap();
    let (started, reads_before) = (Instant::now(), reads());

    let forged = Fixture::<Novex>::paid().broken(&endpoint.secret, Flaw::WrongSecret);
    let stranger = async |number: u64| {
        let nowhere = format!("{URL}/novex/{number:016x}/00000000");
        assert_eq!(post(&webhooks, &nowhere, &forged).await, 404);
        assert_eq!(post(&webhooks, &endpoint.url, &forged).await, 401);
    };
    let strangers = stream::iter(0..2000).for_each_concurrent(200, stranger);
    assert_delivered(&tokio::join!(strangers, shop.pay()).1, 1);

    let allowed = started.elapsed().as_millis() as u64 / 50 + 2;
    assert!(reads() - reads_before <= allowed, "{} reads", reads() - reads_before);
    webhooks.health().await.unwrap();
    assert_eq!([db.count("webhook_inbox").await, db.count("webhook_refusals").await], [1, 1]);
}
