//! A stored event, as operations see it.

use std::fmt;

use jiff::Timestamp;

use super::query::{Row, storable, unexpected};
use crate::Summary;

/// A stored event's number. Numbers rise in order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(pub i64);

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a stored event stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// To be handled: it is new, is to be retried, or is behind an earlier event of its resource.
    Waiting,
    /// With a handler.
    Running,
    /// Handled.
    Done,
    /// Not handled, because it reports a status that a handled event had already gone past.
    Superseded,
    /// Set aside, with the reason in [`Entry::last_error`], until it is replayed or discarded.
    Dead,
    /// Dead, and dismissed by you.
    Discarded,
}

impl State {
    /// The name that is stored. A waiting event that no worker has looked at is stored as `new`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Done => "done",
            Self::Superseded => "superseded",
            Self::Dead => "dead",
            Self::Discarded => "discarded",
        }
    }

    pub(super) fn read(row: &dyn Row) -> sqlx::Result<Self> {
        let all = [
            Self::Waiting,
            Self::Running,
            Self::Done,
            Self::Superseded,
            Self::Dead,
            Self::Discarded,
        ];
        match row.text("state")? {
            "new" => Ok(Self::Waiting),
            name => all
                .into_iter()
                .find(|state| state.as_str() == name)
                .ok_or_else(|| unexpected("state")),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How an event came to the inbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The provider delivered it.
    Webhook,
    /// You fetched its status from the provider's API.
    Polled,
}

impl Origin {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Polled => "polled",
        }
    }

    pub(super) fn read(row: &dyn Row) -> sqlx::Result<Self> {
        let name = row.text("origin")?;
        [Self::Webhook, Self::Polled]
            .into_iter()
            .find(|origin| origin.as_str() == name)
            .ok_or_else(|| unexpected("origin"))
    }
}

/// The columns by which an event is found and ordered. All are null if it could not be parsed.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Labels {
    pub(super) event_type: Option<String>,
    pub(super) resource: Option<String>,
    pub(super) reference: Option<String>,
}

impl Labels {
    pub(super) fn of(summary: &Summary<'_>) -> Self {
        let label = |text: Option<&str>| {
            text.filter(|text| !text.is_empty()).map(|text| storable(text).into_owned())
        };
        Self {
            event_type: label(Some(summary.event_type)),
            resource: label(summary.resource),
            reference: label(summary.reference),
        }
    }

    pub(super) fn read(row: &dyn Row) -> sqlx::Result<Self> {
        Ok(Self {
            event_type: row.string("event_type")?,
            resource: row.string("resource")?,
            reference: row.string("reference")?,
        })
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
    /// How many attempts it has used since it arrived or was replayed.
    pub attempts: u32,
    /// Why it last failed or was set aside.
    pub last_error: Option<String>,
    /// When it was stored, by the database's clock.
    pub received_at: Timestamp,
    /// When it is to be retried, if it is waiting for that.
    pub due_at: Option<Timestamp>,
    /// When it became done, superseded or discarded.
    pub finished_at: Option<Timestamp>,
}

impl Entry {
    pub(super) const SELECT: &str = "SELECT id, provider, source, event_key, origin, event_type, resource, reference, \
        state, attempts, last_error, received_at, due_at, finished_at FROM webhook_inbox";

    pub(super) fn read(row: &dyn Row) -> sqlx::Result<Self> {
        let Labels { event_type, resource, reference } = Labels::read(row)?;
        Ok(Self {
            id: EntryId(row.int("id")?),
            provider: row.text("provider")?.into(),
            source: row.text("source")?.into(),
            key: row.text("event_key")?.into(),
            origin: Origin::read(row)?,
            event_type,
            resource,
            reference,
            state: State::read(row)?,
            attempts: row.int("attempts")? as u32,
            last_error: row.string("last_error")?,
            received_at: row.time("received_at")?.ok_or_else(|| unexpected("received_at"))?,
            due_at: row.time("due_at")?,
            finished_at: row.time("finished_at")?,
        })
    }
}
