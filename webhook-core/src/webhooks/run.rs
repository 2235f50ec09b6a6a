//! Running everything, and stopping it.

use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::{Webhooks, WebhooksError};
use crate::{inbox::Worker, source::CaughtUp};

/// How long a shutdown waits for a call that may be bringing a one-time secret.
const CARE_GRACE: Duration = Duration::from_secs(5);
/// How long it waits for requests that have begun. A provider may not send a refused one again.
const REQUEST_GRACE: Duration = Duration::from_secs(5);

impl Webhooks {
    /// Runs `worker`, the care of endpoints, catching up and purging, until SIGTERM or Ctrl-C.
    /// It then gives the deliveries under way 5 s and the running handlers the worker's grace, and
    /// closes the inbox.
    ///
    /// It outlives outages of the database and of providers, and fails only if it can never work.
    pub async fn run(&self, worker: Worker) -> Result<(), WebhooksError> {
        self.run_until(worker, termination()?).await
    }

    /// As [`run`](Self::run), until `shutdown` completes.
    pub async fn run_until(
        &self,
        worker: Worker,
        shutdown: impl Future,
    ) -> Result<(), WebhooksError> {
        let stopping = &self.0.stopping;
        let signal = async {
            stopping.run_until_cancelled(shutdown).await;
            stopping.cancel();
            self.0.requests.close();
            _ = timeout(REQUEST_GRACE, self.0.requests.wait()).await;
        };
        let handling = async {
            let _stops_the_rest = stopping.drop_guard_ref();
            worker.run_until(stopping.cancelled()).await
        };
        let chores = async {
            let _stops_the_rest = stopping.drop_guard_ref();
            let mut chores = std::pin::pin!(self.do_chores());
            match stopping.run_until_cancelled(&mut chores).await {
                Some(result) => result,
                None => timeout(CARE_GRACE, chores).await.unwrap_or(Ok(())),
            }
        };
        let ((), handled, done) = tokio::join!(signal, handling, chores);
        let closed = self.0.inbox.close().await;
        handled?;
        done?;
        Ok(closed?)
    }

    /// One round of all that [`run`](Self::run) does, for a scheduled job or a test: it cares for
    /// every source, catches up, handles what is due and purges. What does not fit in `time` is
    /// left for the next round. The inbox stays open.
    pub async fn run_once(
        &self,
        worker: &Worker,
        time: Duration,
    ) -> Result<CaughtUp, WebhooksError> {
        let (started, time) = (Instant::now(), time.min(Duration::from_secs(365 * 24 * 60 * 60)));
        // The last part of the time is the handlers' alone, and the very last is their grace.
        let (chores_end, handling_ends) = (started + time * 7 / 10, started + time * 9 / 10);
        let worker = worker.clone().shutdown_grace(time / 20);
        let mut caught_up = CaughtUp::default();
        let chores = timeout_at(chores_end, self.do_chores_once(&mut caught_up));
        let (done, handled) =
            tokio::join!(chores, worker.run_until_idle_or(sleep_until(handling_ends)));
        handled?;
        match done {
            Ok(done) => done?,
            Err(_) => caught_up.ran_out_of_time(),
        }
        worker.run_until_idle_or(sleep_until(handling_ends)).await?;
        Ok(caught_up)
    }
}

/// Listens from this call on, so that no signal is missed while the rest starts.
fn termination() -> Result<impl Future, WebhooksError> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let listen = |kind| {
            signal(kind).map_err(|error| {
                WebhooksError::Config(format!("cannot listen for signals: {error}"))
            })
        };
        let (mut terminate, mut interrupt) =
            (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
        Ok(async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        })
    }
    #[cfg(not(unix))]
    Ok(tokio::signal::ctrl_c())
}
