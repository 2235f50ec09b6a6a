//! What a handler gets.

use std::{fmt, sync::Arc};

use super::{Transaction, transaction::JobTransaction};
use crate::{
    Provider,
    inbox::{EntryId, InboxError, Origin},
};

/// A stored event, as a handler gets it.
///
/// What the handler writes in the job's transaction happens exactly once. Anything else that it
/// does happens **at least** once. And "once" is per event, not per payment: a charge can be paid
/// again after a dispute, so key fulfilment by the resource.
#[non_exhaustive]
pub struct Job<P: Provider> {
    /// The event.
    pub event: P::Event,
    /// Its number in the inbox.
    pub id: EntryId,
    /// The source name of the receiver that stored it.
    pub source: String,
    /// Its identity within that source: an idempotency key for calls to other services.
    pub key: String,
    /// Which attempt this is, from 1.
    pub attempt: u32,
    /// Whether it was delivered or polled.
    pub origin: Origin,
    /// Set if the event is late: the furthest stage of its resource that was already handled,
    /// such as `refunded`. Record the money that it moves, but do not undo that stage.
    pub overtaken_by: Option<String>,
    pub(super) transaction: Arc<JobTransaction>,
}

impl<P: Provider> Job<P> {
    /// Whether a further event of the same resource was handled first.
    pub fn is_late(&self) -> bool {
        self.overtaken_by.is_some()
    }

    /// The transaction in which this event is marked done. It commits if the handler returns `Ok`.
    ///
    /// SQLite has one writer, so nothing is acknowledged from this call until the handler returns,
    /// and after 1 s the handler is cancelled. Do slow work first, and write only through this.
    /// Keep the job in the handler's own task: in another, nothing can cancel it.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite(&self) -> Result<Transaction<'_, sqlx::SqliteConnection>, InboxError> {
        self.transaction.lend().await
    }

    /// The transaction in which this event is marked done. It commits if the handler returns `Ok`.
    #[cfg(feature = "postgres")]
    pub async fn postgres(&self) -> Result<Transaction<'_, sqlx::PgConnection>, InboxError> {
        self.transaction.lend().await
    }
}

impl<P: Provider> fmt::Debug for Job<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("event", &self.event)
            .field("source", &self.source)
            .field("key", &self.key)
            .field("attempt", &self.attempt)
            .field("overtaken_by", &self.overtaken_by)
            .finish_non_exhaustive()
    }
}
