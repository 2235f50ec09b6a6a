//! Finding and counting events.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Labels, Store,
    driver::Purpose,
    failures::CAUSE,
    sql::{Query, Row, named, read_all, unexpected},
};
use crate::inbox::{Entry, EntryId, Filter, InboxError, Origin, Reason, SourceStats, State};
use crate::payment::Change;

pub(super) const ENTRY: &str = "
    SELECT id, provider, source, event_key, origin, event_type, resource, reference, state, reason, attempts, change,
        last_error, received_at, due_at, finished_at";

/// The two halves of a search by resource or by reference.
pub(super) const INDEXED_OR_NEW: [&str; 2] =
    ["{is_indexed}", "NOT {is_indexed} AND finished_at IS NULL AND state = 'new'"];

impl Store {
    pub(in crate::inbox) async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, InboxError> {
        let filter = self.as_stored(filter).limit(filter.limit.unwrap_or(100));
        let query = matching(Query::new(""), ENTRY, &filter, "");
        read_all(&self.operate(Purpose::Read, query).await?, read_entry)
    }

    /// `filter`, with its texts as [`matching`] needs them.
    pub(super) fn as_stored(&self, filter: &Filter) -> Filter {
        let mut filter = filter.clone();
        let Filter { key, provider, source, resource, reference, event_type, error, .. } =
            &mut filter;
        for text in [key, provider, source, resource, reference, event_type].into_iter().flatten() {
            *text = self.storable(text).into_owned();
        }
        if let Some(text) = error {
            let literal = self.spell(text).replace('!', "!!").replace('%', "!%").replace('_', "!_");
            *text = format!("%{}%", literal.replace('\0', "\\0"));
        }
        filter
    }

    /// `None` once it is purged.
    pub(in crate::inbox) async fn body(&self, id: EntryId) -> Result<Option<Vec<u8>>, InboxError> {
        let query = Query::new("SELECT body FROM {webhook_inbox} WHERE id = ?").bind(id.0);
        let rows = self.operate(Purpose::Read, query).await?;
        Ok(rows.first().ok_or(InboxError::NotFound(id))?.bytes("body")?.map(Vec::from))
    }

    /// Counts every state but `done`, which is what is left of each source's total.
    pub(in crate::inbox) async fn stats(&self) -> Result<Vec<SourceStats>, InboxError> {
        const STATS: &str = "
            SELECT 'done' AS state, provider, source, CAST(sum(events) AS BIGINT) AS events, max(last_accepted_at) AS time
            FROM {webhook_inbox_totals} GROUP BY source, provider
            UNION ALL
            SELECT state, provider, source, events, {now} - (SELECT received_at FROM {webhook_inbox} WHERE id = first_id)
            FROM (SELECT state, provider, source, count(*) AS events, min(id) AS first_id FROM {webhook_inbox}
                WHERE finished_at IS NULL GROUP BY state, provider, source) AS unfinished
            UNION ALL
            SELECT state, provider, source, count(*), NULL FROM {webhook_inbox}
            WHERE state = 'superseded' OR state = 'discarded' GROUP BY state, provider, source";

        let mut sources = BTreeMap::new();
        for row in self.operate(Purpose::Read, Query::new(STATS)).await? {
            let (provider, source) =
                (row.text("provider")?.to_owned(), row.text("source")?.to_owned());
            let stats = sources
                .entry((provider.clone(), source.clone()))
                .or_insert_with(|| SourceStats { provider, source, ..SourceStats::default() });
            let events = row.int("events")?.max(0).unsigned_abs();
            match read_state(&*row)? {
                State::Done => (stats.done, stats.last_accepted_at) = (events, row.time("time")?),
                State::Waiting => {
                    let age = Duration::from_millis(row.int("time")?.max(0).unsigned_abs());
                    stats.oldest_waiting = stats.oldest_waiting.max(Some(age));
                    stats.waiting += events;
                }
                State::Running => stats.running = events,
                State::Superseded => stats.superseded = events,
                State::Dead => stats.dead = events,
                State::Held => stats.held = events,
                State::Discarded => stats.discarded = events,
            }
        }
        let without_the_others = |stats: SourceStats| {
            let SourceStats { waiting, running, superseded, dead, held, discarded, .. } = stats;
            let others = waiting + running + superseded + dead + held + discarded;
            SourceStats { done: stats.done.saturating_sub(others), ..stats }
        };
        Ok(sources.into_values().map(without_the_others).collect())
    }
}

