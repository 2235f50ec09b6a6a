//! What runs next. These are pure functions of what the worker holds and what the table offers.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use crate::inbox::store::{Candidate, FAIR_SLOTS, Lane, Plan};

/// After this many crashes in a row an event runs alone, so that only the guilty one crashes again.
pub(super) const CRASHES_TO_ISOLATE: u32 = 2;
/// The most that one claim's bodies may weigh, unless it has only one.
const MAX_CLAIM_BYTES: usize = 8 * 1024 * 1024;

/// A worker's slots, and who is in them.
#[derive(Clone, Debug)]
pub(super) struct Slots {
    concurrency: usize,
    providers: usize,
    running: usize,
    retrying: usize,
    by_provider: BTreeMap<Arc<str>, BTreeMap<Arc<str>, usize>>,
}

impl Slots {
    pub(super) fn new(concurrency: usize, providers: usize) -> Self {
        Self { concurrency, providers, running: 0, retrying: 0, by_provider: BTreeMap::new() }
    }

    pub(super) fn take(&mut self, lane: &Lane) {
        let sources = self.by_provider.entry(Arc::clone(&lane.provider)).or_default();
        *sources.entry(Arc::clone(&lane.source)).or_default() += 1;
        self.running += 1;
        self.retrying += usize::from(lane.is_retry);
    }

    pub(super) fn free(&mut self, lane: &Lane) {
        let Some(sources) = self.by_provider.get_mut(&lane.provider) else { return };
        sources.entry(Arc::clone(&lane.source)).and_modify(|running| *running -= 1);
        sources.retain(|_, running| *running > 0);
        self.by_provider.retain(|_, sources| !sources.is_empty());
        self.running -= 1;
        self.retrying -= usize::from(lane.is_retry);
    }

    /// Of the lanes that may start an event, the one whose provider, and then whose source, has the
    /// fewest running. Each comes with a value that breaks ties.
    pub(super) fn pick<'a, T: Ord>(
        &self,
        lanes: impl Iterator<Item = (&'a Lane, T)>,
    ) -> Option<(&'a Lane, T)> {
        let ranked = lanes.filter_map(|(lane, tie)| Some((self.rank(lane)?, tie, lane)));
        ranked.min().map(|(_, tie, lane)| (lane, tie))
    }

    /// `None` if the slots that are left are kept for others.
    fn rank(&self, lane: &Lane) -> Option<(usize, usize)> {
        let sources = self.by_provider.get(&lane.provider);
        let of_provider = sources.map_or(0, |sources| sources.values().sum());
        let of_source =
            sources.and_then(|sources| sources.get(&lane.source)).map_or(0, |running| *running);

        let (quarter, half) = ((self.concurrency / 4).max(1), self.concurrency / 2);
        let idle_providers = self.providers - self.by_provider.len();
        let for_providers = if of_provider > 0 { idle_providers.min(quarter) } else { 0 };
        // Of very few slots, a lone source would miss the one that is kept.
        let for_sources =
            if of_source > 0 && self.concurrency >= FAIR_SLOTS { quarter.div_ceil(2) } else { 0 };
        let has_slot = self.running + (for_providers + for_sources).min(half) < self.concurrency;
        let for_retries =
            self.concurrency.saturating_sub(FAIR_SLOTS - 1).clamp(1, self.concurrency - half);
        let may_retry = !lane.is_retry || self.retrying < for_retries;
        (has_slot && may_retry).then_some((of_provider, of_source))
    }
}

/// What a worker can take on.
#[derive(Debug)]
pub(super) struct Capacity {
    pub(super) slots: Slots,
    /// How many events of each lane it holds and has not started.
    pub(super) queued: BTreeMap<Lane, usize>,
    /// How many such events it wants in all.
    pub(super) ahead: usize,
    pub(super) holds_nothing: bool,
}

impl Capacity {
    /// How many events to claim from each of `lanes`: what can start now, and an even share of
    /// what is claimed ahead. Earlier lanes win ties.
    pub(super) fn portions(&self, lanes: &[Lane]) -> BTreeMap<Lane, usize> {
        let (mut slots, mut portions) = (self.slots.clone(), vec![0; lanes.len()]);
        while let Some((lane, index)) = slots.pick(lanes.iter().zip(0..)) {
            slots.take(lane);
            portions[index] += 1;
        }
        // A lane that is stuck may hold the whole allowance, and must not keep the others from theirs.
        let mut room = (2 * self.ahead).saturating_sub(self.queued.values().sum());
        let share = self.ahead.div_ceil(lanes.len().max(1));
        for (lane, portion) in lanes.iter().zip(&mut portions) {
            let more =
                share.saturating_sub(self.queued.get(lane).map_or(0, |queued| *queued)).min(room);
            (*portion, room) = (*portion + more, room - more);
        }
        lanes.iter().cloned().zip(portions).filter(|(_, portion)| *portion > 0).collect()
    }
}

/// Decides on `candidates`, which are in order of arrival. `None` if one of them must run alone,
/// and the worker has first to finish what it holds.
pub(super) fn plan(
    candidates: Vec<Candidate>,
    mut portions: BTreeMap<Lane, usize>,
    holds_nothing: bool,
) -> Option<Plan> {
    let mut seen = HashSet::new();
    let is_behind: Vec<_> = candidates
        .iter()
        .map(|event| event.resource.as_ref().is_some_and(|resource| !seen.insert(resource)))
        .collect();
    let is_suspect = |(event, is_behind): &(&Candidate, &bool)| {
        event.crashes >= CRASHES_TO_ISOLATE && !event.is_blocked && !**is_behind
    };
    if let Some((suspect, _)) = candidates.iter().zip(&is_behind).find(is_suspect) {
        return holds_nothing.then(|| Plan { start: vec![suspect.clone()], park: Vec::new() });
    }

    let (mut plan, mut bytes) = (Plan::default(), 0);
    for (event, is_behind) in candidates.into_iter().zip(is_behind) {
        let portion = portions.entry(event.lane.clone()).or_default();
        let has_room = *portion > 0 && bytes < MAX_CLAIM_BYTES;
        if event.is_blocked || (is_behind && has_room) {
            plan.park.push(event);
        } else if has_room {
            (*portion, bytes) = (*portion - 1, bytes + event.body_bytes);
            plan.start.push(event);
        }
    }
    Some(plan)
}

#[cfg(test)]
mod tests;
