//! Taking events to run.
//!
//! Workers claim side by side: each locks the rows that it looks at, and passes over those that
//! another has locked. Should two pick events of one resource, a unique index refuses the second.

use std::{sync::Arc, time::Duration};

use super::{
    Counts, Labels, Lease, Resource, Store,
    driver::Purpose,
    layouts::read_paths,
    sql::{Query, Row, Value, milliseconds, named, read_all, unexpected},
    transaction::{PROMPT, Transaction},
    watches::{WATCHING, Watching},
};
use crate::{
    inbox::{InboxError, Origin, history::Handled, state::Transition},
    json::Paths,
    payment::Change,
};

/// Bodies may be large, and the link slow.
const LOADING: Duration = Duration::from_secs(8);

/// One source's events that may run now: those that are due again, or all the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::inbox) struct Lane {
    pub(in crate::inbox) provider: Arc<str>,
    pub(in crate::inbox) source: Arc<str>,
    pub(in crate::inbox) is_retry: bool,
}

/// An event at the front of its lane.
#[derive(Clone, Debug)]
pub(in crate::inbox) struct Candidate {
    pub(in crate::inbox) id: i64,
    pub(in crate::inbox) lane: Lane,
    pub(in crate::inbox) resource: Option<Resource>,
    /// Whether another event of its resource is running, or came earlier and has yet to.
    pub(in crate::inbox) is_blocked: bool,
    pub(in crate::inbox) crashes: u32,
    pub(in crate::inbox) body_bytes: usize,
}

/// What to do with candidates. Those that are in neither list stay as they are.
#[derive(Debug, Default)]
pub(in crate::inbox) struct Plan {
    pub(in crate::inbox) start: Vec<Candidate>,
    pub(in crate::inbox) park: Vec<Candidate>,
}

/// An event that this worker holds.
pub(in crate::inbox) struct Claim {
    pub(in crate::inbox) lease: Lease,
    pub(in crate::inbox) lane: Lane,
    pub(in crate::inbox) key: String,
    pub(in crate::inbox) origin: Origin,
    pub(in crate::inbox) labels: Labels,
    pub(in crate::inbox) body: Vec<u8>,
    pub(in crate::inbox) counts: Counts,
    pub(in crate::inbox) overridden: Override,
    /// Whether it was handled before, and runs again by force.
    pub(in crate::inbox) was_handled: bool,
    /// Whether a secret verified it after that secret had leaked.
    pub(in crate::inbox) came_after_leak: bool,
    /// Whether it runs before its time, because another event of its resource arrived.
    pub(in crate::inbox) is_early: bool,
    /// What was handled of its resource, in order of arrival.
    pub(in crate::inbox) history: Vec<Handled>,
    pub(in crate::inbox) watching: Watching,
    /// The layout that the application has set for its provider.
    pub(in crate::inbox) layout: Option<Paths>,
    /// Whether that layout was set just as it was claimed, so that its history may lack events.
    pub(in crate::inbox) has_new_layout: bool,
}

/// What a person has decided about an event. It is stored as a number.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::inbox) enum Override {
    None = 0,
    /// It is to be handled even if it is late, or was handled before.
    Forced = 1,
    /// It was held, and is to be handled all the same.
    Released = 2,
}

/// The transaction in which a worker claims.
pub(in crate::inbox) struct Claiming<'a>(pub(super) Transaction<'a>);

/// A column of what was handled of the resource of `e`, for [`read_history`].
pub(super) const HISTORY: &str = "
    (SELECT string_agg(stage || ' ' || stage_rank || ' ' || origin || ' ' || COALESCE(change, ''), ',' ORDER BY id)
        FROM {webhook_inbox} WHERE resource = e.resource AND source = e.source AND provider = e.provider AND {is_indexed}
    ) AS history";

/// A change and its condition: what a retry was waiting for may have come. Its own time is kept.
pub(super) const RUN_EARLY: (&str, &str) =
    ("scheduled_at = due_at, due_at = {now}", "AND due_at > {now}");

