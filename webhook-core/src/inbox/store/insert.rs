//! Storing new events.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::{Labels, Store, driver::Purpose, sql::Query};
use crate::inbox::{InboxError, Origin, Reason, SqlConnection};

const INSERT: &str = "
    WITH arrival (provider, source, event_key, origin, event_type, resource, reference, signed_at, secret_id,
        state, reason, last_error, body) AS (?)
    INSERT INTO {webhook_inbox} (provider, source, event_key, origin, event_type, resource, reference, signed_at, secret_id,
        state, reason, last_error, body, received_at)
    SELECT *, {now} FROM arrival";
/// Has it pass over duplicates, and give the keys of the others.
const OR_SKIP: &str = "
    WHERE true ON CONFLICT (event_key, source, provider) DO NOTHING RETURNING event_key, source, provider";
const SQLITE_DUPLICATE: &[&str] = &["2067"];

/// An authentic event on its way to the table. Its texts are storable.
pub(in crate::inbox) struct NewEvent {
    pub(in crate::inbox) provider: &'static str,
    pub(in crate::inbox) source: Arc<str>,
    pub(in crate::inbox) key: String,
    pub(in crate::inbox) origin: Origin,
    pub(in crate::inbox) signed_at: Option<i64>,
    pub(in crate::inbox) secret_id: Option<i64>,
    pub(in crate::inbox) labels: Labels,
    pub(in crate::inbox) set_aside: Option<(Reason, String)>,
    pub(in crate::inbox) body: Vec<u8>,
}

impl NewEvent {
    fn identity(&self) -> [&str; 3] {
        [&self.key, &self.source, self.provider]
    }
}

impl Store {
    /// Commits `events`, and says of each whether it was new.
    pub(in crate::inbox) async fn insert(
        &self,
        events: &[&NewEvent],
        limit: Duration,
    ) -> Result<Vec<bool>, InboxError> {
        let commit = |query| self.fetch(Purpose::Acknowledge, limit, with_arrivals(query, events));
        let inserted = match self.driver.dialect().receive {
            Some(routine) => commit(Query::call(routine)).await?,
            // Duplicates are rare, and SQLite is much quicker when it need not say which keys were new.
            None => match commit(Query::new(INSERT)).await {
                Err(error) if error.has_code(SQLITE_DUPLICATE) => {
                    commit(Query::new(INSERT).then(OR_SKIP)).await?
                }
                plain => return plain.map(|_| vec![true; events.len()]),
            },
        };
        if inserted.len() == events.len() {
            return Ok(vec![true; events.len()]);
        }
        let identities = inserted
            .iter()
            .map(|row| Ok([row.text("event_key")?, row.text("source")?, row.text("provider")?]));
        let mut new = identities.collect::<sqlx::Result<HashSet<_>>>()?;
        Ok(events.iter().map(|event| new.remove(&event.identity())).collect())
    }

    /// Inserts `event` in the application's transaction, and says whether it was new.
    pub(in crate::inbox) async fn insert_in(
        &self,
        transaction: &mut dyn SqlConnection,
        event: &NewEvent,
    ) -> Result<bool, InboxError> {
        let insertion = with_arrivals(Query::new(INSERT).then(OR_SKIP), &[event]);
        Ok(!self.driver.fetch_on(transaction, &insertion).await?.is_empty())
    }

    /// Whether the stored event with this one's key was signed at the same time.
    pub(in crate::inbox) async fn has_same_delivery(
        &self,
        event: &NewEvent,
        limit: Duration,
    ) -> Result<bool, InboxError> {
        const SAME: &str = "
            SELECT 1 FROM {webhook_inbox} WHERE event_key = ? AND source = ? AND provider = ? AND signed_at = ?";
        let [key, source, provider] = event.identity();
        let query = Query::new(SAME).bind(key).bind(source).bind(provider).bind(event.signed_at);
        Ok(!self.fetch(Purpose::Read, limit, query).await?.is_empty())
    }
}

/// Binds the columns that `INSERT` and the dialect's routine both take.
fn with_arrivals<'a>(query: Query<'a>, events: &[&'a NewEvent]) -> Query<'a> {
    let rows = events.iter().map(|event| {
        let reason = event.set_aside.as_ref().map(|(reason, _)| *reason);
        [
            event.provider.into(),
            (*event.source).into(),
            event.key.as_str().into(),
            event.origin.as_str().into(),
            event.labels.event_type.as_deref().into(),
            event.labels.resource.as_deref().into(),
            event.labels.reference.as_deref().into(),
            event.signed_at.into(),
            event.secret_id.into(),
            reason.map_or("new", |reason| reason.state().as_str()).into(),
            reason.map(Reason::as_str).into(),
            event.set_aside.as_ref().map(|(_, detail)| detail.as_str()).into(),
            event.body.as_slice().into(),
        ]
    });
    query.table(rows)
}
