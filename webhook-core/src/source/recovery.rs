//! What a provider supplies for catching up.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{CaughtUp, Found, Unchecked};
use crate::{
    client,
    inbox::{Inbox, InboxError, Lookups, Note, Reader, Stored, WATCH_LIFE},
};

/// A provider's ways of learning what its webhooks should have told. Each provider's `Client` has
/// them, for [`CatchUp`](super::CatchUp).
#[async_trait]
pub trait Recovery: Send + Sync + 'static {
    /// How to read what it finds.
    fn reader(&self) -> Reader;

    /// The source that it serves unless it is given another.
    fn default_source(&self) -> &'static str {
        self.reader().name
    }

    /// The types of the events that tell of money which can still go back. After a gap, the
    /// payments that had one lately are looked up again.
    fn reversible_events(&self) -> &'static [&'static str] {
        &[]
    }

    /// Reads what the provider keeps for the whole account, such as its delivery log.
    async fn survey(&self, _round: &mut Round) -> Result<(), SourceError> {
        Ok(())
    }

    /// The bodies of the events that would tell where a payment stands, in their order. `None` if
    /// the provider has no way to look one up.
    async fn look_up(
        &self,
        _id: &str,
        _locator: Option<&str>,
    ) -> Option<Result<Vec<String>, client::Error>> {
        None
    }
}

/// Why work on a source failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceError {
    /// A call to the provider failed.
    #[error(transparent)]
    Provider(#[from] client::Error),
    /// The inbox failed.
    #[error(transparent)]
    Inbox(#[from] InboxError),
}

/// One round of catching up on one source.
pub struct Round {
    pub(super) inbox: Inbox,
    pub(super) reader: Reader,
    pub(super) source: Arc<str>,
    pub(super) lookups: Lookups,
    pub(super) urls: Option<Vec<String>>,
    pub(super) since_last_survey: Option<Duration>,
    pub(super) is_after_gap: bool,
    pub(super) outcome: CaughtUp,
}

impl Round {
    /// Whether the endpoint at `url` is, or was, this source's.
    pub fn is_ours(&self, url: &str) -> bool {
        // What starts with a slash is a marker that all its URLs contain.
        let matches = |ours: &String| {
            if ours.starts_with('/') { url.contains(ours) } else { client::same_url(ours, url) }
        };
        self.urls.as_ref().is_none_or(|urls| urls.iter().any(matches))
    }

    /// How long ago the account was last surveyed with success.
    pub fn since_last_survey(&self) -> Option<Duration> {
        self.since_last_survey
    }

    /// Says that events may have been lost which no log shows.
    pub async fn found_gap(&mut self) -> Result<(), InboxError> {
        self.is_after_gap = true;
        self.lookups.note_gap().await
    }

    /// Whether events may have been lost which no log shows.
    pub fn is_after_gap(&self) -> bool {
        self.is_after_gap
    }

    /// Whether the application watches this source's payments.
    pub async fn has_watches(&self) -> Result<bool, InboxError> {
        self.lookups.has_watches().await
    }

    /// Says that the event with this key was not delivered. Unless the inbox has it, its payment
    /// is looked up, once; with no payment to look up, a person is told of `what`.
    pub async fn missed(
        &mut self,
        key: &str,
        payment: Option<&str>,
        what: &str,
    ) -> Result<(), InboxError> {
        if !self.is_first_time(key).await? || self.age_of(key).await?.is_some() {
            return Ok(());
        }
        match payment {
            Some(id) => self.lookups.doubt(&[(id.into(), None)], WATCH_LIFE).await?,
            None => {
                self.needs_person(&format!("{what} was not delivered, and cannot be looked up"))
                    .await?
            }
        }
        self.lookups.set_note(&format!("seen {key}"), "", false).await
    }

    async fn is_first_time(&self, key: &str) -> Result<bool, InboxError> {
        Ok(self.note(&format!("seen {key}")).await?.is_none())
    }

    /// Says what the round could not check, and a later one may.
    pub fn could_not_check(&mut self, payment: Option<&str>, why: impl ToString) {
        self.outcome.unchecked.push(Unchecked {
            provider: self.reader.name,
            source: self.source.to_string(),
            payment: payment.map(String::from),
            why: why.to_string(),
        });
    }

    /// Says what no round can check. Health shows it until a person dismisses it.
    pub async fn needs_person(&mut self, why: &str) -> Result<(), InboxError> {
        self.could_not_check(None, why);
        self.lookups.tell_a_person(why).await
    }

    /// Counts a delivery that the provider was asked to make again.
    pub fn retried(&mut self) {
        self.outcome.retried += 1;
    }

    /// Stores a body for the worker, unless the inbox has it.
    pub async fn store(&mut self, body: &str) -> Result<Stored, InboxError> {
        let stored = self.inbox.store_polled(&self.reader, &self.source, body.as_bytes()).await?;
        if stored != Stored::Duplicate {
            let labels = self.inbox.labels_of(&self.reader, body.as_bytes());
            self.outcome.found.push(Found {
                provider: self.reader.name,
                source: self.source.to_string(),
                id: labels.resource.unwrap_or_default(),
                event_type: labels.event_type.unwrap_or_default(),
            });
        }
        Ok(stored)
    }

    /// How long ago the event with this key was stored, if it was.
    pub async fn age_of(&self, key: &str) -> Result<Option<Duration>, InboxError> {
        self.lookups.age_of(key).await
    }

    /// What an earlier round wrote down under `name`.
    pub async fn note(&self, name: &str) -> Result<Option<Note>, InboxError> {
        self.lookups.note(name).await
    }

    /// Writes something down for later rounds, such as a checkpoint.
    pub async fn set_note(&self, name: &str, text: &str) -> Result<(), InboxError> {
        self.lookups.set_note(name, text, true).await
    }
}
