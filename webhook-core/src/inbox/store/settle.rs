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
    payment::Change,
};

/// What marks an event done in its handler's transaction.
#[derive(Clone, Copy, Debug)]
pub(in crate::inbox) struct Finish {
    pub(in crate::inbox) lease: Lease,
    pub(in crate::inbox) mark: Mark,
    /// With this attempt.
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    pub(in crate::inbox) counts: Counts,
}

/// What a handled event leaves on record. A part that is `None` stays as it was.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::inbox) struct Mark {
    pub(in crate::inbox) stage: Option<Stage>,
    /// The change that it made to its payment, or that it made none.
    pub(in crate::inbox) change: Option<Option<Change>>,
    /// Why a person should look at it.
    pub(in crate::inbox) reason: Option<Reason>,
    /// A handler that saw the order must not commit unless the order's watch was seen too.
    pub(in crate::inbox) expects_no_watch: bool,
}

impl Mark {
    pub(super) fn stage_name(self) -> Option<&'static str> {
        self.stage.map(Stage::name)
    }

    pub(super) fn rank(self) -> Option<i64> {
        self.stage.map(Stage::rank)
    }

    pub(super) fn change_name(self) -> Option<&'static str> {
        self.change.map(|change| change.map_or("none", Change::as_str))
    }

    pub(super) fn reason_name(self) -> Option<&'static str> {
        self.reason.map(Reason::as_str)
    }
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

impl Counts {
    pub(in crate::inbox) fn after_attempt(self) -> Self {
        Self { attempts: self.attempts + 1, crashes: 0, interruptions: 0, ..self }
    }
}

/// Where an event goes from `running`.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::inbox) enum Next {
    Done(Mark),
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
pub(in crate::inbox) struct Settlement {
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
        outcomes: &[&Settlement],
    ) -> Result<HashSet<i64>, InboxError> {
        const RELABEL: &str = "
            UPDATE {webhook_inbox} SET event_type = ?, resource = ?, reference = ? WHERE id = ?";

        let errors: Vec<_> = outcomes
            .iter()
            .map(|outcome| outcome.error.as_deref().map(|error| self.driver.spell(error)))
            .collect();
        let mut transaction = self.begin(Purpose::Write, PROMPT).await?;
        let rows = transaction
            .fetch(settlement(outcomes.iter().copied().zip(errors.iter().map(Option::as_deref))))
            .await?;
        let settled = HashSet::from_iter(read_all(&rows, |row| row.int("id"))?);
        for Settlement { lease, next, .. } in outcomes {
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

/// The statement that records each outcome, with its error as the database can store it.
pub(super) fn settlement<'a>(
    outcomes: impl Iterator<Item = (&'a Settlement, Option<&'a str>)>,
) -> Query<'a> {
    // An event that ran early and must wait again goes back to its own time.
    const SETTLE: &str = "
            WITH outcome (of_id, of_token, next_state, delay, next_reason, error, next_stage, next_rank, next_change,
                next_attempts, next_deferrals, next_crashes, next_interruptions, expects_no_watch) AS (?),
            free AS MATERIALIZED (
                SELECT *, (SELECT {row_id} FROM {webhook_inbox} WHERE id = of_id {skip_locked}) AS place FROM outcome)
            UPDATE {webhook_inbox} AS e
            SET state = next_state, reason = next_reason, lease_ends_at = NULL, scheduled_at = NULL,
                due_at = CASE WHEN next_state = 'waiting' AND scheduled_at > {now} THEN scheduled_at ELSE {now} + delay END,
                finished_at = CASE WHEN next_state IN ('done', 'superseded') THEN {now} END,
                last_error = COALESCE(error, last_error),
                stage = COALESCE(next_stage, stage), stage_rank = COALESCE(next_rank, stage_rank),
                change = COALESCE(next_change, change),
                attempts = next_attempts, deferrals = next_deferrals, crashes = next_crashes,
                interruptions = next_interruptions
            FROM free WHERE e.{row_id} = {unindexed}place AND lease_token = {unindexed}of_token AND state IN {from}
                AND (expects_no_watch = 0 OR NOT EXISTS (SELECT 1 FROM {webhook_payments} AS p
                    WHERE p.resource = e.resource AND p.source = e.source AND p.provider = e.provider AND p.watched_at IS NOT NULL))
            RETURNING id";
    let rows = outcomes.map(|(outcome, error)| {
        let (state, delay, mark) = match outcome.next {
            Next::Done(mark) => ("done", None, mark),
            Next::Superseded => ("superseded", None, Mark::default()),
            Next::New | Next::Relabelled(_) => ("new", None, Mark::default()),
            Next::Due(delay) => ("waiting", Some(milliseconds(delay)), Mark::default()),
            Next::SetAside(reason) => {
                (reason.state().as_str(), None, Mark { reason: Some(reason), ..Mark::default() })
            }
        };
        [
            outcome.lease.id.into(),
            outcome.lease.token.into(),
            state.into(),
            delay.into(),
            mark.reason_name().into(),
            error.into(),
            mark.stage_name().into(),
            mark.rank().into(),
            mark.change_name().into(),
            outcome.counts.attempts.into(),
            outcome.counts.deferrals.into(),
            outcome.counts.crashes.into(),
            outcome.counts.interruptions.into(),
            i64::from(mark.expects_no_watch).into(),
        ]
    });
    Query::making(Transition::SETTLE, SETTLE).table(rows)
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use super::*;
    use crate::inbox::Inbox;

    #[tokio::test]
    async fn sqlite_looks_up_each_event_of_a_batch_of_any_size() {
        let inbox = Inbox::temporary().await.unwrap();
        let outcome = Settlement {
            lease: Lease { id: 1, token: 1 },
            next: Next::New,
            counts: Counts::default(),
            error: None,
        };
        for size in [1, 32, 128, 512] {
            let query = settlement(std::iter::repeat_n((&outcome, None), size)).explained();
            let rows = inbox.0.store.fetch(Purpose::Read, PROMPT, query).await.unwrap();
            let steps = read_all(&rows, |row| Ok(row.text("detail")?.to_owned())).unwrap();
            assert!(steps.iter().any(|step| step.starts_with("SEARCH e ")), "{size}: {steps:?}");
        }
    }
}
