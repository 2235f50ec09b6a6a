//! Recording how attempts ended.

use std::{collections::HashSet, time::Duration};

use super::{
    Labels, Lease, Store,
    driver::Purpose,
    sql::{Query, milliseconds, read_all},
    transaction::PROMPT,
};
use crate::{
    Stage,
    inbox::{InboxError, Reason, state::Transition},
};

/// What marks an event done in its handler's transaction.
#[derive(Clone, Copy, Debug)]
pub(in crate::inbox) struct Finish {
    pub(in crate::inbox) lease: Lease,
    pub(in crate::inbox) stage: Option<Stage>,
}

/// What an event has been through since it arrived or was replayed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::inbox) struct Counts {
    pub(in crate::inbox) attempts: u32,
    pub(in crate::inbox) deferrals: u32,
    /// Leases that ran out, in a row.
    pub(in crate::inbox) crashes: u32,
    /// Failures of the database, in a row.
    pub(in crate::inbox) interruptions: u32,
}

/// Where an event goes from `running`.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::inbox) enum Next {
    Done(Option<Stage>),
    Superseded,
    /// Back in line, as if it had not been claimed.
    New,
    /// Back in line under other labels, since it parses differently than when it was stored.
    Relabelled(Labels),
    Due(Duration),
    SetAside(Reason),
}

/// The values that an event's row is to take.
#[derive(Clone, Debug)]
pub(in crate::inbox) struct Outcome {
    pub(in crate::inbox) lease: Lease,
    pub(in crate::inbox) next: Next,
    pub(in crate::inbox) counts: Counts,
    pub(in crate::inbox) error: Option<String>,
}

impl Store {
    /// Records `outcomes`, and gives the ids of those whose lease was still held. It is safe to
    /// repeat. A row that another transaction has locked is left until its lease runs out.
    pub(in crate::inbox) async fn settle(
        &self,
        outcomes: &[&Outcome],
    ) -> Result<HashSet<i64>, InboxError> {
        // An event that ran early and must wait again goes back to its own time.
        const SETTLE: &str = "
            WITH outcome (of_id, of_token, next_state, delay, next_reason, error, next_stage, next_rank,
                next_attempts, next_deferrals, next_crashes, next_interruptions) AS (?),
            free AS MATERIALIZED (SELECT outcome.* FROM outcome CROSS JOIN {webhook_inbox} WHERE id = of_id {skip_locked})
            UPDATE {webhook_inbox}
            SET state = next_state, reason = next_reason, lease_ends_at = NULL, scheduled_at = NULL,
                due_at = CASE WHEN next_state = 'waiting' AND scheduled_at > {now} THEN scheduled_at ELSE {now} + delay END,
                finished_at = CASE WHEN next_state IN ('done', 'superseded') THEN {now} END,
                last_error = COALESCE(error, last_error),
                stage = COALESCE(next_stage, stage), stage_rank = COALESCE(next_rank, stage_rank),
                attempts = next_attempts, deferrals = next_deferrals, crashes = next_crashes,
                interruptions = next_interruptions
            FROM free WHERE id = of_id AND lease_token = of_token AND state IN {from}
            RETURNING id";
        const RELABEL: &str = "
            UPDATE {webhook_inbox} SET event_type = ?, resource = ?, reference = ? WHERE id = ?";

        let errors: Vec<_> = outcomes
            .iter()
            .map(|outcome| outcome.error.as_deref().map(|error| self.driver.spell(error)))
            .collect();
        let rows = outcomes.iter().zip(&errors).map(|(outcome, error)| {
            let (state, delay, reason, stage) = match outcome.next {
                Next::Done(stage) => ("done", None, None, stage),
                Next::Superseded => ("superseded", None, None, None),
                Next::New | Next::Relabelled(_) => ("new", None, None, None),
                Next::Due(delay) => ("waiting", Some(milliseconds(delay)), None, None),
                Next::SetAside(reason) => (reason.state().as_str(), None, Some(reason), None),
            };
            [
                outcome.lease.id.into(),
                outcome.lease.token.into(),
                state.into(),
                delay.into(),
                reason.map(Reason::as_str).into(),
                error.as_deref().into(),
                stage.map(Stage::name).into(),
                stage.map(Stage::rank).into(),
                outcome.counts.attempts.into(),
                outcome.counts.deferrals.into(),
                outcome.counts.crashes.into(),
                outcome.counts.interruptions.into(),
            ]
        });
        let mut transaction = self.begin(Purpose::Write, PROMPT).await?;
        let rows = transaction.fetch(Query::making(Transition::SETTLE, SETTLE).table(rows)).await?;
        let settled = HashSet::from_iter(read_all(&rows, |row| row.int("id"))?);
        for Outcome { lease, next, .. } in outcomes {
            if let Next::Relabelled(labels) = next
                && settled.contains(&lease.id)
            {
                let query = Query::new(RELABEL).bind(labels.event_type.as_deref());
                let query = query.bind(labels.resource.as_deref());
                transaction.fetch(query.bind(labels.reference.as_deref()).bind(lease.id)).await?;
            }
        }
        transaction.commit().await.map(|()| settled)
    }
}
