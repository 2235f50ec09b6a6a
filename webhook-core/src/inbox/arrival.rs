//! What becomes of an authentic event when it arrives.

use std::sync::Arc;

use super::{
    Feed, Filter, Inbox, InboxError, Origin, Reader, Reason,
    store::{Lookups, NewEvent},
};
use crate::{Identity, Provider};
use jiff::Timestamp;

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
    /// An event that the provider delivered.
    pub(crate) fn delivered<P: Provider>(
        inbox: &Inbox,
        source: &Arc<str>,
        identity: &Identity,
        signed_at: Timestamp,
        body: &[u8],
        sets_aside_tests: bool,
    ) -> Self {
        const TEST_EVENT: &str = "it comes from the provider's test environment";
        let (mut event, is_test) =
            inbox.new_event(&P::READER, source, identity.as_str(), Origin::Webhook, body);
        event.signed_at = Some(signed_at.as_millisecond());
        if is_test && sets_aside_tests {
            event.set_aside = Some((Reason::TestEvent, TEST_EVENT.into()));
        }
        Self { event, key_is_digest: identity.is_digest() }
    }

    /// Records which stored secret verified it.
    pub(crate) fn verified_by(mut self, secret_id: Option<i64>) -> Self {
        self.event.secret_id = secret_id;
        self
    }

    pub(crate) fn is_held_as_test(&self) -> bool {
        matches!(self.event.set_aside, Some((Reason::TestEvent, _)))
    }

    /// An event that was fetched or reported.
    pub(crate) fn found(
        inbox: &Inbox,
        reader: &Reader,
        source: &Arc<str>,
        key: &str,
        origin: Origin,
        body: &[u8],
    ) -> Self {
        Self { event: inbox.new_event(reader, source, key, origin, body).0, key_is_digest: false }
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
    /// Also says whether the provider marked it as a test.
    fn new_event(
        &self,
        reader: &Reader,
        source: &Arc<str>,
        key: &str,
        origin: Origin,
        body: &[u8],
    ) -> (NewEvent, bool) {
        let (labels, set_aside, is_test) = match self.read(reader, origin, body) {
            Ok(reading) => (reading.labels, None, reading.is_test),
            Err(error) => {
                (self.salvage(reader, body), Some((Reason::Unparsable, error.to_string())), false)
            }
        };
        let event = NewEvent {
            provider: reader.name,
            source: Arc::clone(source),
            key: self.0.store.storable(key).into_owned(),
            origin,
            signed_at: None,
            secret_id: None,
            labels,
            set_aside,
            body: body.into(),
        };
        (event, is_test)
    }

    /// Stores what a lookup gave under its webhook's key, so that whichever comes second is a
    /// duplicate. If that webhook could not be read or trusted, this takes its place.
    pub(crate) async fn store_polled(
        &self,
        reader: &Reader,
        source: &Arc<str>,
        body: &[u8],
    ) -> Result<Stored, InboxError> {
        let key = (reader.key)(body).unwrap_or_else(|| crate::identity::digest(body));
        let polled = |key: &str| Arrival::found(self, reader, source, key, Origin::Polled, body);
        let stored = self.commit(polled(&key)).await?;
        if stored != Stored::Duplicate {
            return Ok(stored);
        }
        let twin = Filter { key: Some(key.clone()), ..Filter::default() };
        let twin = self.list(twin.provider(reader.name).source(source)).await?.pop();
        let Some(twin) = twin.filter(|twin| {
            matches!(twin.reason, Some(Reason::Unparsable | Reason::LeakedSecret))
                && !twin.state.is_finished()
                && twin.origin == Origin::Webhook
        }) else {
            return Ok(stored);
        };
        let stored = self.commit(polled(&format!("{key}@polled"))).await?;
        self.lookups(reader.name, source, 0).heal(twin.id.0).await.map(|()| stored)
    }

    /// One source's lookups and notes, at `skew` milliseconds past the database's clock.
    pub(crate) fn lookups(&self, provider: &str, source: &Arc<str>, skew: i64) -> Lookups {
        Lookups {
            store: Arc::clone(&self.0.store),
            provider: provider.into(),
            source: Arc::clone(source),
            skew,
        }
    }

    /// A source's name as it is stored.
    pub(crate) fn source_name(&self, name: &str) -> Arc<str> {
        self.0.store.storable(name).into()
    }

    /// Returns once `arrival` is durable. The write goes on if the caller hangs up.
    pub(crate) async fn commit(&self, arrival: Arrival) -> Result<Stored, InboxError> {
        self.0.intake.commit(arrival).await
    }
}
