//! Faults, rolled from a seed.

use std::time::Duration;

use fastrand::Rng;

/// What goes wrong at a mock, and how often. Each rate is a probability from 0 to 1.
///
/// The same seed and the same calls give the same faults.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Faults {
    seed: Option<u64>,
    duplicate: f64,
    concurrent_duplicate: f64,
    reorder: f64,
    delay: f64,
    drop: f64,
    rate_limit: f64,
    server_error: f64,
    slow_answer: f64,
    slowness: Duration,
    lost_answer: f64,
}

impl Faults {
    /// No faults yet, with the seed from which they will be rolled.
    pub fn seeded(seed: u64) -> Self {
        Self { seed: Some(seed), ..Self::default() }
    }

    /// A delivery is sent again once it has been answered.
    pub fn duplicate(self, rate: f64) -> Self {
        Self { duplicate: rate, ..self }
    }

    /// A delivery is sent twice at the same moment.
    pub fn concurrent_duplicate(self, rate: f64) -> Self {
        Self { concurrent_duplicate: rate, ..self }
    }

    /// A delivery is held back for up to 10 s of virtual time, so that later ones overtake it.
    pub fn reorder(self, rate: f64) -> Self {
        Self { reorder: rate, ..self }
    }

    /// A delivery is held back for a minute to an hour of virtual time.
    pub fn delay(self, rate: f64) -> Self {
        Self { delay: rate, ..self }
    }

    /// A delivery never arrives, and the provider gives up on it. Its log, statement and polls
    /// still show the event.
    pub fn drop(self, rate: f64) -> Self {
        Self { drop: rate, ..self }
    }

    /// An API call gets 429 with `Retry-After: 0`, and changes nothing.
    pub fn rate_limit(self, rate: f64) -> Self {
        Self { rate_limit: rate, ..self }
    }

    /// An API call gets 503, and changes nothing.
    pub fn server_error(self, rate: f64) -> Self {
        Self { server_error: rate, ..self }
    }

    /// An API call takes effect, and its answer comes after `delay` of real time.
    pub fn slow_answer(self, rate: f64, delay: Duration) -> Self {
        Self { slow_answer: rate, slowness: delay, ..self }
    }

    /// An API call takes effect, and its connection is cut before the answer.
    pub fn lost_answer(self, rate: f64) -> Self {
        Self { lost_answer: rate, ..self }
    }
}

/// Where [`Mock::stall`](crate::Mock::stall) stops a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It changes nothing.
    BeforeEffect,
    /// It takes effect.
    AfterEffect,
}

/// A stall that is waiting for its call.
pub(super) struct Trap {
    pub(super) skip: usize,
    pub(super) stall: Stall,
    pub(super) reached: tokio::sync::oneshot::Sender<()>,
}

#[derive(Clone, Copy)]
pub(super) enum Duplicate {
    Following,
    Concurrent,
}

/// What befalls a delivery's first attempt.
#[derive(Clone, Copy, Default)]
pub(super) struct DeliveryFaults {
    pub(super) delay: Duration,
    pub(super) duplicate: Option<Duplicate>,
    pub(super) is_dropped: bool,
}

pub(super) enum CallFault {
    RateLimit,
    ServerError,
    Slow(Duration),
}

/// Calls and deliveries roll apart, so that a retried call does not change the deliveries.
pub(super) struct Dice {
    faults: Faults,
    deliveries: Rng,
    calls: Rng,
}

impl From<Faults> for Dice {
    fn from(faults: Faults) -> Self {
        let mut deliveries = Rng::with_seed(faults.seed.unwrap_or_default());
        Self { faults, calls: deliveries.fork(), deliveries }
    }
}

impl Dice {
    pub(super) fn seed(&self) -> Option<u64> {
        self.faults.seed
    }

    pub(super) fn roll_for_delivery(&mut self) -> DeliveryFaults {
        let Faults { delay, reorder, concurrent_duplicate, duplicate, drop, .. } = self.faults;
        let rng = &mut self.deliveries;
        let [delay, reorder, concurrent, following, is_dropped] =
            [delay, reorder, concurrent_duplicate, duplicate, drop].map(|rate| rng.f64() < rate);
        let milliseconds = match (delay, reorder) {
            (true, _) => rng.u64(60_000..=3_600_000),
            (_, true) => rng.u64(1..=10_000),
            _ => 0,
        };
        let duplicate = concurrent
            .then_some(Duplicate::Concurrent)
            .or(following.then_some(Duplicate::Following));
        DeliveryFaults { delay: Duration::from_millis(milliseconds), duplicate, is_dropped }
    }

    pub(super) fn loses_answer(&mut self) -> bool {
        self.calls.f64() < self.faults.lost_answer
    }

    pub(super) fn roll_for_call(&mut self) -> Option<CallFault> {
        let Faults { rate_limit, server_error, slow_answer, slowness, .. } = self.faults;
        let faults = [
            (rate_limit, CallFault::RateLimit),
            (server_error, CallFault::ServerError),
            (slow_answer, CallFault::Slow(slowness)),
        ];
        faults.into_iter().find(|(rate, _)| self.calls.f64() < *rate).map(|(_, fault)| fault)
    }
}
