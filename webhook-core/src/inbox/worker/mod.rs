//! Gives stored events to handlers.

mod attempt;
mod clerk;
mod handler_error;
mod holdings;
mod job;
mod outcome;
mod payment;
mod run;
mod schedule;
mod transaction;
mod triage;

use std::{
    any::TypeId,
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt,
    future::{pending, ready},
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
pub use handler_error::HandlerError;
pub use job::Job;
pub use payment::Payment;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
pub use transaction::Transaction;

use self::{
    attempt::{EventHandler, Handling},
    run::{Run, Until},
};
use super::{Feed, Inbox, InboxError, Reader};

/// Gives each stored event to its provider's handler, until the handler succeeds or the event is dead.
///
/// Events of one resource run one at a time, in order of arrival, across all workers. Events of a
/// provider that has no handler here are left for another worker.
#[derive(Clone)]
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    inbox: Inbox,
    routes: BTreeMap<&'static str, Route>,
    on_payment: Option<Arc<dyn Fn(Payment) -> Handling + Send + Sync>>,
    /// More than one shows a misunderstanding: that each provider has a payment handler of its own.
    payment_handlers: HashSet<TypeId>,
    sources: Option<BTreeSet<Arc<str>>>,
    settings: Settings,
}

#[derive(Clone)]
struct Route {
    reader: Reader,
    handler: Option<EventHandler>,
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    concurrency: usize,
    max_attempts: u32,
    max_deferrals: u32,
    first_delay: Duration,
    max_delay: Duration,
    handler_timeout: Duration,
    sqlite_transaction_limit: Duration,
    lease: Duration,
    poll_interval: Duration,
    shutdown_grace: Duration,
    only_watched: bool,
}

impl Worker {
    /// A worker with no handlers yet.
    pub fn new(inbox: &Inbox) -> Self {
        let settings = Settings {
            concurrency: inbox.0.store.handler_connections().min(16),
            max_attempts: 20,
            max_deferrals: 100,
            first_delay: Duration::from_secs(1),
            max_delay: Duration::from_secs(60 * 60),
            handler_timeout: Duration::from_secs(60),
            sqlite_transaction_limit: Duration::from_secs(1),
            lease: Duration::from_secs(15),
            poll_interval: Duration::from_millis(250),
            shutdown_grace: Duration::from_secs(20),
            only_watched: false,
        };
        Self {
            inbox: inbox.clone(),
            routes: BTreeMap::new(),
            on_payment: None,
            payment_handlers: HashSet::new(),
            sources: None,
            settings,
        }
    }