/// Appends a statement that makes `select` of the events that meet `filter` and `condition`.
pub(super) fn matching<'a>(
    mut query: Query<'a>,
    select: &str,
    filter: &'a Filter,
    condition: &str,
) -> Query<'a> {
    let states = filter.wanted_states();
    let is_search = filter.resource.is_some() || filter.reference.is_some();
    // Naming `finished_at` is what lets the index of open events serve.
    let parts: &[&str] = if filter.ids.is_some() {
        &["true"]
    } else if is_search {
        &INDEXED_OR_NEW
    } else if !states.is_empty() && !states.iter().any(|state| state.is_finished()) {
        &["finished_at IS NULL"]
    } else if filter.reason == Some(Reason::PaidAfterReversal) {
        &["reason = 'paid_after_reversal'"]
    } else {
        &["true"]
    };
    let same_cause = format!(" AND {0} = (SELECT {0} FROM {{webhook_inbox}} WHERE id = ?)", *CAUSE);
    query = query.then(&format!("{select} FROM ("));
    for (part, joint) in parts.iter().zip(["", " UNION ALL "]) {
        query = query
            .then(&format!("{joint}{select} FROM {{webhook_inbox}} WHERE {part} {condition}"))
            .then(&in_states(&states))
            .and(" AND event_key = ?", filter.key.as_deref())
            .and(" AND provider = ?", filter.provider.as_deref())
            .and(" AND source = ?", filter.source.as_deref())
            .and(" AND resource = ?", filter.resource.as_deref())
            .and(" AND reference = ?", filter.reference.as_deref())
            .and(" AND event_type = ?", filter.event_type.as_deref())
            .and(" AND reason = ?", filter.reason.map(Reason::as_str))
            .and(" AND secret_id = ?", filter.secret.map(|secret| secret.0))
            .and(" AND received_at >= ?", filter.since.map(|time| time.as_millisecond()))
            .and(" AND received_at < ?", filter.until.map(|time| time.as_millisecond()))
            .and(" AND lower(last_error) LIKE lower(?) ESCAPE '!'", filter.error.as_deref())
            .and(&same_cause, filter.like.map(|id| id.0));
        query = match filter.ids.as_deref() {
            None => query,
            Some([]) => query.then(" AND false"),
            Some(ids) => query.then(" AND id {any_of} ? {any_end}").ids(ids.iter().map(|id| id.0)),
        };
    }
    // A sum is no index's order, so the planner cannot walk every id in the hope of an early match.
    let is_narrow = is_search
        || filter.ids.is_some()
        || filter.key.is_some()
        || filter.reason.is_some()
        || !(states.is_empty() || states.contains(&State::Done));
    let id = if is_narrow { "id + 0" } else { "id" };
    let (beyond, order) = if filter.is_newest_first { ("<", "DESC") } else { (">", "ASC") };
    query
        .then(") AS found WHERE true")
        .and(&format!(" AND {id} {beyond} ?"), filter.after.map(|id| id.0))
        .and(&format!(" ORDER BY {id} {order} LIMIT ?"), filter.limit)
}

/// A condition, which is empty if `states` is.
pub(super) fn in_states(states: &[State]) -> String {
    let names: Vec<_> = states.iter().flat_map(|state| state.stored_names()).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!(" AND state IN ('{}')", names.join("', '"))
    }
}

pub(super) fn read_state(row: &dyn Row) -> sqlx::Result<State> {
    named(row, "state", State::stored_as)?.ok_or_else(|| unexpected("state"))
}

pub(super) fn read_entry(row: &dyn Row) -> sqlx::Result<Entry> {
    let Labels { event_type, resource, reference } = Labels::read(row)?;
    Ok(Entry {
        id: EntryId(row.int("id")?),
        provider: row.text("provider")?.into(),
        source: row.text("source")?.into(),
        key: row.text("event_key")?.into(),
        origin: named(row, "origin", Origin::named)?.ok_or_else(|| unexpected("origin"))?,
        event_type,
        resource,
        reference,
        state: read_state(row)?,
        reason: named(row, "reason", Reason::named)?,
        change: row.optional_text("change")?.and_then(Change::named),
        attempts: row.count("attempts")?,
        last_error: row.string("last_error")?,
        received_at: row.time("received_at")?.ok_or_else(|| unexpected("received_at"))?,
        due_at: row.time("due_at")?,
        finished_at: row.time("finished_at")?,
    })
}
