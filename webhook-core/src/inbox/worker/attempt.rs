//! One attempt at one event.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc, time::Instant};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::watch;
use tracing::Instrument;

use super::{
    HandlerError, Job, Settings,
    claim::Claim,
    outcome::{Ending, Outcome},
    transaction::Slot,
};
use crate::{
    Provider,
    inbox::{EntryId, State, entry::Labels, store::Store},
    provider::parse_bytes,
};

/// A provider's handler, with its types erased.
pub(super) type Route = Arc<dyn Fn(Attempt) -> BoxFuture<'static, Outcome> + Send + Sync>;

pub(super) struct Attempt {
    pub(super) claim: Claim,
    pub(super) store: Arc<dyn Store>,
    pub(super) settings: Settings,
    /// Moves on with each renewal, and closes when the worker takes the event back.
    pub(super) held_until: watch::Receiver<tokio::time::Instant>,
}

impl Attempt {
    pub(super) async fn run<P: Provider, F>(mut self, handler: Arc<impl Fn(Job<P>) -> F>) -> Outcome
    where
        F: Future<Output = Result<(), HandlerError>>,
    {
        let Claim { lease, source, key, attempt, .. } = &self.claim;
        let span = tracing::info_span!(
            "webhook_job",
            provider = P::NAME,
            source,
            key,
            id = lease.id,
            attempt
        );
        let started = Instant::now();
        let ending = self.handle(handler).instrument(span.clone()).await;
        let outcome = Outcome::of(&self.claim, ending, &self.settings);

        metrics::counter!("webhook_jobs_total", "provider" => P::NAME, "outcome" => outcome.name)
            .increment(1);
        metrics::histogram!("webhook_job_seconds", "provider" => P::NAME).record(started.elapsed());
        // The error's text stays in the inbox: a handler may have put personal data in it.
        match (outcome.state, &outcome.error) {
            (State::Dead, _) => {
                tracing::error!(parent: &span, "the event is dead; the inbox has its last error")
            }
            (_, Some(_)) => {
                tracing::warn!(parent: &span, "the event will be retried; the inbox has its last error")
            }
            (_, None) => tracing::debug!(parent: &span, outcome = outcome.name),
        }
        outcome
    }

    async fn handle<P: Provider, F>(&mut self, handler: Arc<impl Fn(Job<P>) -> F>) -> Ending
    where
        F: Future<Output = Result<(), HandlerError>>,
    {
        let event = match parse_bytes::<P>(&std::mem::take(&mut self.claim.body)) {
            Ok(event) => event,
            Err(error) => return Ending::Failed(HandlerError::give_up(error).0),
        };
        let (claim, summary) = (&self.claim, P::summarize(&event));
        let (labels, stage) = (Labels::of(&summary), summary.stage);
        if labels != claim.labels {
            return Ending::Relabelled(labels);
        }
        let further = claim
            .furthest
            .as_ref()
            .filter(|furthest| stage.is_some_and(|own| own.rank() < furthest.rank));
        if further.is_some() && !claim.is_forced && stage.is_some_and(|own| !own.moves_money()) {
            return Ending::Superseded;
        }
        let slot = Arc::new(Slot::new(
            Arc::clone(&self.store),
            claim.lease,
            stage,
            self.settings.handler_timeout,
        ));
        let job = Job {
            event,
            id: EntryId(claim.lease.id),
            source: claim.source.clone(),
            key: claim.key.clone(),
            attempt: claim.attempt,
            origin: claim.origin,
            overtaken_by: further.map(|furthest| furthest.name.clone()),
            slot: Arc::clone(&slot),
        };

        let Settings { handler_timeout, sqlite_transaction_limit: limit, .. } = self.settings;
        let failed = |error: HandlerError| Some(Ending::Failed(error.0));
        let interruption = tokio::select! {
            biased;
            result = AssertUnwindSafe(async move { handler(job).await }).catch_unwind() => {
                result.unwrap_or_else(|panic| Err(describe(&*panic).into())).err().and_then(failed)
            }
            () = tokio::time::sleep(handler_timeout) => failed(format!("the handler timed out after {handler_timeout:?}").into()),
            () = slot.has_blocked_writers_for(limit) => failed(format!("the handler held its SQLite transaction for over {limit:?}").into()),
            () = lease_lost(&mut self.held_until, &slot) => Some(Ending::Cancelled),
        };
        if let Some(ending) = interruption {
            slot.roll_back().await;
            return ending;
        }
        match slot.commit().await {
            Ok(()) => Ending::Done(stage),
            Err(error) => Ending::Failed(HandlerError::from(error).0),
        }
    }
}

/// A worker that is cut off from the database must stop by its own clock, before another starts.
async fn lease_lost(held_until: &mut watch::Receiver<tokio::time::Instant>, slot: &Slot) {
    loop {
        let end = *held_until.borrow_and_update();
        match tokio::time::timeout_at(end, held_until.changed()).await {
            Ok(Ok(())) => {}
            // Nothing can renew the lease meanwhile, and nothing can take the event over.
            Err(_) if slot.blocks_writers() => return std::future::pending().await,
            Ok(Err(_)) | Err(_) => return,
        }
    }
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let message = panic
        .downcast_ref::<&str>()
        .copied()
        .or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    format!("the handler panicked: {}", message.unwrap_or("no message"))
}
