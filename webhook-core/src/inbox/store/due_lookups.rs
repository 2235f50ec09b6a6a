//! Which payments catching up is to look up.

use std::{collections::HashMap, time::Duration};

use super::{
    Lookups,
    claim::{HISTORY, read_history},
    driver::Purpose,
    operations::BATCH_ROWS,
    sql::{Query, Rows, milliseconds, read_all},
};
use crate::inbox::{InboxError, history::Handled};

/// A payment whose time to be looked up has come.
pub(crate) struct DueLookup {
    pub(crate) id: String,
    pub(crate) locator: Option<String>,
    /// How often it was looked up before.
    pub(crate) looks: u32,
    /// Whether there is cause to look even though it has ended.
    pub(crate) is_in_doubt: bool,
    pub(crate) has_expired: bool,
    pub(crate) history: Vec<Handled>,
}

/// What a lookup leaves behind.
pub(crate) struct Looked {
    pub(crate) id: String,
    pub(crate) again_in: Option<Duration>,
    pub(crate) error: Option<String>,
}

impl Lookups {
    /// Takes some payments that are due. Nobody else takes them for `lease`.
    pub(crate) async fn take_due(
        &self,
        limit: usize,
        lease: Duration,
    ) -> Result<Vec<DueLookup>, InboxError> {
        const TAKE: &str = "
            UPDATE {webhook_payments} AS e SET look_at = {now} + ? WHERE {row_id} {any_of}
                SELECT {row_id} FROM {webhook_payments}
                WHERE look_at <= {now} + ? AND source = ? AND provider = ? ORDER BY look_at LIMIT ? {skip_locked} {any_end}
            RETURNING resource, locator, looks, is_in_doubt, expires_at - {now} AS life";
        let take = Query::new(TAKE).bind(self.skew + milliseconds(lease)).bind(self.skew);
        let taken = self.write(self.scoped(take).bind(limit as i64)).await?;
        if taken.is_empty() {
            return Ok(Vec::new());
        }
        let ids = taken
            .iter()
            .map(|row| Ok([row.text("resource")?.into()]))
            .collect::<sqlx::Result<Vec<_>>>()?;
        let histories = format!(
            "WITH taken (resource) AS (?)
            SELECT resource, {HISTORY} FROM (SELECT resource, ? AS source, ? AS provider FROM taken) AS e"
        );
        let histories = self.read(self.scoped(Query::new(histories).table(ids))).await?;
        let mut histories: HashMap<_, _> =
            read_all(&histories, |row| Ok((row.text("resource")?.to_owned(), read_history(row)?)))?
                .into_iter()
                .collect();
        let due = taken.iter().map(|row| {
            Ok(DueLookup {
                id: row.text("resource")?.into(),
                locator: row.string("locator")?,
                looks: row.count("looks")?,
                is_in_doubt: row.int("is_in_doubt")? != 0,
                has_expired: row.int("life")? <= self.skew,
                history: histories.remove(row.text("resource")?).unwrap_or_default(),
            })
        });
        due.collect()
    }

    /// A payment that was made due again during its lookup stays so: the answer may be stale.
    pub(crate) async fn record(&self, looked: &[Looked]) -> Result<(), InboxError> {
        const RECORD: &str = "
            WITH looked (id, delay, error) AS (?),
            placed AS MATERIALIZED (SELECT *, (SELECT {row_id} FROM {webhook_payments}
                WHERE resource = id AND source = ? AND provider = ?) AS place FROM looked)
            UPDATE {webhook_payments} AS p SET look_at = {now} + delay, looks = looks + 1, last_error = error,
                failing_since = CASE WHEN error IS NOT NULL THEN COALESCE(failing_since, {now}) END,
                is_in_doubt = CASE WHEN error IS NULL THEN 0 ELSE is_in_doubt END
            FROM placed WHERE p.{row_id} = {unindexed}place AND COALESCE(look_at, 0) > 0";
        let errors: Vec<_> = looked
            .iter()
            .map(|it| it.error.as_deref().map(|error| self.store.driver.spell(error)))
            .collect();
        let rows = looked.iter().zip(&errors).map(|(looked, error)| {
            let delay = looked.again_in.map(|delay| self.skew + milliseconds(delay));
            [looked.id.as_str().into(), delay.into(), error.as_deref().into()]
        });
        self.write(self.scoped(Query::new(RECORD).table(rows))).await.map(drop)
    }

