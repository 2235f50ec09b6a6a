//! Sharing the one writer.
//!
//! This process's writers queue here in order, where SQLite's own lock would have them sleep and
//! poll. Other processes and the application's pool can only poll, so work that can wait leaves
//! them a gap now and then.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::Instant,
};
use tokio_util::task::TaskTracker;

/// After holding the writer for this long, work that can wait leaves a gap.
const STINT: Duration = Duration::from_millis(40);
const GAP: Duration = Duration::from_millis(3);

#[derive(Default)]
pub(super) struct WriteLock {
    usage: Arc<Mutex<Usage>>,
    urgent_waiters: TaskTracker,
}

#[derive(Default)]
struct Usage {
    held_since_gap: Duration,
    freed_at: Option<Instant>,
}

/// The right to write, until it is dropped.
pub(super) struct WriteGuard {
    usage: OwnedMutexGuard<Usage>,
    /// `None` for an urgent write, which does not count towards a stint.
    began_at: Option<Instant>,
}

impl WriteLock {
    pub(super) async fn urgent(&self) -> WriteGuard {
        let usage = self.urgent_waiters.track_future(Arc::clone(&self.usage).lock_owned()).await;
        WriteGuard { usage, began_at: None }
    }

    pub(super) fn is_urgently_wanted(&self) -> bool {
        !self.urgent_waiters.is_empty()
    }

    pub(super) async fn yielding(&self) -> WriteGuard {
        let mut usage = Arc::clone(&self.usage).lock_owned().await;
        if let Some(gap_ends) = usage.freed_at.map(|freed_at| freed_at + GAP) {
            if usage.held_since_gap >= STINT {
                tokio::time::sleep_until(gap_ends).await;
            }
            if Instant::now() >= gap_ends {
                usage.held_since_gap = Duration::ZERO;
            }
        }
        WriteGuard { usage, began_at: Some(Instant::now()) }
    }
}

impl Drop for WriteGuard {
    fn drop(&mut self) {
        let now = Instant::now();
        self.usage.held_since_gap += now - self.began_at.unwrap_or(now);
        self.usage.freed_at = Some(now);
    }
}
