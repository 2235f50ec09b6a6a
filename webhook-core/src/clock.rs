use std::{fmt, sync::Arc, time::SystemTime};

use jiff::Timestamp;

/// Where the current time comes from. The default is the system's clock.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>);

impl Clock {
    /// A clock that asks `now` each time.
    pub fn new(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(now)))
    }

    /// A clock that is stopped at `instant`.
    pub fn fixed(instant: Timestamp) -> Self {
        Self::new(move || instant)
    }

    /// The current time.
    pub fn now(&self) -> Timestamp {
        self.0.as_ref().map_or_else(Timestamp::now, |now| now())
    }

    /// How many milliseconds it is ahead of the system's.
    #[cfg(all(feature = "__client", feature = "__inbox"))]
    pub(crate) fn skew(&self) -> i64 {
        self.0.as_ref().map_or(0, |now| now().duration_since(Timestamp::now()).as_millis() as i64)
    }

    /// The current Unix time, without the cost of a calendar-checked [`Timestamp`].
    #[inline]
    pub(crate) fn unix_seconds(&self) -> i64 {
        match &self.0 {
            Some(now) => now().as_second(),
            None => SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64),
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Clock(custom)" } else { "Clock(system)" })
    }
}
