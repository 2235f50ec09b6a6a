use std::{fmt, path::PathBuf, sync::Arc};

use super::{EntryId, State};

/// A failure of the inbox.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum InboxError {
    /// The URL names no database that this build can open.
    #[error(
        "the database URL must start with `sqlite:` (feature `sqlite`) or `postgres:` (feature `postgres`)"
    )]
    UnsupportedUrl,
    /// The database would lose its events when the process ends.
    #[error(
        "an in-memory database cannot keep events: give a file, or use `Inbox::temporary()` in tests"
    )]
    NotDurable,
    /// The SQLite file cannot be opened.
    #[error(
        "cannot open the database {path:?}; check that its folder exists and is writable: {cause}"
    )]
    CannotOpen {
        /// The file.
        path: PathBuf,
        /// What SQLite said.
        cause: Arc<sqlx::Error>,
    },
    /// A worker was run with no handler.
    #[error("the worker has no handler: call `handle` first")]
    NoHandler,
    /// A later release has migrated the tables.
    #[error(
        "the inbox's tables are at version {found}, and this release knows {known}: upgrade it"
    )]
    NewerSchema {
        /// The version in the database.
        found: i64,
        /// The latest version that this release knows.
        known: i64,
    },
    /// The database failed, or could not be reached.
    #[error("the inbox's database failed: {0}")]
    Database(Arc<sqlx::Error>),
    /// Too many events are waiting for a commit.
    #[error("the inbox has too many events waiting for a commit")]
    Overloaded,
    /// The database did not answer in time.
    #[error("the inbox's database did not answer in time")]
    TimedOut,
    /// No stored event has this id.
    #[error("the inbox has no event {0}")]
    NotFound(EntryId),
    /// The operation does not apply to an event in this state.
    #[error("event {id} is {state}: {advice}")]
    WrongState {
        /// The event.
        id: EntryId,
        /// Its state.
        state: State,
        /// What can be done instead.
        advice: &'static str,
    },
    /// A handler cannot have the transaction that it asked for.
    #[error("the job's transaction is not available: {0}")]
    NoTransaction(&'static str),
}

/// The message, because this is what `main` and `unwrap` print.
impl fmt::Debug for InboxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<sqlx::Error> for InboxError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(Arc::new(error))
    }
}
