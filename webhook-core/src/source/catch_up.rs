//! Finding what webhooks should have told, and giving it to the same handlers.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::{Recovery, Round, SourceError, lookup::wait_asked_by};
use crate::{
    Clock,
    inbox::{Inbox, InboxError},
};

const CALLS_AT_ONCE: usize = 8;
const SOURCES_AT_ONCE: usize = 8;
/// How often a running catch-up looks for payments that are due.
const TICK: Duration = Duration::from_secs(10);
/// How often it reads a source's log or statement.
const SURVEY_INTERVAL: Duration = Duration::from_secs(5 * 60);

/// Looks up payments whose webhooks did not come. What it finds goes through the inbox, so a
/// lookup and a late webhook make one change. Several instances may run it at once.
///
/// `Webhooks` runs one for you.
#[derive(Clone)]
#[must_use = "nothing is looked up until it is run"]
pub struct CatchUp {
    inbox: Inbox,
    sources: Vec<Pursuit>,
    clock: Clock,
    calls: Arc<Semaphore>,
}

/// A source to catch up on.
#[derive(Clone)]
pub(crate) struct Pursuit {
    pub(crate) source: Arc<str>,
    pub(crate) recovery: Arc<dyn Recovery>,
    pub(crate) urls: Option<Vec<String>>,
}

/// What a round of catching up came to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CaughtUp {
    /// What it stored for the worker.
    pub found: Vec<Found>,
    /// How many deliveries the provider was asked to make again.
    pub retried: u64,
    /// What it could not check.
    pub unchecked: Vec<Unchecked>,
}

/// An event that catching up stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// The provider's name.
    pub provider: &'static str,
    /// The source's name.
    pub source: String,
    /// The id of its payment or statement row.
    pub id: String,
    /// Its type.
    pub event_type: String,
}

/// Something that catching up could not check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unchecked {
    /// The provider's name.
    pub provider: &'static str,
    /// The source's name.
    pub source: String,
    /// The payment's id, or `None` if it concerns the whole source.
    pub payment: Option<String>,
    /// What stood in the way.
    pub why: String,
}

impl CaughtUp {
    /// Whether all was checked that should be.
    pub fn is_complete(&self) -> bool {
        self.unchecked.is_empty()
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.found.extend(other.found);
        self.unchecked.extend(other.unchecked);
        self.retried += other.retried;
    }

    pub(crate) fn ran_out_of_time(&mut self) {
        self.unchecked.push(Unchecked {
            provider: "any",
            source: "any".into(),
            payment: None,
            why: "the round ran out of time".into(),
        });
    }
}

/// How much of its work a round does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    /// What is due.
    Routine,
    /// That, and a survey even if one was made lately.
    Survey,
    AfterGap,
}

impl CatchUp {
    /// A catch-up with no sources yet. It needs no verifier.
    pub fn new(inbox: &Inbox) -> Self {
        Self {
            inbox: inbox.clone(),
            sources: Vec::new(),
            clock: Clock::default(),
            calls: Arc::new(Semaphore::new(CALLS_AT_ONCE)),
        }
    }

    /// Adds the account of a provider's `client`, as the source that is named after the provider.
    pub fn with(self, client: impl Recovery) -> Self {
        self.with_source(client.default_source(), client)
    }

    /// Adds the account of a provider's `client`, under the name that its receiver has.
    pub fn with_source(mut self, source: &str, client: impl Recovery) -> Self {
        self.sources.push(Pursuit {
            source: self.inbox.source_name(source),
            recovery: Arc::new(client),
            urls: None,
        });
        self
    }

    /// Counts only the endpoints at `urls` as the last added source's, for an account whose
    /// endpoints belong to several applications.
    pub fn at_urls(mut self, urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        if let Some(source) = self.sources.last_mut() {
            source.urls = Some(urls.into_iter().map(Into::into).collect());
        }
        self
    }

    /// For tests: a clock that is ahead makes lookups due sooner.
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Reads each source's log, and looks up the payments that are due. A failure of one payment
    /// or source is in the result, and stops no other.
    pub async fn run_once(&self) -> CaughtUp {
        self.run_round(Depth::Survey).await
    }

    /// As [`run_once`](Self::run_once), when you know that events were lost: every watched payment
    /// that is not paid is due at once, and so is each recent one whose refund may be missed.
    pub async fn run_after_gap(&self) -> CaughtUp {
        self.run_round(Depth::AfterGap).await
    }

