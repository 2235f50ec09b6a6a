//! What only `Webhooks` does with its sources: adding them, and taking turns to care for them.

use std::time::Duration;

use super::{
    Store,
    driver::Purpose,
    operations::BATCH_ROWS,
    sources::{SOURCE, named, read_source, save},
    sql::{Query, Row, milliseconds, read_all},
    transaction::{PROMPT, Transaction},
};
use crate::inbox::{InboxError, source::SourceRow};

/// Whose database this is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Installation {
    pub(crate) public_url: String,
    /// Something sealed, by which a wrong key is known before there are secrets.
    pub(crate) key_check: Option<String>,
}

/// A stored source that has the name or the account of one that is being added.
pub(crate) struct Namesake {
    pub(crate) row: SourceRow,
    pub(crate) has_events: bool,
}

impl Store {
    pub(crate) async fn source(
        &self,
        provider: &str,
        name: &str,
    ) -> Result<Option<SourceRow>, InboxError> {
        Ok(read_all(&self.operate(Purpose::Read, named(provider, name)).await?, read_source)?.pop())
    }

    /// Saves the row that `decide` makes, if any, of the sources that have this name or this account.
    pub(crate) async fn put_source<E: From<InboxError>>(
        &self,
        [provider, name, account]: [&str; 3],
        decide: impl FnOnce(Vec<Namesake>) -> Result<Option<SourceRow>, E>,
    ) -> Result<(), E> {
        const EVENTS: &str =
            "SELECT 1 FROM {webhook_inbox_totals} WHERE source = ? AND provider = ?";
        let _permit = self.operations.acquire().await.map_err(|_| InboxError::Closed)?;
        let (mut transaction, revision) = self.begin_revision().await?;
        let rivals = format!(
            "{SOURCE} WHERE provider = ? AND name = ? UNION {SOURCE} WHERE provider = ? AND account = ?"
        );
        let rivals = Query::new(rivals).bind(provider).bind(name).bind(provider).bind(account);
        let mut existing = Vec::new();
        for row in read_all(&transaction.fetch(rivals).await?, read_source)? {
            let events = Query::new(EVENTS).bind(row.name.as_str()).bind(provider);
            let has_events = !transaction.fetch(events).await?.is_empty();
            existing.push(Namesake { row, has_events });
        }
        let decided = decide(existing);
        if let Ok(Some(row)) = &decided {
            save(&mut transaction, &SourceRow { revision, ..row.clone() }).await?;
        }
        transaction.commit().await?;
        decided.map(drop)
    }

    /// If neither the name nor the account of `source` is known yet, a name under which its
    /// provider has events, and that no source has.
    pub(crate) async fn predecessor_of(
        &self,
        source: &SourceRow,
    ) -> Result<Option<String>, InboxError> {
        const PREDECESSOR: &str = "
            WITH wanted (provider, name, account) AS (?)
            SELECT t.source FROM wanted AS w JOIN {webhook_inbox_totals} AS t ON t.provider = w.provider
            WHERE NOT EXISTS (SELECT 1 FROM {webhook_sources} WHERE provider = w.provider AND name = w.name)
                AND NOT EXISTS (SELECT 1 FROM {webhook_sources} WHERE provider = w.provider AND account = w.account)
                AND NOT EXISTS (SELECT 1 FROM {webhook_inbox_totals} WHERE provider = w.provider AND source = w.name)
                AND NOT EXISTS (SELECT 1 FROM {webhook_sources} WHERE provider = t.provider AND name = t.source)
            LIMIT 1";
        let wanted =
            [&source.provider, &source.name, &source.account].map(|text| text.as_str().into());
        let rows = self.operate(Purpose::Read, Query::new(PREDECESSOR).table([wanted])).await?;
        Ok(read_all(&rows, |row| Ok(row.text("source")?.into()))?.pop())
    }

