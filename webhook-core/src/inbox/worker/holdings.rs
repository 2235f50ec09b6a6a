//! The events that a worker has claimed, from then until their attempts end.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{Mutex, mpsc},
    task::{self, JoinError, JoinSet},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{
    Worker,
    attempt::{AttemptContext, AttemptTask},
    outcome::{AttemptResult, EndedAttempt},
    schedule::{CRASHES_TO_ISOLATE, Capacity, Slots},
};
use crate::inbox::store::{Claim, Lane, Lease};

/// A worker claims ahead as many events as it ended in this time, so a slow one claims none.
const AHEAD_TIME: Duration = Duration::from_millis(250);
const MAX_AHEAD: usize = 512;
const MAX_AHEAD_BYTES: usize = 16 * 1024 * 1024;
/// An event that has not started by then is put back, for a worker that has room.
const MAX_QUEUED_TIME: Duration = Duration::from_secs(2);

pub(super) struct Holdings {
    worker: Arc<Worker>,
    slots: Slots,
    queued: BTreeMap<Lane, VecDeque<Queued>>,
    running: HashMap<task::Id, Running>,
    tasks: JoinSet<EndedAttempt>,
    context: Arc<AttemptContext>,
    freed_slots: mpsc::UnboundedReceiver<task::Id>,
    recent_ends: VecDeque<Instant>,
    /// Attempts that the clerk has yet to hear of.
    pub(super) ended: Vec<EndedAttempt>,
}

struct Queued {
    claim: Claim,
    /// No later than when the database dated its lease.
    leased_at: Instant,
}

struct Running {
    lease: Lease,
    leased_at: Instant,
    /// The lane whose slot it has, until its handler has returned.
    slot: Option<Lane>,
    is_alone: bool,
    take_back: CancellationToken,
}

