//! Chooses which events run next.
//!
//! An event may run when none of its resource is running and no earlier one is waiting. One that
//! may not is *parked*: it waits with no due time, out of every scan, until the event ahead of it
//! ends. So a step costs the same however many events are held up.

use std::{collections::HashSet, time::Duration};

use crate::inbox::{
    InboxError, Origin,
    entry::Labels,
    link::Exclusive,
    query::{Query, Row, milliseconds},
};

/// After this many crashes in a row an event runs alone, so that only the guilty one crashes again.
const CRASHES_TO_ISOLATE: i64 = 2;
/// How many events to look at after a scan that could start none.
const WIDE_SCAN: usize = 256;

/// The right to finish an event. The token changes whenever the event changes hands.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Lease {
    pub(super) id: i64,
    pub(super) token: i64,
}

impl Lease {
    pub(super) fn read(row: &dyn Row) -> sqlx::Result<Self> {
        Ok(Self { id: row.int("id")?, token: row.int("token")? })
    }
}

pub(super) struct Claim {
    pub(super) lease: Lease,
    pub(super) provider: String,
    pub(super) source: String,
    pub(super) key: String,
    pub(super) origin: Origin,
    pub(super) labels: Labels,
    pub(super) body: Vec<u8>,
    pub(super) attempt: u32,
    pub(super) deferrals: u32,
    pub(super) is_forced: bool,
    pub(super) must_run_alone: bool,
    pub(super) furthest: Option<Furthest>,
}

/// The furthest stage that was handled of a resource.
pub(super) struct Furthest {
    pub(super) name: String,
    pub(super) rank: i64,
}

/// What a worker can take on.
pub(super) struct Capacity<'a> {
    pub(super) providers: &'a [&'static str],
    pub(super) free: usize,
    pub(super) is_idle: bool,
    pub(super) scans_wide: bool,
    pub(super) lease: Duration,
}

#[derive(Default)]
pub(super) struct Claimed {
    pub(super) claims: Vec<Claim>,
    /// Parking may have uncovered or woken events, so it is worth scanning again at once.
    pub(super) has_parked: bool,
}

pub(super) async fn claim(
    transaction: &mut Exclusive<'_>,
    capacity: Capacity<'_>,
) -> Result<Claimed, InboxError> {
    const PARK: &str = "UPDATE webhook_inbox SET state = 'waiting', due_at = NULL WHERE id IN (?)";
    const WAKE: &str = "UPDATE webhook_inbox SET due_at = {now} WHERE id IN (?) AND (due_at IS NULL OR due_at > {now})";
    const START: &str = "
        UPDATE webhook_inbox
        SET state = 'running', due_at = NULL, lease_until = {now} + ?, token = token + 1, attempts = attempts + 1
        WHERE id IN (?)";

    let limit = if capacity.scans_wide { capacity.free.max(WIDE_SCAN) } else { capacity.free };
    let candidates = transaction.fetch(candidates(capacity.providers, limit)).await?;
    let Plan { start, park, wake } = Plan::make(&candidates, limit, &capacity)?;
    let has_parked = !park.is_empty();
    if has_parked {
        transaction.fetch(Query::new(PARK).ids(park)).await?;
    }
    if !wake.is_empty() {
        transaction.fetch(Query::new(WAKE).ids(wake)).await?;
    }
    if start.is_empty() {
        return Ok(Claimed { claims: Vec::new(), has_parked });
    }
    transaction
        .fetch(Query::new(START).bind(milliseconds(capacity.lease)).ids(start.iter().copied()))
        .await?;
    let claims = transaction.fetch(Query::new(Claim::SELECT).ids(start)).await?;
    let mut claims = claims.iter().map(|row| Claim::read(&**row)).collect::<Result<Vec<_>, _>>()?;
    claims.sort_unstable_by_key(|claim| claim.lease.id);
    Ok(Claimed { claims, has_parked })
}

