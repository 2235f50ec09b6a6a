//! Records outcomes, keeps leases alive, and takes back those that ran out.

use std::time::Duration;

use super::{claim::Lease, outcome::Outcome};
use crate::{
    Stage,
    inbox::{
        InboxError, State,
        link::Exclusive,
        query::{Query, milliseconds},
    },
};

/// An event is dead after this many crashes in a row, all but the first two of them on its own.
const CRASHES_TO_DIE: i64 = 5;

/// Safe to repeat: only a lease that is still held changes its row.
pub(super) async fn record(
    transaction: &mut Exclusive<'_>,
    outcomes: &[Outcome],
) -> Result<(), InboxError> {
    const STEP_ASIDE: &str = "UPDATE webhook_inbox SET state = 'new', due_at = NULL WHERE id = ? AND token = ? AND state = 'waiting'";
    const RELABEL: &str = "UPDATE webhook_inbox SET event_type = ?, resource = ?, reference = ? WHERE id = ? AND token = ?";
    // A row is `done` already if its handler's transaction committed.
    const RECORD: &str = "
        WITH outcome (id, token, state, delay, attempts, deferrals, error, stage, stage_rank) AS (?)
        UPDATE webhook_inbox AS e
        SET state = o.state, due_at = {now} + o.delay, lease_until = NULL, crashes = 0,
            attempts = o.attempts, deferrals = o.deferrals, last_error = COALESCE(o.error, e.last_error),
            stage = COALESCE(o.stage, e.stage), stage_rank = COALESCE(o.stage_rank, e.stage_rank),
            finished_at = CASE WHEN o.state IN ('done', 'superseded') THEN {now} END
        FROM outcome AS o
        WHERE e.id = o.id AND e.token = o.token AND (e.state = 'running' OR (e.state = 'done' AND o.state = 'done'))";

    if outcomes.is_empty() {
        return Ok(());
    }
    let rows = outcomes.iter().map(|outcome| {
        [
            outcome.lease.id.into(),
            outcome.lease.token.into(),
            outcome.state.as_str().into(),
            outcome.delay.map(milliseconds).into(),
            i64::from(outcome.attempts).into(),
            i64::from(outcome.deferrals).into(),
            outcome.error.as_deref().into(),
            outcome.stage.map(Stage::name).into(),
            outcome.stage.map(Stage::rank).into(),
        ]
    });
    transaction.fetch(Query::new(RECORD).table(rows)).await?;
    for Outcome { lease, labels, .. } in outcomes {
        let Some(labels) = labels else { continue };
        // The events parked behind it under its old resource must not be left there.
        transaction.fetch(Query::new(STEP_ASIDE).bind(lease.id).bind(lease.token)).await?;
        wake_next(transaction, vec![lease.id]).await?;
        let query =
            Query::new(RELABEL).bind(labels.event_type.as_deref()).bind(labels.resource.as_deref());
        transaction
            .fetch(query.bind(labels.reference.as_deref()).bind(lease.id).bind(lease.token))
            .await?;
    }
    wake_next(transaction, outcomes.iter().map(|outcome| outcome.lease.id).collect()).await
}

/// Extends `leases`, and gives those that are still held.
pub(super) async fn renew(
    transaction: &mut Exclusive<'_>,
    leases: Vec<Lease>,
    length: Duration,
) -> Result<Vec<Lease>, InboxError> {
    const RENEW: &str = "
        WITH held (held_id, held_token) AS (?)
        UPDATE webhook_inbox SET lease_until = {now} + ? FROM held
        WHERE id = held_id AND token = held_token AND lease_until IS NOT NULL RETURNING id, token";
    if leases.is_empty() {
        return Ok(Vec::new());
    }
    let leases = leases.into_iter().map(|lease| [lease.id.into(), lease.token.into()]);
    let held =
        transaction.fetch(Query::new(RENEW).table(leases).bind(milliseconds(length))).await?;
    held.iter().map(|row| Ok(Lease::read(&**row)?)).collect()
}

/// Takes back the events of workers that crashed or stalled.
pub(super) async fn recover(transaction: &mut Exclusive<'_>) -> Result<(), InboxError> {
    const EXPIRED: &str =
        "SELECT id FROM webhook_inbox WHERE lease_until <= {now} LIMIT 1000 {skip_locked}";
    const INTERRUPT: &str = "
        UPDATE webhook_inbox
        SET state = CASE WHEN crashes + 1 < ? THEN 'new' ELSE 'dead' END, crashes = crashes + 1,
            last_error = 'its worker crashed, or stalled until its lease ran out'
        WHERE id IN (?) AND state = 'running' RETURNING id, provider, state";
    const RELEASE: &str =
        "UPDATE webhook_inbox SET lease_until = NULL, token = token + 1 WHERE id IN (?)";

    let expired = transaction.fetch(Query::new(EXPIRED)).await?;
    let expired = expired.iter().map(|row| row.int("id")).collect::<Result<Vec<_>, _>>()?;
    if expired.is_empty() {
        return Ok(());
    }
    for row in
        transaction.fetch(Query::new(INTERRUPT).bind(CRASHES_TO_DIE).ids(expired.clone())).await?
    {
        let (id, provider) = (row.int("id")?, row.text("provider")?.to_owned());
        metrics::counter!("webhook_leases_expired_total").increment(1);
        if State::read(&*row)? == State::Dead {
            tracing::error!(id, provider, "the event is dead: its worker kept crashing");
            metrics::counter!("webhook_jobs_total", "provider" => provider, "outcome" => "dead")
                .increment(1);
        } else {
            tracing::warn!(id, provider, "the event's lease ran out, and it will run again");
        }
    }
    transaction.fetch(Query::new(RELEASE).ids(expired.clone())).await?;
    wake_next(transaction, expired).await
}

/// Unparks the first waiting event of each of these events' resources.
async fn wake_next(transaction: &mut Exclusive<'_>, ended: Vec<i64>) -> Result<(), InboxError> {
    const WAKE_NEXT: &str = "
        UPDATE webhook_inbox SET due_at = {now}
        WHERE due_at IS NULL AND id IN (
            SELECT (
                SELECT other.id FROM webhook_inbox AS other
                WHERE other.resource = e.resource AND other.source = e.source AND other.provider = e.provider
                    AND other.state = 'waiting'
                ORDER BY other.id LIMIT 1)
            FROM webhook_inbox AS e WHERE e.id IN (?))";
    transaction.fetch(Query::new(WAKE_NEXT).ids(ended)).await.map(drop)
}

/// Makes these providers' retries due now.
pub(super) async fn hasten_retries(
    transaction: &mut Exclusive<'_>,
    providers: &[&'static str],
) -> Result<(), InboxError> {
    const HASTEN: &str = "UPDATE webhook_inbox SET due_at = 0 WHERE provider IN (?) AND due_at > 0";
    transaction
        .fetch(Query::new(HASTEN).table(providers.iter().map(|&name| [name.into()])))
        .await
        .map(drop)
}
