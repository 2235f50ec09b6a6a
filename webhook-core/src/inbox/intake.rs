//! Commits arriving events. Those that arrive during one commit share the next.
//!
//! A provider may never send an event again, so a write keeps trying, on fresh connections, even
//! after its delivery's deadline. A batch that may have failed for one row's sake is split up, and
//! its rows go on beside the batches that follow.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{Arrival, InboxError, Stored, error::Cause, store::Store};

const MAX_QUEUED_BYTES: usize = 64 * 1024 * 1024;
/// What a queued event costs besides its body.
const ROW_OVERHEAD_BYTES: usize = 1024;
const MAX_BATCH_ROWS: usize = 128;
const MAX_BATCH_BYTES: usize = 4 * 1024 * 1024;
/// How many rows of split batches are tried at once, each on a connection.
const STRAGGLERS_AT_ONCE: usize = 2;

/// Short enough for two more tries within the tightest deadline.
const FIRST_PATIENCE: Duration = Duration::from_millis(400);
const MAX_PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(50);
const KEEP_TRYING: Duration = Duration::from_secs(60);
/// Once the inbox is closing, a write is given up when no delivery can still be waiting for it.
const KEEP_TRYING_WHILE_CLOSING: Duration = Duration::from_secs(10);

pub(super) struct Intake {
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    closing: CancellationToken,
}

struct Queued {
    arrival: Arrival,
    since: Instant,
    answer: oneshot::Sender<Result<Stored, InboxError>>,
    _room: OwnedSemaphorePermit,
}

impl Intake {
    /// Also gives the work of committing, which ends when all is written and no more can come.
    pub(super) fn new(
        store: Arc<Store>,
        has_work: watch::Sender<()>,
        closing: CancellationToken,
    ) -> (Self, impl Future<Output = ()>) {
        let (queue, queued) = mpsc::unbounded_channel();
        let writer = Writer { store, has_work, closing: closing.clone() };
        let room = Arc::new(Semaphore::new(MAX_QUEUED_BYTES));
        (Self { queue, room, closing }, writer.run(queued))
    }

    pub(super) async fn commit(&self, arrival: Arrival) -> Result<Stored, InboxError> {
        let size = (arrival.event.body.len() + ROW_OVERHEAD_BYTES).min(MAX_QUEUED_BYTES) as u32;
        let room = Arc::clone(&self.room).try_acquire_many_owned(size);
        let _room = room.map_err(|_| InboxError::Overloaded)?;
        let (answer, answered) = oneshot::channel();
        if self.closing.is_cancelled() {
            return Err(InboxError::Closed);
        }
        // If the task has ended, this drops `answer`.
        _ = self.queue.send(Queued { arrival, since: Instant::now(), answer, _room });
        answered.await.unwrap_or(Err(InboxError::TaskEnded))
    }
}

struct Writer {
    store: Arc<Store>,
    has_work: watch::Sender<()>,
    closing: CancellationToken,
}

impl Writer {
    async fn run(self, queued: mpsc::UnboundedReceiver<Queued>) {
        let (set_apart, stragglers) = mpsc::unbounded_channel();
        let queue = Mutex::new(Queue { arriving: queued, waiting: VecDeque::new() });
        let batches = async {
            // While one batch waits for the disk, a database with several writers can take the next.
            let writers = if self.store.has_one_writer() { 1 } else { 2 };
            join_all((0..writers).map(|_| self.write_batches(&queue, &set_apart))).await;
            drop(set_apart);
        };
        tokio::join!(batches, self.write_stragglers(stragglers));
    }

    async fn write_batches(&self, queue: &Mutex<Queue>, set_apart: &mpsc::UnboundedSender<Queued>) {
        let (mut again, mut patience) = (Vec::new(), FIRST_PATIENCE);
        loop {
            let mut batch = std::mem::take(&mut again);
            if batch.is_empty() {
                batch = queue.lock().await.next_batch(&self.closing).await;
            }
            if batch.is_empty() {
                return;
            }
            let started = Instant::now();
            match self.write(batch, patience).await {
                Ok(twins) => {
                    twins.into_iter().for_each(|twin| _ = set_apart.send(twin));
                    // A database that is always slow must not have each first try abandoned.
                    patience = (2 * started.elapsed()).clamp(FIRST_PATIENCE, MAX_PATIENCE);
                }
                Err((error, batch)) if matches!(error.cause(), Cause::Contention | Cause::Data) => {
                    batch.into_iter().for_each(|row| _ = set_apart.send(row));
                }
                Err((error, batch)) => {
                    again.extend(
                        batch.into_iter().filter_map(|row| self.keep_or_refuse(row, &error)),
                    );
                    patience = more_patience(patience, started);
                    sleep(PAUSE).await;
                }
            }
        }
    }

    async fn write_stragglers(&self, mut stragglers: mpsc::UnboundedReceiver<Queued>) {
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
            let next = match self.write(vec![row], patience).await {
                Ok(mut twins) => match twins.pop() {
                    Some(twin) => self.tell_from_its_twin(twin, patience).await,
                    None => return,
                },
                Err((error, mut batch)) => {
                    batch.pop().and_then(|row| self.keep_or_refuse(row, &error))
                }
            };
            drop(connection);
            let Some(next) = next else { return };
            (row, patience) = (next, more_patience(patience, started));
            sleep(PAUSE).await;
        }
    }

    /// Answers each row that is stored, and gives back those that have only a digest for a key and
    /// met their twin.
    async fn write(
        &self,
        batch: Vec<Queued>,
        patience: Duration,
    ) -> Result<Vec<Queued>, (InboxError, Vec<Queued>)> {
        let started = Instant::now();
        let events: Vec<_> = batch.iter().map(|row| &row.arrival.event).collect();
        let are_new = match self.store.insert(&events, patience).await {
            Ok(are_new) => are_new,
            Err(error) => return Err((error, batch)),
        };
        metrics::histogram!("webhook_inbox_commit_seconds").record(started.elapsed());
        metrics::histogram!("webhook_inbox_commit_rows").record(batch.len() as f64);
        self.has_work.send_replace(());
        let mut twins = Vec::new();
        for (row, is_new) in batch.into_iter().zip(are_new) {
            if !is_new && row.arrival.key_is_digest {
                twins.push(row);
            } else {
                _ = row.answer.send(Ok(row.arrival.stored(is_new)));
            }
        }
        Ok(twins)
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

struct Queue {
    arriving: mpsc::UnboundedReceiver<Queued>,
    waiting: VecDeque<Queued>,
}

impl Queue {
    /// Empty once no more can come.
    async fn next_batch(&mut self, closing: &CancellationToken) -> Vec<Queued> {
        let Self { arriving, waiting } = self;
        if waiting.is_empty() {
            waiting.extend(closing.run_until_cancelled(arriving.recv()).await.flatten());
        }
        if closing.is_cancelled() {
            arriving.close();
        }
        waiting.extend(std::iter::from_fn(|| arriving.try_recv().ok()));
        let mut bytes = 0;
        let fitting = waiting.iter().take(MAX_BATCH_ROWS).take_while(|row| {
            bytes += row.arrival.event.body.len();
            bytes <= MAX_BATCH_BYTES
        });
        let count = fitting.count().max(1).min(waiting.len());
        waiting.drain(..count).collect()
    }
}

/// Doubles `patience` if the try that began at `started` used it up.
fn more_patience(patience: Duration, started: Instant) -> Duration {
    if started.elapsed() >= patience { (2 * patience).min(MAX_PATIENCE) } else { patience }
}
