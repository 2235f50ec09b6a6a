//! The sources that `Webhooks` looks after.

use super::{
    Store,
    driver::Purpose,
    sql::{Query, Row, read_all, unexpected},
    transaction::{PROMPT, Transaction},
};
use crate::inbox::{
    InboxError, SecretId,
    source::{Phase, Record, SourceRow},
};

pub(super) const SOURCE: &str =
    "SELECT provider, name, account, revision, record FROM {webhook_sources}";

impl Store {
    /// The sources that changed after `revision`, in the order that they did.
    pub(crate) async fn sources_since(&self, revision: i64) -> Result<Vec<SourceRow>, InboxError> {
        let query =
            Query::new(format!("{SOURCE} WHERE revision > ? ORDER BY revision")).bind(revision);
        read_all(&self.fetch(Purpose::Read, PROMPT, query).await?, read_source)
    }

    /// The providers at which a source of this name is looked after, or has had an event or a survey.
    pub(in crate::inbox) async fn providers_of(
        &self,
        name: &str,
    ) -> Result<Vec<String>, InboxError> {
        const PROVIDERS: &str = "
            SELECT provider FROM {webhook_sources} WHERE name = ?
            UNION SELECT provider FROM {webhook_inbox_totals} WHERE source = ?
            UNION SELECT provider FROM {webhook_notes} WHERE name = 'surveyed' AND source = ?";
        let rows = self
            .operate(Purpose::Read, Query::new(PROVIDERS).bind(name).bind(name).bind(name))
            .await?;
        read_all(&rows, |row| Ok(row.text("provider")?.into()))
    }

    /// Changes a source's record, and gives what `change` did and the row as it now is.
    pub(crate) async fn change_source<T>(
        &self,
        provider: &str,
        name: &str,
        change: impl FnOnce(&mut Record) -> T,
    ) -> Result<(T, SourceRow), InboxError> {
        let _permit = self.operations.acquire().await.map_err(|_| InboxError::Closed)?;
        let (mut transaction, revision) = self.begin_revision().await?;
        let Some(mut row) =
            read_all(&transaction.fetch(named(provider, name)).await?, read_source)?.pop()
        else {
            return Err(InboxError::Unsupported(
                "`Webhooks` does not look after this source: adopt its endpoint first",
            ));
        };
        let changed = change(&mut row.record);
        row.revision = revision;
        save(&mut transaction, &row).await?;
        transaction.commit().await.map(|()| (changed, row))
    }

    /// Changes to sources queue on one row, so that their revisions commit in order.
    pub(super) async fn begin_revision(&self) -> Result<(Transaction<'_>, i64), InboxError> {
        const NEXT: &str =
            "UPDATE {webhook_installation} SET revision = revision + 1 RETURNING revision";
        // Long enough to outwait a frozen process, whose transaction the server ends.
        let mut transaction = self.begin(Purpose::Write, 4 * PROMPT).await?;
        let revision = transaction
            .fetch(Query::new(NEXT))
            .await?
            .first()
            .ok_or_else(|| unexpected("revision"))?
            .int("revision")?;
        Ok((transaction, revision))
    }

    pub(in crate::inbox) async fn forget_key_check(&self) -> Result<(), InboxError> {
        let forget = Query::new("UPDATE {webhook_installation} SET key_check = NULL");
        self.operate(Purpose::Write, forget).await.map(drop)
    }

    /// Puts a source first in line for care.
    pub(crate) async fn care_soon(&self, provider: &str, name: &str) -> Result<(), InboxError> {
        const ASK: &str =
            "UPDATE {webhook_sources} SET care_at = 0 WHERE provider = ? AND name = ?";
        self.operate(Purpose::Write, Query::new(ASK).bind(provider).bind(name)).await.map(drop)
    }

    /// From now on an event that one of these verified is held, should an instance that is cut off
    /// from the database still accept one.
    pub(in crate::inbox) async fn note_leak(
        &self,
        provider: &str,
        source: &str,
        secrets: &[SecretId],
    ) -> Result<(), InboxError> {
        const NOTE: &str = "
            INSERT INTO {webhook_leaks} (secret_id, provider, source, revoked_at) VALUES (?, ?, ?, {now}) ON CONFLICT DO NOTHING";
        for secret in secrets {
            self.operate(
                Purpose::Write,
                Query::new(NOTE).bind(secret.0).bind(provider).bind(source),
            )
            .await?;
        }
        Ok(())
    }
}

pub(super) fn named<'a>(provider: &'a str, name: &'a str) -> Query<'a> {
    Query::new(format!("{SOURCE} WHERE provider = ? AND name = ?")).bind(provider).bind(name)
}

/// A source that comes back from being removed is due for care at once.
pub(super) async fn save(
    transaction: &mut Transaction<'_>,
    row: &SourceRow,
) -> Result<(), InboxError> {
    const SAVE: &str = "
        INSERT INTO {webhook_sources} (provider, name, account, revision, record, has_trouble, care_at) VALUES (?, ?, ?, ?, ?, ?, 0)
        ON CONFLICT (provider, name) DO UPDATE
        SET account = excluded.account, revision = excluded.revision, record = excluded.record,
            has_trouble = excluded.has_trouble, care_at = COALESCE(webhook_sources.care_at, 0)";
    let record =
        serde_json::to_string(&row.record).map_err(|error| sqlx::Error::Encode(error.into()))?;
    let Record { phase, trouble, rotate_since, .. } = &row.record;
    let is_unsettled =
        *phase == Phase::Managed && (rotate_since.is_some() || !row.record.is_receiving());
    let has_trouble =
        is_unsettled || (trouble.is_some() && matches!(phase, Phase::Managed | Phase::Removing));
    let query = Query::new(SAVE)
        .bind(row.provider.as_str())
        .bind(row.name.as_str())
        .bind(row.account.as_str());
    transaction
        .fetch(query.bind(row.revision).bind(record.as_str()).bind(i64::from(has_trouble)))
        .await
        .map(drop)
}

pub(super) fn read_source(row: &dyn Row) -> sqlx::Result<SourceRow> {
    Ok(SourceRow {
        provider: row.text("provider")?.into(),
        name: row.text("name")?.into(),
        account: row.text("account")?.into(),
        revision: row.int("revision")?,
        record: serde_json::from_str(row.text("record")?).map_err(|_| unexpected("record"))?,
    })
}
