//! What the end of an attempt means for its event.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tracing::Span;

use super::{HandlerError, Settings, handler_error::Remedy};
use crate::inbox::{
    Reason,
    store::{Claim, Counts, Labels, Mark, Next, Resource, Settlement},
};

const OUTAGE_DELAYS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(5));
/// An event that meets an outage this often in a row, while the inbox can record it, is the cause.
const FREE_INTERRUPTIONS: u32 = 500;

/// How an attempt ended.
pub(super) enum AttemptResult {
    /// Done, and marked so in the handler's transaction.
    Committed(Mark),
    /// Done, with no transaction.
    Handled(Mark),
    Superseded,
    /// No handler is to run for this long, unless its payment is watched sooner.
    AwaitsWatch(Duration),
    Failed(HandlerError),
    SetAside(Reason, String),
    /// The worker took the event back, through no fault of the event.
    Cancelled,
    Relabelled(Labels),
}

/// An attempt that has ended.
pub(super) struct EndedAttempt {
    pub(super) outcome: Settlement,
    pub(super) is_recorded: bool,
    pub(super) provider: Arc<str>,
    pub(super) resource: Option<Resource>,
    /// For metrics and logs.
    name: &'static str,
    span: Span,
}

impl EndedAttempt {
    pub(super) fn new(
        claim: &Claim,
        result: AttemptResult,
        settings: &Settings,
        span: Span,
    ) -> Self {
        let is_recorded = matches!(result, AttemptResult::Committed(_));
        let (name, next, counts, error) = decide(claim, result, settings);
        Self {
            outcome: Settlement { lease: claim.lease, next, counts, error },
            is_recorded,
            provider: Arc::clone(&claim.lane.provider),
            resource: claim.resource(),
            name,
            span,
        }
    }

    /// Counts and logs the outcome, once it is in the table.
    pub(super) fn report(&self) {
        let provider = Arc::clone(&self.provider);
        metrics::counter!("webhook_jobs_total", "provider" => provider, "outcome" => self.name)
            .increment(1);
        // The error's text stays in the inbox: a handler may have put personal data in it.
        let span = &self.span;
        if let Next::Done(Mark { change: Some(Some(change)), .. }) = self.outcome.next {
            let provider = Arc::clone(&self.provider);
            metrics::counter!("webhook_payment_changes_total", "provider" => provider, "change" => change.as_str()).increment(1);
        }
        match (&self.outcome.next, self.name) {
            (Next::Done(Mark { reason: Some(reason), .. }), _) => {
                tracing::error!(parent: span, %reason, "the event is done, and a person should look at its payment");
            }
            (Next::SetAside(reason), state) => {
                tracing::error!(parent: span, %reason, "the event is {state}; the inbox has its last error");
            }
            (_, outcome @ ("retry" | "interrupted")) => {
                tracing::warn!(parent: span, outcome, "the event will be retried; the inbox has its last error");
            }
            (_, outcome) => tracing::debug!(parent: span, outcome, "the attempt has ended"),
        }
    }
}

fn decide(
    claim: &Claim,
    result: AttemptResult,
    settings: &Settings,
) -> (&'static str, Next, Counts, Option<String>) {
    let before = claim.counts;
    let survived = Counts { crashes: 0, interruptions: 0, ..before };
    let attempted = before.after_attempt();
    let set_aside =
        |reason: Reason, error| (reason.state().as_str(), Next::SetAside(reason), attempted, error);
    let HandlerError { remedy, text } = match result {
        AttemptResult::Committed(mark) | AttemptResult::Handled(mark) => {
            return ("done", Next::Done(mark), attempted, None);
        }
        AttemptResult::Superseded => return ("superseded", Next::Superseded, survived, None),
        AttemptResult::AwaitsWatch(time) => {
            let note = "it came before its payment was watched, and waits for that";
            return ("deferred", Next::Due(time), survived, Some(note.into()));
        }
        AttemptResult::SetAside(reason, detail) => return set_aside(reason, Some(detail)),
        AttemptResult::Cancelled if claim.lane.is_retry => {
            return ("cancelled", Next::Due(Duration::ZERO), before, None);
        }
        AttemptResult::Cancelled => return ("cancelled", Next::New, before, None),
        AttemptResult::Relabelled(labels) => {
            return ("relabelled", Next::Relabelled(labels), before, None);
        }
        AttemptResult::Failed(error) => error,
    };
    match remedy {
        Remedy::GiveUp => set_aside(Reason::GaveUp, text),
        Remedy::WaitOutOutage if before.interruptions < FREE_INTERRUPTIONS => {
            let counts = Counts { interruptions: before.interruptions + 1, ..survived };
            ("interrupted", Next::Due(backoff(before.interruptions, OUTAGE_DELAYS)), counts, text)
        }
        // A run before its time is free, and the store sends it back to that time.
        Remedy::Defer(delay) if claim.is_early => ("deferred", Next::Due(delay), survived, text),
        Remedy::Defer(delay) if before.deferrals < settings.max_deferrals => (
            "deferred",
            Next::Due(delay),
            Counts { deferrals: before.deferrals + 1, ..survived },
            text,
        ),
        Remedy::Defer(_) => {
            let note = text.map(|note| format!(": {note}")).unwrap_or_default();
            let detail = format!("it was deferred more than {} times{note}", before.deferrals);
            set_aside(Reason::DeferredTooLong, Some(detail))
        }
        _ if !claim.is_early && attempted.attempts >= settings.max_attempts => {
            set_aside(Reason::Failed, text)
        }
        Remedy::Retry | Remedy::WaitOutOutage => {
            let delay = backoff(before.attempts, (settings.first_delay, settings.max_delay));
            let mut counts = if claim.is_early { survived } else { attempted };
            if remedy == Remedy::WaitOutOutage {
                counts.interruptions = before.interruptions;
            }
            ("retry", Next::Due(delay), counts, text)
        }
    }
}

fn backoff(failures_before: u32, (first, max): (Duration, Duration)) -> Duration {
    let delays = ExponentialBuilder::new().with_min_delay(first).with_max_delay(max);
    let doublings = (failures_before as usize).min(64);
    delays.with_jitter().without_max_times().build().nth(doublings).unwrap_or(max)
}
