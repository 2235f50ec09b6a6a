//! A worker's dealings with the table, one step at a time, beside its handlers.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::{
    Worker,
    outcome::EndedAttempt,
    schedule::{self, Capacity},
};
use crate::inbox::{
    InboxError,
    error::Cause,
    store::{Claim, Lane, Lease, Plan, Resource, Store, StoredLayout, SweepCursor},
};

/// How many of one provider's lanes a step draws from.
const LANES_AT_ONCE: usize = 64;
/// How many events to look at after a step that could only park.
const WIDE_SCAN: usize = 256;
const HEARTBEAT: Duration = Duration::from_secs(10);
const MAX_SETTLED_AT_ONCE: usize = 512;

/// What the worker asks of a step.
pub(super) struct StepInput {
    pub(super) ended: Vec<EndedAttempt>,
    pub(super) renew: Vec<Lease>,
    pub(super) capacity: Option<Capacity>,
}

/// What came of a step, as far as it got.
#[derive(Default)]
pub(super) struct StepReport {
    /// Each lease that was to be renewed, and whether it is still held.
    pub(super) renewed: HashMap<Lease, bool>,
    pub(super) claims: Vec<Claim>,
    /// No later than when the database dated the claims' leases.
    pub(super) leased_at: Option<Instant>,
    /// Whether it is worth looking again at once.
    pub(super) may_have_more: bool,
    /// Whether an event waits to run alone.
    pub(super) must_drain: bool,
}

pub(super) struct Clerk {
    worker: Worker,
    unrecorded: Vec<EndedAttempt>,
    /// Resources whose next event may be parked for no reason any more.
    to_wake: Vec<Resource>,
    /// The token of a claim that may have committed, and whose events never came.
    unconfirmed: Option<i64>,
    lanes: Vec<Lane>,
    lanes_expire_at: Instant,
    scans_wide: bool,
    recover_at: Instant,
    greet_at: Instant,
    beat_at: Instant,
    sweep: SweepCursor,
    layouts: Vec<StoredLayout>,
}

impl Clerk {
    pub(super) fn new(worker: Worker) -> Self {
        Self {
            worker,
            unrecorded: Vec::new(),
            to_wake: Vec::new(),
            unconfirmed: None,
            lanes: Vec::new(),
            lanes_expire_at: Instant::now(),
            scans_wide: false,
            recover_at: Instant::now(),
            greet_at: Instant::now(),
            beat_at: Instant::now(),
            sweep: SweepCursor::default(),
            layouts: Vec::new(),
        }
    }

    pub(super) fn has_unrecorded(&self) -> bool {
        !self.unrecorded.is_empty() || self.unconfirmed.is_some()
    }

    pub(super) async fn step(
        &mut self,
        input: StepInput,
        report: &mut StepReport,
    ) -> Result<(), InboxError> {
        let (inbox, settings) = (self.worker.inbox.clone(), self.worker.settings);
        let store = &*inbox.0.store;
        for ended in input.ended {
            self.to_wake.extend(ended.resource.clone());
            if !ended.is_recorded {
                self.unrecorded.push(ended);
            }
        }
        // These come before recovering, so that after an outage a worker keeps its own events.
        if !input.renew.is_empty() {
            let held = store.renew(&input.renew, settings.lease).await?;
            report
                .renewed
                .extend(input.renew.iter().map(|lease| (*lease, held.contains(&lease.id))));
        }
        self.record(store).await?;
        if let Some(token) = self.unconfirmed {
            store.put_back(token).await?;
            self.unconfirmed = None;
        }
        if Instant::now() >= self.recover_at {
            self.recover(store).await?;
            self.layouts = store.read_layouts().await?;
            self.recover_at =
                Instant::now() + settings.poll_interval.saturating_mul(4).min(settings.lease / 6);
        }
        if Instant::now() >= self.beat_at {
            self.beat(store).await;
        }
        if input.capacity.is_some() || !self.to_wake.is_empty() {
            self.claim(store, input.capacity, report).await?;
        }
        report.may_have_more |= self.relabel(store).await?;
        Ok(())
    }

    /// Labels some stored events by a layout that is new. False if there were none to label.
    async fn relabel(&mut self, store: &Store) -> Result<bool, InboxError> {
        let mut has_labelled = false;
        for layout in std::mem::take(&mut self.layouts) {
            let Some(route) = self.worker.routes.get(&*layout.provider) else { continue };
            let label = |origin, body: &[u8]| {
                let reading =
                    self.worker.inbox.read_by(Some(&layout.paths), &route.reader, origin, body);
                Some(reading.ok()?.labels)
            };
            has_labelled |= store.relabel(&layout, label).await?;
        }
        if has_labelled {
            self.layouts = store.read_layouts().await?;
            self.greet_at = Instant::now();
        }
        Ok(has_labelled)
    }