/// The event that is first in line for each resource of `woken`.
const FIRST_IN_LINE: &str = "
    SELECT (
        SELECT id FROM {webhook_inbox}
        WHERE resource = woken.resource AND source = woken.source AND provider = woken.provider AND {is_indexed}
            AND state IN ('running', 'new', 'waiting', 'parked')
        ORDER BY state <> 'running', id LIMIT 1)
    FROM woken";

impl Store {
    pub(in crate::inbox) async fn begin_claiming(&self) -> Result<Claiming<'_>, InboxError> {
        self.begin(Purpose::Write, PROMPT).await.map(Claiming)
    }

    /// Reads what was started under `token`. This comes after the claim's commit, so that nothing
    /// is locked while bodies travel, and so that the history is whole: no other event of the
    /// resource can be running.
    pub(in crate::inbox) async fn load(
        &self,
        started: &[Candidate],
        token: i64,
    ) -> Result<Vec<Claim>, InboxError> {
        let load = format!(
            "SELECT e.id, e.event_key, e.origin, e.event_type, e.resource, e.reference, e.body, e.forced, e.stage,
                e.attempts, e.deferrals, e.crashes, e.interruptions, e.scheduled_at - {{now}} AS early_by,
                y.paths, y.relabelled_to, {WATCHING}, {HISTORY},
                (SELECT secret_id FROM {{webhook_leaks}} AS l WHERE l.secret_id = e.secret_id AND l.revoked_at <= e.received_at) AS leaked
            FROM {{webhook_inbox}} AS e
            LEFT JOIN {{webhook_payments}} AS p ON p.resource = e.resource AND p.source = e.source AND p.provider = e.provider
            LEFT JOIN {{webhook_layouts}} AS y ON y.provider = e.provider
            WHERE e.id {{any_of}} ? {{any_end}} AND e.lease_token = ? AND e.state = 'running'"
        );
        let query = Query::new(load).ids(started.iter().map(|event| event.id)).bind(token);
        let mut claims = read_all(&self.fetch(Purpose::Read, LOADING, query).await?, |row| {
            let id = row.int("id")?;
            let found = started.binary_search_by_key(&id, |event| event.id);
            let lane = &started[found.map_err(|_| unexpected("id"))?].lane;
            Claim::read(row, Lease { id, token }, lane.clone())
        })?;
        claims.sort_unstable_by_key(|claim| claim.lease.id);
        Ok(claims)
    }

    /// Undoes a claim whose answer or whose bodies never came.
    pub(in crate::inbox) async fn put_back(&self, token: i64) -> Result<(), InboxError> {
        const PUT_BACK: &str = "
            UPDATE {webhook_inbox} SET state = {to}, lease_ends_at = NULL WHERE id {any_of}
                SELECT id FROM {webhook_inbox} WHERE finished_at IS NULL AND state IN {from} AND lease_token = ?
                {skip_locked} {any_end}";
        let query = Query::making(Transition::PUT_BACK, PUT_BACK).bind(token);
        self.fetch(Purpose::Write, PROMPT, query).await.map(drop)
    }
}

