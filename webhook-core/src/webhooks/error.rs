use std::fmt;

use crate::{SecretError, client, inbox::InboxError, source::StoreKeyError};

/// Why `Webhooks` cannot start, go on, or do what was asked.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum WebhooksError {
    /// A setting is missing or cannot be used.
    #[error("{0}")]
    Config(String),
    /// The store key is missing, malformed or wrong.
    #[error(transparent)]
    Key(#[from] StoreKeyError),
    /// The store key is the database's, and yet does not open one source's secret.
    #[error(
        "WEBHOOK_STORE_KEY does not open the secret of the {provider} source {name:?}. If you are changing keys, \
        give the old one too; if its row was altered, have the secret replaced with `Inbox::rotate_leaked`"
    )]
    UnreadableSecret {
        /// The provider's name.
        provider: String,
        /// The source's name.
        name: String,
    },
    /// The database belongs to an application at another public URL.
    #[error(
        "this database's endpoints are at {stored}, and the public URL (WEBHOOK_PUBLIC_URL) is now {given}, so nothing was changed. \
        If this is a copy, give it a database of its own; if the application has moved, set WEBHOOK_MOVING to both URLs, the old one first"
    )]
    OtherUrl {
        /// The URL in the database.
        stored: String,
        /// The URL that this process was given.
        given: String,
    },
    /// A source cannot be added beside one that exists.
    #[error("the {provider} source {existing:?} is in the way: {why}")]
    SourceConflict {
        /// The provider's name.
        provider: String,
        /// The source that exists.
        existing: String,
        /// What is wrong, and what to do.
        why: &'static str,
    },
    /// A webhook secret of yours cannot be used.
    #[error(transparent)]
    Secret(#[from] SecretError),
    /// A client cannot be made, or a call to its provider failed.
    #[error(transparent)]
    Provider(#[from] client::Error),
    /// The inbox at `DATABASE_URL` cannot be opened.
    #[error("cannot open DATABASE_URL: {0}")]
    CannotOpen(InboxError),
    /// The inbox failed.
    #[error(transparent)]
    Inbox(#[from] InboxError),
}

/// The message, because this is what `main` and `unwrap` print.
impl fmt::Debug for WebhooksError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
