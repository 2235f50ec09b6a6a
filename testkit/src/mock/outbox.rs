//! Deliveries: when each is due, and what its attempts came to.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use super::faults::DeliveryFaults;
use crate::{Answer, Fixture, Signed};

/// Each history keeps this many entries, so that a mock can run for days.
pub(super) const HISTORY_LIMIT: usize = 100_000;

/// One attempt to deliver one event to one endpoint.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeliveryAttempt {
    /// The event's name, as in [`Profile::EVENTS`](crate::Profile::EVENTS).
    pub event: String,
    /// The payment or withdrawal that the event is about.
    pub resource: String,
    /// The endpoint's URL.
    pub url: String,
    /// Which attempt it was, from 1.
    pub number: u32,
    /// When it was made, by the mock's clock.
    pub at: Timestamp,
    /// What was sent.
    pub sent: Signed,
    /// What came back.
    pub answer: Answer,
    /// Whether the provider counts it as delivered.
    pub is_delivered: bool,
    /// When the next attempt was set for.
    pub next_retry_at: Option<Timestamp>,
    /// The fault that was injected, if any.
    pub fault: Option<&'static str>,
    /// A number that nothing else in the mock has.
    pub serial: u64,
    /// The key of its delivery in [`Outbox::deliveries`].
    pub delivery: u64,
}

impl fmt::Display for DeliveryAttempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, event, resource, url, number, answer, .. } = self;
        let [event, resource, url] = [event, resource, url].map(|text| text.escape_debug());
        write!(f, "{at:.0} {event} {resource} to {url}, attempt {number}: {answer}")?;
        self.fault.map_or(Ok(()), |fault| write!(f, " [{fault}]"))
    }
}

/// How far a delivery is.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// An attempt is due.
    Pending,
    /// An attempt succeeded.
    Delivered,
    /// No more attempts will be made.
    GivenUp,
}

/// One event on its way to one endpoint.
pub struct Outgoing<P> {
    /// What is sent.
    pub event: Arc<Fixture<P>>,
    /// The endpoint's serial.
    pub endpoint: u64,
    /// How far it is.
    pub progress: Progress,
    /// The attempts so far.
    pub attempts: u32,
    /// The status of the last answer.
    pub last_status: Option<u16>,
    /// When it was queued.
    pub created_at: Timestamp,
    pub(super) faults: DeliveryFaults,
}

/// The latest deliveries, and their attempts.
pub struct Outbox<P> {
    /// The deliveries, by serial.
    pub deliveries: BTreeMap<u64, Outgoing<P>>,
    /// The attempts so far.
    pub attempts: VecDeque<DeliveryAttempt>,
    pub(super) due: BTreeSet<(Timestamp, u64)>,
    unreported: usize,
}

impl<P> Default for Outbox<P> {
    fn default() -> Self {
        Self {
            deliveries: BTreeMap::new(),
            attempts: VecDeque::new(),
            due: BTreeSet::new(),
            unreported: 0,
        }
    }
}

impl<P> Outbox<P> {
    pub(super) fn queue(&mut self, serial: u64, delivery: Outgoing<P>) {
        self.due.insert((later(delivery.created_at, delivery.faults.delay), serial));
        self.deliveries.insert(serial, delivery);
        if self.deliveries.len() > HISTORY_LIMIT {
            self.deliveries.pop_first();
        }
    }

    /// Makes one more attempt at a delivery at `now`, whatever became of it.
    pub fn resend(&mut self, serial: u64, now: Timestamp) {
        if let Some(delivery) = self.deliveries.get_mut(&serial) {
            delivery.progress = Progress::Pending;
            self.due.retain(|(_, due)| *due != serial);
            self.due.insert((now, serial));
        }
    }

    pub(super) fn record(&mut self, attempt: DeliveryAttempt) {
        self.unreported += 1;
        self.attempts.push_back(attempt);
        if self.attempts.len() > HISTORY_LIMIT {
            self.attempts.pop_front();
        }
    }

    pub(super) fn give_up_on(&mut self, endpoint: u64) {
        let pending = self
            .deliveries
            .values_mut()
            .filter(|it| it.endpoint == endpoint && it.progress == Progress::Pending);
        pending.for_each(|delivery| delivery.progress = Progress::GivenUp);
    }

    pub(super) fn take_unreported(&mut self) -> Vec<DeliveryAttempt> {
        let first = self.attempts.len().saturating_sub(std::mem::take(&mut self.unreported));
        self.attempts.range(first..).cloned().collect()
    }

    /// The attempts, newest first, each with its delivery.
    pub fn log(&self) -> impl Iterator<Item = (&DeliveryAttempt, &Outgoing<P>)> {
        self.attempts
            .iter()
            .rev()
            .filter_map(|attempt| Some((attempt, self.deliveries.get(&attempt.delivery)?)))
    }
}

pub(super) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
