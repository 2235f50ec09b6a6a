//! Gives stored events to handlers.

mod attempt;
mod claim;
mod job;
mod outcome;
mod run;
mod settle;
mod transaction;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use futures_util::FutureExt;
pub use job::{HandlerError, Job};
pub use transaction::Transaction;

use self::{
    attempt::{Attempt, Route},
    run::{Run, Until},
};
use super::{Inbox, InboxError};
use crate::Provider;

/// Gives each stored event to its provider's handler, until the handler succeeds or the event is dead.
///
/// Events of one resource run one at a time, in order of arrival, across all workers. Events of a
/// provider that has no handler here are left for another worker.
#[derive(Clone)]
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    inbox: Inbox,
    routes: BTreeMap<&'static str, Route>,
    settings: Settings,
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
}

impl Worker {
    /// A worker with no handlers yet.
    pub fn new(inbox: &Inbox) -> Self {
        let settings = Settings {
            concurrency: 16,
            max_attempts: 20,
            max_deferrals: 100,
            first_delay: Duration::from_secs(1),
            max_delay: Duration::from_secs(60 * 60),
            handler_timeout: Duration::from_secs(60),
            sqlite_transaction_limit: Duration::from_secs(1),
            lease: Duration::from_secs(15),
            poll_interval: Duration::from_millis(250),
            shutdown_grace: Duration::from_secs(20),
        };
        Self { inbox: inbox.clone(), routes: BTreeMap::new(), settings }
    }

    /// Sets the handler of one provider's events, from all its sources. The job's type names the
    /// provider, as in `|job: novex::Job| async move { ... }`.
    pub fn handle<P, F>(mut self, handler: impl Fn(Job<P>) -> F + Send + Sync + 'static) -> Self
    where
        P: Provider,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        self.routes.insert(
            P::NAME,
            Arc::new(move |attempt: Attempt| attempt.run(Arc::clone(&handler)).boxed()),
        );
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
        P: Provider,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.handle(move |job| handler(state.clone(), job))
    }

    /// Sets how many handlers run at once, from 1 to 1,000. The default is 16.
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

    /// Runs for ever, through database outages. Dropping it is like a crash: running events wait
    /// out their leases.
    pub async fn run(self) {
        self.run_until(std::future::pending::<()>()).await;
    }

    /// Runs until `shutdown` completes, then lets the running handlers finish.
    pub async fn run_until(self, shutdown: impl Future) {
        if let Err(error) = Run::new(&self).drive(Until::Shutdown, shutdown).await {
            tracing::error!(%error, "the worker has stopped; any event that it held will run again");
        }
    }

    /// For tests and batch jobs: handles every event that is due, and returns. Retries stay waiting.
    pub async fn run_until_idle(&self) -> Result<(), InboxError> {
        Run::new(self).drive(Until::Idle, std::future::pending::<()>()).await
    }

    /// For tests: as [`run_until_idle`](Self::run_until_idle), treating waiting retries as due,
    /// until each event is finished or dead. It never sleeps through a backoff.
    pub async fn run_until_settled(&self) -> Result<(), InboxError> {
        Run::new(self).drive(Until::Settled, std::future::pending::<()>()).await
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("providers", &self.routes.keys())
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
