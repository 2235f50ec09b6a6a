//! The worker's loop: it keeps the handlers fed while the clerk's steps go on beside them.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Fuse},
};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    Worker,
    clerk::{Clerk, StepInput, StepReport},
    holdings::Holdings,
};
use crate::inbox::{InboxError, error::Cause};

/// How long an outcome waits for others to share its commit.
const LINGER: Duration = Duration::from_millis(20);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// A run that is to end by itself does not wait out an outage.
const FAILURES_TO_END: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until {
    Shutdown,
    Idle,
}

struct Stepped {
    clerk: Box<Clerk>,
    began_at: Instant,
    report: StepReport,
    result: Result<(), InboxError>,
}

pub(super) struct Run {
    worker: Worker,
    until: Until,
    stop: CancellationToken,
    holdings: Holdings,
    /// `None` while it is away on a step.
    clerk: Option<Box<Clerk>>,
    may_have_work: bool,
    must_drain: bool,
    /// When to take a step even though the queue is full.
    step_at: Option<Instant>,
    failures: u32,
    grace_ends_at: Option<Instant>,
}

impl Run {
    pub(super) fn new(worker: Worker, until: Until, stop: CancellationToken) -> Self {
        Self {
            holdings: Holdings::new(Arc::new(worker.clone())),
            clerk: Some(Box::new(Clerk::new(worker.clone()))),
            worker,
            until,
            stop,
            may_have_work: true,
            must_drain: false,
            step_at: None,
            failures: 0,
            grace_ends_at: None,
        }
    }

    pub(super) async fn drive(mut self) -> Result<(), InboxError> {
        let settings = self.worker.settings;
        let mut has_work = self.worker.inbox.0.has_work.subscribe();
        let mut polls =
            interval(settings.poll_interval.min(settings.lease / 6).max(Duration::from_millis(1)));
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        polls.reset();
        let mut stop = std::pin::pin!(self.stop.clone().cancelled_owned());
        let mut step: Fuse<BoxFuture<'static, Stepped>> = Fuse::terminated();
        loop {
            self.tend_holdings();
            if self.is_finished() {
                return Ok(());
            }
            if let Some(next) = self.next_step() {
                step = next.fuse();
            }
            let grace_ends_at = self.grace_ends_at.filter(|_| !self.is_past_grace());
            let step_at = self.step_at.filter(|_| self.clerk.is_some());
            let alarm = step_at.into_iter().chain(grace_ends_at).min();
            tokio::select! {
                biased;
                () = &mut stop, if self.grace_ends_at.is_none() => {
                    self.grace_ends_at = Some(Instant::now() + settings.shutdown_grace.min(A_YEAR));
                }
                _ = polls.tick() => {
                    self.holdings.give_up_the_overdue();
                    self.step_within(Duration::ZERO);
                }
                stepped = &mut step => self.note_step(stepped)?,
                () = self.holdings.collect() => self.may_have_work = true,
                _ = has_work.changed(), if !self.may_have_work => self.may_have_work = true,
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
            }
        }
    }

    fn tend_holdings(&mut self) {
        if self.grace_ends_at.is_some() {
            self.holdings.put_back_queued(Duration::ZERO);
        }
        if self.is_past_grace() {
            self.holdings.cancel_running();
        }
        self.holdings.start_what_may();
        self.must_drain &= !self.holdings.is_empty();
        if self.holdings.ended.iter().any(|ended| !ended.is_recorded) {
            self.step_within(LINGER);
        }
    }

    fn is_past_grace(&self) -> bool {
        self.grace_ends_at.is_some_and(|end| Instant::now() >= end)
    }

    fn is_finished(&self) -> bool {
        let is_recorded = self.clerk.as_ref().is_some_and(|clerk| !clerk.has_unrecorded());
        let wants_more =
            self.grace_ends_at.is_none() && (self.until == Until::Shutdown || self.may_have_work);
        !wants_more && is_recorded && self.holdings.is_empty() && self.holdings.ended.is_empty()
    }

    /// After a failure the pause stands, whatever comes.
    fn step_within(&mut self, time: Duration) {
        if self.failures == 0 {
            let latest = Instant::now() + time;
            self.step_at = Some(self.step_at.map_or(latest, |at| at.min(latest)));
        }
    }

    fn next_step(&mut self) -> Option<BoxFuture<'static, Stepped>> {
        let began_at = Instant::now();
        let is_time = self.step_at.is_some_and(|at| began_at >= at);
        let is_wanted = self.failures == 0 && self.may_have_work && self.holdings.is_running_low();
        let mut clerk = self.clerk.take_if(|_| is_time || is_wanted)?;
        let takes_more = self.grace_ends_at.is_none() && !self.must_drain;
        let input = StepInput {
            ended: std::mem::take(&mut self.holdings.ended),
            renew: self.holdings.leases_to_renew(),
            capacity: takes_more.then(|| self.holdings.capacity()).flatten(),
        };
        (self.may_have_work, self.step_at) = (false, None);
        Some(Box::pin(async move {
            let mut report = StepReport::default();
            let result = clerk.step(input, &mut report).await;
            Stepped { clerk, began_at, report, result }
        }))
    }

    fn note_step(
        &mut self,
        Stepped { clerk, began_at, report, result }: Stepped,
    ) -> Result<(), InboxError> {
        self.clerk = Some(clerk);
        self.holdings.note_renewals(&report.renewed, began_at);
        self.holdings.queue(report.claims, report.leased_at.unwrap_or(began_at));
        self.may_have_work |= report.may_have_more || report.must_drain;
        self.must_drain |= report.must_drain;
        let Err(error) = result else {
            self.failures = 0;
            return Ok(());
        };
        self.failures += 1;
        self.may_have_work = true;
        let has_waited_enough =
            self.is_past_grace() || (self.until == Until::Idle && self.failures >= FAILURES_TO_END);
        if error.cause() == Cause::Fatal || (has_waited_enough && !self.is_finished()) {
            return Err(error);
        }
        // Two workers that reach for one resource make one of them fail once, which is no news.
        if self.failures > 1 || error.cause() != Cause::Data {
            tracing::warn!(%error, "the worker cannot reach the inbox, and will try again");
            metrics::counter!("webhook_worker_errors_total").increment(1);
        }
        self.step_at = Some(Instant::now() + (PAUSE_AFTER_FAILURE * self.failures).min(MAX_PAUSE));
        Ok(())
    }
}

/// Keeps a deadline far from overflowing.
const A_YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
