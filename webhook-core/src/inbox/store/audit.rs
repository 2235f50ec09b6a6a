//! The audit trail, which has a row for each event that an action touched.

use super::{
    BATCH_ROWS, Store,
    driver::Purpose,
    sql::{Query, Row, read_all, unexpected},
    transaction::PATIENT,
};
use crate::inbox::{AuditEntry, EntryId, InboxError, audit::Actor};

/// A statement that records `action` on each of `ids`, of which there is at least one.
pub(super) fn audit_events<'a>(actor: &'a Actor, action: &'a str, ids: &[i64]) -> Query<'a> {
    const RECORD: &str = "
        INSERT INTO {webhook_audit} (made_at, actor, action, provider, source, event_id)
        SELECT {now}, ?, ?, provider, source, id FROM {webhook_inbox} WHERE id {any_of} ? {any_end}";
    Query::new(RECORD).bind(&*actor.0).bind(action).ids(ids.iter().copied())
}

impl Store {
    pub(in crate::inbox) async fn audit_event(
        &self,
        actor: &Actor,
        action: &str,
        id: EntryId,
    ) -> Result<(), InboxError> {
        self.write_once(audit_events(actor, action, &[id.0])).await
    }

    pub(in crate::inbox) async fn audit_action(
        &self,
        actor: &Actor,
        action: &str,
        source: Option<(&str, &str)>,
        detail: Option<&str>,
    ) -> Result<(), InboxError> {
        const RECORD: &str = "
            INSERT INTO {webhook_audit} (made_at, actor, action, provider, source, detail) VALUES ({now}, ?, ?, ?, ?, ?)";
        let (provider, source) = source.unzip();
        let query = Query::new(RECORD).bind(&*actor.0).bind(action);
        self.write_once(query.bind(provider).bind(source).bind(detail)).await
    }

    /// For a statement that must not be repeated if its answer is lost.
    async fn write_once(&self, query: Query<'_>) -> Result<(), InboxError> {
        let _permit = self.operations.acquire().await.map_err(|_| InboxError::Closed)?;
        let mut transaction = self.begin(Purpose::Write, PATIENT).await?;
        transaction.fetch(query).await?;
        transaction.commit().await
    }

    /// The rows of a batch share their time, and so make one entry.
    pub(in crate::inbox) async fn latest_audit(
        &self,
        source: Option<&str>,
        limit: u32,
    ) -> Result<Vec<AuditEntry>, InboxError> {
        const LATEST: &str = "
            SELECT made_at, actor, action, detail, min(event_id) AS event_id, count(event_id) AS events,
                CASE WHEN min(provider) = max(provider) THEN min(provider) END AS provider,
                CASE WHEN min(source) = max(source) THEN min(source) END AS source
            FROM (SELECT * FROM {webhook_audit}";
        const IN_BATCHES: &str = " ORDER BY made_at DESC LIMIT ?) AS latest
            GROUP BY made_at, actor, action, detail, CASE WHEN event_id IS NULL THEN latest.source END
            ORDER BY made_at DESC LIMIT ?";
        let query = Query::new(LATEST).and(" WHERE source = ?", source).then(IN_BATCHES);
        let query = query.bind(i64::from(limit) * BATCH_ROWS as i64).bind(limit);
        read_all(&self.operate(Purpose::Read, query).await?, read_audit)
    }

    /// What was done to these events, oldest first.
    pub(in crate::inbox) async fn audit_of(
        &self,
        ids: &[EntryId],
    ) -> Result<Vec<AuditEntry>, InboxError> {
        const OF_EVENTS: &str = "
            SELECT *, CAST(1 AS BIGINT) AS events FROM {webhook_audit}
            WHERE event_id IS NOT NULL AND event_id {any_of} ? {any_end} ORDER BY made_at + 0";
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let query = Query::new(OF_EVENTS).ids(ids.iter().map(|id| id.0));
        read_all(&self.operate(Purpose::Read, query).await?, read_audit)
    }

    /// Forgets what was done `age` ago.
    pub(super) async fn purge_audit(&self, age: i64) -> Result<(), InboxError> {
        const FORGET: &str = "
            DELETE FROM {webhook_audit} WHERE made_at <= (SELECT max(made_at) FROM (
                SELECT made_at FROM {webhook_audit} WHERE made_at <= {now} - ? ORDER BY made_at LIMIT ?) AS oldest)
            RETURNING made_at";
        let forget = || Query::new(FORGET).bind(age).bind(BATCH_ROWS as i64);
        while !self.operate(Purpose::Write, forget()).await?.is_empty() {}
        Ok(())
    }
}

fn read_audit(row: &dyn Row) -> sqlx::Result<AuditEntry> {
    Ok(AuditEntry {
        made_at: row.time("made_at")?.ok_or_else(|| unexpected("made_at"))?,
        actor: row.text("actor")?.into(),
        action: row.text("action")?.into(),
        provider: row.string("provider")?,
        source: row.string("source")?,
        event: row.optional_int("event_id")?.map(EntryId),
        events: row.count("events")?.into(),
        detail: row.string("detail")?,
    })
}
