//! One attempt at one event.

use std::{
    any::Any,
    future::pending,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{sync::oneshot, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    HandlerError, Job, Settings,
    handler_error::Remedy,
    outcome::{Ended, Ending},
    transaction::{JobTransaction, WentSilent},
};
use crate::{
    Provider,
    inbox::{
        EntryId, InboxError, Reason,
        store::{Claim, Finish, HandlerTerms, Mishap, Store},
    },
    provider::parse_bytes,
};

/// A provider's handler, with its types erased.
pub(super) type Route = Arc<dyn Fn(Attempt) -> BoxFuture<'static, Ended> + Send + Sync>;

pub(super) struct Attempt {
    pub(super) claim: Claim,
    pub(super) store: Arc<Store>,
    pub(super) settings: Settings,
    /// Whether the worker has more events waiting for a slot.
    pub(super) is_busy: Arc<AtomicBool>,
    pub(super) taken_back: CancellationToken,
}

impl Attempt {
    pub(super) async fn run<P: Provider, F>(self, handler: Arc<impl Fn(Job<P>) -> F>) -> Ended
    where
        F: Future<Output = Result<(), HandlerError>>,
    {
        let Claim { lease, lane, key, counts, .. } = &self.claim;
        let (source, attempt) = (&*lane.source, counts.attempts + 1);
        let span = tracing::info_span!(
            "webhook_job",
            provider = P::NAME,
            source,
            key,
            id = lease.id,
            attempt
        );
        let started = Instant::now();
        let mut commits_alone = false;
        let ending = loop {
            match self.handle(&*handler, commits_alone).instrument(span.clone()).await {
                Ok(ending) => break ending,
                Err(Mishap::SharedCommitLost) if !commits_alone => commits_alone = true,
                Err(mishap) => break Ending::from(mishap),
            }
        };
        metrics::histogram!("webhook_job_seconds", "provider" => P::NAME).record(started.elapsed());
        Ended::new(&self.claim, ending, &self.settings, span)
    }

    async fn handle<P: Provider, F>(
        &self,
        handler: &impl Fn(Job<P>) -> F,
        commits_alone: bool,
    ) -> Result<Ending, Mishap>
    where
        F: Future<Output = Result<(), HandlerError>>,
    {
        let claim = &self.claim;
        let event = match parse_bytes::<P>(&claim.body) {
            Ok(event) => event,
            Err(error) => return Ok(Ending::SetAside(Reason::Unparsable, error.to_string())),
        };
        let summary = P::summarize(&event);
        let (labels, stage) = (self.store.labels(&summary), summary.stage);
        if labels != claim.labels {
            return Ok(Ending::Relabelled(labels));
        }
        let furthest = claim.history.iter().max_by_key(|handled| handled.rank);
        let further =
            furthest.filter(|furthest| stage.is_some_and(|own| own.rank() < furthest.rank));
        if further.is_some() && !claim.is_forced && stage.is_some_and(|own| !own.moves_money()) {
            return Ok(Ending::Superseded);
        }
        let finish = Finish { lease: claim.lease, stage };
        let terms = HandlerTerms { finish, timeout: self.settings.handler_timeout, commits_alone };
        let (transaction, begun) = JobTransaction::new(Arc::clone(&self.store), terms);
        let job = Job {
            event,
            id: EntryId(claim.lease.id),
            source: claim.lane.source.to_string(),
            key: claim.key.clone(),
            attempt: claim.counts.attempts + 1,
            origin: claim.origin,
            overtaken_by: further.map(|furthest| furthest.stage.clone()),
            transaction: Arc::clone(&transaction),
        };
        if let Err(ending) = self.supervise(async { handler(job).await }, &transaction, begun).await
        {
            return transaction.roll_back().await.map(|()| ending);
        }
        let has_committed = transaction.commit(self.is_busy.load(Ordering::Relaxed)).await?;
        Ok(if has_committed { Ending::Committed } else { Ending::Handled(stage) })
    }

    /// Runs a handler, and cancels it when it may not go on.
    async fn supervise(
        &self,
        handling: impl Future<Output = Result<(), HandlerError>>,
        transaction: &JobTransaction,
        begun: oneshot::Receiver<WentSilent>,
    ) -> Result<(), Ending> {
        let Settings { handler_timeout, sqlite_transaction_limit: limit, .. } = self.settings;
        let transaction_expires = async {
            let Ok(went_silent) = begun.await else { return pending().await };
            if transaction.blocks_writers() {
                sleep(limit).await;
                return format!("the handler held its SQLite transaction for over {limit:?}")
                    .into();
            }
            went_silent.await;
            InboxError::TimedOut.into()
        };
        let taken_back = async {
            self.taken_back.cancelled().await;
            if transaction.blocks_writers() {
                // Nothing could renew its lease meanwhile, and nothing can take the event over.
                pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            result = AssertUnwindSafe(handling).catch_unwind() => {
                result.unwrap_or_else(|panic| Err(describe(&*panic).into())).map_err(Ending::Failed)
            }
            () = sleep(handler_timeout) => {
                Err(Ending::Failed(format!("the handler timed out after {handler_timeout:?}").into()))
            }
            error = transaction_expires => Err(Ending::Failed(error)),
            () = taken_back => Err(Ending::Cancelled),
        }
    }
}

impl From<Mishap> for Ending {
    fn from(mishap: Mishap) -> Self {
        const ENDED: &str = "the handler ended the job's transaction itself, as with COMMIT or ROLLBACK: \
            check what it wrote before you replay this";
        match mishap {
            Mishap::Refused(error) => Self::Failed(HandlerError::new(Remedy::Retry, error)),
            Mishap::Outage(error) => Self::Failed(HandlerError::new(Remedy::WaitOutOutage, error)),
            Mishap::LeaseLost => Self::Cancelled,
            Mishap::EndedByHandler => Self::SetAside(Reason::TransactionEnded, ENDED.into()),
            Mishap::SharedCommitLost => {
                Self::Failed("a statement of the handler's ended its transaction".into())
            }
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
