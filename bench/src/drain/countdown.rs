//! Tells when the last handler has run, without asking the database that is being measured.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::{sync::watch, time::timeout};

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Countdown(watch::Sender<usize>);

impl Countdown {
    pub fn new(events: usize) -> Self {
        Self(watch::Sender::new(events))
    }

    pub fn tick(&self) {
        // Only the last tick wakes the waiter.
        self.0.send_if_modified(|left| {
            *left = left.saturating_sub(1);
            *left == 0
        });
    }

    pub async fn finished(&self) -> Result<()> {
        let mut left = self.0.subscribe();
        let finished = timeout(PATIENCE, async { _ = left.wait_for(|left| *left == 0).await });
        finished.await.with_context(|| format!("{} events were not handled", *self.0.borrow()))
    }
}