    /// Has each payment, given with its locator, looked up now, and for `life` if that fails.
    pub(crate) async fn doubt(
        &self,
        payments: &[(String, Option<String>)],
        life: Duration,
    ) -> Result<(), InboxError> {
        const DOUBT: &str = "
            WITH doubted (resource, locator) AS (?)
            INSERT INTO {webhook_payments} (resource, locator, source, provider, is_in_doubt, look_at, expires_at)
            SELECT resource, locator, ?, ?, 1, 0, {now} + ? FROM doubted WHERE true
            ON CONFLICT (resource, source, provider) DO UPDATE
            SET is_in_doubt = 1, look_at = 0, locator = COALESCE(webhook_payments.locator, excluded.locator),
                expires_at = CASE WHEN excluded.expires_at > webhook_payments.expires_at
                    THEN excluded.expires_at ELSE webhook_payments.expires_at END";
        for batch in payments.chunks(BATCH_ROWS) {
            let rows =
                batch.iter().map(|(id, locator)| [id.as_str().into(), locator.as_deref().into()]);
            let query = self.scoped(Query::new(DOUBT).table(rows));
            self.write(query.bind(self.skew + milliseconds(life))).await?;
        }
        Ok(())
    }

    /// Makes every lookup that is planned due now.
    pub(crate) async fn hasten(&self) -> Result<(), InboxError> {
        const HASTEN: &str = "
            UPDATE {webhook_payments} SET look_at = 0 WHERE {row_id} {any_of}
                SELECT {row_id} FROM {webhook_payments}
                WHERE look_at > 0 AND source = ? AND provider = ? LIMIT ? {skip_locked} {any_end}
            RETURNING resource";
        while self.write(self.scoped(Query::new(HASTEN)).bind(BATCH_ROWS as i64)).await?.len()
            == BATCH_ROWS
        {}
        Ok(())
    }

    /// The payments that had an event of one of these types within `time`, handled or not. It
    /// reads the whole table.
    pub(crate) async fn recent(
        &self,
        event_types: &[&'static str],
        time: Duration,
    ) -> Result<Vec<String>, InboxError> {
        const RECENT: &str = "
            SELECT DISTINCT resource FROM {webhook_inbox}
            WHERE source = ? AND provider = ? AND event_type IN (?) AND received_at > {now} - ? AND resource IS NOT NULL";
        let event_types = event_types.iter().map(|&name| [name.into()]);
        let query = self.scoped(Query::new(RECENT)).table(event_types);
        self.ids(query.bind(milliseconds(time) - self.skew)).await
    }

    /// The payments whose watches have not expired.
    pub(crate) async fn watched(&self) -> Result<Vec<String>, InboxError> {
        const WATCHED: &str = "
            SELECT resource FROM {webhook_payments}
            WHERE source = ? AND provider = ? AND has_terms IS NOT NULL AND expires_at > {now} + ?";
        self.ids(self.scoped(Query::new(WATCHED)).bind(self.skew)).await
    }

    async fn ids(&self, query: Query<'_>) -> Result<Vec<String>, InboxError> {
        read_all(&self.read(query).await?, |row| Ok(row.text("resource")?.to_owned()))
    }

    pub(crate) async fn has_watches(&self) -> Result<bool, InboxError> {
        const ANY: &str = "SELECT 1 FROM {webhook_payments} WHERE source = ? AND provider = ? AND has_terms IS NOT NULL LIMIT 1";
        Ok(!self.read(self.scoped(Query::new(ANY))).await?.is_empty())
    }

    /// How long ago the event with this key was stored, if it was.
    pub(crate) async fn age_of(&self, key: &str) -> Result<Option<Duration>, InboxError> {
        const AGE: &str = "
            SELECT {now} - received_at AS age FROM {webhook_inbox} WHERE event_key = ? AND source = ? AND provider = ?";
        let key = self.store.storable(key);
        let rows = self.read(self.scoped(Query::new(AGE).bind(&*key))).await?;
        Ok(read_all(&rows, |row| Ok(self.age(row.int("age")?)))?.pop())
    }

    pub(super) fn age(&self, by_the_database: i64) -> Duration {
        Duration::from_millis((by_the_database + self.skew).max(0).unsigned_abs())
    }

    pub(super) async fn read(&self, query: Query<'_>) -> Result<Rows, InboxError> {
        self.store.operate(Purpose::Read, query).await
    }
}
