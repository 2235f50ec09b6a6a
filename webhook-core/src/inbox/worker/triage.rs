//! Which handlers an event is for, and what handling it will leave on record.

use std::time::Duration;

use super::{Worker, outcome::AttemptResult};
use crate::{
    inbox::{
        Origin, Reason,
        feed::{Reader, Reading},
        history::History,
        store::{Claim, Mark, Override, Rival, Watching},
    },
    payment::{Change, Fact},
};

/// How long an event waits for a watch that its source's other payments have.
const WATCH_WAIT: Duration = Duration::from_secs(30);

const NO_ID: &str = "the event has no id to know its payment by: say where it is with `Inbox::set_layout`, and replay this";
const NO_AMOUNT: &str = "an amount is due, and the event has none that can be read: say where it is with `Inbox::set_layout`, and replay this";
const NO_PAYMENT_HANDLER: &str = "a reported payment is for `on_payment`, which this worker lacks";
const LEAKED: &str =
    "it came after its secret had leaked: release it only if the provider shows it too";
const UNWATCHED: &str =
    "the worker acts only on watched payments: watch this one, or release the event";
const NO_SOURCE: &str =
    "its watch names no source: watch it again with `.source(name)`, or release the event";
const SAME_REFERENCE: &str = "another payment is watched with its reference, so it may be a test delivery: \
    watch this one too, or release the event";

pub(super) struct Triage {
    /// What the payment handler is to hear of.
    pub(super) change: Option<Change>,
    pub(super) is_disputed: bool,
    /// Whether the event handler is to get it.
    pub(super) is_for_handler: bool,
    pub(super) mark: Mark,
}

/// Fails with the attempt's result if no handler is to run.
pub(super) fn triage(
    worker: &Worker,
    reader: &Reader,
    claim: &Claim,
    reading: &Reading,
) -> Result<Triage, AttemptResult> {
    let set_aside = |reason, detail: &str| Err(AttemptResult::SetAside(reason, detail.into()));
    if claim.has_new_layout {
        return Err(AttemptResult::Cancelled);
    }
    if reading.labels != claim.labels {
        return Err(AttemptResult::Relabelled(reading.labels.clone()));
    }
    if claim.came_after_leak && claim.overridden == Override::None {
        return set_aside(Reason::LeakedSecret, LEAKED);
    }
    if reading.event.is_none() && worker.on_payment.is_none() {
        return set_aside(Reason::GaveUp, NO_PAYMENT_HANDLER);
    }
    let history = History::new(reader, &claim.history);
    let standing = history.standing();
    let mut mark = Mark { stage: reading.stage, ..Mark::default() };
    let mut change = None;
    if let Some(stage) = reading.stage
        && let Some(mut fact) = stage.fact()
    {
        // A payment that was fulfilled before watching began must still be heard of.
        if !standing.has(Change::Paid) && claim.overridden == Override::None {
            require_watch(worker, claim, fact)?;
        }
        if worker.on_payment.is_some() {
            if reading.id.is_none() {
                return set_aside(Reason::Unparsable, NO_ID);
            }
            let due = claim.watching.watch().and_then(|watch| watch.amount);
            match (fact, reading.amount, due) {
                (Fact::Paid, Some(amount), Some(due)) if amount < due => fact = Fact::Underpaid,
                (Fact::Paid, None, Some(_))
                    if reader.layout.has_amount() && reading.event.is_some() =>
                {
                    return set_aside(Reason::Unparsable, NO_AMOUNT);
                }
                _ => {}
            }
            change = standing.change_for(fact);
            // An event that runs again must keep the change that it made.
            mark.change = (change.is_some() || !claim.was_handled).then_some(change);
            mark.expects_no_watch =
                change == Some(Change::Paid) && claim.watching.watch().is_none();
            mark.reason =
                history.shows_payment_after_reversal(stage).then_some(Reason::PaidAfterReversal);
        }
    }

    let is_superseded = claim.overridden != Override::Forced
        && reading.stage.is_some_and(|own| {
            history.has_twin(own, claim.origin)
                || (!own.moves_money() && history.overtaker(own).is_some())
        });
    let has_handler = worker.routes[reader.name].handler.is_some() && reading.event.is_some();
    match (change, is_superseded) {
        (None, true) if reading.event.is_some() => Err(AttemptResult::Superseded),
        (None, _) if !has_handler => Err(AttemptResult::Handled(mark)),
        _ => Ok(Triage {
            change,
            is_disputed: standing.has(Change::Disputed) || change == Some(Change::Disputed),
            is_for_handler: has_handler && !is_superseded,
            mark,
        }),
    }
}

/// Fails if a fact of a payment that is not yet fulfilled may not be acted on without a watch.
fn require_watch(worker: &Worker, claim: &Claim, fact: Fact) -> Result<(), AttemptResult> {
    let hold = |detail: &str| Err(AttemptResult::SetAside(Reason::Unwatched, detail.into()));
    match claim.watching {
        Watching::Watched(_) => Ok(()),
        _ if worker.settings.only_watched => hold(UNWATCHED),
        Watching::Expected { event_age, rival }
            if worker.on_payment.is_some() && claim.origin != Origin::Reported =>
        {
            // Being made due, as by `run_until_settled`, ends the wait too.
            let has_waited = event_age >= WATCH_WAIT || (claim.lane.is_retry && !claim.is_early);
            if claim.origin == Origin::Webhook && !has_waited {
                return Err(AttemptResult::AwaitsWatch(WATCH_WAIT - event_age));
            }
            match rival.filter(|_| fact == Fact::Paid) {
                Some(Rival::SameReference) => hold(SAME_REFERENCE),
                Some(Rival::NoSource) => hold(NO_SOURCE),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}
