//! What a handler gets.

use std::{fmt, sync::Arc};

use super::{Transaction, transaction::JobTransaction};
use crate::inbox::{EntryId, Feed, InboxError, Origin};

/// A stored event, as a handler gets it.
///
/// What the handler writes in the job's transaction happens exactly once. Anything else that it
/// does happens **at least** once. And "once" is per event: to act once per payment, use
/// [`on_payment`](super::Worker::on_payment).
#[non_exhaustive]
pub struct Job<P: Feed> {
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
    /// Set if the event is late: the further stage that was handled first, such as `refunded`.
    /// Record the money that it moves, but do not undo that stage. An event that moves money is
    /// late only after another that does, so a dispute makes none late.
    pub overtaken_by: Option<String>,
    /// The furthest stage of its resource that was handled, of any kind.
    pub furthest_stage: Option<String>,
    pub(super) transaction: Arc<JobTransaction>,
}

impl<P: Feed> Job<P> {
    /// Whether a further event of the same resource was handled first.
    pub fn is_late(&self) -> bool {
        self.overtaken_by.is_some()
    }

    /// The transaction in which this event is marked done. It commits if the handler returns `Ok`.
    ///
    /// SQLite has one writer, so nothing is acknowledged from this call until the handler returns,
    /// and after 1 s the handler is cancelled. Do slow work first, and write only through this.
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

impl<P: Feed> fmt::Debug for Job<P> {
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