impl Claiming<'_> {
    /// Lets the next event of each resource run, if it is parked and nothing is ahead of it.
    pub(in crate::inbox) async fn wake(
        &mut self,
        resources: &[Resource],
    ) -> Result<(), InboxError> {
        self.change_first_in_line(Transition::UNPARK, ("state = {to}", ""), resources.iter()).await
    }

    /// The lanes of these providers that have work. It takes one step of the index for each source
    /// with events in line, however many those are.
    pub(in crate::inbox) async fn lanes(
        &mut self,
        providers: &[&'static str],
    ) -> Result<Vec<Lane>, InboxError> {
        const IN_LANE: &str = "SELECT e.source FROM {webhook_inbox} AS e
            WHERE e.finished_at IS NULL AND e.state = lane.state AND e.provider = lane.provider";
        let sql = format!(
            "WITH RECURSIVE wanted (state, provider) AS (?), found (state, provider, source) AS (
                SELECT state, provider, ({IN_LANE} ORDER BY e.source LIMIT 1) FROM wanted AS lane
                UNION ALL
                SELECT state, provider, ({IN_LANE} AND e.source > lane.source ORDER BY e.source LIMIT 1)
                FROM found AS lane WHERE source IS NOT NULL)
            SELECT * FROM found AS lane WHERE source IS NOT NULL
                AND (SELECT 1 FROM {{webhook_notes}} AS n
                    WHERE n.name = 'paused' AND n.source = lane.source AND n.provider = lane.provider) IS NULL
                AND (SELECT relabelled_to FROM {{webhook_layouts}} AS y WHERE y.provider = lane.provider) IS NULL
                AND (state = 'new'
                OR ({IN_LANE} AND e.source = lane.source AND COALESCE(e.due_at, 0) <= {{now}} LIMIT 1) IS NOT NULL)"
        );
        let wanted = providers
            .iter()
            .flat_map(|&provider| ["new", "waiting"].map(|state| [state.into(), provider.into()]));
        read_all(&self.0.fetch(Query::new(sql).table(wanted)).await?, Lane::read)
    }

    /// The first `each` events of every lane, locked, in order of arrival.
    pub(in crate::inbox) async fn candidates<'a>(
        &mut self,
        lanes: impl Iterator<Item = &'a Lane>,
        each: usize,
    ) -> Result<Vec<Candidate>, InboxError> {
        const CANDIDATES: &str = "
            WITH lane (state, provider, source) AS (?)
            SELECT e.id, e.state, e.provider, e.source, e.resource, e.crashes,
                CAST(COALESCE(length(e.body), 0) AS BIGINT) AS body_bytes,
                (SELECT id FROM {webhook_inbox}
                    WHERE resource = e.resource AND source = e.source AND provider = e.provider AND {is_indexed}
                        AND (state = 'running' OR (id < e.id AND state IN ('new', 'waiting', 'parked')))
                    LIMIT 1) AS blocker
            FROM lane CROSS JOIN {webhook_inbox} AS e WHERE e.id {any_of}
                SELECT id FROM {webhook_inbox}
                WHERE finished_at IS NULL AND state = lane.state AND provider = lane.provider AND source = lane.source
                    AND COALESCE(due_at, 0) <= {now}
                ORDER BY COALESCE(due_at, 0), id LIMIT ? {skip_locked} {any_end}";
        let lanes: Vec<_> = lanes.map(Lane::values).collect();
        let rows = self.0.fetch(Query::new(CANDIDATES).table(lanes).bind(each as i64)).await?;
        let mut candidates = read_all(&rows, Candidate::read)?;
        candidates.sort_unstable_by_key(|candidate| candidate.id);
        Ok(candidates)
    }

    /// Carries out `plan`, leasing what it starts under `token`.
    pub(in crate::inbox) async fn apply(
        &mut self,
        plan: &Plan,
        token: i64,
        lease: Duration,
    ) -> Result<(), InboxError> {
        const START: &str = "
            UPDATE {webhook_inbox} SET state = {to}, due_at = NULL, lease_token = ?, lease_ends_at = {now} + ?
            WHERE id {any_of} ? {any_end} AND state IN {from}";
        const PARK: &str = "
            UPDATE {webhook_inbox} SET state = {to}, due_at = NULL, lease_token = ? WHERE id {any_of} ? {any_end} AND state IN {from}";

        if !plan.start.is_empty() {
            let start = Query::making(Transition::START, START).bind(token);
            let ids = plan.start.iter().map(|event| event.id);
            self.0.fetch(start.bind(milliseconds(lease)).ids(ids)).await?;
        }
        if !plan.park.is_empty() {
            let ids = plan.park.iter().map(|event| event.id);
            self.0.fetch(Query::making(Transition::PARK, PARK).bind(token).ids(ids)).await?;
            let resources = plan.park.iter().filter_map(|event| event.resource.as_ref());

            self.change_first_in_line(Transition::HASTEN, RUN_EARLY, resources).await?;
        }
        Ok(())
    }

    pub(in crate::inbox) async fn commit(self) -> Result<(), InboxError> {
        self.0.commit().await
    }

    pub(super) async fn change_first_in_line(
        &mut self,
        transition: Transition,
        (change, condition): (&str, &str),
        resources: impl Iterator<Item = &Resource>,
    ) -> Result<(), InboxError> {
        let resources: std::collections::HashSet<_> = resources.collect();
        if resources.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "WITH woken (resource, source, provider) AS (?)
            UPDATE {{webhook_inbox}} SET {change} WHERE id {{any_of}}
                SELECT id FROM {{webhook_inbox}} WHERE id {{any_of}} {FIRST_IN_LINE} {{any_end}}
                    AND state IN {{from}} {condition} {{skip_locked}} {{any_end}}"
        );
        let rows = resources.into_iter().map(Resource::values);
        self.0.fetch(Query::making(transition, sql).table(rows)).await.map(drop)
    }
}

