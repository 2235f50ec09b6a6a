//! Deliveries: when each is due, and what its attempts came to.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use super::{
    World,
    faults::{DeliveryFaults, Duplicate},
    world::HISTORY_LIMIT,
};
use crate::{Answer, Fixture, Profile, Signed, fixture::signer};

/// One attempt to deliver one event to one endpoint.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeliveryAttempt {
    /// The event's name, as in [`Profile::EVENTS`].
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
    pub(crate) serial: u64,
    pub(crate) delivery: u64,
}

impl fmt::Display for DeliveryAttempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, event, resource, url, number, answer, .. } = self;
        let [event, resource, url] = [event, resource, url].map(|text| text.escape_debug());
        write!(f, "{at:.0} {event} {resource} to {url}, attempt {number}: {answer}")?;
        self.fault.map_or(Ok(()), |fault| write!(f, " [{fault}]"))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Pending,
    Delivered,
    GivenUp,
}

/// One event on its way to one endpoint.
pub(crate) struct Outgoing<P> {
    pub(crate) event: Arc<Fixture<P>>,
    pub(crate) endpoint: u64,
    pub(crate) progress: Progress,
    pub(crate) attempts: u32,
    pub(crate) last_status: Option<u16>,
    pub(crate) created_at: Timestamp,
    faults: DeliveryFaults,
}

pub(crate) struct Outbox<P> {
    pub(crate) deliveries: BTreeMap<u64, Outgoing<P>>,
    pub(crate) attempts: VecDeque<DeliveryAttempt>,
    due: BTreeSet<(Timestamp, u64)>,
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
    pub(crate) fn log(&self) -> impl Iterator<Item = (&DeliveryAttempt, &Outgoing<P>)> {
        self.attempts
            .iter()
            .rev()
            .filter_map(|attempt| Some((attempt, self.deliveries.get(&attempt.delivery)?)))
    }
}

/// An attempt that is signed and about to be sent.
pub(super) struct Dispatch {
    delivery: u64,
    pub(super) url: String,
    pub(super) signed: Signed,
    pub(super) faults: DeliveryFaults,
}

impl<P: Profile> World<P> {
    pub(crate) fn queue(&mut self, event: Arc<Fixture<P>>, endpoint: u64) {
        let (serial, faults) = (self.next_serial(), self.dice.roll_for_delivery());
        let delivery = Outgoing {
            event,
            endpoint,
            progress: Progress::Pending,
            attempts: 0,
            last_status: None,
            created_at: self.now,
            faults,
        };
        self.outbox.deliveries.insert(serial, delivery);
        self.outbox.due.insert((later(self.now, faults.delay), serial));
        if self.outbox.deliveries.len() > HISTORY_LIMIT {
            self.outbox.deliveries.pop_first();
        }
    }

    /// Makes one more attempt at a delivery now, whatever became of it.
    pub(crate) fn resend(&mut self, serial: u64) {
        if let Some(delivery) = self.outbox.deliveries.get_mut(&serial) {
            delivery.progress = Progress::Pending;
            self.outbox.due.retain(|(_, due)| *due != serial);
            self.outbox.due.insert((self.now, serial));
        }
    }

    /// The next attempt that is due by `limit`, with the clock moved to its time.
    pub(super) fn next_dispatch(&mut self, limit: Timestamp) -> Option<Dispatch> {
        loop {
            let &(due, serial) = self.outbox.due.first().filter(|(due, _)| *due <= limit)?;
            self.outbox.due.pop_first();
            let Some(delivery) = self
                .outbox
                .deliveries
                .get_mut(&serial)
                .filter(|it| it.progress == Progress::Pending)
            else {
                continue;
            };
            let Some(endpoint) =
                self.endpoints.iter().find(|it| it.serial == delivery.endpoint && it.is_active)
            else {
                delivery.progress = Progress::GivenUp;
                continue;
            };
            self.now = self.now.max(due);
            delivery.attempts += 1;
            let previous = endpoint.previous_secret.iter().filter(|(_, until)| self.now < *until);
            let secrets: Vec<_> = [&endpoint.secret]
                .into_iter()
                .chain(previous.map(|(secret, _)| secret))
                .map(String::as_str)
                .collect();
            let event = &delivery.event;
            let signed = event.sign_attempt(
                &signer(&secrets),
                &self.own,
                Timestamp::now(),
                event.body(),
                delivery.attempts,
            );
            return Some(Dispatch {
                delivery: serial,
                url: endpoint.url.clone(),
                signed,
                faults: std::mem::take(&mut delivery.faults),
            });
        }
    }

    /// Records the answers to an attempt: one, or two if a fault sent it twice.
    pub(super) fn conclude(&mut self, dispatch: Dispatch, answers: Vec<Answer>) {
        let Dispatch { delivery: serial, url, signed, faults } = dispatch;
        let is_delivered = |answer: &Answer| answer.status.is_some_and(P::is_delivered);
        let serials: Vec<_> = answers.iter().map(|_| self.next_serial()).collect();
        let Some(delivery) = self.outbox.deliveries.get_mut(&serial) else { return };
        let has_succeeded = answers.iter().any(is_delivered);
        delivery.last_status =
            answers.last().and_then(|answer| answer.status).map(|status| status.as_u16());

        let mut may_retry = !has_succeeded && !faults.is_dropped;
        if let Some(endpoint) = self
            .endpoints
            .iter_mut()
            .find(|it| it.serial == delivery.endpoint && !faults.is_dropped)
        {
            endpoint.last_status = delivery.last_status;
            endpoint.failures_in_a_row =
                if has_succeeded { 0 } else { endpoint.failures_in_a_row + 1 };
            endpoint.is_active &=
                P::FAILURES_TO_DISABLE.is_none_or(|limit| endpoint.failures_in_a_row < limit);
            may_retry &= endpoint.is_active;
        }
        let delay = self.retry_delays.get(delivery.attempts as usize - 1).filter(|_| may_retry);
        let next_retry_at = delay.map(|delay| later(self.now, *delay));
        self.outbox.due.extend(next_retry_at.map(|time| (time, serial)));
        delivery.progress = match (has_succeeded, next_retry_at) {
            (true, _) => Progress::Delivered,
            (false, Some(_)) => Progress::Pending,
            (false, None) => Progress::GivenUp,
        };

        for (answer, attempt_serial) in answers.into_iter().zip(serials) {
            self.outbox.unreported += 1;
            self.outbox.attempts.push_back(DeliveryAttempt {
                event: P::event_name(&delivery.event).into(),
                resource: delivery.event.resource_id().into(),
                url: url.clone(),
                number: delivery.attempts,
                at: self.now,
                sent: signed.clone(),
                is_delivered: is_delivered(&answer),
                answer,
                next_retry_at,
                fault: faults.name(),
                serial: attempt_serial,
                delivery: serial,
            });
        }
        self.outbox.attempts.drain(..self.outbox.attempts.len().saturating_sub(HISTORY_LIMIT));
    }
}

pub(super) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

impl DeliveryFaults {
    fn name(self) -> Option<&'static str> {
        match self.duplicate {
            _ if self.is_dropped => Some("dropped"),
            Some(Duplicate::Concurrent) => Some("concurrent duplicate"),
            Some(Duplicate::Following) => Some("duplicate"),
            None => (!self.delay.is_zero()).then_some("held back"),
        }
    }
}
