//! What a handler gives back.

use std::{error::Error, fmt, time::Duration};

use sqlx::error::DatabaseError;

use crate::{
    inbox::{InboxError, error::Cause},
    text::excerpt,
};

const MAX_ERROR_CHARS: usize = 2000;

/// Why a handler did not finish its event. Its transaction is rolled back.
///
/// `?` makes one from any error or string, and the event is then retried with backoff. That uses
/// one of its attempts, unless it is a database or a connection to one that failed.
#[derive(Debug)]
pub struct HandlerError {
    pub(super) remedy: Remedy,
    pub(super) text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Remedy {
    Retry,
    WaitOutOutage,
    GiveUp,
    Defer(Duration),
}

impl HandlerError {
    /// Sets the event aside as dead at once: retrying cannot help.
    pub fn give_up(reason: impl fmt::Display) -> Self {
        Self::new(Remedy::GiveUp, reason)
    }

    /// Runs the event again after `delay` without using an attempt, as when the webhook came
    /// before its order was saved.
    pub fn defer(delay: Duration) -> Self {
        Self { remedy: Remedy::Defer(delay), text: None }
    }

    /// Says why, as in `HandlerError::defer(delay).note("order 7 is not saved yet")`. The inbox
    /// keeps it as the event's last error.
    #[must_use]
    pub fn note(self, note: impl fmt::Display) -> Self {
        match self.text {
            Some(text) => Self::new(self.remedy, format_args!("{note}: {text}")),
            None => Self::new(self.remedy, note),
        }
    }

    pub(super) fn new(remedy: Remedy, text: impl fmt::Display) -> Self {
        Self { remedy, text: Some(excerpt(&text.to_string(), MAX_ERROR_CHARS)) }
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        let error: Box<dyn Error> = error.into();
        let causes = || std::iter::successors(Some(&*error), |&error| error.source());
        let mut text = String::new();
        for cause in causes().map(ToString::to_string) {
            // Many errors repeat their source in their own message.
            if !text.contains(&cause) {
                text += if text.is_empty() { "" } else { ": " };
                text += &cause;
            }
        }
        // sqlx ends PostgreSQL's errors with a line of the server's source, which reads as the handler's.
        if let Some(error) =
            causes().find_map(|cause| cause.downcast_ref::<Box<dyn DatabaseError>>())
        {
            text = text.replace(&error.to_string(), error.message());
        }
        Self::new(if causes().any(is_outage) { Remedy::WaitOutOutage } else { Remedy::Retry }, text)
    }
}

fn is_outage(error: &(dyn Error + 'static)) -> bool {
    let of_inbox = error.downcast_ref().map(InboxError::cause);
    of_inbox.or_else(|| error.downcast_ref().map(Cause::of)).is_some_and(Cause::is_outage)
}
