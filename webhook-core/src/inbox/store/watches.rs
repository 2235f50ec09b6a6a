//! Watched payments, and when each payment is next looked up.

use std::{collections::HashSet, sync::Arc, time::Duration};

use rust_decimal::Decimal;

use super::{
    Store,
    claim::{Claiming, RUN_EARLY},
    driver::Purpose,
    sql::{Query, Row, milliseconds, read_all, unexpected},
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

/// Where an event's payment stands among the application's watches.
pub(in crate::inbox) enum Watching {
    Watched(Watched),
    /// Its source's payments are watched with a reference or an amount, and this one is not yet.
    Expected {
        event_age: Duration,
        rival: Option<Rival>,
    },
    NotExpected,
}

/// A watch that casts doubt on a payment which has none.
#[derive(Clone, Copy)]
pub(in crate::inbox) enum Rival {
    /// Another payment's, with the reference that the event has.
    SameReference,
    /// One for the same id that names no source, while the event's source has a name.
    NoSource,
}

/// The columns of the event `e` and its payment `p` for [`Watching::read`].
pub(super) const WATCHING: &str = "
    p.watched_at, p.reference AS watched_reference, p.amount AS amount_due, {now} - e.received_at AS age,
    (SELECT has_terms FROM {webhook_payments} AS w WHERE p.watched_at IS NULL
        AND w.source = e.source AND w.provider = e.provider AND w.has_terms = 1 LIMIT 1) AS others_are_watched,
    (SELECT has_terms FROM {webhook_payments} AS w WHERE p.watched_at IS NULL
        AND w.reference = e.reference AND w.source = e.source AND w.provider = e.provider LIMIT 1) AS same_reference,
    (SELECT has_terms FROM {webhook_payments} AS w WHERE p.watched_at IS NULL
        AND w.resource = e.resource AND w.source = e.provider AND w.provider = e.provider) AS no_source";

impl Watching {
    pub(in crate::inbox) fn watch(&self) -> Option<&Watched> {
        if let Self::Watched(watch) = self { Some(watch) } else { None }
    }

    pub(super) fn read(row: &dyn Row) -> sqlx::Result<Self> {
        if row.optional_int("watched_at")?.is_some() {
            let amount = row.optional_text("amount_due")?.map(str::parse).transpose();
            return Ok(Self::Watched(Watched {
                reference: row.string("watched_reference")?,
                amount: amount.map_err(|_| unexpected("amount"))?,
            }));
        }
        let has = |column| row.optional_int(column).map(|found| found == Some(1));
        let rival = match (has("no_source")?, has("same_reference")?) {
            (true, _) => Some(Rival::NoSource),
            (_, true) => Some(Rival::SameReference),
            _ if has("others_are_watched")? => None,
            _ => return Ok(Self::NotExpected),
        };
        let event_age = Duration::from_millis(row.int("age")?.max(0).unsigned_abs());
        Ok(Self::Expected { event_age, rival })
    }
}

impl Store {
    /// It touches no event, so that the application's transaction holds up no worker.
    pub(in crate::inbox) async fn watch(
        &self,
        transaction: Option<&mut dyn SqlConnection>,
        watch: &NewWatch,
    ) -> Result<(), InboxError> {
        const WATCH: &str = "
            INSERT INTO {webhook_payments} (resource, source, provider, reference, amount, locator, has_terms,
                watched_at, is_newly_watched, look_at, expires_at)
            VALUES (?, ?, ?, ?, ?, ?, ?, {now}, 1, {now} + ?, {now} + ?)
            ON CONFLICT (resource, source, provider) DO UPDATE
            SET reference = excluded.reference, amount = excluded.amount, locator = excluded.locator,
                has_terms = excluded.has_terms, watched_at = excluded.watched_at, is_newly_watched = 1,
                expires_at = excluded.expires_at, look_at = COALESCE(webhook_payments.look_at, excluded.look_at)";
        let amount = watch.amount.map(|amount| amount.to_string());
        let query =
            Query::new(WATCH).bind(watch.id.as_str()).bind(&*watch.source).bind(watch.provider);
        let query = query
            .bind(watch.reference.as_deref())
            .bind(amount.as_deref())
            .bind(watch.locator.as_deref())
            .bind(i64::from(watch.reference.is_some() || amount.is_some()));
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
            DELETE FROM {webhook_payments} WHERE {row_id} {any_of}
                SELECT {row_id} FROM {webhook_payments} AS p
                WHERE expires_at <= {now} - ? AND (SELECT 1 FROM {webhook_inbox}
                    WHERE resource = p.resource AND source = p.source AND provider = p.provider AND {is_indexed}
                        AND change = 'underpaid' LIMIT 1) IS NULL
                LIMIT 500 {any_end}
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
            UPDATE {webhook_payments} SET is_newly_watched = 0 WHERE {row_id} {any_of}
                SELECT {row_id} FROM {webhook_payments} AS p
                WHERE is_newly_watched = 1 AND (SELECT 1 FROM {webhook_inbox}
                    WHERE resource = p.resource AND source = p.source AND provider = p.provider AND state = 'running') IS NULL
                LIMIT ? {skip_locked} {any_end}
            RETURNING resource, source, provider";
        const REVIVE: &str = "
            WITH woken (resource, source, provider) AS (?)
            UPDATE {webhook_inbox} SET state = {to}, reason = NULL, deferrals = 0 WHERE id {any_of}
                SELECT e.id FROM woken CROSS JOIN {webhook_inbox} AS e WHERE e.id {any_of}
                    SELECT id FROM {webhook_inbox}
                    WHERE resource = woken.resource AND source = woken.source AND provider = woken.provider AND {is_indexed}
                        AND state IN {from} AND reason IN ('unwatched', 'deferred_too_long') {any_end} {any_end}
                AND state IN {from}";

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
