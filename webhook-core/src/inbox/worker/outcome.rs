//! What an attempt came to, and what that means for its event.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::{
    Settings,
    claim::{Claim, Lease},
    job::Verdict,
};
use crate::{
    Stage,
    inbox::{State, entry::Labels},
};

pub(super) enum Ending {
    Done(Option<Stage>),
    Superseded,
    Failed(Verdict),
    /// The worker took the event back, through no fault of the event.
    Cancelled,
    /// It parses differently than when it was stored, so it must queue again under its resource.
    Relabelled(Labels),
}

/// The values that the event's row is to take.
pub(super) struct Outcome {
    pub(super) lease: Lease,
    pub(super) state: State,
    pub(super) delay: Option<Duration>,
    pub(super) attempts: u32,
    pub(super) deferrals: u32,
    pub(super) error: Option<String>,
    pub(super) stage: Option<Stage>,
    pub(super) labels: Option<Labels>,
    /// For metrics and logs.
    pub(super) name: &'static str,
}

impl Outcome {
    pub(super) fn of(claim: &Claim, ending: Ending, settings: &Settings) -> Self {
        let Claim { lease, attempt, deferrals, .. } = *claim;
        let used = |name, state| Self {
            lease,
            state,
            delay: None,
            attempts: attempt,
            deferrals,
            error: None,
            stage: None,
            labels: None,
            name,
        };
        let unused = |name, delay| Self {
            attempts: attempt - 1,
            delay: Some(delay),
            ..used(name, State::Waiting)
        };
        let dead = |error| Self { error: Some(error), ..used("dead", State::Dead) };
        match ending {
            Ending::Done(stage) => Self { stage, ..used("done", State::Done) },
            Ending::Superseded => {
                Self { attempts: attempt - 1, ..used("superseded", State::Superseded) }
            }
            Ending::Cancelled => unused("cancelled", Duration::ZERO),
            Ending::Relabelled(labels) => {
                Self { labels: Some(labels), ..unused("relabelled", Duration::ZERO) }
            }
            Ending::Failed(Verdict::Retry(error)) if attempt < settings.max_attempts => Self {
                delay: Some(backoff(attempt, settings)),
                error: Some(error),
                ..used("retry", State::Waiting)
            },
            Ending::Failed(Verdict::Retry(error) | Verdict::GiveUp(error)) => dead(error),
            Ending::Failed(Verdict::Defer(delay)) if deferrals < settings.max_deferrals => {
                Self { deferrals: deferrals + 1, ..unused("deferred", delay) }
            }
            Ending::Failed(Verdict::Defer(_)) => {
                dead(format!("it was deferred more than {deferrals} times"))
            }
        }
    }
}

fn backoff(attempt: u32, settings: &Settings) -> Duration {
    let delays = ExponentialBuilder::new()
        .with_min_delay(settings.first_delay)
        .with_max_delay(settings.max_delay);
    let doublings = (attempt as usize - 1).min(64);
    delays.with_jitter().without_max_times().build().nth(doublings).unwrap_or(settings.max_delay)
}
