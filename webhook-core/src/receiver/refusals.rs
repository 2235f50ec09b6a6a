//! Where every refused request is counted and logged.
//!
//! Anyone can cause a refusal, so the log is rate-limited. In a burst of one source's refusals for
//! one reason, the 1st, 10th, 100th and so on get a line, as does the first after a minute with none.

use std::{
    collections::BTreeMap,
    error::Error,
    mem::take,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use super::Rejection;

const INTERVAL: Duration = Duration::from_secs(60);
/// A source's name may come from a request's path, so their number must be bounded too.
const MAX_TALLIES: usize = 256;
const OTHER_SOURCES: &str = "(other sources)";

static TALLIES: Mutex<Tallies> = Mutex::new(Tallies(BTreeMap::new()));

pub(super) fn record(
    provider: &'static str,
    source: &str,
    rejection: &Rejection,
    started: Instant,
) {
    let reason = rejection.reason();
    super::observe(provider, reason, started);

    let kind = Kind { provider, reason, source: source.into() };
    let line = TALLIES.lock().unwrap_or_else(PoisonError::into_inner).add(kind, Instant::now());
    if let Some(Line { source, count }) = line {
        let cause = rejection.source().map(tracing::field::display);
        tracing::warn!(
            provider,
            source,
            reason,
            count,
            cause,
            "requests were refused: {rejection}"
        );
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    provider: &'static str,
    reason: &'static str,
    source: String,
}

struct Line {
    source: String,
    /// The refusals since the last line of this kind.
    count: u64,
}

struct Tallies(BTreeMap<Kind, Tally>);

impl Tallies {
    fn add(&mut self, mut kind: Kind, now: Instant) -> Option<Line> {
        if self.has_no_room_for(&kind) {
            self.0.retain(|_, tally| !tally.is_over(now));
        }
        if self.has_no_room_for(&kind) {
            kind.source = OTHER_SOURCES.into();
        }
        let source = kind.source.clone();
        let new = Tally { in_burst: 0, unlogged: 0, last_refusal: now, last_line: now };
        let count = self.0.entry(kind).or_insert(new).add(now)?;
        Some(Line { source, count })
    }

    fn has_no_room_for(&self, kind: &Kind) -> bool {
        self.0.len() >= MAX_TALLIES && !self.0.contains_key(kind)
    }
}

struct Tally {
    in_burst: u64,
    unlogged: u64,
    last_refusal: Instant,
    last_line: Instant,
}

impl Tally {
    /// The count to log, if a line is due.
    fn add(&mut self, now: Instant) -> Option<u64> {
        self.in_burst = if self.is_over(now) { 1 } else { self.in_burst + 1 };
        self.unlogged += 1;
        self.last_refusal = now;
        let is_power_of_ten = self.in_burst == 10_u64.pow(self.in_burst.ilog10());
        (is_power_of_ten || now - self.last_line >= INTERVAL).then(|| {
            self.last_line = now;
            take(&mut self.unlogged)
        })
    }

    fn is_over(&self, now: Instant) -> bool {
        now - self.last_refusal >= INTERVAL
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(source: impl ToString) -> Kind {
        Kind { provider: "any", reason: "mismatch", source: source.to_string() }
    }

    #[test]
    fn a_steady_trickle_gets_a_line_a_minute() {
        let (mut tallies, start) = (Tallies(BTreeMap::new()), Instant::now());
        let times = (0..8).map(|step| start + INTERVAL / 3 * step);
        let lines = times.filter_map(|now| tallies.add(kind("shop"), now));
        assert_eq!(lines.map(|line| line.count).collect::<Vec<_>>(), [1, 3, 3]);
    }

    #[test]
    fn made_up_sources_share_one_tally_until_there_is_room() {
        let (mut tallies, now) = (Tallies(BTreeMap::new()), Instant::now());
        let lines = (0..MAX_TALLIES + 1000).filter_map(|source| tallies.add(kind(source), now));
        let shared: Vec<_> = lines.skip(MAX_TALLIES).map(|line| line.source).collect();
        assert_eq!(shared, [OTHER_SOURCES; 4]);
        assert_eq!(tallies.0.len(), MAX_TALLIES + 1);
        assert_eq!(tallies.add(kind("shop"), now + INTERVAL).unwrap().source, "shop");
    }
}
