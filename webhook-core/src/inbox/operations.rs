//! Looking into the inbox, mending its events, and forgetting old ones.

use std::time::Duration;

use super::{Entry, EntryId, Filter, Inbox, InboxError, Repair, SourceStats, feed::Reader};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const SHORTEST_KEY_RETENTION: Duration = DAY.saturating_mul(30);

/// How long [`Inbox::purge`] keeps what a finished event leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// For its body and last error, which hold personal data. The default is 30 days.
    pub bodies: Duration,
    /// For its key and stage, by which duplicates and late events are recognised, and for the audit
    /// trail. The default is 180 days, to outlast card disputes. Less than 30 days counts as 30.
    pub keys: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { bodies: DAY * 30, keys: DAY * 180 }
    }
}

/// What [`Inbox::purge`] removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Purged {
    /// How many events lost their body and last error.
    pub bodies: u64,
    /// How many events were forgotten altogether.
    pub keys: u64,
}

impl Inbox {
    /// The counts and ages of each source. It reads no event that is done.
    pub async fn stats(&self) -> Result<Vec<SourceStats>, InboxError> {
        self.0.store.stats().await
    }

    /// The events that match, in order of arrival. A resource, a reference, a reason and any state
    /// but `Done` are found by an index.
    pub async fn list(&self, filter: Filter) -> Result<Vec<Entry>, InboxError> {
        self.0.store.list(&filter).await
    }

    /// One event.
    pub async fn get(&self, id: EntryId) -> Result<Entry, InboxError> {
        self.list(Filter::default().ids([id])).await?.pop().ok_or(InboxError::NotFound(id))
    }

    /// The bytes that were authenticated, or `None` once they are purged. They hold personal data.
    pub async fn body(&self, id: EntryId) -> Result<Option<Vec<u8>>, InboxError> {
        self.0.store.body(id).await
    }

    /// Has a dead or waiting event parsed afresh and handled now, with all its attempts.
    pub async fn replay(&self, id: EntryId) -> Result<(), InboxError> {
        self.repair_one(Repair::Replay, id).await
    }

    /// As [`replay`](Self::replay), even for a finished or superseded event, **whose effects may
    /// then happen twice**.
    pub async fn force_replay(&self, id: EntryId) -> Result<(), InboxError> {
        self.repair_one(Repair::ForceReplay, id).await
    }

    /// Has a held event handled, once you know that it is a real one.
    pub async fn release(&self, id: EntryId) -> Result<(), InboxError> {
        self.repair_one(Repair::Release, id).await
    }

    /// Dismisses a dead, held or waiting event. Its key stays, so a redelivery is still a duplicate.
    /// Of a done event that is worth a look, it dismisses only the reason.
    pub async fn discard(&self, id: EntryId) -> Result<(), InboxError> {
        self.repair_one(Repair::Discard, id).await
    }

    /// Makes every retrying or deferred event due now, as after a fault is fixed, and counts them.
    pub async fn retry_now(&self) -> Result<u64, InboxError> {
        let count = self.0.store.hasten(|_, _| true).await?;
        self.0.has_work.send_replace(());
        if count > 0 {
            self.audit_action("retry_now", None, Some(&format!("{count} events"))).await?;
        }
        Ok(count)
    }

    /// Drops the bodies, and later the keys, of done, superseded and discarded events. It never
    /// touches the others, nor forgets the stage of a resource that has any. What keeps a payment
    /// from being fulfilled twice is never dropped.
    pub async fn purge(&self, retention: Retention) -> Result<Purged, InboxError> {
        let keys = retention.keys.max(SHORTEST_KEY_RETENTION).max(retention.bodies);
        // Without the provider's crate there is no telling, so the event stays.
        let settles_a_payment = |provider: &str, stage: &str, rank| {
            let reader = Reader::linked().find(|reader| reader.name == provider);
            reader
                .and_then(|reader| reader.stage(stage, rank))
                .is_none_or(|stage| stage.fact().is_some())
        };
        self.0.store.purge(retention.bodies, keys, settles_a_payment).await
    }
}
