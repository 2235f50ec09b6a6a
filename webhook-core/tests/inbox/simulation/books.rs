//! What the simulation's handlers do, and the guarantees that are checked on what they wrote.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use fastrand::Rng;
use novex::{HandlerError, Job};

use super::LEASE;
use crate::support::effect;

pub(super) const RESOURCES: usize = 12;
pub(super) const TURNS: usize = 15;

/// The key of a resource's event. Keys sort by resource, and then in order of arrival.
pub(super) fn key(resource: usize, turn: usize) -> String {
    format!("{resource:02}-{turn:02}")
}

/// Shared by every instance.
pub(super) struct Books {
    is_sqlite: bool,
    random: Mutex<Rng>,
    /// Ticks as each run of a handler starts and ends.
    clock: AtomicU64,
    /// A dead event holds nothing, so these may run after later ones.
    died: Mutex<HashSet<String>>,
}

impl Books {
    pub(super) fn new(is_sqlite: bool, random: Rng) -> Arc<Self> {
        Arc::new(Self { is_sqlite, random: random.into(), clock: 0.into(), died: Mutex::default() })
    }

    /// Every run writes, and some then fail, so that a write which outlives its failure shows.
    pub(super) async fn handle(self: Arc<Self>, job: Job) -> Result<(), HandlerError> {
        let (pause, fate) = {
            let mut random = self.random.lock().unwrap();
            (Duration::from_millis(random.u64(..30)), random.u8(..100))
        };
        let start = self.clock.fetch_add(1, Ordering::SeqCst);
        tokio::time::sleep(pause).await;
        let end = self.clock.fetch_add(1, Ordering::SeqCst);
        effect(&job, self.is_sqlite, &format!("{} {start} {end}", job.key)).await?;
        tokio::time::sleep(pause / 4).await;
        match fate {
            0..4 => {
                self.note_death(job.key.clone());
                Err(HandlerError::give_up("for now"))
            }
            4..12 => Err("a failure".into()),
            12..18 => Err(HandlerError::defer(pause)),
            // Its whole process freezes past the lease, and wakes with a write to commit.
            18..20 => {
                std::thread::sleep(LEASE * 3 / 2);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn note_death(&self, key: String) {
        self.died.lock().unwrap().insert(key);
    }

    /// `effects` are sorted. Only runs that committed count: a frozen one that lost its lease may
    /// overlap any other.
    pub(super) fn check(&self, effects: &[String]) {
        let runs: Vec<_> = effects.iter().map(|effect| Run::read(effect)).collect();
        let keys: Vec<_> = (0..RESOURCES * TURNS).map(|n| key(n / TURNS, n % TURNS)).collect();
        let mut counts: BTreeMap<_, _> = keys.iter().map(|key| (&**key, 0)).collect();
        for run in &runs {
            *counts.entry(run.key).or_default() += 1;
        }
        counts.retain(|_, count| *count != 1);
        assert!(counts.is_empty(), "events with no effect, or several: {counts:?}");

        let died = self.died.lock().unwrap().clone();
        for runs in runs.chunks(TURNS) {
            let mut runs = runs.to_vec();
            runs.sort_by_key(|run| run.start);
            assert!(runs.is_sorted_by(|one, next| one.end < next.start), "at once: {runs:?}");
            runs.retain(|run| !died.contains(run.key));
            assert!(runs.is_sorted_by_key(|run| run.key), "out of order: {runs:?}");
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Run<'a> {
    key: &'a str,
    start: u64,
    end: u64,
}

impl<'a> Run<'a> {
    fn read(effect: &'a str) -> Self {
        let [key, start, end] = effect.split(' ').collect::<Vec<_>>().try_into().unwrap();
        Self { key, start: start.parse().unwrap(), end: end.parse().unwrap() }
    }
}
