use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// How a call that is safe to repeat is repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// The most attempts, the first included. The default is 4.
    pub attempts: usize,
    /// The wait after the first failure. It doubles each time, and up to as much again is added
    /// at random. The default is 250 ms.
    pub first_delay: Duration,
    /// The time from the start of a call within which its retries must end. The default is 30 s.
    /// A call that must not arrive twice only has to start its retries within it.
    pub budget: Duration,
}

impl Retry {
    /// One attempt only.
    pub const NEVER: Self =
        Self { attempts: 1, first_delay: Duration::ZERO, budget: Duration::ZERO };

    pub(super) fn delays(self) -> impl Iterator<Item = Duration> {
        ExponentialBuilder::new()
            .with_jitter()
            .with_min_delay(self.first_delay)
            .with_max_delay(self.budget)
            .with_max_times(self.attempts.saturating_sub(1))
            .build()
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 4,
            first_delay: Duration::from_millis(250),
            budget: Duration::from_secs(30),
        }
    }
}
