//! Dead and held events, grouped by cause.

use jiff::Timestamp;

use super::{Entry, Inbox, InboxError, Reason};

/// The dead or held events that have one reason and one error, but for its ids and numbers.
/// [`Filter::failed_like`](super::Filter::failed_like) finds them all.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// Why they stopped.
    pub reason: Reason,
    /// How many they are.
    pub count: u64,
    /// How many sources they come from.
    pub sources: u64,
    /// When the first arrived.
    pub since: Timestamp,
    /// The last to arrive, with its error.
    pub latest: Entry,
}

impl Inbox {
    /// The `limit` commonest causes of dead and held events. It reads no event that is done.
    pub async fn failures(&self, limit: u32) -> Result<Vec<Failure>, InboxError> {
        self.0.store.failures(limit).await
    }
}
