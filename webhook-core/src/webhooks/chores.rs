//! What runs beside the worker: the care of endpoints, catching up, purging and gauges.

use std::{
    collections::{HashSet, VecDeque},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, sleep, timeout},
};

use super::{Webhooks, WebhooksError};
use crate::{
    inbox::{InboxError, Phase},
    source::{Carer, CaughtUp, Depth, Pursuit},
};

const SOURCES_AT_ONCE: usize = 4;
/// How often to look for work that another process has asked for.
const TICK: Duration = Duration::from_secs(1);
const CARE_LEASE: Duration = Duration::from_secs(15);
/// Each is stretched to a second for every source, so that many sources make one call a second.
const CARE_INTERVAL: Duration = Duration::from_secs(20);
const SURVEY_INTERVAL: Duration = Duration::from_secs(5 * 60);
const GAUGE_INTERVAL: Duration = Duration::from_secs(15);
const PURGE_INTERVAL: Duration = Duration::from_secs(6 * 60 * 60);

/// The right to care for one source.
pub(super) struct CareLease {
    provider: String,
    name: String,
    token: i64,
}

impl Webhooks {
    /// Returns once the run is stopping, and the care that was under way has ended.
    pub(super) async fn do_chores(&self) -> Result<(), WebhooksError> {
        loop {
            match self.begin().await {
                Err(WebhooksError::Inbox(error)) => outlive(Err(error))?,
                begun => break begun?,
            }
            sleep(TICK).await;
        }
        let others = async {
            tokio::try_join!(
                self.keep_catching_up(),
                self.keep_pursuing(),
                self.keep_gauges(),
                self.keep_purging()
            )
        };
        let others = async { self.0.stopping.run_until_cancelled(others).await.transpose() };
        tokio::try_join!(self.keep_caring(), others)?;
        Ok(())
    }

    pub(super) async fn do_chores_once(
        &self,
        caught_up: &mut CaughtUp,
    ) -> Result<(), WebhooksError> {
        self.begin().await?;
        let cared_for = Mutex::default();
        try_join_all((0..SOURCES_AT_ONCE).map(|_| self.care_for_each_once(&cared_for))).await?;

        self.0.directory.knows_as_of(Instant::now()).await;
        let sources: Vec<_> = self
            .0
            .directory
            .sources()
            .into_iter()
            .map(|source| self.catch_up_on(source, Depth::Survey))
            .collect();
        let mut rounds = stream::iter(sources).buffer_unordered(SOURCES_AT_ONCE);
        while let Some(round) = rounds.try_next().await? {
            caught_up.add(round);
        }
        for pursuit in &self.0.pursuits {
            caught_up.add(self.0.catch_up.pursue(pursuit, Depth::Survey).await);
        }
        Ok(self.purge_if_due().await?)
    }

    /// A source that comes up again is behind all that were due, and so ends the round.
    async fn care_for_each_once(
        &self,
        cared_for: &Mutex<HashSet<(String, String)>>,
    ) -> Result<(), InboxError> {
        while let Some(lease) = self.take_for_care(None).await? {
            let source = (lease.provider.clone(), lease.name.clone());
            self.care(lease).await?;
            if !cared_for.lock().unwrap_or_else(PoisonError::into_inner).insert(source) {
                break;
            }
        }
        Ok(())
    }

    async fn begin(&self) -> Result<(), WebhooksError> {
        self.put_own_sources().await?;
        Ok(self.0.inbox.store().care_for_all(self.0.clock.skew()).await?)
    }

    async fn keep_caring(&self) -> Result<(), InboxError> {
        let mut tasks = JoinSet::new();
        while !self.0.stopping.is_cancelled() {
            if tasks.len() < SOURCES_AT_ONCE {
                match self.take_for_care(None).await {
                    Ok(Some(lease)) => {
                        let webhooks = self.clone();
                        tasks.spawn(async move { webhooks.care(lease).await });
                        continue;
                    }
                    nothing => outlive(nothing.map(drop))?,
                }
            }
            tokio::select! {
                Some(cared) = tasks.join_next() => outlive(joined(cared)?)?,
                () = sleep(TICK) => {}
                () = self.0.stopping.cancelled() => {}
            }
        }
        while tasks.join_next().await.is_some() {}
        Ok(())
    }

    pub(super) async fn take_for_care(
        &self,
        only: Option<(&str, &str)>,
    ) -> Result<Option<CareLease>, InboxError> {
        let reachable = self
            .0
            .clients
            .iter()
            .filter(|(_, clients)| clients.shared.is_some() || clients.by_account.is_some());
        let providers: Vec<_> = reachable
            .map(|(name, _)| *name)
            .filter(|name| only.is_none_or(|(only, _)| only == *name))
            .collect();
        if providers.is_empty() {
            return Ok(None);
        }
        let (token, skew, name) =
            (fastrand::i64(1..), self.0.clock.skew(), only.map(|(_, name)| name));
        let taken = self.0.inbox.store().take_for_care(
            &providers,
            name,
            &self.0.public_url,
            token,
            CARE_LEASE,
            skew,
        );
        Ok(taken.await?.map(|(provider, name)| CareLease { provider, name, token }))
    }

