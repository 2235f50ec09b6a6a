//! The rows that health is made from.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Store,
    driver::Purpose,
    sources::read_source,
    sql::{Query, read_all, unexpected},
    transaction::PROMPT,
};
use crate::inbox::{InboxError, SourceRow};

/// Something that is so of one source.
pub(in crate::inbox) struct Finding {
    pub(in crate::inbox) what: String,
    pub(in crate::inbox) provider: String,
    pub(in crate::inbox) source: String,
    pub(in crate::inbox) count: Option<u64>,
    pub(in crate::inbox) since: Timestamp,
    pub(in crate::inbox) detail: Option<String>,
}

impl Store {
    /// Also gives the database's time.
    pub(in crate::inbox) async fn findings(&self) -> Result<(Vec<Finding>, Timestamp), InboxError> {
        const FINDINGS: &str = "
            SELECT what, provider, source, CAST(events AS BIGINT) AS count,
                (SELECT received_at FROM {webhook_inbox} WHERE id = first_id) AS since, CAST(NULL AS TEXT) AS detail
            FROM (
                SELECT CASE WHEN state IN ('dead', 'held') THEN state ELSE 'in_line' END AS what, provider, source,
                    sum(events) AS events, min(first_id) AS first_id
                FROM (SELECT state, provider, source, count(*) AS events, min(id) AS first_id FROM {webhook_inbox}
                    WHERE finished_at IS NULL GROUP BY state, provider, source) AS by_state
                GROUP BY 1, 2, 3
                UNION ALL
                SELECT 'flagged', provider, source, count(*), min(id) FROM {webhook_inbox}
                WHERE reason = 'paid_after_reversal' GROUP BY provider, source
            ) AS events
            UNION ALL
            SELECT 'refused', provider, source, refusals, first_at, NULL FROM {webhook_refusals} AS r
            WHERE last_at > {now} - 3600000 AND NOT EXISTS (SELECT 1 FROM {webhook_inbox_totals} AS t
                WHERE t.source = r.source AND t.provider = r.provider AND t.last_accepted_at > r.last_at)
            UNION ALL
            SELECT 'failing', provider, source, count(*), min(failing_since), min(resource || ': ' || last_error)
            FROM {webhook_payments} WHERE last_error IS NOT NULL GROUP BY provider, source
            UNION ALL
            SELECT name, provider, source, NULL, written_at, NULLIF(value, '') FROM {webhook_notes}
            WHERE name IN ('worker', 'paused', 'failing', 'person')
            UNION ALL
            SELECT name, provider, source, NULL, written_at, NULL FROM {webhook_notes} AS n
            WHERE name = 'missed'
                AND (SELECT 1 FROM {webhook_sources} AS s WHERE s.provider = n.provider AND s.name = n.source) IS NOT NULL
                AND (SELECT max(last_accepted_at) FROM {webhook_inbox_totals} AS t
                    WHERE t.source = n.source AND t.provider = n.provider) IS NULL
            UNION ALL
            SELECT 'unknown', provider, source, payments, (SELECT COALESCE(min(watched_at), {now}) FROM {webhook_payments} AS p
                WHERE p.source = w.source AND p.provider = w.provider AND look_at IS NOT NULL), NULL
            FROM (SELECT source, provider, count(*) AS payments FROM {webhook_payments}
                WHERE look_at IS NOT NULL GROUP BY source, provider) AS w
            WHERE (SELECT public_url FROM {webhook_installation}) IS NOT NULL
                AND (SELECT 1 FROM {webhook_sources} AS s WHERE s.provider = w.provider AND s.name = w.source) IS NULL
                AND (SELECT 1 FROM {webhook_inbox_totals} AS t WHERE t.source = w.source AND t.provider = w.provider LIMIT 1) IS NULL
            UNION ALL
            SELECT 'now', '', '', NULL, {now}, NULL";
        let findings =
            read_all(&self.operate(Purpose::Read, Query::new(FINDINGS)).await?, |row| {
                Ok(Finding {
                    what: row.text("what")?.into(),
                    provider: row.text("provider")?.into(),
                    source: row.text("source")?.into(),
                    count: row.optional_int("count")?.map(i64::unsigned_abs),
                    since: row.time("since")?.ok_or_else(|| unexpected("since"))?,
                    detail: row.string("detail")?,
                })
            })?;
        let now = findings
            .iter()
            .find(|finding| finding.what == "now")
            .ok_or_else(|| unexpected("now"))?
            .since;
        Ok((findings, now))
    }

    pub(in crate::inbox) async fn troubled_sources(&self) -> Result<Vec<SourceRow>, InboxError> {
        const TROUBLED: &str = "SELECT provider, name, account, revision, record FROM {webhook_sources} WHERE has_trouble = 1";
        read_all(&self.operate(Purpose::Read, Query::new(TROUBLED)).await?, read_source)
    }

    /// Each is a provider, a source, a count, and how many milliseconds ago the last was.
    pub(in crate::inbox) async fn note_refusals(
        &self,
        refused: Vec<(&str, &str, i64, i64)>,
    ) -> Result<(), InboxError> {
        const FORGET: &str = "DELETE FROM {webhook_refusals} WHERE last_at <= {now} - 3600000";
        const NOTE: &str = "
            WITH refused (provider, source, refusals, age) AS (?)
            INSERT INTO {webhook_refusals} SELECT provider, source, refusals, {now} - age, {now} - age FROM refused WHERE true
            ON CONFLICT (provider, source) DO UPDATE
            SET refusals = webhook_refusals.refusals + excluded.refusals, last_at = excluded.last_at";
        let rows = refused.into_iter().map(|(provider, source, count, age)| {
            [provider.into(), source.into(), count.into(), age.into()]
        });
        let mut transaction = self.begin(Purpose::Write, PROMPT).await?;
        transaction.fetch(Query::new(FORGET)).await?;
        transaction.fetch(Query::new(NOTE).table(rows)).await?;
        transaction.commit().await
    }

    /// Says that a worker serves each provider and source. An empty source stands for all.
    pub(in crate::inbox) async fn note_worker(
        &self,
        served: &[(&str, &str)],
    ) -> Result<(), InboxError> {
        const NOTE: &str = "
            WITH served (provider, source) AS (?)
            INSERT INTO {webhook_notes} (name, provider, source, value, is_lasting, written_at)
            SELECT 'worker', provider, source, '', 0, {now} FROM served WHERE true
            ON CONFLICT (name, source, provider) DO UPDATE SET written_at = excluded.written_at";
        let rows = served.iter().map(|&(provider, source)| [provider.into(), source.into()]);
        self.fetch(Purpose::Acknowledge, PROMPT, Query::new(NOTE).table(rows)).await.map(drop)
    }

    pub(in crate::inbox) async fn can_write(&self, limit: Duration) -> Result<(), InboxError> {
        let nothing = Query::new("UPDATE {webhook_inbox} SET attempts = attempts WHERE id = 0");
        self.fetch(Purpose::Acknowledge, limit, nothing).await.map(drop)
    }
}