    /// Runs until `shutdown` completes or the inbox is closed. `Inbox::health` shows its failures.
    pub async fn run_until(self, shutdown: impl Future) {
        let rounds = async {
            self.run_once().await;
            loop {
                tokio::time::sleep(TICK).await;
                self.run_round(Depth::Routine).await;
            }
        };
        tokio::select! { () = rounds => {}, _ = shutdown => {}, () = self.inbox.closing() => {} }
    }

    async fn run_round(&self, depth: Depth) -> CaughtUp {
        let rounds: Vec<_> = self.sources.iter().map(|source| self.pursue(source, depth)).collect();
        let outcomes: Vec<_> =
            stream::iter(rounds).buffer_unordered(SOURCES_AT_ONCE).collect().await;
        let mut caught_up = CaughtUp::default();
        outcomes.into_iter().for_each(|outcome| caught_up.add(outcome));
        caught_up
    }

    pub(crate) async fn pursue(&self, pursuit: &Pursuit, depth: Depth) -> CaughtUp {
        let reader = pursuit.recovery.reader();
        let mut round = Round {
            inbox: self.inbox.clone(),
            lookups: self.inbox.lookups(reader.name, &pursuit.source, self.clock.skew()),
            reader,
            source: Arc::clone(&pursuit.source),
            urls: pursuit.urls.clone(),
            since_last_survey: None,
            is_after_gap: depth == Depth::AfterGap,
            outcome: CaughtUp::default(),
        };
        if let Err(error) = self.work(&mut round, &*pursuit.recovery, depth).await {
            round.could_not_check(None, error);
        }
        let (provider, source, outcome) = (reader.name, &*pursuit.source, round.outcome);
        metrics::counter!("webhook_caught_up_total", "provider" => provider)
            .increment(outcome.found.len() as u64);
        if let Some(first) = outcome.unchecked.first() {
            let count = outcome.unchecked.len();
            tracing::warn!(
                provider,
                ?source,
                count,
                first.why,
                "catching up could not check everything"
            );
        }
        outcome
    }

    /// A gap is written down before it is acted on, so that a crash cannot lose it.
    async fn work(
        &self,
        round: &mut Round,
        recovery: &dyn Recovery,
        depth: Depth,
    ) -> Result<(), InboxError> {
        if round.is_after_gap {
            round.lookups.note_gap().await?;
        }
        if let Some(wait) = round.lookups.wait_left().await? {
            if depth != Depth::Routine {
                round.could_not_check(
                    None,
                    format!("the provider asked us to wait, for {} s more", wait.as_secs()),
                );
            }
            return Ok(());
        }
        let gap = round.lookups.gap().await?;
        round.is_after_gap = gap.is_some();
        round.since_last_survey = round.note("surveyed with success").await?.map(|note| note.age);
        let last_try = round.note("surveyed").await?;
        let is_survey_due = last_try.is_none_or(|note| note.age >= SURVEY_INTERVAL);
        let mut wait = None;
        if depth != Depth::Routine || is_survey_due || round.is_after_gap {
            wait = Self::survey(round, recovery).await?;
            round.doubt_the_unparsable().await?;
        }
        if round.is_after_gap {
            let gap = round.lookups.gap().await?;
            round.doubt_all(recovery).await?;
            round.lookups.close_gap(gap).await?;
        }
        if wait.is_none() {
            wait = round.look_up_due(recovery, &self.calls).await?;
        }
        match wait {
            Some(wait) => round.lookups.set_wait(wait).await,
            None => Ok(()),
        }
    }

    /// Gives how long the provider told us to wait, if it did.
    async fn survey(
        round: &mut Round,
        recovery: &dyn Recovery,
    ) -> Result<Option<Duration>, InboxError> {
        let failure = recovery.survey(round).await.err();
        round.lookups.set_failure(failure.as_ref().map(ToString::to_string).as_deref()).await?;
        round.set_note("surveyed", "").await?;
        let Some(error) = failure else {
            return round.set_note("surveyed with success", "").await.map(|()| None);
        };
        round.could_not_check(None, &error);
        Ok(match &error {
            SourceError::Provider(error) => wait_asked_by(error),
            SourceError::Inbox(_) => None,
        })
    }
}

impl fmt::Debug for CatchUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CatchUp").field("sources", &self.sources.len()).finish_non_exhaustive()
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} source {:?}", self.provider, self.source)?;
        if let Some(payment) = &self.payment {
            write!(f, ", payment {payment:?}")?;
        }
        write!(f, ": {}", self.why)
    }
}
