//! Keeping leases alive, and picking up after workers that crashed.

use std::{collections::HashSet, time::Duration};

use super::{
    Lease, Resource, Store,
    driver::Purpose,
    sql::{Query, milliseconds, read_all},
    transaction::PROMPT,
};
use crate::inbox::{InboxError, state::Transition};

/// An event is dead after this many crashes in a row.
const CRASHES_TO_DIE: i64 = 5;
const SWEEP_ROWS: usize = 256;

/// An event whose lease ran out.
pub(in crate::inbox) struct Recovered {
    pub(in crate::inbox) id: i64,
    pub(in crate::inbox) provider: String,
    pub(in crate::inbox) is_dead: bool,
}

/// How far a walk through the parked events has come.
#[derive(Default)]
pub(in crate::inbox) struct SweepCursor {
    provider: String,
    source: String,
    id: i64,
}

impl Store {
    /// Extends `leases`, and gives the ids of those that are still held.
    pub(in crate::inbox) async fn renew(
        &self,
        leases: &[Lease],
        length: Duration,
    ) -> Result<HashSet<i64>, InboxError> {
        const RENEW: &str = "
            WITH held (held_id, held_token) AS (?),
            free AS MATERIALIZED (
                SELECT *, (SELECT {row_id} FROM {webhook_inbox} WHERE id = held_id {skip_locked}) AS place FROM held)
            UPDATE {webhook_inbox} AS e SET lease_ends_at = {now} + ? FROM free
            WHERE e.{row_id} = {unindexed}place AND lease_token = {unindexed}held_token AND state IN {from} RETURNING id";
        let leases = leases.iter().map(|lease| [lease.id.into(), lease.token.into()]);
        let query = Query::making(Transition::RENEW, RENEW).table(leases);
        let rows = self.fetch(Purpose::Write, PROMPT, query.bind(milliseconds(length))).await?;
        Ok(HashSet::from_iter(read_all(&rows, |row| row.int("id"))?))
    }

    /// Takes back the events of workers that crashed or stalled. It also gives the resources of the
    /// next few parked events, which such a worker may have failed to wake.
    pub(in crate::inbox) async fn recover(
        &self,
        cursor: &mut SweepCursor,
    ) -> Result<(Vec<Recovered>, Vec<Resource>), InboxError> {
        const RECOVER: &str = "
            UPDATE {webhook_inbox}
            SET state = CASE WHEN crashes + 1 < ? THEN 'new' ELSE 'dead' END,
                reason = CASE WHEN crashes + 1 < ? THEN NULL ELSE 'crashed' END,
                crashes = crashes + 1, lease_ends_at = NULL,
                last_error = 'its worker crashed, or stalled until its lease ran out'
            WHERE id {any_of}
                SELECT id FROM {webhook_inbox} WHERE finished_at IS NULL AND state IN {from} AND lease_ends_at <= {now}
                LIMIT 1000 {skip_locked} {any_end}
            RETURNING id, provider, state";
        const PARKED: &str = "
            SELECT id, provider, source, resource FROM {webhook_inbox}
            WHERE finished_at IS NULL AND state = 'parked' AND (provider, source, COALESCE(due_at, 0), id) > (?, ?, 0, ?)
            ORDER BY provider, source, COALESCE(due_at, 0), id LIMIT ?";

        let mut transaction = self.begin(Purpose::Write, PROMPT).await?;
        self.known_version(&mut transaction).await?;
        let recover = Query::making(Transition::RECOVER, RECOVER);
        let recovered =
            transaction.fetch(recover.bind(CRASHES_TO_DIE).bind(CRASHES_TO_DIE)).await?;
        let parked = Query::new(PARKED).bind(cursor.provider.as_str()).bind(cursor.source.as_str());
        let parked = transaction.fetch(parked.bind(cursor.id).bind(SWEEP_ROWS as i64)).await?;
        transaction.commit().await?;

        *cursor = match parked.get(SWEEP_ROWS - 1) {
            Some(last) => SweepCursor {
                provider: last.text("provider")?.into(),
                source: last.text("source")?.into(),
                id: last.int("id")?,
            },
            None => SweepCursor::default(),
        };
        let recovered = read_all(&recovered, |row| {
            Ok(Recovered {
                id: row.int("id")?,
                provider: row.text("provider")?.into(),
                is_dead: row.text("state")? == "dead",
            })
        })?;
        Ok((recovered, read_all(&parked, Resource::read)?.into_iter().flatten().collect()))
    }
}