    /// Sets the one handler of payments, for every provider whose crate is in your program. It
    /// hears of each [`Change`](crate::payment::Change) once for a payment, whatever arrives and
    /// however.
    ///
    /// Events that change no payment are done with no call, unless [`handle`](Self::handle) is set
    /// too. Where both have an event, this one runs first, in the same transaction.
    pub fn on_payment<H, F>(mut self, handler: H) -> Self
    where
        H: Fn(Payment) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        for &reader in Reader::linked() {
            self.routes.entry(reader.name).or_insert(Route { reader, handler: None });
        }
        self.payment_handlers.insert(TypeId::of::<H>());
        self.on_payment = Some(Arc::new(move |payment| handler(payment).boxed()));
        self
    }

    /// As [`on_payment`](Self::on_payment), giving the handler a clone of `state` with each payment.
    pub fn on_payment_with<S, F>(
        self,
        state: S,
        handler: impl Fn(S, Payment) -> F + Send + Sync + 'static,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.on_payment(move |payment| handler(state.clone(), payment))
    }

    /// Acts only on [watched](Inbox::watch) payments. Another's event is held until its payment is
    /// watched or it is released, and so is a Fluxis test delivery that looks like one.
    pub fn only_watched(mut self) -> Self {
        self.settings.only_watched = true;
        self
    }

    /// Sets the handler of one provider's events, from all its sources. The job's type names the
    /// provider, as in `|job: novex::Job| async move { ... }`.
    pub fn handle<P, F>(mut self, handler: impl Fn(Job<P>) -> F + Send + Sync + 'static) -> Self
    where
        P: Feed,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        let handler: EventHandler = Arc::new(move |attempt, reading, transaction| {
            match attempt.job(reading, transaction) {
                Some(job) => handler(job).boxed(),
                None => ready(Err(HandlerError::give_up(
                    "the feed's reader gave an event of another type",
                )))
                .boxed(),
            }
        });
        self.routes.insert(P::READER.name, Route { reader: P::READER, handler: Some(handler) });
        self
    }

    /// As [`handle`](Self::handle), giving the handler a clone of `state` with each job, as in
    /// `async |state: AppState, job: novex::Job| { ... }`.
    pub fn handle_with<S, P, F>(
        self,
        state: S,
        handler: impl Fn(S, Job<P>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        P: Feed,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.handle(move |job| handler(state.clone(), job))
    }

    /// Limits the worker to these sources, and leaves the others' events for another worker.
    pub fn sources(mut self, sources: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let names = sources.into_iter().map(|name| self.inbox.source_name(name.as_ref()));
        self.sources = Some(names.collect());
        self
    }

    /// Sets how many handlers run at once, from 1 to 1,000. The default is 16, or as few as 4
    /// on a PostgreSQL that allows under 54 connections. From 4 up, a few are kept for other sources
    /// and providers, so that none can take them all.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.settings.concurrency = handlers.clamp(1, 1000);
        self
    }

    /// Sets after how many failed attempts an event is dead. The default is 20, over 8 hours or more.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.settings.max_attempts = attempts;
        self
    }

    /// Sets how often an event may be deferred; once more and it is dead. The default is 100.
    pub fn max_deferrals(mut self, deferrals: u32) -> Self {
        self.settings.max_deferrals = deferrals;
        self
    }

    /// Sets the wait after a first failure, which doubles up to `max`, with up to as much again
    /// added at random. The defaults are 1 s and 1 hour.
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        (self.settings.first_delay, self.settings.max_delay) = (first, max);
        self
    }

    /// Sets how long a handler may run before it is cancelled and counts as failed. The default is 60 s.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.settings.handler_timeout = timeout;
        self
    }

    /// Sets how long a handler may hold a SQLite transaction, during which nothing can be
    /// acknowledged, before it is cancelled and counts as failed. The default is 1 s.
    pub fn sqlite_transaction_limit(mut self, limit: Duration) -> Self {
        self.settings.sqlite_transaction_limit = limit;
        self
    }

    /// Sets how long after a crash its events run again. A live worker renews its leases every
    /// third of this, and cancels its handlers if it cannot. The default is 15 s.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// Sets how often to look for due retries and for other processes' events. Events received in
    /// this process start at once. The default is 250 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.settings.poll_interval = interval;
        self
    }

    /// Sets how long a shutdown waits for running handlers before it cancels them and puts their
    /// events back. The default is 20 s.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.settings.shutdown_grace = grace;
        self
    }

    /// Runs until the inbox is closed, through database outages. Dropping it is like a crash:
    /// running events wait out their leases.
    ///
    /// It fails only if it can never work again: it has no handler, its SQLite file is gone, or a
    /// later release has migrated the tables.
    pub async fn run(self) -> Result<(), InboxError> {
        self.run_until(pending::<()>()).await
    }

    /// As [`run`](Self::run), until `shutdown` completes. It then lets the running handlers finish,
    /// and fails if their outcomes cannot be recorded within the grace.
    pub async fn run_until(self, shutdown: impl Future) -> Result<(), InboxError> {
        let result = self.drive(Until::Shutdown, shutdown).await;
        result.inspect_err(|error| {
            tracing::error!(%error, "the worker has stopped; any event that it held will run again");
        })
    }

    /// For tests and batch jobs: handles every event that is due, and returns. Retries stay waiting.
    pub async fn run_until_idle(&self) -> Result<(), InboxError> {
        self.run_until_idle_or(pending::<()>()).await
    }

    pub(crate) async fn run_until_idle_or(&self, shutdown: impl Future) -> Result<(), InboxError> {
        self.clone().drive(Until::Idle, shutdown).await
    }

    /// For tests: as [`run_until_idle`](Self::run_until_idle), treating all that waits as due,
    /// until each event is finished, held or dead. It never sleeps through a backoff.
    pub async fn run_until_settled(&self) -> Result<(), InboxError> {
        loop {
            self.run_until_idle().await?;
            if self.inbox.0.store.hasten(|provider, source| self.serves(provider, source)).await?
                == 0
            {
                return Ok(());
            }
        }
    }

    fn serves(&self, provider: &str, source: &str) -> bool {
        self.routes.contains_key(provider)
            && self.sources.as_ref().is_none_or(|sources| sources.contains(source))
    }

    async fn drive(self, until: Until, shutdown: impl Future) -> Result<(), InboxError> {
        if self.routes.is_empty() {
            return Err(InboxError::NoHandler);
        }
        if self.payment_handlers.len() > 1 {
            return Err(InboxError::Unsupported(
                "`on_payment` was given two handlers: one serves every provider, and can match on `payment.provider`",
            ));
        }
        let inbox = self.inbox.clone();
        if inbox.0.closing.is_cancelled() {
            return Err(InboxError::Closed);
        }
        let stop: CancellationToken = inbox.0.closing.child_token();
        // A task, so that it runs beside its handlers whichever thread awaits this.
        let run = inbox.0.workers.spawn(Run::new(self, until, stop.clone()).drive());
        let mut run = AbortOnDropHandle::new(run);
        let ended = tokio::select! {
            ended = &mut run => ended,
            () = shutdown.map(drop) => {
                stop.cancel();
                run.await
            }
        };
        ended.unwrap_or(Err(InboxError::TaskEnded))
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("providers", &self.routes.keys())
            .field("sources", &self.sources)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
