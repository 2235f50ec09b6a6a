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
    /// The database or the way to it cannot do what was asked.
    #[error("{0}")]
    Unsupported(&'static str),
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
    #[error("the worker has no handler: call `on_payment` or `handle` first")]
    NoHandler,
    /// There is no inbox where [`Options::existing`](super::Options::existing) looked.
    #[error(
        "there is no inbox here, since {0}: give the URL that the application uses, once it has started"
    )]
    NoInbox(String),
    /// The tables are an earlier release's, and [`Options::existing`](super::Options::existing) leaves them so.
    #[error(
        "the inbox's tables are at version {found}, and this release needs {known}: upgrade the application, which migrates them"
    )]
    OlderSchema {
        /// The version in the database.
        found: i64,
        /// The version that this release needs.
        known: i64,
    },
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
    /// The database's role lacks a right that the inbox needs.
    #[error("the database role lacks a right that the inbox needs: run `GRANT {right} TO {role}`")]
    MissingRight {
        /// The right, as in `USAGE ON SEQUENCE public.webhook_inbox_id_seq`.
        right: String,
        /// The role that the inbox connects as.
        role: String,
    },
    /// The SQLite file was deleted or replaced while it was open.
    #[error("the database {0:?} or its log was deleted or replaced: restore it, and restart")]
    Vanished(PathBuf),
    /// [`Inbox::close`](super::Inbox::close) was called.
    #[error("the inbox is closed")]
    Closed,
    /// One of the inbox's own tasks ended before its time.
    #[error("a task of the inbox panicked, or its runtime has shut down: open the inbox again")]
    TaskEnded,
    /// The database failed, or could not be reached.
    #[error("the inbox's database failed: {}", explain(.0))]
    Database(Arc<sqlx::Error>),
    /// Too many events are waiting for a commit.
    #[error("the inbox has too many events waiting for a commit")]
    Overloaded,
    /// The database did not answer in time.
    #[error("the inbox's database did not answer in time")]
    TimedOut,
    /// No source has this name.
    #[error("the inbox has no source {0:?}")]
    NoSource(String),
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

/// sqlx ends PostgreSQL's errors with a line of the server's source, which reads as one of yours.
fn explain(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => match error.code() {
            Some(code) => format!("error {code}: {}", error.message()),
            None => error.message().into(),
        },
        #[cfg(feature = "postgres")]
        sqlx::Error::Configuration(cause) if cause.is::<url::ParseError>() => format!(
            "its URL cannot be read ({cause}): percent-encode any `/`, `?` or `#` in the password"
        ),
        other => other.to_string(),
    }
}

/// What a failure says about trying again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    /// The connection is no use any more, and a fresh one may work.
    Connection,
    /// The database is busy, full or otherwise unwell.
    Database,
    /// Another transaction is in the way, or the statement is slow: perhaps for one row's sake.
    Contention,
    /// The database refuses a value.
    Data,
    /// A table or a right is missing.
    Setup,
    /// This inbox will never work again.
    Fatal,
}

impl Cause {
    pub(super) fn of(error: &sqlx::Error) -> Self {
        use sqlx::Error::{Database, Io, PoolTimedOut, Protocol, Tls, WorkerCrashed};
        let code = match error {
            Database(error) => error.code().unwrap_or_default(),
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | WorkerCrashed => return Self::Connection,
            _ => return Self::Data,
        };
        // PostgreSQL's codes have five characters, and SQLite's are smaller numbers.
        match code.as_bytes() {
            b"25006" | b"53300" | [b'0' | b'2', b'8', _, _, _] | [b'5', b'7', b'P', _, _] => {
                Self::Connection
            }
            b"55P03" | b"57014" | [b'4', b'0', _, _, _] => Self::Contention,
            [b'5', b'3' | b'8', _, _, _] => Self::Database,
            [b'4', b'2', _, _, _] | [b'3', b'D' | b'F', _, _, _] => Self::Setup,
            [_, _, _, _, _] => Self::Data,
            _ => match code.parse::<u32>().map(|extended| extended & 0xFF) {
                // Busy, locked, out of memory, disk full.
                Ok(5 | 6 | 7 | 13) => Self::Database,
                // Read-only, I/O error, cannot open, locking protocol.
                Ok(8 | 10 | 14 | 15) => Self::Connection,
                Ok(1) => Self::Setup,
                _ => Self::Data,
            },
        }
    }

    /// Whether the database or the way to it is at fault, and not what was asked of it.
    pub(super) fn is_outage(self) -> bool {
        matches!(self, Self::Connection | Self::Database | Self::Fatal)
    }
}

impl InboxError {
    pub(super) fn cause(&self) -> Cause {
        match self {
            Self::Database(error) => Cause::of(error),
            Self::TimedOut | Self::CannotOpen { .. } => Cause::Connection,
            Self::Vanished(_) | Self::NewerSchema { .. } | Self::Closed | Self::TaskEnded => {
                Cause::Fatal
            }
            _ => Cause::Setup,
        }
    }

    /// Whether this inbox will never work again.
    #[cfg(feature = "__client")]
    pub(crate) fn is_fatal(&self) -> bool {
        self.cause() == Cause::Fatal
    }

    /// Whether the database gave one of these codes.
    pub(super) fn has_code(&self, codes: &[&str]) -> bool {
        let Self::Database(error) = self else { return false };
        let code = error.as_database_error().and_then(|error| error.code());
        code.is_some_and(|code| codes.contains(&&*code))
    }
}
