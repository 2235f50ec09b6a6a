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
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    task,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    HandlerError, Job, Payment, Settings, Worker,
    handler_error::Remedy,
    outcome::{AttemptResult, EndedAttempt},
    transaction::{JobTransaction, WentSilent},
    triage::{Triage, triage},
};
use crate::{
    inbox::{
        EntryId, Feed, InboxError, Reason,
        feed::{Reader, Reading},
        history::History,
        store::{Claim, Finish, HandlerTerms, Mark, TransactionFailure},
    },
    json::RawJson,
};

pub(super) type Handling = BoxFuture<'static, Result<(), HandlerError>>;
/// An event handler, with its feed's types erased.
pub(super) type EventHandler =
    Arc<dyn Fn(&AttemptTask, Reading, Arc<JobTransaction>) -> Handling + Send + Sync>;

pub(super) struct AttemptTask {
    pub(super) claim: Claim,
    pub(super) worker: Arc<Worker>,
    pub(super) context: Arc<AttemptContext>,
    pub(super) taken_back: CancellationToken,
}

/// What a worker's attempts share with it, and with each other.
pub(super) struct AttemptContext {
    /// Whether the worker has more events waiting for a slot.
    pub(super) is_busy: AtomicBool,
    /// Takes the task of a handler that has returned, and only waits for a shared commit.
    pub(super) frees_slot: mpsc::UnboundedSender<task::Id>,
    /// Held while an attempt that has given up its slot runs its handler again.
    pub(super) rerun: Mutex<()>,
}

impl AttemptTask {
    pub(super) async fn run(self) -> EndedAttempt {
        let Claim { lease, lane, key, counts, .. } = &self.claim;
        let (provider, source, attempt) = (self.reader().name, &*lane.source, counts.attempts + 1);
        let span =
            tracing::info_span!("webhook_job", provider, source, key, id = lease.id, attempt);
        let started = Instant::now();
        let mut handled = self.handle(false).instrument(span.clone()).await;
        if let Err(TransactionFailure::SharedCommitLost) = handled {
            let _rerun = self.context.rerun.lock().await;
            handled = self.handle(true).instrument(span.clone()).await;
        }
        let result = handled.unwrap_or_else(AttemptResult::from);
        metrics::histogram!("webhook_job_seconds", "provider" => provider)
            .record(started.elapsed());
        EndedAttempt::new(&self.claim, result, &self.worker.settings, span)
    }

    fn reader(&self) -> &Reader {
        &self.worker.routes[&*self.claim.lane.provider].reader
    }

    async fn handle(&self, commits_alone: bool) -> Result<AttemptResult, TransactionFailure> {
        let (claim, worker) = (&self.claim, &*self.worker);
        let reading = match worker.inbox.read_by(
            claim.layout.as_ref(),
            self.reader(),
            claim.origin,
            &claim.body,
        ) {
            Ok(reading) => reading,
            Err(error) => {
                return Ok(AttemptResult::SetAside(Reason::Unparsable, error.to_string()));
            }
        };
        let triage = match triage(worker, self.reader(), claim, &reading) {
            Ok(triage) => triage,
            Err(result) => return Ok(result),
        };
        let finish =
            Finish { lease: claim.lease, mark: triage.mark, counts: claim.counts.after_attempt() };
        let terms =
            HandlerTerms { finish, timeout: worker.settings.handler_timeout, commits_alone };
        let (transaction, begun) = JobTransaction::new(Arc::clone(&worker.inbox.0.store), terms);
        let handling = async {
            if let Some(handler) = &worker.on_payment
                && let Some(payment) = self.payment(&reading, &triage, &transaction)
            {
                handler(payment).await?;
            }
            match &worker.routes[self.reader().name].handler {
                Some(handler) if triage.is_for_handler => {
                    handler(self, reading, Arc::clone(&transaction)).await
                }
                _ => Ok(()),
            }
        };
        if let Err(result) = self.supervise(handling, &transaction, begun).await {
            return transaction.roll_back().await.map(|()| result);
        }
        let is_busy = self.context.is_busy.load(Ordering::Relaxed);
        if is_busy && transaction.blocks_writers() && worker.settings.concurrency > 1 {
            _ = self.context.frees_slot.send(task::id());
        }
        let has_committed = transaction.commit(is_busy).await?;
        Ok(if has_committed {
            AttemptResult::Committed(triage.mark)
        } else {
            AttemptResult::Handled(Mark { expects_no_watch: false, ..triage.mark })
        })
    }

