//! What becomes of an authentic event when it arrives.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Inbox, InboxError, Origin, Reason,
    store::{Labels, NewEvent},
};
use crate::{Identity, Provider, provider::parse_bytes};

/// What became of an authentic event. Each of these is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stored {
    /// It waits for a handler.
    New,
    /// The inbox had it already.
    Duplicate,
    /// It is kept as [`Dead`](super::State::Dead) or [`Held`](super::State::Held), with the reason.
    SetAside,
}

/// An authentic event, ready to be stored.
pub(crate) struct Arrival {
    pub(super) event: NewEvent,
    pub(super) key_is_digest: bool,
}

impl Arrival {
    /// `signed_at` is `None` for a polled status.
    pub(crate) fn new<P: Provider>(
        inbox: &Inbox,
        source: &Arc<str>,
        identity: &Identity,
        signed_at: Option<Timestamp>,
        body: &[u8],
        sets_aside_tests: bool,
    ) -> Self {
        let store = &inbox.0.store;
        let (labels, set_aside) = match parse_bytes::<P>(body) {
            Ok(event) => {
                let summary = P::summarize(&event);
                let test = (summary.is_test && sets_aside_tests).then(|| {
                    (Reason::TestEvent, "it comes from the provider's test environment".into())
                });
                (store.labels(&summary), test)
            }
            Err(error) => (Labels::default(), Some((Reason::Unparsable, error.to_string()))),
        };
        let event = NewEvent {
            provider: P::NAME,
            source: Arc::clone(source),
            key: store.storable(identity.as_str()).into_owned(),
            origin: if signed_at.is_some() { Origin::Webhook } else { Origin::Polled },
            signed_at: signed_at.map(Timestamp::as_millisecond),
            labels,
            set_aside,
            body: body.into(),
        };
        Self { event, key_is_digest: identity.is_digest() }
    }

    /// Two events without ids may have equal bodies, so one that was signed at another time than
    /// its twin is kept too, under a key of its own.
    pub(super) fn hold_as_possible_duplicate(&mut self) {
        let detail = "possible duplicate: it has no id, and an earlier event has the same body";
        self.event.key =
            format!("{}@{}", self.event.key, self.event.signed_at.unwrap_or_default() / 1000);
        self.event.set_aside = Some((Reason::PossibleDuplicate, detail.into()));
        self.key_is_digest = false;
    }

    pub(super) fn stored(&self, is_new: bool) -> Stored {
        match (is_new, &self.event.set_aside) {
            (false, _) => Stored::Duplicate,
            (true, None) => Stored::New,
            (true, Some(_)) => Stored::SetAside,
        }
    }
}

impl Inbox {
    /// A source's name as it is stored.
    pub(crate) fn source_name(&self, name: &str) -> Arc<str> {
        self.0.store.storable(name).into()
    }

    /// Returns once `arrival` is durable. The write goes on if the caller hangs up.
    pub(crate) async fn commit(&self, arrival: Arrival) -> Result<Stored, InboxError> {
        self.0.intake.commit(arrival).await
    }
}
