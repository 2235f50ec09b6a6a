//! Finding and counting events.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Labels, Store,
    driver::Purpose,
    sql::{Query, Row, named, read_all, unexpected},
};
use crate::inbox::{Entry, EntryId, Filter, InboxError, Origin, Reason, SourceStats, State};
use crate::payment::Change;

const ENTRY: &str = "
    SELECT id, provider, source, event_key, origin, event_type, resource, reference, state, reason, attempts, change,
        last_error, received_at, due_at, finished_at";

impl Store {
    pub(in crate::inbox) async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, InboxError> {
        let [key, source, resource, reference] =
            [&filter.key, &filter.source, &filter.resource, &filter.reference]
                .map(|text| text.as_deref().map(|text| self.storable(text)));
        let state = filter.state.or(filter.reason.map(Reason::state));
        let is_search = resource.is_some() || reference.is_some();
        // Naming `finished_at` is what lets the index of open events serve.
        let parts: &[&str] = match state {
            _ if is_search => {
                &["{is_indexed}", "NOT {is_indexed} AND finished_at IS NULL AND state = 'new'"]
            }
            Some(state) if !state.is_finished() => &["finished_at IS NULL"],
            _ if filter.reason == Some(Reason::PaidAfterReversal) => {
                &["reason = 'paid_after_reversal'"]
            }
            _ => &["true"],
        };
        let in_state =
            state.map(|state| format!(" AND state IN ('{}')", state.stored_names().join("', '")));
        let mut query = Query::new(format!("{ENTRY} FROM ("));
        for (part, joint) in parts.iter().zip(["", " UNION ALL "]) {
            query = query
                .then(&format!("{joint}{ENTRY} FROM {{webhook_inbox}} WHERE {part}"))
                .then(in_state.as_deref().unwrap_or_default())
                .and(" AND id = ?", filter.id.map(|id| id.0))
                .and(" AND event_key = ?", key.as_deref())
                .and(" AND provider = ?", filter.provider.as_deref())
                .and(" AND source = ?", source.as_deref())
                .and(" AND resource = ?", resource.as_deref())
                .and(" AND reference = ?", reference.as_deref())
                .and(" AND reason = ?", filter.reason.map(Reason::as_str))
                .and(" AND secret_id = ?", filter.secret.map(|secret| secret.0))
                .and(" AND received_at >= ?", filter.since.map(|time| time.as_millisecond()))
                .and(" AND received_at < ?", filter.until.map(|time| time.as_millisecond()));
        }
        // A sum is no index's order, so the planner cannot walk every id in the hope of an early match.
        let is_narrow = is_search
            || key.is_some()
            || filter.reason.is_some()
            || state.is_some_and(|state| state != State::Done);
        let id = if is_narrow { "id + 0" } else { "id" };
        let query = query
            .then(") AS found WHERE true")
            .and(&format!(" AND {id} > ?"), filter.after.map(|id| id.0))
            .and(&format!(" ORDER BY {id} LIMIT ?"), Some(filter.limit.unwrap_or(100)));
        read_all(&self.operate(Purpose::Read, query).await?, read_entry)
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

fn read_state(row: &dyn Row) -> sqlx::Result<State> {
    named(row, "state", State::stored_as)?.ok_or_else(|| unexpected("state"))
}

fn read_entry(row: &dyn Row) -> sqlx::Result<Entry> {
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