    fn payment(
        &self,
        reading: &Reading,
        triage: &Triage,
        transaction: &Arc<JobTransaction>,
    ) -> Option<Payment> {
        let (claim, watch) = (&self.claim, self.claim.watching.watch());
        Some(Payment {
            change: triage.change?,
            provider: self.reader().name,
            source: claim.lane.source.to_string(),
            id: reading.id.clone()?,
            reference: watch
                .and_then(|watch| watch.reference.clone())
                .or_else(|| reading.reference.clone()),
            amount: reading.amount,
            amount_due: watch.and_then(|watch| watch.amount),
            is_disputed: triage.is_disputed,
            is_watched: watch.is_some(),
            event_id: EntryId(claim.lease.id),
            origin: claim.origin,
            attempt: claim.counts.attempts + 1,
            json: RawJson::already_parsed(&String::from_utf8_lossy(&claim.body)),
            transaction: Arc::clone(transaction),
        })
    }

    /// `None` if `reading` is not of this feed.
    pub(super) fn job<P: Feed>(
        &self,
        reading: Reading,
        transaction: Arc<JobTransaction>,
    ) -> Option<Job<P>> {
        let claim = &self.claim;
        let history = History::new(self.reader(), &claim.history);
        Some(Job {
            event: *reading.event?.into_any().downcast().ok()?,
            id: EntryId(claim.lease.id),
            source: claim.lane.source.to_string(),
            key: claim.key.clone(),
            attempt: claim.counts.attempts + 1,
            origin: claim.origin,
            overtaken_by: reading
                .stage
                .and_then(|own| history.overtaker(own))
                .map(|event| event.stage.clone()),
            furthest_stage: history.furthest().map(|event| event.stage.clone()),
            transaction,
        })
    }

    /// Runs a handler, and cancels it when it may not go on.
    async fn supervise(
        &self,
        handling: impl Future<Output = Result<(), HandlerError>>,
        transaction: &JobTransaction,
        begun: oneshot::Receiver<WentSilent>,
    ) -> Result<(), AttemptResult> {
        let Settings { handler_timeout, sqlite_transaction_limit: limit, .. } =
            self.worker.settings;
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
                result.unwrap_or_else(|panic| Err(describe(&*panic).into())).map_err(AttemptResult::Failed)
            }
            () = sleep(handler_timeout) => {
                Err(AttemptResult::Failed(format!("the handler timed out after {handler_timeout:?}").into()))
            }
            error = transaction_expires => Err(AttemptResult::Failed(error)),
            () = taken_back => Err(AttemptResult::Cancelled),
        }
    }
}

impl From<TransactionFailure> for AttemptResult {
    fn from(failure: TransactionFailure) -> Self {
        const ENDED: &str = "the handler ended the job's transaction itself, as with COMMIT or ROLLBACK: \
            check what it wrote before you replay this";
        match failure {
            TransactionFailure::Refused(error) => {
                Self::Failed(HandlerError::new(Remedy::Retry, error))
            }
            TransactionFailure::Outage(error) => {
                Self::Failed(HandlerError::new(Remedy::WaitOutOutage, error))
            }
            TransactionFailure::LeaseLost => Self::Cancelled,
            TransactionFailure::EndedByHandler => {
                Self::SetAside(Reason::TransactionEnded, ENDED.into())
            }
            TransactionFailure::SharedCommitLost => {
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