    pub(super) async fn care(&self, lease: CareLease) -> Result<(), InboxError> {
        let (store, source) = (self.0.inbox.store(), (&*lease.provider, &*lease.name));
        let after = |time: Duration| self.0.clock.skew() + time.as_millis() as i64;
        let caring = async {
            let Some(row) = store.source(source.0, source.1).await? else { return Ok(None) };
            if matches!(row.record.phase, Phase::Manual | Phase::Removed) {
                return Ok(None);
            }
            let client = self.client(source.0, &row.account).await;
            let super::Shared { inbox, key, clock, public_url, .. } = &*self.0;
            let sooner =
                Carer { inbox, key, clock, public_url, row }.care(client.as_deref()).await?;
            Ok::<_, InboxError>(Some(
                sooner.unwrap_or_else(|| self.stretched(CARE_INTERVAL, Some(source.0))),
            ))
        };
        let renewing = async {
            loop {
                sleep(CARE_LEASE / 3).await;
                if let Ok(false) = store.renew_care(source, lease.token, after(CARE_LEASE)).await {
                    return;
                }
            }
        };
        let next = tokio::select! { next = caring => next?, () = renewing => return Ok(()) };

        store.end_care(source, lease.token, next.map(after)).await
    }

    /// Sources with a lookup due or a gap go first, and the others are surveyed in turn.
    async fn keep_catching_up(&self) -> Result<(), InboxError> {
        let (mut tasks, mut busy) = (JoinSet::new(), HashSet::new());
        let (mut due, mut to_survey) = (VecDeque::new(), VecDeque::new());
        let (mut look_at, mut survey_at) = (Instant::now(), Instant::now());
        loop {
            if Instant::now() >= look_at && due.is_empty() {
                outlive(
                    self.0
                        .inbox
                        .store()
                        .sources_to_catch_up(self.0.clock.skew())
                        .await
                        .map(|found| due = found.into()),
                )?;
                look_at = Instant::now() + 2 * TICK;
            }
            if Instant::now() >= survey_at && to_survey.is_empty() {
                _ = timeout(TICK, self.0.directory.knows_as_of(Instant::now())).await;
                to_survey = self.0.directory.sources().into();
                survey_at = Instant::now() + self.stretched(SURVEY_INTERVAL, None);
            }
            while tasks.len() < SOURCES_AT_ONCE {
                let next = due.pop_front().map(|source| (source, Depth::Routine));
                let Some((source, depth)) =
                    next.or_else(|| Some((to_survey.pop_front()?, Depth::Survey)))
                else {
                    break;
                };
                if busy.insert(source.clone()) {
                    let webhooks = self.clone();
                    tasks.spawn(async move {
                        (webhooks.catch_up_on(source.clone(), depth).await, source)
                    });
                }
            }
            tokio::select! {
                Some(ended) = tasks.join_next() => {
                    let (round, source) = joined(ended)?;
                    busy.remove(&source);
                    outlive(round.map(drop))?;
                }
                () = sleep(TICK) => {}
            }
        }
    }

    async fn catch_up_on(
        &self,
        (provider, name): (String, String),
        depth: Depth,
    ) -> Result<CaughtUp, InboxError> {
        let row = self.0.inbox.store().source(&provider, &name).await?;
        let Some(row) =
            row.filter(|row| matches!(row.record.phase, Phase::Managed | Phase::Manual))
        else {
            return Ok(CaughtUp::default());
        };
        // Its care reports a client that is missing, and a manual source needs none.
        let Ok(client) = self.client(&provider, &row.account).await else {
            return Ok(CaughtUp::default());
        };
        let adopted = row.record.adopted.iter().map(|(_, url)| url.clone());
        let urls = (row.record.phase == Phase::Managed)
            .then(|| adopted.chain([row.record.marker()]).collect());
        let pursuit = Pursuit { source: Arc::from(name), recovery: client.recovery(), urls };
        Ok(self.0.catch_up.pursue(&pursuit, depth).await)
    }

    async fn keep_pursuing(&self) -> Result<(), InboxError> {
        loop {
            for pursuit in &self.0.pursuits {
                self.0.catch_up.pursue(pursuit, Depth::Routine).await;
            }
            sleep(GAUGE_INTERVAL).await;
        }
    }

    async fn keep_gauges(&self) -> Result<(), InboxError> {
        loop {
            outlive(self.0.inbox.export_gauges().await)?;
            sleep(GAUGE_INTERVAL).await;
        }
    }

    async fn keep_purging(&self) -> Result<(), InboxError> {
        loop {
            outlive(self.purge_if_due().await)?;
            sleep(PURGE_INTERVAL / 12).await;
        }
    }

    /// Whichever instance finds it due does it for all.
    async fn purge_if_due(&self) -> Result<(), InboxError> {
        let notes = self.0.inbox.lookups("", &Arc::from(""), self.0.clock.skew());
        if notes.note("purged").await?.is_none_or(|note| note.age >= PURGE_INTERVAL) {
            self.0.inbox.purge(self.0.retention).await?;
            notes.set_note("purged", "", true).await?;
        }
        Ok(())
    }

    fn stretched(&self, interval: Duration, provider: Option<&str>) -> Duration {
        interval.max(Duration::from_secs(self.0.directory.source_count(provider) as u64))
    }
}

/// Only an inbox that will never work again ends the chores.
fn outlive(result: Result<(), InboxError>) -> Result<(), InboxError> {
    match result {
        Err(InboxError::Closed) => Ok(()),
        Err(error) if !error.is_fatal() => {
            tracing::warn!(%error, "a chore cannot reach the inbox, and will try again");
            Ok(())
        }
        result => result,
    }
}

fn joined<T>(result: Result<T, JoinError>) -> Result<T, InboxError> {
    result.map_err(|_| InboxError::TaskEnded)
}
