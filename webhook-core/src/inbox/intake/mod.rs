//! Commits arriving events. Those that arrive during one commit share the next.

mod batches;
mod writer;

use std::sync::Arc;

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch},
    task::JoinError,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use self::writer::Writer;
use super::{Arrival, InboxError, Stored, store::Store};

const MAX_QUEUED_BYTES: usize = 64 * 1024 * 1024;
/// What a queued event costs besides its body.
const ROW_OVERHEAD_BYTES: usize = 1024;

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
    ) -> (Self, impl Future<Output = Result<(), JoinError>>) {
        let (queue, queued) = mpsc::unbounded_channel();
        let writer = Writer { store, has_work, closing: closing.clone() };
        let room = Arc::new(Semaphore::new(MAX_QUEUED_BYTES));
        (Self { queue, room, closing }, commit_all(writer, queued))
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

/// Works until the inbox closes, and all that was queued is written and answered.
async fn commit_all(
    writer: Writer,
    arriving: mpsc::UnboundedReceiver<Queued>,
) -> Result<(), JoinError> {
    let (set_apart, stragglers) = mpsc::unbounded_channel();
    let (to_answer, committed) = mpsc::unbounded_channel();
    // A task of its own, so that the next batch is not kept waiting while deliveries wake.
    let answers = tokio::spawn(writer::answer_all(committed, set_apart.clone()));
    let batches = batches::write_all(&writer, arriving, writer::Onward { to_answer, set_apart });
    tokio::join!(batches, writer.write_stragglers(stragglers));
    answers.await
}