impl Holdings {
    pub(super) fn new(worker: Arc<Worker>) -> Self {
        let (frees_slot, freed_slots) = mpsc::unbounded_channel();
        let context =
            AttemptContext { is_busy: AtomicBool::new(false), frees_slot, rerun: Mutex::new(()) };
        Self {
            slots: Slots::new(worker.settings.concurrency, worker.routes.len()),
            worker,
            queued: BTreeMap::new(),
            running: HashMap::new(),
            tasks: JoinSet::new(),
            context: Arc::new(context),
            freed_slots,
            recent_ends: VecDeque::new(),
            ended: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty() && self.queued.is_empty()
    }

    /// Whether its queue has run low enough for a claim to be worth its round trips.
    pub(super) fn is_running_low(&self) -> bool {
        self.queued.values().map(VecDeque::len).sum::<usize>() <= self.ahead() / 2
    }

    /// `None` while an event runs alone.
    pub(super) fn capacity(&self) -> Option<Capacity> {
        let bytes: usize = self.queued.values().flatten().map(|event| event.claim.body.len()).sum();
        self.running.values().all(|running| !running.is_alone).then(|| Capacity {
            slots: self.slots.clone(),
            queued: self.queued.iter().map(|(lane, events)| (lane.clone(), events.len())).collect(),
            ahead: if bytes < MAX_AHEAD_BYTES { self.ahead() } else { 0 },
            holds_nothing: self.is_empty(),
        })
    }

    fn ahead(&self) -> usize {
        let now = Instant::now();
        let old = self.recent_ends.partition_point(|ended_at| now - *ended_at > AHEAD_TIME);
        let recent = self.recent_ends.len() - old;
        // One round of slow handlers may well end together.
        if recent > self.worker.settings.concurrency.min(MAX_AHEAD - 1) { recent } else { 0 }
    }

    pub(super) fn queue(&mut self, claims: Vec<Claim>, leased_at: Instant) {
        for claim in claims {
            self.queued
                .entry(claim.lane.clone())
                .or_default()
                .push_back(Queued { claim, leased_at });
        }
    }

    pub(super) fn start_what_may(&mut self) {
        loop {
            let fronts = self
                .queued
                .iter()
                .map(|(lane, events)| (lane, events.front().map(|it| it.leased_at)));
            let Some(lane) = self.slots.pick(fronts).map(|(lane, _)| lane.clone()) else { break };
            let Some(events) = self.queued.get_mut(&lane) else { break };
            let next = events.pop_front();
            if events.is_empty() {
                self.queued.remove(&lane);
            }
            next.into_iter().for_each(|event| self.start(event));
        }
        self.context.is_busy.store(!self.queued.is_empty(), Ordering::Relaxed);
    }

    fn start(&mut self, Queued { claim, leased_at }: Queued) {
        if leased_at.elapsed() >= self.worker.settings.lease / 2 {
            return self.put_back(&claim);
        }
        self.slots.take(&claim.lane);
        let running = Running {
            lease: claim.lease,
            leased_at,
            slot: Some(claim.lane.clone()),
            is_alone: claim.counts.crashes >= CRASHES_TO_ISOLATE,
            take_back: CancellationToken::new(),
        };
        let attempt = AttemptTask {
            claim,
            worker: Arc::clone(&self.worker),
            context: Arc::clone(&self.context),
            taken_back: running.take_back.clone(),
        };
        let task = self.tasks.spawn(attempt.run());
        self.running.insert(task.id(), running);
    }

    /// Completes when one or more slots are free again. It may be cancelled.
    pub(super) async fn collect(&mut self) {
        tokio::select! {
            Some(first) = self.tasks.join_next_with_id() => self.note_end(first),
            Some(task) = self.freed_slots.recv() => self.free_slot(task),
        }
        while let Some(next) = self.tasks.try_join_next_with_id() {
            self.note_end(next);
        }
    }

    fn free_slot(&mut self, task: task::Id) {
        if let Some(lane) = self.running.get_mut(&task).and_then(|running| running.slot.take()) {
            self.slots.free(&lane);
        }
    }

    /// A task that ended with no outcome is like a crash: its lease runs out.
    fn note_end(&mut self, joined: Result<(task::Id, EndedAttempt), JoinError>) {
        let task = joined.as_ref().map_or_else(JoinError::id, |(task, _)| *task);
        self.free_slot(task);
        self.running.remove(&task);
        if self.recent_ends.len() == MAX_AHEAD {
            self.recent_ends.pop_front();
        }
        self.recent_ends.push_back(Instant::now());
        if let Ok((_, ended)) = joined {
            if ended.is_recorded {
                ended.report();
            }
            self.ended.push(ended);
        }
    }

    pub(super) fn leases_to_renew(&self) -> Vec<Lease> {
        let is_due =
            |running: &&Running| running.leased_at.elapsed() >= self.worker.settings.lease / 3;
        self.running.values().filter(is_due).map(|running| running.lease).collect()
    }

    pub(super) fn note_renewals(&mut self, renewed: &HashMap<Lease, bool>, leased_at: Instant) {
        for running in self.running.values_mut() {
            match renewed.get(&running.lease) {
                Some(true) => running.leased_at = leased_at,
                Some(false) => running.take_back.cancel(),
                None => {}
            }
        }
    }

    /// A worker that is cut off from the database must stop by its own clock, before another
    /// starts. Call this at least every sixth of a lease.
    pub(super) fn give_up_the_overdue(&mut self) {
        let lease = self.worker.settings.lease;
        let overdue =
            self.running.values().filter(|running| running.leased_at.elapsed() >= lease / 6 * 5);
        overdue.for_each(|running| running.take_back.cancel());
        self.put_back_queued(MAX_QUEUED_TIME.min(lease / 3));
    }

    pub(super) fn cancel_running(&self) {
        self.running.values().for_each(|running| running.take_back.cancel());
    }

    /// Puts back the events that have waited `age` for a slot.
    pub(super) fn put_back_queued(&mut self, age: Duration) {
        for (lane, mut events) in std::mem::take(&mut self.queued) {
            while let Some(event) = events.pop_front_if(|event| event.leased_at.elapsed() >= age) {
                self.put_back(&event.claim);
            }
            if !events.is_empty() {
                self.queued.insert(lane, events);
            }
        }
    }

    fn put_back(&mut self, claim: &Claim) {
        self.ended.push(EndedAttempt::new(
            claim,
            AttemptResult::Cancelled,
            &self.worker.settings,
            tracing::Span::none(),
        ));
    }
}
