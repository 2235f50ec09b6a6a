//! Runs workers for as long as a measurement needs them.

use anyhow::Result;
use novex::Worker;
use tokio::{sync::watch, task::JoinSet};

/// How many events a worker handles at a time, and so each of its rivals.
pub const CONCURRENCY: usize = 16;

/// Gives what `work` gives, once the workers have also recorded their outcomes and stopped.
pub async fn run_during<T>(
    workers: impl IntoIterator<Item = Worker>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let (stop, mut running) = (watch::Sender::new(()), JoinSet::new());
    for worker in workers {
        let mut stopped = stop.subscribe();
        running.spawn(
            worker.concurrency(CONCURRENCY).run_until(async move { _ = stopped.changed().await }),
        );
    }
    let result = work.await;
    drop(stop);
    while let Some(ending) = running.join_next().await {
        ending??;
    }
    result
}
