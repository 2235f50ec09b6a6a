//! Sharing the one writer.
//!
//! This process's writers queue here in order, where SQLite's own lock would have them sleep and
//! poll. Other processes and the application's pool can only poll, so work that can wait leaves
//! them a gap now and then. It also steps aside for the acknowledgements that it has held up.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, sleep, sleep_until},
};

/// After holding the writer for this long, work that can wait leaves a gap.
const STINT: Duration = Duration::from_millis(40);
const GAP: Duration = Duration::from_millis(3);
/// Acknowledgements that were held up go first for this many times as long, if they keep coming.
const URGENT_SHARE: u32 = 3;
const MAX_URGENT_FIRST: Duration = Duration::from_millis(40);

#[derive(Default)]
pub(super) struct WriteLock(Arc<Mutex<Usage>>);

#[derive(Default)]
struct Usage {
    held_since_gap: Duration,
    /// By the last writer, unless that was urgent.
    last_held: Duration,
    freed_at: Option<Instant>,
    urgent_first_until: Option<Instant>,
}

/// The right to write, until it is dropped.
pub(super) struct WriteGuard {
    usage: OwnedMutexGuard<Usage>,
    /// `None` for an urgent write, which does not count towards a stint.
    began_at: Option<Instant>,
}

impl WriteLock {
    pub(super) async fn urgent(&self) -> WriteGuard {
        let asked_at = Instant::now();
        let mut usage = Arc::clone(&self.0).lock_owned().await;
        if usage.freed_at > Some(asked_at) && !usage.last_held.is_zero() {
            let owed = (URGENT_SHARE * usage.last_held).min(MAX_URGENT_FIRST);
            usage.urgent_first_until = Some(Instant::now() + owed);
        }
        WriteGuard { usage, began_at: None }
    }

    pub(super) async fn yielding(&self) -> WriteGuard {
        let mut usage = Arc::clone(&self.0).lock_owned().await;
        if let Some(until) = usage.urgent_first_until.filter(|until| Instant::now() < *until) {
            drop(usage);
            usage = self.lock_when_idle(until).await;
        }
        if let Some(gap_ends) = usage.freed_at.map(|freed_at| freed_at + GAP) {
            if usage.held_since_gap >= STINT {
                sleep_until(gap_ends).await;
            }
            if Instant::now() >= gap_ends {
                usage.held_since_gap = Duration::ZERO;
            }
        }
        WriteGuard { usage, began_at: Some(Instant::now()) }
    }

    /// Takes the lock when nobody wants it, and joins the queue at `latest`.
    async fn lock_when_idle(&self, latest: Instant) -> OwnedMutexGuard<Usage> {
        while Instant::now() < latest {
            sleep(Duration::from_millis(1)).await;
            if let Ok(usage) = Arc::clone(&self.0).try_lock_owned() {
                return usage;
            }
        }
        Arc::clone(&self.0).lock_owned().await
    }
}

impl Drop for WriteGuard {
    fn drop(&mut self) {
        let now = Instant::now();
        let held = now - self.began_at.unwrap_or(now);
        self.usage.held_since_gap += held;
        (self.usage.last_held, self.usage.freed_at) = (held, Some(now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURN: Duration = Duration::from_millis(10);
    const COMMIT: Duration = Duration::from_millis(2);

    /// How many turns a worker gets in a second, while acknowledgements come `pause` apart.
    async fn turns_beside_acknowledgements(pause: Option<Duration>) -> usize {
        let (lock, mut turns) = (WriteLock::default(), 0);
        let work = async {
            loop {
                let _guard = lock.yielding().await;
                sleep(TURN).await;
                turns += 1;
            }
        };
        let acknowledge = async {
            loop {
                let guard = lock.urgent().await;
                sleep(COMMIT).await;
                drop(guard);
                if let Some(pause) = pause {
                    sleep(pause).await;
                }
            }
        };
        let both = async { tokio::join!(work, acknowledge) };
        _ = tokio::time::timeout(Duration::from_secs(1), both).await;
        turns
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_acknowledgements_gets_most_of_the_time_and_not_all() {
        let turns = turns_beside_acknowledgements(None).await;
        assert!((15..=30).contains(&turns), "{turns}");
    }

    #[tokio::test(start_paused = true)]
    async fn work_does_not_wait_for_acknowledgements_that_do_not_come() {
        let turns = turns_beside_acknowledgements(Some(Duration::from_millis(5))).await;
        assert!(turns >= 65, "{turns}");
    }
}
