//! Hastening and purging, which go in batches.

use std::{collections::HashSet, time::Duration};

use super::{
    Store,
    driver::Purpose,
    sql::{Query, milliseconds, read_all},
};
use crate::inbox::{InboxError, Origin, Purged, state::Transition};

/// Few enough that an acknowledgement hardly waits behind them.
pub(in crate::inbox) const BATCH_ROWS: usize = 500;

impl Store {
    /// Makes the retries of each provider and source that is `wanted` due now, and counts them.
    pub(in crate::inbox) async fn hasten(
        &self,
        is_wanted: impl Fn(&str, &str) -> bool,
    ) -> Result<u64, InboxError> {
        const NOT_DUE: &str = "
            SELECT id, provider, source FROM {webhook_inbox}
            WHERE finished_at IS NULL AND state = 'waiting' AND due_at > {now}";
        const HASTEN: &str = "
            UPDATE {webhook_inbox} SET due_at = {now} WHERE id {any_of} ? {any_end} AND state IN {from} AND due_at > {now} RETURNING id";
        let rows = self.operate(Purpose::Read, Query::new(NOT_DUE)).await?;
        let ids = read_all(&rows, |row| {
            is_wanted(row.text("provider")?, row.text("source")?).then(|| row.int("id")).transpose()
        })?;
        drop(rows);
        let mut ids: Vec<_> = ids.into_iter().flatten().collect();
        ids.sort_unstable();
        let mut count = 0;
        for batch in ids.chunks(BATCH_ROWS) {
            let query = Query::making(Transition::HASTEN, HASTEN).ids(batch.iter().copied());
            count += self.operate(Purpose::Write, query).await?.len() as u64;
        }
        Ok(count)
    }

    /// Strips events that finished `body_age` ago, and forgets those that finished `key_age` ago,
    /// unless their provider, stage and rank say that they `must_last`.
    pub(in crate::inbox) async fn purge(
        &self,
        body_age: Duration,
        key_age: Duration,
        must_last: impl Fn(&str, &str, i64) -> bool,
    ) -> Result<Purged, InboxError> {
        const OPEN_RESOURCES: &str = "
            SELECT resource FROM {webhook_inbox} WHERE finished_at IS NULL AND resource IS NOT NULL";
        const FIND: &str = "
            SELECT id, provider, origin, resource, stage, stage_rank, {now} - finished_at AS age,
                CAST(length(body) AS BIGINT) AS body_bytes
            FROM {webhook_inbox}
            WHERE id > ? AND ((finished_at <= {now} - ? AND body IS NOT NULL) OR finished_at <= {now} - ?)
            ORDER BY id LIMIT ?";
        // Each checks again, since the event may have been replayed meanwhile.
        const STRIP: &str = "
            UPDATE {webhook_inbox} SET body = NULL, last_error = NULL
            WHERE id {any_of} ? {any_end} AND finished_at <= {now} - ? AND body IS NOT NULL RETURNING id";
        const FORGET: &str = "DELETE FROM {webhook_inbox} WHERE id {any_of} ? {any_end} AND finished_at <= {now} - ? RETURNING id";

        let (body_age, key_age) = (milliseconds(body_age), milliseconds(key_age));
        self.purge_watches(key_age).await?;
        self.purge_notes(key_age).await?;
        self.purge_audit(key_age).await?;
        let open = self.operate(Purpose::Read, Query::new(OPEN_RESOURCES)).await?;
        let open: HashSet<_> =
            open.iter().map(|row| row.text("resource")).collect::<Result<_, _>>()?;
        let (mut purged, mut last_id) = (Purged::default(), 0);
        loop {
            let find = Query::new(FIND).bind(last_id).bind(body_age).bind(key_age);
            let found = self.operate(Purpose::Read, find.bind(BATCH_ROWS as i64)).await?;
            if found.is_empty() {
                return Ok(purged);
            }
            let (mut to_strip, mut to_forget) = (Vec::new(), Vec::new());
            for row in found {
                last_id = row.int("id")?;
                let is_needed = row.optional_text("resource")?.is_some_and(|id| open.contains(id));
                let is_old = row.int("age")? >= key_age;
                let (provider, stage) = (row.text("provider")?, row.optional_text("stage")?);
                let lasts = stage
                    .zip(row.optional_int("stage_rank")?)
                    .is_some_and(|(stage, rank)| must_last(provider, stage, rank));
                // Only its key keeps such an event, as a statement's row, from being fetched again.
                let was_fetched = stage.is_none() && row.text("origin")? == Origin::Polled.as_str();
                if is_old && !is_needed && !lasts && !was_fetched {
                    to_forget.push(last_id);
                } else if row.optional_int("body_bytes")?.is_some() {
                    to_strip.push(last_id);
                }
            }
            if !to_strip.is_empty() {
                let strip = Query::new(STRIP).ids(to_strip).bind(body_age);
                purged.bodies += self.operate(Purpose::Write, strip).await?.len() as u64;
            }
            if !to_forget.is_empty() {
                let forget = Query::new(FORGET).ids(to_forget).bind(key_age);
                purged.keys += self.operate(Purpose::Write, forget).await?.len() as u64;
            }
        }
    }
}
