//! Looking into the inbox, and replaying and discarding its events.

use jiff::Timestamp;

use super::{
    Entry, EntryId, Inbox, InboxError, State,
    query::{Query, Rows, storable},
};

/// Which events [`Inbox::list`] gives. The default is the first 100 of all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    source: Option<String>,
    resource: Option<String>,
    reference: Option<String>,
    state: Option<State>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    after: Option<EntryId>,
    limit: Option<u32>,
}

impl Filter {
    /// Only those of this source.
    pub fn source(self, source: &str) -> Self {
        Self { source: Some(storable(source).into()), ..self }
    }

    /// Only those about this payment or withdrawal.
    pub fn resource(self, resource: impl AsRef<str>) -> Self {
        Self { resource: Some(storable(resource.as_ref()).into()), ..self }
    }

    /// Only those with this reference of the merchant's.
    pub fn reference(self, reference: &str) -> Self {
        Self { reference: Some(storable(reference).into()), ..self }
    }

    /// Only those in this state.
    pub fn state(self, state: State) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Only those received at `time` or later.
    pub fn since(self, time: Timestamp) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those received before `time`.
    pub fn until(self, time: Timestamp) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Only those after `id`: give the last of one page to get the next.
    pub fn after(self, id: EntryId) -> Self {
        Self { after: Some(id), ..self }
    }

    /// At most this many.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

/// How one source is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceStats {
    /// The provider's name.
    pub provider: String,
    /// The source's name.
    pub source: String,
    /// How many events are [`Waiting`](State::Waiting).
    pub waiting: u64,
    /// How many are [`Running`](State::Running).
    pub running: u64,
    /// How many are [`Done`](State::Done).
    pub done: u64,
    /// How many are [`Superseded`](State::Superseded).
    pub superseded: u64,
    /// How many are [`Dead`](State::Dead). Alert when this rises.
    pub dead: u64,
    /// How many are [`Discarded`](State::Discarded).
    pub discarded: u64,
    /// How long ago the oldest waiting event arrived.
    pub oldest_waiting: Option<std::time::Duration>,
    /// When a webhook last brought a new event. A long silence can mean a disabled endpoint.
    pub last_accepted_at: Option<Timestamp>,
}

impl Inbox {
    /// The counts and ages of each source. This reads the whole table.
    pub async fn stats(&self) -> Result<Vec<SourceStats>, InboxError> {
        const STATS: &str = "
            SELECT provider, source,
                count(*) FILTER (WHERE state IN ('new', 'waiting')) AS waiting,
                count(*) FILTER (WHERE state = 'running') AS running,
                count(*) FILTER (WHERE state = 'done') AS done,
                count(*) FILTER (WHERE state = 'superseded') AS superseded,
                count(*) FILTER (WHERE state = 'dead') AS dead,
                count(*) FILTER (WHERE state = 'discarded') AS discarded,
                {now} - min(received_at) FILTER (WHERE state IN ('new', 'waiting')) AS oldest_waiting,
                max(received_at) FILTER (WHERE origin = 'webhook') AS last_accepted_at
            FROM webhook_inbox GROUP BY provider, source ORDER BY provider, source";
        let rows = self.read(Query::new(STATS)).await?;
        let stats = rows.iter().map(|row| {
            let count = |state: State| row.int(state.as_str()).map(i64::unsigned_abs);
            let age = row.optional_int("oldest_waiting")?;
            Ok(SourceStats {
                provider: row.text("provider")?.into(),
                source: row.text("source")?.into(),
                waiting: count(State::Waiting)?,
                running: count(State::Running)?,
                done: count(State::Done)?,
                superseded: count(State::Superseded)?,
                dead: count(State::Dead)?,
                discarded: count(State::Discarded)?,
                oldest_waiting: age
                    .map(|age| std::time::Duration::from_millis(age.max(0).unsigned_abs())),
                last_accepted_at: row.time("last_accepted_at")?,
            })
        });
        stats.collect()
    }

