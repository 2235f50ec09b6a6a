//! How long an event takes from reaching the receiver to its handler's start.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use novex::{Inbox, Job, Novex, Receiver, Verifier, Worker};
use testkit::{Fixture, novex::SECRET};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{
    database::{Database, Engine},
    events::paid_charges,
    fill, table,
    workers::run_during,
};

/// How long an event is waited for.
const PATIENCE: Duration = Duration::from_secs(10);
/// What a handler takes, so that a backlog outlasts the measurement however fast the inbox is.
const HANDLING: Duration = Duration::from_millis(10);

pub async fn idle(engine: Engine) -> Result<()> {
    let waits = waits(engine, 0, 41).await?.context("an idle inbox left an event waiting")?;
    let work = format!("{engine:?}, from receipt to handler in an idle inbox");
    table::alone(&work, waits[waits.len() / 2], Some(Duration::from_millis(10)));
    table::alone(&format!("{engine:?}, the slowest of them"), waits[waits.len() - 1], None);
    Ok(())
}

pub async fn behind_backlog(engine: Engine) -> Result<()> {
    let work = format!("{engine:?}, the longest wait behind another source's 100,000 events");
    let limit = Duration::from_secs(2);
    match waits(engine, 100_000, 9).await? {
        Some(waits) => table::alone(&work, waits[waits.len() - 1], Some(limit)),
        None => table::gave_up(&work, PATIENCE, limit),
    }
    Ok(())
}

/// The sorted waits of `samples` events, sent one at a time while another source has a `backlog`.
/// `None` if one of them outlasted [`PATIENCE`].
async fn waits(engine: Engine, backlog: usize, samples: usize) -> Result<Option<Vec<Duration>>> {
    const SOURCE: &str = "quiet-seller";
    let database = Database::new(engine).await?;
    let inbox = Inbox::open(&database.url).await?;
    fill::inbox(&database.url, paid_charges(backlog), fill::State::New, 1).await?;

    let (report, mut starts) = mpsc::unbounded_channel();
    let worker = Worker::new(&inbox).handle(move |job: Job| {
        if job.source == SOURCE {
            _ = report.send(Instant::now());
        }
        async {
            sleep(HANDLING).await;
            Ok(())
        }
    });
    let receiver = Receiver::new(Verifier::new(SECRET)?, &inbox).with_source(SOURCE);
    let sample = async {
        let mut waits = Vec::new();
        for _ in 0..samples {
            // Uneven, so as not to keep step with the worker's polls.
            sleep(Duration::from_millis(fastrand::u64(50..200))).await;
            let delivery = Fixture::<Novex>::paid().signed(SECRET);
            let received = Instant::now();
            let reply = receiver.receive(&delivery.headers, delivery.body.as_ref()).await;
            ensure!(reply.status().is_success(), "a delivery was not acknowledged: {reply}");
            let Ok(started) = timeout(PATIENCE, starts.recv()).await else { return Ok(None) };
            waits.push(started.context("the worker has stopped")? - received);
        }
        waits.sort();
        Ok(Some(waits))
    };
    let waits = run_during([worker], sample).await?;
    database.remove().await?;
    Ok(waits)
}
