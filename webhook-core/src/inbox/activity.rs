//! How many events came, and how many of those are stuck, over time.

use std::time::Duration;

use jiff::Timestamp;

use super::{Inbox, InboxError};

/// Events over time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// Oldest first. The last is under way.
    pub periods: Vec<Period>,
    /// Whether there were too many events to count, so that [`Period::events`] is told from their
    /// numbers. It is then too high by any that were skipped or purged.
    pub is_estimate: bool,
}

/// One stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Period {
    /// When it began.
    pub start: Timestamp,
    /// How many events arrived.
    pub events: u64,
    /// How many of them are dead or held now.
    pub failures: u64,
}

impl Inbox {
    /// The last `periods` stretches of `length`, which is taken to be from a second to a year.
    /// It reads a bounded number of finished events, however many there are.
    pub async fn activity(&self, length: Duration, periods: u8) -> Result<Activity, InboxError> {
        let length = length.clamp(Duration::from_secs(1), Duration::from_hours(366 * 24));
        self.0.store.activity(length.as_millis() as i64, periods.into()).await
    }
}
