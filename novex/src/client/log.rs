//! Finds what the delivery log shows as never delivered.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::model::FAILURES_THAT_DISABLE;
use crate::{
    EventType, Timestamp,
    client::{LogEntry, Page},
    event::EventId,
};

/// The events in the delivery log with no successful attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Undelivered {
    /// The events, ordered by id.
    pub events: Vec<UndeliveredEvent>,
    /// False if the log has more than Novex let us read, or shows an endpoint being disabled, after
    /// which it may omit what was raised. Events may then be missing here, and some that are here
    /// may have been delivered.
    pub is_complete: bool,
}

/// An event with no successful attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UndeliveredEvent {
    /// The event's id.
    pub event_id: EventId,
    /// The event's type.
    pub event_type: Option<EventType>,
    /// The id of the charge or withdrawal to look up.
    pub object_id: Option<String>,
    /// When Novex will try again, or `None` if it has given up.
    pub next_retry_at: Option<Timestamp>,
}

impl Undelivered {
    pub(super) fn find(log: &Page<LogEntry>, counts: impl Fn(&LogEntry) -> bool) -> Self {
        let records = log.items.iter().filter(|record| counts(record));
        let delivered: HashSet<_> = records
            .clone()
            .filter(|record| record.delivered)
            .map(|record| &record.event_id)
            .collect();

        // Earlier attempts keep their `next_retry_at`, so only the last one to each URL counts.
        let mut last_attempts = BTreeMap::new();
        for record in records.filter(|record| !delivered.contains(&record.event_id)) {
            let last = last_attempts.entry((&record.event_id, &record.url)).or_insert(record);
            if (record.attempt, record.created_at) > (last.attempt, last.created_at) {
                *last = record;
            }
        }
        let last_attempts: Vec<_> = last_attempts.into_values().collect();
        let events = last_attempts.chunk_by(|a, b| a.event_id == b.event_id).map(|attempts| {
            UndeliveredEvent {
                event_id: attempts[0].event_id.clone(),
                event_type: attempts[0].event.clone(),
                object_id: attempts[0].object_id.clone(),
                next_retry_at: attempts.iter().filter_map(|attempt| attempt.next_retry_at).min(),
            }
        });
        Self {
            events: events.collect(),
            is_complete: !log.has_more
                && last_disabling(log.items.iter().filter(|record| counts(record))).is_none(),
        }
    }
}

/// The latest attempt that made as many failures in a row at one URL as disable an endpoint.
pub(super) fn last_disabling<'a>(
    log: impl IntoIterator<Item = &'a LogEntry>,
) -> Option<&'a LogEntry> {
    let mut in_order = Vec::from_iter(log);
    in_order.sort_by_key(|record| record.created_at);
    let mut failures = HashMap::new();
    let disables = |record: &&LogEntry| {
        let in_a_row = failures.entry(record.url.clone()).or_insert(0);
        *in_a_row = if record.delivered { 0 } else { *in_a_row + 1 };
        *in_a_row > 0 && *in_a_row % FAILURES_THAT_DISABLE == 0
    };
    in_order.into_iter().filter(disables).last()
}