/// Each provider's first new events and first due ones, with what holds their resources.
fn candidates<'a>(providers: &[&'a str], limit: usize) -> Query<'a> {
    // With `provider = ?`, PostgreSQL may walk the primary key through every finished row instead.
    const OF_PROVIDER: &str = "
        SELECT * FROM (SELECT id, provider, source, resource, crashes FROM webhook_inbox
            WHERE state = 'new' AND provider >= ? AND provider <= ? ORDER BY provider, id LIMIT ?) AS fresh
        UNION ALL
        SELECT * FROM (SELECT id, provider, source, resource, crashes FROM webhook_inbox
            WHERE provider = ? AND due_at <= {now} ORDER BY due_at, id LIMIT ?) AS due";
    const FIRST_OF_RESOURCE: &str = "SELECT other.id FROM webhook_inbox AS other
        WHERE other.resource = c.resource AND other.source = c.source AND other.provider = c.provider";
    let sql = format!(
        "SELECT c.*,
            ({FIRST_OF_RESOURCE} AND other.state = 'running' LIMIT 1) AS running,
            ({FIRST_OF_RESOURCE} AND other.state = 'waiting' ORDER BY other.id LIMIT 1) AS first_waiting
        FROM ({}) AS c",
        vec![OF_PROVIDER; providers.len()].join(" UNION ALL ")
    );
    let limit = limit as i64;
    providers.iter().fold(Query::new(sql), |query, &name| {
        query.bind(name).bind(name).bind(limit).bind(name).bind(limit)
    })
}

#[derive(Default)]
struct Plan {
    start: Vec<i64>,
    park: Vec<i64>,
    /// Retrying events behind which another has arrived.
    wake: Vec<i64>,
}

impl Plan {
    fn make(
        candidates: &[Box<dyn Row>],
        limit: usize,
        capacity: &Capacity<'_>,
    ) -> sqlx::Result<Self> {
        let mut candidates = candidates
            .iter()
            .map(|row| Ok((row.int("id")?, row)))
            .collect::<sqlx::Result<Vec<_>>>()?;
        candidates.sort_unstable_by_key(|(id, _)| *id);
        // Past this point a scan was cut short, and may have missed an earlier event.
        candidates.truncate(limit);

        let (mut plan, mut seen) = (Self::default(), HashSet::new());
        for (id, row) in candidates {
            if let Some(resource) = row.optional_text("resource")? {
                let is_first_here =
                    seen.insert((resource, row.text("source")?, row.text("provider")?));
                let is_busy = !is_first_here || row.optional_int("running")?.is_some();
                let ahead = row.optional_int("first_waiting")?.filter(|first| *first < id);
                if is_busy || ahead.is_some() {
                    plan.park.push(id);
                    plan.wake.extend(ahead.filter(|_| !is_busy));
                    continue;
                }
            }
            let must_run_alone = row.int("crashes")? >= CRASHES_TO_ISOLATE;
            let has_room = if must_run_alone {
                capacity.is_idle && plan.start.is_empty()
            } else {
                plan.start.len() < capacity.free
            };
            if has_room {
                plan.start.push(id);
            }
            if must_run_alone || !has_room {
                break;
            }
        }
        Ok(plan)
    }
}

impl Claim {
    const SELECT: &str = "
        SELECT e.id, e.token, e.provider, e.source, e.event_key, e.origin, e.event_type, e.resource, e.reference, e.body,
            e.attempts, e.deferrals, e.crashes, e.forced, furthest.stage, furthest.stage_rank
        FROM webhook_inbox AS e LEFT JOIN webhook_inbox AS furthest ON furthest.id = (
            SELECT other.id FROM webhook_inbox AS other
            WHERE other.resource = e.resource AND other.source = e.source AND other.provider = e.provider
                AND other.stage_rank IS NOT NULL
            ORDER BY other.stage_rank DESC LIMIT 1)
        WHERE e.id IN (?)";

    fn read(row: &dyn Row) -> sqlx::Result<Self> {
        Ok(Self {
            lease: Lease::read(row)?,
            provider: row.text("provider")?.into(),
            source: row.text("source")?.into(),
            key: row.text("event_key")?.into(),
            origin: Origin::read(row)?,
            labels: Labels::read(row)?,
            body: row.bytes("body")?.unwrap_or_default().into(),
            attempt: row.int("attempts")? as u32,
            deferrals: row.int("deferrals")? as u32,
            is_forced: row.int("forced")? != 0,
            must_run_alone: row.int("crashes")? >= CRASHES_TO_ISOLATE,
            furthest: row
                .string("stage")?
                .zip(row.optional_int("stage_rank")?)
                .map(|(name, rank)| Furthest { name, rank }),
        })
    }
}
