use std::collections::{BTreeMap, HashSet};

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::{CRASHES_TO_ISOLATE, Capacity, Slots, plan};
use crate::inbox::store::{Candidate, Lane};

const PROVIDERS: usize = 3;

fn lane(provider: usize, source: usize, is_retry: bool) -> Lane {
    Lane { provider: provider.to_string().into(), source: source.to_string().into(), is_retry }
}

fn lanes(providers: usize, sources: usize) -> impl Strategy<Value = Lane> {
    (0..providers, 0..sources, any::<bool>())
        .prop_map(|(provider, source, is_retry)| lane(provider, source, is_retry))
}

/// Starts all that may start, as if every handler hung.
fn fill(slots: &mut Slots, lanes: &[Lane]) -> Vec<Lane> {
    let mut started = Vec::new();
    while let Some((lane, _)) = slots.pick(lanes.iter().zip(0..)) {
        slots.take(lane);
        started.push(lane.clone());
    }
    started
}

fn may_start(slots: &Slots, lane: &Lane) -> bool {
    slots.pick([(lane, ())].into_iter()).is_some()
}

fn candidates() -> impl Strategy<Value = Vec<Candidate>> {
    let event =
        (lanes(1, 2), proptest::option::of(0..4_u8), proptest::bool::weighted(0.2), 0..40_u32);
    vec(event, 0..30).prop_map(|events| {
        let events =
            events.into_iter().zip(0..).map(|((lane, resource, is_blocked, luck), id)| Candidate {
                id,
                resource: resource.map(|resource: u8| lane.resource(resource.to_string())),
                lane,
                is_blocked: is_blocked && resource.is_some(),
                crashes: if luck == 0 { CRASHES_TO_ISOLATE } else { 0 },
                body_bytes: 300,
            });
        events.collect()
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_provider_takes_every_slot(concurrency in 2..70_usize, busy in vec(lanes(1, 100), 1..100)) {
        let mut slots = Slots::new(concurrency, PROVIDERS);
        fill(&mut slots, &busy);
        prop_assert!(may_start(&slots, &lane(1, 0, false)));
    }

    #[test]
    fn no_source_takes_every_slot(concurrency in 4..70_usize, providers in 1..=PROVIDERS, busy in vec(lanes(1, 1), 1..3)) {
        let mut slots = Slots::new(concurrency, providers);
        fill(&mut slots, &busy);
        prop_assert!(may_start(&slots, &lane(0, 1, false)));
    }

    #[test]
    fn failing_events_leave_a_slot_to_their_own_sources_new_ones(concurrency in 2..70_usize, sources in 1..100_usize) {
        let mut slots = Slots::new(concurrency, 1);
        fill(&mut slots, &Vec::from_iter((0..sources).map(|source| lane(0, source, true))));
        prop_assert!(may_start(&slots, &lane(0, 0, false)));
    }

    #[test]
    fn each_kind_of_work_finds_a_slot_behind_the_others(concurrency in 4..70_usize, providers in 2..=PROVIDERS) {
        let mut slots = Slots::new(concurrency, providers);
        for next in [lane(0, 0, true), lane(0, 0, false), lane(0, 1, false), lane(1, 0, false)] {
            prop_assert!(!fill(&mut slots, &[next]).is_empty());
        }
    }

    #[test]
    fn slots_are_bounded_used_and_given_back(concurrency in 1..70_usize, busy in vec(lanes(PROVIDERS, 5), 1..20)) {
        let mut slots = Slots::new(concurrency, PROVIDERS);
        let started = fill(&mut slots, &busy);
        let least = if busy.iter().all(|lane| lane.is_retry) { concurrency / 4 } else { concurrency / 2 };
        prop_assert!((least.max(1)..=concurrency).contains(&started.len()));
        started.iter().for_each(|lane| slots.free(lane));
        prop_assert_eq!(fill(&mut slots, &busy), started);
    }

    #[test]
    fn a_worker_claims_what_it_can_start_and_little_more(
        concurrency in 1..40_usize, ahead in 0..300_usize, offered in proptest::collection::btree_set(lanes(PROVIDERS, 30), 1..60),
    ) {
        let (slots, offered) = (Slots::new(concurrency, PROVIDERS), Vec::from_iter(offered));
        let can_start = fill(&mut slots.clone(), &offered).len();
        let portions = Capacity { slots, queued: BTreeMap::new(), ahead, holds_nothing: true }.portions(&offered);
        let claimed: usize = portions.values().sum();
        prop_assert!((can_start + ahead..=can_start + 2 * ahead).contains(&claimed));
    }

    #[test]
    fn a_plan_starts_only_the_first_of_each_resource(events in candidates(), portion in 1..10_usize, holds_nothing: bool) {
        let portions = events.iter().map(|event| (event.lane.clone(), portion)).collect();
        let is_first = |event: &Candidate| {
            let is_ahead = |other: &Candidate| other.id < event.id && other.resource == event.resource;
            !event.is_blocked && (event.resource.is_none() || !events.iter().any(is_ahead))
        };
        let Some(plan) = plan(events.clone(), portions, holds_nothing) else {
            prop_assert!(!holds_nothing && events.iter().any(|event| event.crashes > 0));
            return Ok(());
        };
        prop_assert!(plan.start.iter().all(is_first) && !plan.park.iter().any(is_first));
        prop_assert!(plan.start.len() + plan.park.len() > 0 || events.is_empty(), "a step makes progress");
        for lane in plan.start.iter().map(|event| &event.lane).collect::<HashSet<_>>() {
            prop_assert!(plan.start.iter().filter(|event| event.lane == *lane).count() <= portion);
        }
        if plan.start.iter().any(|event| event.crashes > 0) {
            prop_assert!(holds_nothing && plan.start.len() == 1);
        }
    }
}
