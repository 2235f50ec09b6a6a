//! Looking up the payments that are due.

use std::{collections::HashMap, sync::OnceLock, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::{Recovery, Round};
use crate::{
    client::{self, ErrorKind},
    inbox::{
        DueLookup, Entry, FIRST_LOOKUP, Filter, History, InboxError, Looked, Origin, REPORTED_PAID,
        Reason, WATCH_LIFE,
    },
    payment::{Change, Fact},
};

const BATCH: usize = 32;
const AT_ONCE: usize = 4;
/// Nobody else takes a batch for this long, which is what a crash delays it by.
const LEASE: Duration = Duration::from_secs(5 * 60);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// After a gap, payments this recent are checked for a reversal.
const RECENT: Duration = Duration::from_secs(90 * 24 * 60 * 60);
/// For a 429 that names no time.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// Whatever a provider says, it is asked again after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);
/// The note by which health knows that a payment's webhook should have come.
const MISSED: &str = "missed";

enum Answer {
    /// There is no need to ask, or no way.
    NotAsked,
    /// The provider has told us to wait.
    Postponed(Duration),
    Given(Result<Vec<String>, client::Error>),
}

/// How long `error` tells us to leave the provider alone.
pub(super) fn wait_asked_by(error: &client::Error) -> Option<Duration> {
    let asked = error.retry_after().map(|wait| wait.min(LONGEST_WAIT));
    asked.or((error.kind() == ErrorKind::RateLimit).then_some(DEFAULT_WAIT))
}

impl Round {
    /// Makes every watched payment due, and the recent ones whose reversal may have been missed.
    pub(super) async fn doubt_all(&self, recovery: &dyn Recovery) -> Result<(), InboxError> {
        self.lookups.hasten().await?;
        let without_locators = |ids: Vec<_>| Vec::from_iter(ids.into_iter().map(|id| (id, None)));
        let watched = self.lookups.watched().await?;
        self.lookups.doubt(&without_locators(watched), Duration::ZERO).await?;
        if recovery.reversible_events().is_empty() {
            return Ok(());
        }
        let event_types = [recovery.reversible_events(), &[REPORTED_PAID]].concat();
        let recent = self.lookups.recent(&event_types, RECENT).await?;
        self.lookups.doubt(&without_locators(recent), WATCH_LIFE).await
    }

    /// Replays the unparsable events that can be read by now, as after an upgrade, and has the
    /// others' payments looked up. An event gets each of these once.
    pub(super) async fn doubt_the_unparsable(&self) -> Result<(), InboxError> {
        for entry in self.unparsable().await? {
            let body = self.inbox.body(entry.id).await?.unwrap_or_default();
            let is_readable = self
                .inbox
                .read(&self.reader, entry.origin, &body)
                .is_ok_and(|reading| reading.stage.is_none() || reading.labels.resource.is_some());
            let done = format!("{} {}", if is_readable { "replayed" } else { "doubted" }, entry.id);
            if self.note(&done).await?.is_some() {
                continue;
            }
            if is_readable {
                self.inbox.replay(entry.id).await.or_else(|error| match error {
                    InboxError::WrongState { .. } => Ok(()),
                    _ => Err(error),
                })?;
            } else {
                let found = self.inbox.particulars(&self.reader, &body);
                self.lookups
                    .doubt(&Vec::from_iter(found.id.map(|id| (id, found.locator))), WATCH_LIFE)
                    .await?;
            }
            self.lookups.set_note(&done, "", false).await?;
        }
        Ok(())
    }

    async fn unparsable(&self) -> Result<Vec<Entry>, InboxError> {
        let filter = Filter::default().provider(self.reader.name).source(&self.source);
        self.inbox.list(filter.reason(Reason::Unparsable).limit(u32::MAX)).await
    }

    /// Gives how long the provider told us to wait, if it did. `calls` bounds all sources' calls.
    pub(super) async fn look_up_due(
        &mut self,
        recovery: &dyn Recovery,
        calls: &Semaphore,
    ) -> Result<Option<Duration>, InboxError> {
        let wait = OnceLock::new();
        while wait.get().is_none() {
            let due = self.lookups.take_due(BATCH, LEASE).await?;
            if due.is_empty() {
                break;
            }
            let asking: Vec<_> =
                due.iter().map(|payment| self.ask(recovery, payment, calls, &wait)).collect();
            let answers: Vec<_> = stream::iter(asking).buffered(AT_ONCE).collect().await;
            let (mut looked, mut told) = (Vec::new(), HashMap::new());
            for (payment, answer) in due.into_iter().zip(answers) {
                let later = (!payment.has_expired).then(|| interval(payment.looks));
                let (again_in, error) = match answer {
                    Answer::NotAsked => (None, None),
                    Answer::Postponed(wait) => {
                        (Some(wait), Some("the provider asked us to wait".into()))
                    }
                    Answer::Given(Err(error)) => {
                        (later.max(wait_asked_by(&error)), Some(error.to_string()))
                    }
                    Answer::Given(Ok(bodies)) => {
                        let stages = self.store_news(&payment, &bodies).await?;
                        let is_open = stages.is_empty()
                            && History::new(&self.reader, &payment.history).standing().is_open();
                        told.insert(payment.id.clone(), stages);
                        (later.filter(|_| is_open), None)
                    }
                };
                if let Some(error) = &error {
                    self.could_not_check(Some(&payment.id), error);
                }
                looked.push(Looked { id: payment.id, again_in, error });
            }
            self.heal(&told).await?;
            self.lookups.record(&looked).await?;
        }
        Ok(wait.into_inner())
    }

    async fn ask(
        &self,
        recovery: &dyn Recovery,
        payment: &DueLookup,
        calls: &Semaphore,
        wait: &OnceLock<Duration>,
    ) -> Answer {
        let standing = History::new(&self.reader, &payment.history).standing();
        let is_final = standing.is_reversed()
            || (standing.has(Change::Paid) && recovery.reversible_events().is_empty());
        if is_final || !(standing.is_open() || payment.is_in_doubt) {
            return Answer::NotAsked;
        }
        let _call = calls.acquire().await;
        if let Some(wait) = wait.get() {
            return Answer::Postponed(*wait);
        }
        let Some(answer) = recovery.look_up(&payment.id, payment.locator.as_deref()).await else {
            return Answer::NotAsked;
        };
        if let Some(asked) = answer.as_ref().err().and_then(wait_asked_by) {
            _ = wait.set(asked);
        }
        Answer::Given(answer)
    }

    /// Stores those of `bodies` that tell a fact which was not handled yet. Gives the type and the
    /// fact of all that tell one.
    async fn store_news(
        &mut self,
        payment: &DueLookup,
        bodies: &[String],
    ) -> Result<Vec<(String, Fact)>, InboxError> {
        let mut told = Vec::new();
        for body in bodies {
            let Ok(reading) = self.inbox.read(&self.reader, Origin::Polled, body.as_bytes()) else {
                continue;
            };
            let Some((stage, fact)) = reading.stage.and_then(|stage| Some((stage, stage.fact()?)))
            else {
                continue;
            };
            if !History::new(&self.reader, &payment.history).has_stage(stage) {
                self.store(body).await?;
                if fact == Fact::Paid && self.note(MISSED).await?.is_none() {
                    self.lookups.set_note(MISSED, "", false).await?;
                }
            }
            told.push((reading.labels.event_type.unwrap_or_default(), fact));
        }
        Ok(told)
    }

    /// Dismisses the unparsable events whose news a lookup has told, or has made moot.
    async fn heal(&self, told: &HashMap<String, Vec<(String, Fact)>>) -> Result<(), InboxError> {
        if told.values().all(Vec::is_empty) {
            return Ok(());
        }
        for entry in self.unparsable().await? {
            let (id, event_type) = match entry.resource {
                Some(id) => (Some(id), entry.event_type),
                // Format 1 kept no labels of such an event.
                None => {
                    let labels = self.inbox.labels_of(
                        &self.reader,
                        &self.inbox.body(entry.id).await?.unwrap_or_default(),
                    );
                    (labels.resource, labels.event_type)
                }
            };
            let mut news = id.and_then(|id| told.get(&id)).into_iter().flatten();
            if news.any(|(told_type, fact)| {
                *fact == Fact::Reversed || Some(told_type) == event_type.as_ref()
            }) {
                self.lookups.heal(entry.id.0).await?;
            }
        }
        Ok(())
    }
}

/// The wait after a lookup: 2 minutes, 4, 8, and so on.
fn interval(looks_before: u32) -> Duration {
    (FIRST_LOOKUP * (2 << looks_before.min(10))).min(LONGEST_INTERVAL)
}
