//! Making an attempt: signing what is due, and recording its answer.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    faults::{DeliveryFaults, Duplicate},
    outbox::{DeliveryAttempt, Progress, later},
    world::World,
};
use crate::{Answer, Profile, Signed, fixture::signer};

/// An attempt that is signed and about to be sent.
pub(super) struct Dispatch {
    delivery: u64,
    pub(super) url: String,
    pub(super) signed: Signed,
    pub(super) faults: DeliveryFaults,
}

impl<P: Profile> World<P> {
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

        let event = Arc::clone(&delivery.event);
        let number = delivery.attempts;
        for (answer, attempt_serial) in answers.into_iter().zip(serials) {
            self.outbox.record(DeliveryAttempt {
                event: P::event_name(&event).into(),
                resource: event.resource_id().into(),
                url: url.clone(),
                number,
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
    }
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