    /// Replaces the installation by what `decide` makes of it.
    pub(crate) async fn install<E: From<InboxError>>(
        &self,
        decide: impl FnOnce(Option<Installation>) -> Result<Installation, E>,
    ) -> Result<(), E> {
        const SAVE: &str = "UPDATE {webhook_installation} SET public_url = ?, key_check = ?";
        let (mut transaction, _) = self.begin_revision().await?;
        let Installation { public_url, key_check } =
            decide(read_installation(&mut transaction).await?)?;
        transaction
            .fetch(Query::new(SAVE).bind(public_url.as_str()).bind(key_check.as_deref()))
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Makes every source due for care. Those that already were stay ahead, so that rounds which
    /// run out of time still reach them all.
    pub(crate) async fn care_for_all(&self, skew: i64) -> Result<(), InboxError> {
        const ASK: &str = "
            UPDATE {webhook_sources} SET care_at = {now} + ? WHERE {row_id} {any_of}
                SELECT {row_id} FROM {webhook_sources} WHERE care_at > {now} + ? LIMIT ? {skip_locked} {any_end}
            RETURNING name";
        // A little in the past, since a skew is measured anew each time.
        let ask = || Query::new(ASK).bind(skew - 1000).bind(skew).bind(BATCH_ROWS as i64);
        while self.operate(Purpose::Write, ask()).await?.len() >= BATCH_ROWS {}
        Ok(())
    }

    /// Leases the source of one of `providers` whose care is longest due, and gives its provider
    /// and name. An instance whose URL the database has moved from gets none. Times are `skew`
    /// milliseconds past the database's.
    pub(crate) async fn take_for_care(
        &self,
        providers: &[&str],
        name: Option<&str>,
        public_url: &str,
        token: i64,
        lease: Duration,
        skew: i64,
    ) -> Result<Option<(String, String)>, InboxError> {
        // Its due time moves to the lease's end, so that a request made meanwhile shows as an earlier one.
        const TAKE: &str = "
            UPDATE {webhook_sources} SET lease_token = ?, lease_ends_at = {now} + ?, care_at = {now} + ?
            WHERE (provider, name) = (
                SELECT provider, name FROM {webhook_sources}
                WHERE care_at <= {now} + ? AND lease_ends_at <= {now} + ? AND provider IN (?)
                    AND (SELECT public_url FROM {webhook_installation}) = ?";
        let lease = skew + milliseconds(lease);
        let take = Query::new(TAKE).bind(token).bind(lease).bind(lease).bind(skew).bind(skew);
        let take = take.table(providers.iter().map(|&name| [name.into()])).bind(public_url);
        let take = take
            .and(" AND name = ?", name)
            .then(" ORDER BY care_at LIMIT 1 {skip_locked}) RETURNING provider, name");
        let rows = self.operate(Purpose::Write, take).await?;
        Ok(read_all(&rows, |row| Ok((row.text("provider")?.into(), row.text("name")?.into())))?
            .pop())
    }

    /// False if the lease is another's now.
    pub(crate) async fn renew_care(
        &self,
        source: (&str, &str),
        token: i64,
        until: i64,
    ) -> Result<bool, InboxError> {
        const RENEW: &str = "
            UPDATE {webhook_sources} SET lease_ends_at = {now} + ? WHERE provider = ? AND name = ? AND lease_token = ? RETURNING name";
        let query = Query::new(RENEW).bind(until).bind(source.0).bind(source.1).bind(token);
        Ok(!self.fetch(Purpose::Write, PROMPT, query).await?.is_empty())
    }

    /// Gives up the lease, with the next care in `next` milliseconds, or never.
    pub(crate) async fn end_care(
        &self,
        source: (&str, &str),
        token: i64,
        next: Option<i64>,
    ) -> Result<(), InboxError> {
        const END: &str = "
            UPDATE {webhook_sources} SET lease_ends_at = 0, care_at = CASE care_at WHEN 0 THEN 0 ELSE {now} + ? END
            WHERE provider = ? AND name = ? AND lease_token = ?";
        self.operate(
            Purpose::Write,
            Query::new(END).bind(next).bind(source.0).bind(source.1).bind(token),
        )
        .await
        .map(drop)
    }

    /// The sources that have a lookup due, or a gap to catch up on.
    pub(crate) async fn sources_to_catch_up(
        &self,
        skew: i64,
    ) -> Result<Vec<(String, String)>, InboxError> {
        const DUE: &str = "
            SELECT provider, source FROM {webhook_payments} WHERE look_at <= {now} + ?
            UNION SELECT provider, source FROM {webhook_notes} WHERE name = 'gap'";
        let rows = self.operate(Purpose::Read, Query::new(DUE).bind(skew)).await?;
        read_all(&rows, |row| Ok((row.text("provider")?.into(), row.text("source")?.into())))
    }
}

async fn read_installation(
    transaction: &mut Transaction<'_>,
) -> Result<Option<Installation>, InboxError> {
    const READ: &str =
        "SELECT public_url, key_check FROM {webhook_installation} WHERE public_url IS NOT NULL";
    let rows = transaction.fetch(Query::new(READ)).await?;
    let read = |row: &dyn Row| {
        Ok(Installation {
            public_url: row.text("public_url")?.into(),
            key_check: row.string("key_check")?,
        })
    };
    Ok(read_all(&rows, read)?.pop())
}
