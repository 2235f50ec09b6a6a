//! Connections between uses.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// The one used last is taken first, so that those which are not needed grow old.
pub(super) struct Idle<T>(Mutex<Vec<(T, Instant)>>);

impl<T> Idle<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    /// A connection, and how long it has been idle.
    pub(super) fn take(&self) -> Option<(T, Duration)> {
        self.list().pop().map(|(connection, since)| (connection, since.elapsed()))
    }

    pub(super) fn put(&self, connection: T) {
        self.list().push((connection, Instant::now()));
    }

    /// Removes those that have been idle for `age`, but for the `keep` used last.
    pub(super) fn expire(&self, age: Duration, keep: usize) -> Vec<T> {
        let mut list = self.list();
        let old = list.partition_point(|(_, since)| since.elapsed() >= age);
        let spare = list.len().saturating_sub(keep);
        list.drain(..old.min(spare)).map(|(connection, _)| connection).collect()
    }

    /// Drops them all, since what ended one has probably ended the others.
    pub(super) fn distrust(&self) {
        self.list().clear();
    }

    fn list(&self) -> MutexGuard<'_, Vec<(T, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