    /// The events that match, in order of arrival. This may read the whole table.
    pub async fn list(&self, filter: Filter) -> Result<Vec<Entry>, InboxError> {
        let query = Query::new(format!("{} WHERE true", Entry::SELECT))
            .and(" AND source = ?", filter.source.as_deref())
            .and(" AND resource = ?", filter.resource.as_deref())
            .and(" AND reference = ?", filter.reference.as_deref())
            .and(
                " AND CASE state WHEN 'new' THEN 'waiting' ELSE state END = ?",
                filter.state.map(State::as_str),
            )
            .and(" AND received_at >= ?", filter.since.map(|time| time.as_millisecond()))
            .and(" AND received_at < ?", filter.until.map(|time| time.as_millisecond()))
            .and(" AND id > ?", filter.after.map(|id| id.0))
            .and(" ORDER BY id LIMIT ?", Some(i64::from(filter.limit.unwrap_or(100))));
        self.read(query).await?.iter().map(|row| Ok(Entry::read(&**row)?)).collect()
    }

    /// One event.
    pub async fn get(&self, id: EntryId) -> Result<Entry, InboxError> {
        let rows =
            self.read(Query::new(format!("{} WHERE id = ?", Entry::SELECT)).bind(id.0)).await?;
        Ok(Entry::read(&**rows.first().ok_or(InboxError::NotFound(id))?)?)
    }

    /// The bytes that were authenticated, or `None` once they are purged. They hold personal data.
    pub async fn body(&self, id: EntryId) -> Result<Option<Vec<u8>>, InboxError> {
        let rows =
            self.read(Query::new("SELECT body FROM webhook_inbox WHERE id = ?").bind(id.0)).await?;
        Ok(rows.first().ok_or(InboxError::NotFound(id))?.bytes("body")?.map(Vec::from))
    }

    /// Has a dead or waiting event parsed afresh and handled now, with all its attempts.
    pub async fn replay(&self, id: EntryId) -> Result<(), InboxError> {
        let change = "AND state IN ('dead', 'new', 'waiting')";
        self.requeue(
            id,
            0,
            change,
            "it is finished or running; `force_replay` runs a finished event again",
        )
        .await
    }

    /// As [`replay`](Self::replay), even for a finished or superseded event, **whose effects may
    /// then happen twice**.
    pub async fn force_replay(&self, id: EntryId) -> Result<(), InboxError> {
        let change = "AND state <> 'running' AND body IS NOT NULL";
        self.requeue(id, 1, change, "it is running, or its body was purged").await
    }

    /// Dismisses a dead event. Its key stays, so a redelivery is still a duplicate.
    pub async fn discard(&self, id: EntryId) -> Result<(), InboxError> {
        const DISCARD: &str = "UPDATE webhook_inbox SET state = 'discarded', finished_at = {now} WHERE id = ? AND state = 'dead' RETURNING id";
        self.change(id, Query::new(DISCARD).bind(id.0), "only a dead event can be discarded").await
    }

    /// Makes every retrying or deferred event due now, as after a fault is fixed, and counts them.
    pub async fn retry_now(&self) -> Result<u64, InboxError> {
        let hasten =
            Query::new("UPDATE webhook_inbox SET due_at = {now} WHERE due_at > {now} RETURNING id");
        let count = self.write(hasten).await?;
        self.0.has_work.send_replace(());
        Ok(count)
    }

    async fn requeue(
        &self,
        id: EntryId,
        forced: i64,
        condition: &str,
        advice: &'static str,
    ) -> Result<(), InboxError> {
        // As `new` it takes its place by id among the events that no worker has looked at.
        let requeue = format!(
            "UPDATE webhook_inbox SET state = 'new', due_at = NULL, lease_until = NULL, finished_at = NULL,
                attempts = 0, deferrals = 0, crashes = 0, forced = ?
            WHERE id = ? {condition} RETURNING id"
        );
        self.change(id, Query::new(requeue).bind(forced).bind(id.0), advice).await?;
        self.0.has_work.send_replace(());
        Ok(())
    }

    async fn change(
        &self,
        id: EntryId,
        query: Query<'_>,
        advice: &'static str,
    ) -> Result<(), InboxError> {
        match self.write(query).await? {
            0 => Err(InboxError::WrongState { id, state: self.get(id).await?.state, advice }),
            _ => Ok(()),
        }
    }

    pub(super) async fn read(&self, query: Query<'_>) -> Result<Rows, InboxError> {
        self.0.admin.lock().await.fetch(&query).await
    }

    /// Runs `query` between two steps of the workers, and counts the rows that it returns.
    pub(super) async fn write(&self, query: Query<'_>) -> Result<u64, InboxError> {
        let mut link = self.0.admin.lock().await;
        let mut transaction = link.begin_exclusive().await?;
        let count = transaction.fetch(query).await?.len();
        transaction.commit().await?;
        Ok(count as u64)
    }
}
