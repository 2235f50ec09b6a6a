//! The changes that a person makes to events.

use super::{
    Override, Store,
    audit::audit_events,
    driver::Purpose,
    search::{in_states, matching, read_state},
    sql::{Query, read_all, unexpected},
    transaction::PATIENT,
};
use crate::inbox::{
    EntryId, Filter, InboxError, Repair, Share, State, audit::Actor, state::Transition,
};

/// How a repair is made.
struct Recipe {
    transition: Transition,
    applies_to: &'static str,
    change: String,
}

impl Recipe {
    fn of(repair: Repair) -> Self {
        const REQUEUE: &str = "
            state = {to}, reason = NULL, due_at = NULL, scheduled_at = NULL, finished_at = NULL,
            attempts = 0, deferrals = 0, crashes = 0, interruptions = 0";
        // A done event loses only its flag. Workers' sweeps wake what was behind any other.
        const DISCARD: &str = "
            state = CASE state WHEN 'done' THEN state ELSE {to} END,
            reason = CASE state WHEN 'done' THEN NULL ELSE reason END,
            due_at = NULL, finished_at = COALESCE(finished_at, {now})";
        let requeue = |transition, overridden: Override| Self {
            transition,
            applies_to: "AND state IN {from} AND body IS NOT NULL",
            change: format!("{REQUEUE}, forced = {}", overridden as i64),
        };
        match repair {
            Repair::Replay => requeue(Transition::REPLAY, Override::None),
            Repair::ForceReplay => requeue(Transition::FORCE_REPLAY, Override::Forced),
            Repair::Release => requeue(Transition::RELEASE, Override::Released),
            Repair::Discard => Self {
                transition: Transition::DISCARD,
                applies_to: "AND (state IN {from} OR (state = 'done' AND reason IS NOT NULL))",
                change: DISCARD.into(),
            },
        }
    }
}

impl Store {
    /// The events that match and that `repair` applies to. Their ids come as one text for each
    /// share, which is far quicker than a row for each.
    pub(in crate::inbox) async fn repairable(
        &self,
        repair: Repair,
        filter: &Filter,
    ) -> Result<(Vec<Share>, Vec<EntryId>), InboxError> {
        const GROUPED: &str = "
            SELECT provider, source, CASE WHEN state IN ('new', 'parked') THEN 'waiting' ELSE state END AS state,
                count(*) AS events, string_agg(CAST(id AS TEXT), ',') AS ids FROM (";
        let (recipe, filter) = (Recipe::of(repair), self.as_stored(filter));
        let query = Query::making(recipe.transition, GROUPED);
        let query =
            matching(query, "SELECT id, provider, source, state", &filter, recipe.applies_to);
        let query = query.then(") AS chosen GROUP BY 1, 2, 3 ORDER BY events DESC, 1, 2, 3");
        let rows = self.operate(Purpose::Read, query).await?;
        let shares = read_all(&rows, |row| {
            Ok(Share {
                provider: row.text("provider")?.into(),
                source: row.text("source")?.into(),
                state: read_state(row)?,
                count: row.count("events")?.into(),
            })
        })?;
        let ids = read_all(&rows, |row| {
            let ids = row.text("ids")?.split(',').map(|id| id.parse().map(EntryId));
            ids.collect::<Result<Vec<_>, _>>().map_err(|_| unexpected("ids"))
        })?;
        Ok((shares, ids.concat()))
    }

    /// Makes `repair` of those of `ids` that allow it and are in `states`, and counts them. It is
    /// not repeated if its answer is lost.
    pub(in crate::inbox) async fn repair(
        &self,
        repair: Repair,
        ids: &[EntryId],
        states: &[State],
        actor: &Actor,
    ) -> Result<u64, InboxError> {
        let Recipe { transition, applies_to, change } = Recipe::of(repair);
        let sql = format!(
            "UPDATE {{webhook_inbox}} SET {change} WHERE id {{any_of}} ? {{any_end}} {applies_to} {} RETURNING id",
            in_states(states)
        );
        let _permit = self.operations.acquire().await.map_err(|_| InboxError::Closed)?;
        let mut transaction = self.begin(Purpose::Write, PATIENT).await?;
        let query = Query::making(transition, sql).ids(ids.iter().map(|id| id.0));
        let changed = read_all(&transaction.fetch(query).await?, |row| row.int("id"))?;
        if !changed.is_empty() {
            transaction.fetch(audit_events(actor, repair.as_str(), &changed)).await?;
        }
        transaction.commit().await.map(|()| changed.len() as u64)
    }
}
