//! Stored events as operations see them, and how to ask for some.

use std::{fmt, time::Duration};

use jiff::Timestamp;

use super::{Origin, Reason, SecretId, State};
use crate::payment::Change;

/// A stored event's number. Numbers rise in order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(pub i64);

crate::__sql_impls!(EntryId as i64, |id| id.0, Self);

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A stored event, without its body: [`Inbox::body`](super::Inbox::body) gives that.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its number.
    pub id: EntryId,
    /// The provider's name.
    pub provider: String,
    /// The receiver's source name.
    pub source: String,
    /// Its identity within that source.
    pub key: String,
    /// How it came.
    pub origin: Origin,
    /// Its type, unless it could not be parsed.
    pub event_type: Option<String>,
    /// The payment or withdrawal that it is about.
    pub resource: Option<String>,
    /// The merchant's reference.
    pub reference: Option<String>,
    /// Where it stands.
    pub state: State,
    /// Why it is dead or held, or was before it was dismissed; or why a person should look at it.
    pub reason: Option<Reason>,
    /// The change that it made to its payment, if a payment handler heard of one.
    pub change: Option<Change>,
    /// How many attempts it has used since it arrived or was replayed. One counts when it ends.
    pub attempts: u32,
    /// What its last failure, deferral or setting aside said.
    pub last_error: Option<String>,
    /// When it was stored, by the database's clock.
    pub received_at: Timestamp,
    /// When it is to be retried, if it is waiting for that.
    pub due_at: Option<Timestamp>,
    /// When it became done, superseded or discarded.
    pub finished_at: Option<Timestamp>,
}

/// Which events [`Inbox::list`](super::Inbox::list) gives. The default is the first 100 of all.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Filter {
    pub(super) ids: Option<Vec<EntryId>>,
    pub(super) key: Option<String>,
    pub(super) provider: Option<String>,
    pub(super) source: Option<String>,
    pub(super) resource: Option<String>,
    pub(super) reference: Option<String>,
    pub(super) event_type: Option<String>,
    pub(super) error: Option<String>,
    pub(super) like: Option<EntryId>,
    pub(super) states: Vec<State>,
    pub(super) reason: Option<Reason>,
    pub(super) secret: Option<SecretId>,
    pub(super) since: Option<Timestamp>,
    pub(super) until: Option<Timestamp>,
    pub(super) after: Option<EntryId>,
    pub(super) is_newest_first: bool,
    pub(super) limit: Option<u32>,
}

impl Filter {
    /// Only these.
    pub fn ids(self, ids: impl IntoIterator<Item = EntryId>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..self }
    }

    /// Only those of the provider with this name.
    pub fn provider(self, provider: &str) -> Self {
        Self { provider: Some(provider.into()), ..self }
    }

    /// Only those of this source.
    pub fn source(self, source: &str) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// Only those about this payment or withdrawal.
    pub fn resource(self, resource: impl AsRef<str>) -> Self {
        Self { resource: Some(resource.as_ref().into()), ..self }
    }

    /// Only those with this reference of the merchant's.
    pub fn reference(self, reference: &str) -> Self {
        Self { reference: Some(reference.into()), ..self }
    }

    /// Only those in this state.
    pub fn state(self, state: State) -> Self {
        self.states([state])
    }

    /// Only those in one of these states.
    pub fn states(self, states: impl IntoIterator<Item = State>) -> Self {
        Self { states: states.into_iter().collect(), ..self }
    }

    /// Only those of this type.
    pub fn event_type(self, event_type: &str) -> Self {
        Self { event_type: Some(event_type.into()), ..self }
    }

    /// Only those whose last error has this text, in either case.
    pub fn error_containing(self, text: &str) -> Self {
        Self { error: Some(text.into()), ..self }
    }

    /// Only those that are dead or held for the same cause as event `id`: its [`Failure`](super::Failure).
    pub fn failed_like(self, id: EntryId) -> Self {
        Self { like: Some(id), ..self }
    }

    /// Only those that are dead or held for this reason. Give a state too for discarded ones.
    pub fn reason(self, reason: Reason) -> Self {
        Self { reason: Some(reason), ..self }
    }

    /// Only those that this secret verified. This reads every event of the time asked for.
    pub fn verified_by(self, secret: SecretId) -> Self {
        Self { secret: Some(secret), ..self }
    }

    /// Only those received at `time` or later.
    pub fn since(self, time: Timestamp) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those received before `time`.
    pub fn until(self, time: Timestamp) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Only those after `id`: give the last of one page to get the next.
    pub fn after(self, id: EntryId) -> Self {
        Self { after: Some(id), ..self }
    }

    /// Starts from the latest.
    pub fn newest_first(self) -> Self {
        Self { is_newest_first: true, ..self }
    }

    /// At most this many.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// The states that it names or implies. Empty stands for all.
    pub(super) fn wanted_states(&self) -> Vec<State> {
        match (&self.states[..], self.reason, self.like) {
            ([], Some(reason), _) => vec![reason.state()],
            ([], None, Some(_)) => vec![State::Dead, State::Held],
            (states, ..) => states.into(),
        }
    }
}

/// How one source is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceStats {
    /// The provider's name.
    pub provider: String,
    /// The source's name.
    pub source: String,
    /// How many events are [`Waiting`](State::Waiting).
    pub waiting: u64,
    /// How many are [`Running`](State::Running).
    pub running: u64,
    /// How many are [`Done`](State::Done).
    pub done: u64,
    /// How many are [`Superseded`](State::Superseded).
    pub superseded: u64,
    /// How many are [`Dead`](State::Dead). Alert when this rises.
    pub dead: u64,
    /// How many are [`Held`](State::Held).
    pub held: u64,
    /// How many are [`Discarded`](State::Discarded).
    pub discarded: u64,
    /// How long ago the oldest waiting event arrived.
    pub oldest_waiting: Option<Duration>,
    /// When a webhook last brought a new event. A long silence can mean a disabled endpoint.
    pub last_accepted_at: Option<Timestamp>,
}
