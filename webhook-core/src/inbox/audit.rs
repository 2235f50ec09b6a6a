//! Who changed or revealed what, and when.

use std::sync::Arc;

use jiff::Timestamp;

use super::{EntryId, Inbox, InboxError};

/// Whom a handle's changes are put down to.
#[derive(Clone)]
pub(super) struct Actor(pub(super) Arc<str>);

impl Default for Actor {
    fn default() -> Self {
        Self("application".into())
    }
}

/// One change or reveal. A batch of events is one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditEntry {
    /// When it was made, by the database's clock.
    pub made_at: Timestamp,
    /// Who made it, as given to [`Inbox::acting_as`].
    pub actor: String,
    /// A [`Repair`](super::Repair)'s name, or `reveal`, `retry_now`, `pause`, `resume`, `rotate`,
    /// `rotate_leaked`, `catch_up`, `dismiss` or `forget_store_key`.
    pub action: String,
    /// The provider's name, if it concerns only one.
    pub provider: Option<String>,
    /// The source's name, if it concerns only one.
    pub source: Option<String>,
    /// The first of the events that it concerns.
    pub event: Option<EntryId>,
    /// How many events it concerns.
    pub events: u64,
    /// Whatever else there is to say.
    pub detail: Option<String>,
}

impl Inbox {
    /// The same inbox, whose changes and reveals the audit trail puts down to `actor`. Otherwise
    /// they are `application`'s.
    #[must_use]
    pub fn acting_as(&self, actor: &str) -> Self {
        Self(Arc::clone(&self.0), Actor(self.0.store.storable(actor).into()))
    }

    /// The latest changes and reveals, newest first.
    pub async fn audit_trail(&self, limit: u32) -> Result<Vec<AuditEntry>, InboxError> {
        self.0.store.latest_audit(None, limit).await
    }

    /// As [`audit_trail`](Self::audit_trail), for the sources of this name. A batch counts only their events.
    pub async fn audit_trail_of(
        &self,
        source: &str,
        limit: u32,
    ) -> Result<Vec<AuditEntry>, InboxError> {
        self.0.store.latest_audit(Some(&self.source_name(source)), limit).await
    }

    /// As [`body`](Self::body), for a person's eyes: the audit trail has it before they do.
    pub async fn reveal(&self, id: EntryId) -> Result<Option<Vec<u8>>, InboxError> {
        let body = self.body(id).await?;
        if body.is_some() {
            self.0.store.audit_event(&self.1, "reveal", id).await?;
        }
        Ok(body)
    }

    /// For an action on a provider's source, or on the whole inbox.
    pub(super) async fn audit_action(
        &self,
        action: &str,
        source: Option<(&str, &str)>,
        detail: Option<&str>,
    ) -> Result<(), InboxError> {
        self.0.store.audit_action(&self.1, action, source, detail).await
    }
}
