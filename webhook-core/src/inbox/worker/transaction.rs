//! The transaction that a handler may ask for, in which its event is also marked done.

use std::{
    any::Any,
    fmt,
    ops::{Deref, DerefMut},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::future::BoxFuture;
use tokio::{
    sync::{MappedMutexGuard, Mutex, MutexGuard, oneshot},
    task,
};

use crate::inbox::{
    InboxError,
    store::{HandlerTerms, HandlerTransaction, Store, TransactionFailure},
};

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

/// Completes when the transaction's connection has probably stopped answering.
pub(super) type WentSilent = BoxFuture<'static, ()>;

enum Phase {
    NotAsked(oneshot::Sender<WentSilent>),
    /// It was asked for and has not begun: the database failed, or the handler stopped waiting.
    Unavailable(InboxError),
    Open(Box<dyn HandlerTransaction>),
    Ended,
}

/// Shared by a job and its worker.
pub(super) struct JobTransaction {
    store: Arc<Store>,
    terms: HandlerTerms,
    phase: Mutex<Phase>,
    has_begun: AtomicBool,
    /// The only one that the worker can cancel, and so take the transaction back from.
    handlers_task: Option<task::Id>,
}

impl JobTransaction {
    /// The receiver learns when the transaction begins.
    pub(super) fn new(
        store: Arc<Store>,
        terms: HandlerTerms,
    ) -> (Arc<Self>, oneshot::Receiver<WentSilent>) {
        let (begins, begun) = oneshot::channel();
        let phase = Mutex::new(Phase::NotAsked(begins));
        let (has_begun, handlers_task) = (AtomicBool::new(false), task::try_id());
        (Arc::new(Self { store, terms, phase, has_begun, handlers_task }), begun)
    }

    pub(super) async fn lend<C: Any>(&self) -> Result<Transaction<'_, C>, InboxError> {
        if task::try_id() != self.handlers_task {
            return Err(InboxError::NoTransaction(
                "another task cannot have it: ask for it in the handler itself",
            ));
        }
        let mut phase = self.phase.try_lock().map_err(|_| {
            InboxError::NoTransaction("it is in use: drop the first handle before asking again")
        })?;
        *phase = match std::mem::replace(&mut *phase, Phase::Unavailable(InboxError::TimedOut)) {
            Phase::NotAsked(begins) => match self.store.begin_for_handler(self.terms).await {
                Ok(transaction) => {
                    self.has_begun.store(true, Ordering::Relaxed);
                    _ = begins.send(transaction.went_silent());
                    Phase::Open(transaction)
                }
                Err(error) => Phase::Unavailable(error),
            },
            asked_before => asked_before,
        };
        let connection = MutexGuard::try_map(phase, |phase| match phase {
            Phase::Open(transaction) => transaction.connection().downcast_mut(),
            _ => None,
        });
        connection.map(Transaction).map_err(|phase| match &*phase {
            Phase::Unavailable(error) => error.clone(),
            Phase::Ended => InboxError::NoTransaction("the handler has ended"),
            _ => InboxError::NoTransaction("the inbox is on the other kind of database"),
        })
    }

    /// Whether it keeps everything else from writing.
    pub(super) fn blocks_writers(&self) -> bool {
        self.store.has_one_writer() && self.has_begun.load(Ordering::Relaxed)
    }

    /// Commits the handler's writes with the mark that its event is done. False if it made none.
    pub(super) async fn commit(&self, is_busy: bool) -> Result<bool, TransactionFailure> {
        match self.take_back()? {
            Some(transaction) => transaction.commit(is_busy).await.map(|()| true),
            None => Ok(false),
        }
    }

    pub(super) async fn roll_back(&self) -> Result<(), TransactionFailure> {
        match self.take_back()? {
            Some(transaction) => transaction.roll_back().await,
            None => Ok(()),
        }
    }

    fn take_back(&self) -> Result<Option<Box<dyn HandlerTransaction>>, TransactionFailure> {
        let mut phase = self.phase.try_lock().map_err(|_| {
            tracing::error!(
                "the handler moved its job to another task, where its transaction stays open"
            );
            TransactionFailure::Refused(InboxError::NoTransaction(
                "it was kept after the handler ended",
            ))
        })?;
        match std::mem::replace(&mut *phase, Phase::Ended) {
            Phase::Open(transaction) => Ok(Some(transaction)),
            Phase::Unavailable(error) => Err(TransactionFailure::Outage(error)),
            Phase::NotAsked(_) | Phase::Ended => Ok(None),
        }
    }
}
