//! The worker's loop. Each step is one transaction that records what has ended and claims what is next.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{
    sync::watch,
    task::{self, JoinError, JoinSet},
    time::{Instant, sleep, timeout},
};

use super::{
    Worker,
    attempt::Attempt,
    claim::{self, Capacity, Claim, Claimed, Lease},
    outcome::Outcome,
    settle,
};
use crate::inbox::{InboxError, link::Link, query::milliseconds};

/// How long a finished handler waits for the others, so that their outcomes share a commit.
const LINGER: Duration = Duration::from_millis(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until {
    Shutdown,
    Idle,
    Settled,
}

struct Running {
    lease: Lease,
    is_alone: bool,
    /// Until when the lease is sure to hold. Dropping this cancels the handler.
    held_until: Option<watch::Sender<Instant>>,
}

pub(super) struct Run<'a> {
    worker: &'a Worker,
    providers: Vec<&'static str>,
    link: Link,
    tasks: JoinSet<Outcome>,
    running: HashMap<task::Id, Running>,
    unrecorded: Vec<Outcome>,
    renewed_at: Instant,
    recovered_at: Option<Instant>,
    stopping_since: Option<Instant>,
    should_scan_again: bool,
}

impl<'a> Run<'a> {
    pub(super) fn new(worker: &'a Worker) -> Self {
        Self {
            worker,
            providers: worker.routes.keys().copied().collect(),
            link: Link::prompt(&worker.inbox.0.store),
            tasks: JoinSet::new(),
            running: HashMap::new(),
            unrecorded: Vec::new(),
            renewed_at: Instant::now(),
            recovered_at: None,
            stopping_since: None,
            should_scan_again: false,
        }
    }

    pub(super) async fn drive(
        mut self,
        until: Until,
        shutdown: impl Future,
    ) -> Result<(), InboxError> {
        if self.providers.is_empty() {
            return Err(InboxError::NoHandler);
        }
        let settings = self.worker.settings;
        let mut shutdown = pin!(shutdown.map(drop).fuse());
        let mut has_work = self.worker.inbox.0.has_work.subscribe();
        loop {
            if shutdown.as_mut().now_or_never().is_some() {
                self.stopping_since = Some(Instant::now());
            }
            let is_past_grace =
                self.stopping_since.is_some_and(|since| since.elapsed() >= settings.shutdown_grace);
            if is_past_grace {
                self.running.values_mut().for_each(|running| running.held_until = None);
            }
            has_work.mark_unchanged();
            if let Err(error) = self.step(until).await {
                let has_nothing_to_record = self.tasks.is_empty() && self.unrecorded.is_empty();
                match self.stopping_since {
                    Some(_) if has_nothing_to_record => return Ok(()),
                    _ if is_past_grace || until != Until::Shutdown => return Err(error),
                    _ => {
                        tracing::warn!(%error, "the worker cannot reach the inbox, and will try again")
                    }
                }
                metrics::counter!("webhook_worker_errors_total").increment(1);
                sleep(PAUSE_AFTER_FAILURE).await;
            } else if !self.should_scan_again {
                if self.tasks.is_empty()
                    && (until != Until::Shutdown || self.stopping_since.is_some())
                {
                    return Ok(());
                }
                let has_room = self.free_slots() > 0;
                tokio::select! {
                    Some(ended) = self.tasks.join_next_with_id() => {
                        self.collect(ended);
                        let _ = timeout(LINGER, self.collect_all()).await;
                    }
                    _ = has_work.changed(), if has_room => {}
                    () = &mut shutdown => self.stopping_since = Some(Instant::now()),
                    () = sleep(settings.poll_interval.min(settings.lease / 6)) => {}
                }
            }
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.collect(ended);
            }
        }
    }

    async fn step(&mut self, until: Until) -> Result<(), InboxError> {
        let (settings, free) = (self.worker.settings, self.free_slots());
        let mut transaction = self.link.begin_exclusive().await?;
        // Read after the wait for the lock, and before the database dates any lease.
        let now = Instant::now();
        let held_until = now + Duration::from_millis(milliseconds(settings.lease).unsigned_abs());
        let should_renew = now - self.renewed_at >= settings.lease / 3;
        let should_recover =
            self.recovered_at.is_none_or(|last| now - last >= settings.poll_interval);

        settle::record(&mut transaction, &self.unrecorded).await?;
        // Renewing comes before recovering, so that after an outage a worker keeps its own events.
        let mut still_held = None;
        if should_renew {
            let leases = self.running.values().map(|running| running.lease).collect();
            still_held = Some(settle::renew(&mut transaction, leases, settings.lease).await?);
        }
        if should_recover {
            settle::recover(&mut transaction).await?;
        }
        let mut claimed = Claimed::default();
        if free > 0 {
            let providers = &self.providers;
            if until == Until::Settled {
                settle::hasten_retries(&mut transaction, providers).await?;
            }
            let (is_idle, scans_wide) = (self.running.is_empty(), self.should_scan_again);
            claimed = claim::claim(
                &mut transaction,
                Capacity { providers, free, is_idle, scans_wide, lease: settings.lease },
            )
            .await?;
        }
        transaction.commit().await?;

        self.unrecorded.clear();
        if let Some(held) = still_held {
            self.renewed_at = now;
            for running in self.running.values_mut() {
                running.held_until.take_if(|_| !held.contains(&running.lease));
                running.held_until.iter().for_each(|sender| _ = sender.send_replace(held_until));
            }
        }
        if should_recover {
            self.recovered_at = Some(now);
        }
        claimed.claims.into_iter().for_each(|claim| self.start(claim, held_until));
        self.should_scan_again = claimed.has_parked && self.free_slots() > 0;
        Ok(())
    }

    fn free_slots(&self) -> usize {
        if self.stopping_since.is_some() || self.running.values().any(|running| running.is_alone) {
            return 0;
        }
        self.worker.settings.concurrency - self.running.len()
    }

    fn start(&mut self, claim: Claim, held_until: Instant) {
        let (sender, held_until) = watch::channel(held_until);
        let running = Running {
            lease: claim.lease,
            is_alone: claim.must_run_alone,
            held_until: Some(sender),
        };
        let route = &self.worker.routes[claim.provider.as_str()];
        let store = Arc::clone(&self.worker.inbox.0.store);
        let task = self.tasks.spawn(route(Attempt {
            claim,
            store,
            settings: self.worker.settings,
            held_until,
        }));
        self.running.insert(task.id(), running);
    }

    /// A task that ended with no outcome is like a crash: its lease runs out.
    fn collect(&mut self, ended: Result<(task::Id, Outcome), JoinError>) {
        self.running.remove(&ended.as_ref().map_or_else(JoinError::id, |(task, _)| *task));
        self.unrecorded.extend(ended.map(|(_, outcome)| outcome));
    }

    async fn collect_all(&mut self) {
        while let Some(ended) = self.tasks.join_next_with_id().await {
            self.collect(ended);
        }
    }
}
