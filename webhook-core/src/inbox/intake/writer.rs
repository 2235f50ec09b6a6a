//! Writing rows, and answering their deliveries.
//!
//! A provider may never send an event again, so a write keeps trying, on fresh connections, even
//! after its delivery's deadline. A batch that may have failed for one row's sake is split up, and
//! its rows go on beside the batches that follow.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{Semaphore, mpsc, watch},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::Queued;
use crate::inbox::{
    Arrival, InboxError, Stored,
    error::Cause,
    store::{BRIEF, Store},
};

/// How many rows of split batches are tried at once, each on a connection.
const STRAGGLERS_AT_ONCE: usize = 2;

pub(super) const FIRST_PATIENCE: Duration = BRIEF;
const MAX_PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(50);
const KEEP_TRYING: Duration = Duration::from_secs(60);
/// Once the inbox is closing, a write is given up when no delivery can still be waiting for it.
const KEEP_TRYING_WHILE_CLOSING: Duration = Duration::from_secs(10);

pub(super) struct Writer {
    pub(super) store: Arc<Store>,
    pub(super) has_work: watch::Sender<()>,
    pub(super) closing: CancellationToken,
}

/// Where rows go from their batch.
pub(super) struct Onward {
    /// With whether each was new.
    pub(super) to_answer: mpsc::UnboundedSender<(Vec<Queued>, Vec<bool>)>,
    pub(super) set_apart: mpsc::UnboundedSender<Queued>,
}

impl Writer {
    /// Gives the patience for the next batch.
    pub(super) async fn write_batch(
        &self,
        mut batch: Vec<Queued>,
        mut patience: Duration,
        onward: &Onward,
    ) -> Duration {
        loop {
            let started = Instant::now();
            match self.write(&batch, patience).await {
                Ok(are_new) => _ = onward.to_answer.send((batch, are_new)),
                Err(error) if matches!(error.cause(), Cause::Contention | Cause::Data) => {
                    batch.into_iter().for_each(|row| _ = onward.set_apart.send(row));
                    return patience;
                }
                Err(error) => {
                    batch = batch
                        .into_iter()
                        .filter_map(|row| self.keep_or_refuse(row, &error))
                        .collect();
                    if !batch.is_empty() {
                        patience = more_patience(patience, started);
                        sleep(PAUSE).await;
                        continue;
                    }
                }
            }
            // A database that is always slow must not have each first try abandoned.
            return (2 * started.elapsed()).clamp(FIRST_PATIENCE, MAX_PATIENCE);
        }
    }

    pub(super) async fn write_stragglers(&self, mut stragglers: mpsc::UnboundedReceiver<Queued>) {
        let (connections, mut writes) =
            (Semaphore::new(STRAGGLERS_AT_ONCE), FuturesUnordered::new());
        loop {
            tokio::select! {
                Some(row) = stragglers.recv() => writes.push(self.write_alone(row, &connections)),
                Some(()) = writes.next() => {}
                else => return,
            }
        }
    }

    async fn write_alone(&self, mut row: Queued, connections: &Semaphore) {
        let mut patience = FIRST_PATIENCE;
        loop {
            let connection = connections.acquire().await;
            let started = Instant::now();
            let next = match self.write(std::slice::from_ref(&row), patience).await {
                Ok(are_new) => match answer(vec![row], are_new).pop() {
                    Some(twin) => self.tell_from_its_twin(twin, patience).await,
                    None => return,
                },
                Err(error) => self.keep_or_refuse(row, &error),
            };
            drop(connection);
            let Some(next) = next else { return };
            (row, patience) = (next, more_patience(patience, started));
            sleep(PAUSE).await;
        }
    }

    /// Says of each row whether it was new.
    async fn write(&self, batch: &[Queued], patience: Duration) -> Result<Vec<bool>, InboxError> {
        let started = Instant::now();
        let events: Vec<_> = batch.iter().map(|row| &row.arrival.event).collect();
        let are_new = self.store.insert(&events, patience).await?;
        metrics::histogram!("webhook_inbox_commit_seconds").record(started.elapsed());
        metrics::histogram!("webhook_inbox_commit_rows").record(batch.len() as f64);
        self.has_work.send_replace(());
        Ok(are_new)
    }

    /// Gives the row back if it has yet to be stored.
    async fn tell_from_its_twin(&self, mut row: Queued, patience: Duration) -> Option<Queued> {
        match self.store.has_same_delivery(&row.arrival.event, patience).await {
            Ok(true) => _ = row.answer.send(Ok(Stored::Duplicate)),
            Ok(false) => {
                row.arrival.hold_as_possible_duplicate();
                return Some(row);
            }
            Err(error) => return self.keep_or_refuse(row, &error),
        }
        None
    }

    /// Gives the row back if it is worth another try.
    fn keep_or_refuse(&self, row: Queued, error: &InboxError) -> Option<Queued> {
        let may_heal =
            matches!(error.cause(), Cause::Connection | Cause::Database | Cause::Contention);
        let limit =
            if self.closing.is_cancelled() { KEEP_TRYING_WHILE_CLOSING } else { KEEP_TRYING };
        if may_heal && row.since.elapsed() < limit {
            return Some(row);
        }
        let Queued { arrival: Arrival { event, .. }, answer, .. } = row;
        tracing::error!(
            provider = event.provider, source = ?event.source, key = ?event.key, %error,
            "an authentic event could not be stored"
        );
        _ = answer.send(Err(error.clone()));
        None
    }
}

pub(super) async fn answer_all(
    mut committed: mpsc::UnboundedReceiver<(Vec<Queued>, Vec<bool>)>,
    set_apart: mpsc::UnboundedSender<Queued>,
) {
    while let Some((batch, are_new)) = committed.recv().await {
        answer(batch, are_new).into_iter().for_each(|twin| _ = set_apart.send(twin));
    }
}

/// Answers each row, and gives back instead those that have only a digest for a key and met their twin.
fn answer(batch: Vec<Queued>, are_new: Vec<bool>) -> Vec<Queued> {
    let mut twins = Vec::new();
    for (row, is_new) in batch.into_iter().zip(are_new) {
        if !is_new && row.arrival.key_is_digest {
            twins.push(row);
        } else {
            _ = row.answer.send(Ok(row.arrival.stored(is_new)));
        }
    }
    twins
}

/// Doubles `patience` if the try that began at `started` used it up.
fn more_patience(patience: Duration, started: Instant) -> Duration {
    if started.elapsed() >= patience { (2 * patience).min(MAX_PATIENCE) } else { patience }
}
