//! `graphile_worker`, set up for speed.
//!
//! Its handler's write commits apart from the job's completion, so it runs at least once.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, Worker, WorkerContext,
    WorkerOptions,
};
use novex::Novex;
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use webhook_core::Provider;

use super::{
    countdown::Countdown,
    effect::{Effect, WRITE},
};
use crate::{database::Connection, events::Event, workers::CONCURRENCY};

#[derive(Clone, Copy, PartialEq)]
pub enum Queues {
    /// Keeps each payment's events in order, as the inbox does.
    PerPayment,
    None,
}

#[derive(Clone, Deserialize, Serialize)]
struct Webhook {
    body: String,
}

impl Webhook {
    async fn handle(self, context: WorkerContext) -> Result<()> {
        let (effect, countdown) = context.get_ext::<(Effect, Countdown)>().expect("it was added");
        let event = Novex::parse(&self.body)?;
        if *effect == Effect::Row {
            sqlx::query(WRITE).bind(event.id().as_str()).execute(context.pg_pool()).await?;
        }
        countdown.tick();
        Ok(())
    }
}

impl TaskHandler for Webhook {
    const IDENTIFIER: &'static str = "webhook";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        self.handle(context).await
    }
}

pub async fn drain(
    url: &str,
    events: &[Event],
    effect: Effect,
    queues: Queues,
) -> Result<Duration> {
    let countdown = Countdown::new(events.len());
    // Planned afresh, a batch of completions is joined to the locked queues in quadratic time.
    let options =
        url.parse::<PgConnectOptions>()?.options([("plan_cache_mode", "force_generic_plan")]);
    // Fetches and completions wait for no handler's connection, and nothing waits for a ping.
    let pool = PgPoolOptions::new().max_connections(CONCURRENCY as u32 + 4);
    let worker = WorkerOptions::default()
        .pg_pool(pool.test_before_acquire(false).connect_with(options).await?)
        .concurrency(CONCURRENCY)
        .local_queue(LocalQueueConfig::default().with_size(500))
        .complete_job_batch_delay(Duration::from_millis(5))
        .poll_interval(Duration::from_millis(10))
        .listen_os_shutdown_signals(false)
        .add_extension((effect, countdown.clone()))
        .define_job::<Webhook>()
        .init()
        .await?;
    enqueue(&worker, events, queues).await?;
    let mut connection = Connection::open(url).await?;
    connection.settle().await?;

    let started = Instant::now();
    let stop = async { countdown.finished().await.map(|()| worker.request_shutdown()) };
    tokio::try_join!(async { Ok(worker.run().await?) }, stop)?;
    let elapsed = started.elapsed();

    let left = connection.number("SELECT count(*) FROM graphile_worker.jobs").await?;
    ensure!(left == 0, "{left} jobs were not completed");
    worker.pg_pool().close().await;
    Ok(elapsed)
}

async fn enqueue(worker: &Worker, events: &[Event], queues: Queues) -> Result<()> {
    // Jobs run in order of `run_at`, which one call would otherwise make equal.
    let first = SystemTime::now() - Duration::from_secs(60);
    let spec = |(event, index): (&Event, u64)| JobSpec {
        queue_name: (queues == Queues::PerPayment).then(|| event.resource.clone()),
        run_at: Some((first + Duration::from_millis(index)).into()),
        ..JobSpec::default()
    };
    let specs: Vec<_> = events.iter().zip(0..).map(spec).collect();
    let payloads = events.iter().map(|event| Webhook { body: event.body.clone() });
    worker.create_utils().add_jobs(&payloads.zip(&specs).collect::<Vec<_>>()).await?;
    Ok(())
}
