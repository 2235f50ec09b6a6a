//! The transaction that a handler may ask for, in which its event is also marked done.

use std::{
    any::Any,
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, SetOnce};

use super::claim::Lease;
use crate::{
    Stage,
    inbox::{
        InboxError,
        link::within,
        query::Query,
        store::{HandlerTransaction, Store},
    },
};

/// How long the worker waits for the database to mark an event done, and to commit.
const ENDING_TIMEOUT: Duration = Duration::from_secs(10);
/// A rollback queues behind any statement that the handler left running, and goes on without us.
const ROLLBACK_WAIT: Duration = Duration::from_secs(1);
const TAKEN_OVER: InboxError =
    InboxError::NoTransaction("the lease ran out, and the event is another worker's now");

/// A job's open transaction. Run queries on it with `.execute(&mut *transaction)`.
///
/// The worker commits it or rolls it back; dropping this only hands it back.
pub struct Transaction<'job, C>(MappedMutexGuard<'job, C>);

impl<C> Deref for Transaction<'_, C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.0
    }
}

impl<C> DerefMut for Transaction<'_, C> {
    fn deref_mut(&mut self) -> &mut C {
        &mut self.0
    }
}

impl<C> fmt::Debug for Transaction<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

enum Stand {
    NotAsked,
    Open(Box<dyn HandlerTransaction>),
    Ended,
}

/// Shared by a job and its worker.
pub(super) struct Slot {
    store: Arc<dyn Store>,
    lease: Lease,
    stage: Option<Stage>,
    stand: Mutex<Stand>,
    handler_timeout: Duration,
    blocks_writers: SetOnce<()>,
}

impl Slot {
    pub(super) fn new(
        store: Arc<dyn Store>,
        lease: Lease,
        stage: Option<Stage>,
        handler_timeout: Duration,
    ) -> Self {
        Self {
            store,
            lease,
            stage,
            stand: Mutex::new(Stand::NotAsked),
            handler_timeout,
            blocks_writers: SetOnce::new(),
        }
    }

    pub(super) async fn lend<C: Any>(&self) -> Result<Transaction<'_, C>, InboxError> {
        let mut stand = self.stand.try_lock().map_err(|_| {
            InboxError::NoTransaction("it is in use: drop the first handle before asking again")
        })?;
        if matches!(*stand, Stand::NotAsked) {
            let mut transaction = self.store.begin_for_handler(self.handler_timeout).await?;
            if self.store.dialect().has_one_writer {
                // Writing first takes the lock, so the handler's reads cannot go stale under it.
                self.mark_done(&mut *transaction).await?;
                let _ = self.blocks_writers.set(());
            }
            *stand = Stand::Open(transaction);
        }
        let connection = MutexGuard::try_map(stand, |stand| match stand {
            Stand::Open(transaction) => (transaction.session() as &mut dyn Any).downcast_mut(),
            Stand::NotAsked | Stand::Ended => None,
        });
        connection.map(Transaction).map_err(|stand| match *stand {
            Stand::Ended => InboxError::NoTransaction("the handler has ended"),
            _ => InboxError::NoTransaction("the inbox is on the other kind of database"),
        })
    }

    pub(super) fn blocks_writers(&self) -> bool {
        self.blocks_writers.initialized()
    }

    /// Completes when the transaction has kept all other writers waiting for `limit`.
    pub(super) async fn has_blocked_writers_for(&self, limit: Duration) {
        self.blocks_writers.wait().await;
        tokio::time::sleep(limit).await;
    }

    /// Commits the handler's writes with the mark that its event is done, if it asked for that.
    pub(super) async fn commit(&self) -> Result<(), InboxError> {
        let Some(mut transaction) = self.take_back()? else { return Ok(()) };
        if !self.store.dialect().has_one_writer {
            // Writing last leaves the row free for lease renewals while the handler runs.
            self.mark_done(&mut *transaction).await?;
        }
        within(ENDING_TIMEOUT, transaction.commit()).await
    }

    pub(super) async fn roll_back(&self) {
        match self.take_back() {
            // If this fails, dropping the transaction has ended it or soon will.
            Ok(Some(transaction)) => _ = within(ROLLBACK_WAIT, transaction.roll_back()).await,
            Ok(None) => {}
            Err(_) => tracing::error!(
                "the handler moved its job to another task, where its transaction stays open"
            ),
        }
    }

    fn take_back(&self) -> Result<Option<Box<dyn HandlerTransaction>>, InboxError> {
        let mut stand = self
            .stand
            .try_lock()
            .map_err(|_| InboxError::NoTransaction("it was kept after the handler ended"))?;
        match std::mem::replace(&mut *stand, Stand::Ended) {
            Stand::Open(transaction) => Ok(Some(transaction)),
            Stand::NotAsked | Stand::Ended => Ok(None),
        }
    }

    /// The token is the fence: a worker whose lease was taken over changes no row, and so cannot
    /// commit. The lease stays, so that the resource's next event is woken even after a crash.
    async fn mark_done(&self, transaction: &mut dyn HandlerTransaction) -> Result<(), InboxError> {
        const MARK_DONE: &str = "
            UPDATE webhook_inbox SET state = 'done', finished_at = {now}, stage = ?, stage_rank = ?
            WHERE id = ? AND token = ? AND state = 'running' RETURNING id{expect_commit}";
        let query = Query::new(MARK_DONE)
            .bind(self.stage.map(Stage::name))
            .bind(self.stage.map(Stage::rank));
        let query = query.bind(self.lease.id).bind(self.lease.token);
        let marked = within(ENDING_TIMEOUT, transaction.session().fetch(&query)).await?;
        if marked.is_empty() { Err(TAKEN_OVER) } else { Ok(()) }
    }
}