impl Lane {
    fn values(&self) -> [Value<'_>; 3] {
        let state = if self.is_retry { "waiting" } else { "new" };
        [state.into(), (*self.provider).into(), (*self.source).into()]
    }

    fn read(row: &dyn Row) -> sqlx::Result<Self> {
        Ok(Self {
            provider: row.text("provider")?.into(),
            source: row.text("source")?.into(),
            is_retry: row.text("state")? == "waiting",
        })
    }

    pub(in crate::inbox) fn resource(&self, id: String) -> Resource {
        Resource { provider: Arc::clone(&self.provider), source: Arc::clone(&self.source), id }
    }
}

impl Candidate {
    fn read(row: &dyn Row) -> sqlx::Result<Self> {
        let lane = Lane::read(row)?;
        Ok(Self {
            id: row.int("id")?,
            resource: row.string("resource")?.map(|id| lane.resource(id)),
            lane,
            is_blocked: row.optional_int("blocker")?.is_some(),
            crashes: row.count("crashes")?,
            body_bytes: row.count("body_bytes")? as usize,
        })
    }
}

impl Claim {
    fn read(row: &dyn Row, lease: Lease, lane: Lane) -> sqlx::Result<Self> {
        Ok(Self {
            lease,
            lane,
            key: row.text("event_key")?.into(),
            origin: named(row, "origin", Origin::named)?.ok_or_else(|| unexpected("origin"))?,
            labels: Labels::read(row)?,
            body: row.bytes("body")?.unwrap_or_default().into(),
            counts: Counts {
                attempts: row.count("attempts")?,
                deferrals: row.count("deferrals")?,
                crashes: row.count("crashes")?,
                interruptions: row.count("interruptions")?,
            },
            overridden: match row.int("forced")? {
                1 => Override::Forced,
                2 => Override::Released,
                _ => Override::None,
            },
            came_after_leak: row.optional_int("leaked")?.is_some(),
            was_handled: row.optional_text("stage")?.is_some(),
            is_early: row.optional_int("early_by")?.is_some_and(|early_by| early_by > 0),
            history: read_history(row)?,
            watching: Watching::read(row)?,
            layout: read_paths(row)?,
            has_new_layout: row.optional_int("relabelled_to")?.is_some(),
        })
    }

    pub(in crate::inbox) fn resource(&self) -> Option<Resource> {
        self.labels.resource.clone().map(|id| self.lane.resource(id))
    }
}

pub(super) fn read_history(row: &dyn Row) -> sqlx::Result<Vec<Handled>> {
    let read = |event: &str| {
        let [stage, rank, origin, change] = Vec::from_iter(event.split(' ')).try_into().ok()?;
        Some(Handled {
            stage: stage.into(),
            rank: rank.parse().ok()?,
            origin: Origin::named(origin)?,
            change: (!change.is_empty()).then(|| Change::named(change)),
        })
    };
    let events = row.optional_text("history")?.into_iter().flat_map(|events| events.split(','));
    events.map(|event| read(event).ok_or_else(|| unexpected("history"))).collect()
}
