//! Watched payments, and when each payment is next looked up.

use std::{collections::HashSet, sync::Arc, time::Duration};

use rust_decimal::Decimal;

use super::{
    Store,
    claim::{Claiming, RUN_EARLY},
    driver::Purpose,
    sql::{Query, milliseconds, read_all},
    {Resource, transaction::PROMPT},
};
use crate::inbox::{FailedLookup, InboxError, SqlConnection, state::Transition};

/// A payment that the application expects. Its texts are storable.
pub(in crate::inbox) struct NewWatch {
    pub(in crate::inbox) provider: &'static str,
    pub(in crate::inbox) source: Arc<str>,
    pub(in crate::inbox) id: String,
    pub(in crate::inbox) reference: Option<String>,
    pub(in crate::inbox) amount: Option<Decimal>,
    pub(in crate::inbox) locator: Option<String>,
    pub(in crate::inbox) first_lookup: Duration,
    pub(in crate::inbox) life: Duration,
}

/// What the application said of a payment.
pub(in crate::inbox) struct Watched {
    pub(in crate::inbox) reference: Option<String>,
    pub(in crate::inbox) amount: Option<Decimal>,
}

impl Store {
    /// It touches no event, so that the application's transaction holds up no worker.
    pub(in crate::inbox) async fn watch(
        &self,
        transaction: Option<&mut dyn SqlConnection>,
        watch: &NewWatch,
    ) -> Result<(), InboxError> {
        const WATCH: &str = "
            INSERT INTO {webhook_payments} (resource, source, provider, reference, amount, locator,
                watched_at, is_newly_watched, look_at, expires_at)
            VALUES (?, ?, ?, ?, ?, ?, {now}, 1, {now} + ?, {now} + ?)
            ON CONFLICT (resource, source, provider) DO UPDATE
            SET reference = excluded.reference, amount = excluded.amount, locator = excluded.locator,
                watched_at = excluded.watched_at, is_newly_watched = 1, expires_at = excluded.expires_at,
                look_at = COALESCE(webhook_payments.look_at, excluded.look_at)";
        let amount = watch.amount.map(|amount| amount.to_string());
        let query =
            Query::new(WATCH).bind(watch.id.as_str()).bind(&*watch.source).bind(watch.provider);
        let query = query
            .bind(watch.reference.as_deref())
            .bind(amount.as_deref())
            .bind(watch.locator.as_deref());
        let query = query.bind(milliseconds(watch.first_lookup)).bind(milliseconds(watch.life));
        match transaction {
            Some(connection) => self.driver.fetch_on(connection, &query).await.map(drop),
            None => self.fetch(Purpose::Acknowledge, PROMPT, query).await.map(drop),
        }
    }

    pub(in crate::inbox) async fn failed_lookups(&self) -> Result<Vec<FailedLookup>, InboxError> {
        const FAILED: &str = "
            SELECT provider, source, resource, last_error FROM {webhook_payments}
            WHERE last_error IS NOT NULL ORDER BY provider, source, resource";
        read_all(&self.operate(Purpose::Read, Query::new(FAILED)).await?, |row| {
            Ok(FailedLookup {
                provider: row.text("provider")?.into(),
                source: row.text("source")?.into(),
                payment: row.text("resource")?.into(),
                why: row.text("last_error")?.into(),
            })
        })
    }

    /// Forgets the watches that expired `age` ago, but not what was due of one that fell short.
    pub(super) async fn purge_watches(&self, age: i64) -> Result<(), InboxError> {
        const FORGET: &str = "
            DELETE FROM {webhook_payments} WHERE (resource, source, provider) IN (
                SELECT resource, source, provider FROM {webhook_payments} AS p
                WHERE expires_at <= {now} - ? AND NOT EXISTS (SELECT 1 FROM {webhook_inbox}
                    WHERE resource = p.resource AND source = p.source AND provider = p.provider AND {is_indexed}
                        AND change = 'underpaid')
                LIMIT 500)
            RETURNING resource";
        while !self.operate(Purpose::Write, Query::new(FORGET).bind(age)).await?.is_empty() {}
        Ok(())
    }
}

impl Claiming<'_> {
    /// Runs the events that were waiting for a payment that is now watched. True if more watches
    /// are yet to be seen to.
    pub(in crate::inbox) async fn greet_watches(&mut self) -> Result<bool, InboxError> {
        const AT_ONCE: usize = 500;
        // A running event may yet defer for want of its order, so its watch waits for it to end.
        const TAKE: &str = "
            UPDATE {webhook_payments} SET is_newly_watched = 0 WHERE (resource, source, provider) IN (
                SELECT resource, source, provider FROM {webhook_payments} AS p
                WHERE is_newly_watched = 1 AND NOT EXISTS (SELECT 1 FROM {webhook_inbox}
                    WHERE resource = p.resource AND source = p.source AND provider = p.provider AND state = 'running')
                LIMIT ? {skip_locked})
            RETURNING resource, source, provider";
        const REVIVE: &str = "
            WITH woken (resource, source, provider) AS (?)
            UPDATE {webhook_inbox} SET state = {to}, reason = NULL, deferrals = 0 WHERE id {any_of}
                SELECT e.id FROM woken CROSS JOIN {webhook_inbox} AS e
                WHERE e.resource = woken.resource AND e.source = woken.source AND e.provider = woken.provider
                    AND {is_indexed} AND state IN {from} AND reason IN ('unwatched', 'deferred_too_long') {any_end}";

        let rows = self.0.fetch(Query::new(TAKE).bind(AT_ONCE as i64)).await?;
        let watched: HashSet<_> = read_all(&rows, Resource::read)?.into_iter().flatten().collect();
        if !watched.is_empty() {
            let revive = Query::making(Transition::REVIVE, REVIVE);
            self.0.fetch(revive.table(watched.iter().map(Resource::values))).await?;
            self.change_first_in_line(Transition::HASTEN, RUN_EARLY, watched.iter()).await?;
        }
        Ok(rows.len() == AT_ONCE)
    }
}