    async fn record(&mut self, store: &Store) -> Result<(), InboxError> {
        let mut at_once = MAX_SETTLED_AT_ONCE;
        while !self.unrecorded.is_empty() {
            let count = self.unrecorded.len().min(at_once);
            let outcomes: Vec<_> =
                self.unrecorded[..count].iter().map(|ended| &ended.outcome).collect();
            match store.settle(&outcomes).await {
                Ok(settled) => {
                    let recorded = self.unrecorded.drain(..count);
                    recorded
                        .filter(|ended| settled.contains(&ended.outcome.lease.id))
                        .for_each(|ended| ended.report());
                }
                Err(error) if error.cause() != Cause::Data => return Err(error),
                // One outcome that cannot be stored must not block the others.
                Err(_) if count > 1 => at_once = 1,
                Err(_) if self.unrecorded[0].outcome.error.take().is_some() => {}
                Err(error) => {
                    let id = self.unrecorded.remove(0).outcome.lease.id;
                    tracing::error!(id, %error, "an event's outcome cannot be stored, and it will run again");
                }
            }
        }
        Ok(())
    }

    async fn recover(&mut self, store: &Store) -> Result<(), InboxError> {
        let (recovered, parked) = store.recover(&mut self.sweep).await?;
        self.to_wake.extend(parked);
        for event in recovered {
            let (id, provider) = (event.id, event.provider);
            metrics::counter!("webhook_leases_expired_total").increment(1);
            if event.is_dead {
                tracing::error!(id, provider, "the event is dead: its worker kept crashing");
                metrics::counter!("webhook_jobs_total", "provider" => provider, "outcome" => "dead").increment(1);
            } else {
                tracing::warn!(id, provider, "the event's lease ran out, and it will run again");
            }
        }
        Ok(())
    }

    /// Tells health that this worker is alive. Nothing else depends on it.
    async fn beat(&mut self, store: &Store) {
        let sources = self
            .worker
            .sources
            .as_ref()
            .map_or(vec![""], |names| names.iter().map(|name| &**name).collect());
        let providers = self.worker.routes.keys();
        let served: Vec<_> = providers
            .flat_map(|provider| sources.iter().map(|source| (*provider, *source)))
            .collect();
        for batch in served.chunks(MAX_SETTLED_AT_ONCE) {
            _ = store.note_worker(batch).await;
        }
        self.beat_at = Instant::now() + HEARTBEAT;
    }

    async fn claim(
        &mut self,
        store: &Store,
        capacity: Option<Capacity>,
        report: &mut StepReport,
    ) -> Result<(), InboxError> {
        let mut claiming = store.begin_claiming().await?;
        claiming.wake(&self.to_wake).await?;
        if Instant::now() >= self.greet_at && !claiming.greet_watches().await? {
            self.greet_at = Instant::now() + self.worker.settings.poll_interval / 2;
        }
        let (mut plan, has_old_lanes) = (Plan::default(), self.has_fresh_lanes());
        if let Some(capacity) = capacity {
            if !has_old_lanes {
                let started = Instant::now();
                self.lanes =
                    claiming.lanes(&Vec::from_iter(self.worker.routes.keys().copied())).await?;
                self.lanes.retain(|lane| self.worker.serves(&lane.provider, &lane.source));
                // With thousands of sources, finding them takes no more than a tenth of the time.
                self.lanes_expire_at =
                    started + (10 * started.elapsed()).min(Duration::from_millis(500));
            }
            let portions = capacity.portions(&draw(&mut self.lanes));
            if let Some(&most) = portions.values().max() {
                let each =
                    if self.scans_wide { most.max(WIDE_SCAN / portions.len()) } else { most };
                let candidates = claiming.candidates(portions.keys(), each).await?;
                let planned = schedule::plan(candidates, portions, capacity.holds_nothing);
                report.must_drain = planned.is_none();
                plan = planned.unwrap_or_default();
            }
        }
        let token = fastrand::i64(1..);
        report.leased_at = Some(Instant::now());
        claiming.apply(&plan, token, self.worker.settings.lease).await?;
        self.unconfirmed = (!plan.start.is_empty()).then_some(token);
        claiming.commit().await?;

        let has_found_nothing = plan.start.is_empty() && plan.park.is_empty();
        if has_found_nothing {
            self.lanes.clear();
        }
        report.may_have_more = !has_found_nothing || has_old_lanes;
        self.scans_wide = plan.park.len() > plan.start.len();
        // The event ahead may have ended before this commit showed that these are behind it.
        self.to_wake = plan.park.into_iter().filter_map(|event| event.resource).collect();
        if !plan.start.is_empty() {
            report.claims = store.load(&plan.start, token).await?;
            self.unconfirmed = None;
        }
        Ok(())
    }

    fn has_fresh_lanes(&self) -> bool {
        !self.lanes.is_empty() && Instant::now() < self.lanes_expire_at
    }
}

/// Some lanes of each provider, at random, so that every one gets its turn.
fn draw(lanes: &mut [Lane]) -> Vec<Lane> {
    fastrand::shuffle(lanes);
    let mut drawn = HashMap::new();
    let has_room = |lane: &&Lane| {
        let count = drawn.entry(lane.provider.clone()).or_insert(0);
        *count += 1;
        *count <= LANES_AT_ONCE
    };
    lanes.iter().filter(has_room).cloned().collect()
}
