//! Finding payments by a text, and gathering their rows.

use super::{
    Store,
    driver::Purpose,
    search::{ENTRY, INDEXED_OR_NEW, read_entry},
    sql::{Query, Row, read_all, unexpected},
};
use crate::inbox::{Entry, EntryId, InboxError, Story, WatchInfo};

/// The most rows that one way of searching gives.
const MAX_HITS: u32 = 200;
/// The most events that are told at once. A wrong layout can make all events one payment's.
const MAX_EVENTS: usize = 500;

/// A payment that a search came upon, or an event that names none.
pub(in crate::inbox) struct Hit {
    pub(in crate::inbox) provider: String,
    pub(in crate::inbox) source: String,
    pub(in crate::inbox) resource: Option<String>,
    /// `None` for a watch.
    pub(in crate::inbox) event: Option<EntryId>,
    pub(in crate::inbox) is_mention: bool,
}

/// Which bodies to search.
#[derive(Clone, Copy)]
pub(in crate::inbox) enum Bodies {
    StuckWithoutLabels,
    Unfinished,
    /// From one id to another.
    Between(i64, i64),
}

impl Hit {
    fn read(row: &dyn Row, is_mention: bool) -> sqlx::Result<Self> {
        Ok(Self {
            provider: row.text("provider")?.into(),
            source: row.text("source")?.into(),
            resource: row.string("resource")?,
            event: row.optional_int("id")?.map(EntryId),
            is_mention,
        })
    }

    fn is_of(&self, provider: &str, source: &str, resource: Option<&str>) -> bool {
        resource.is_some()
            && self.resource.as_deref() == resource
            && self.provider == provider
            && self.source == source
    }

    fn covers(&self, event: &Entry) -> bool {
        self.event == Some(event.id)
            || self.is_of(&event.provider, &event.source, event.resource.as_deref())
    }
}

impl Store {
    /// The events and watches that have `text` as their key, payment or reference, newest first.
    pub(in crate::inbox) async fn labelled(&self, text: &str) -> Result<Vec<Hit>, InboxError> {
        const EVENTS: &str = "SELECT provider, source, resource, id FROM {webhook_inbox}";
        const WATCHES: &str =
            "SELECT provider, source, resource, CAST(NULL AS BIGINT) AS id FROM {webhook_payments}";
        let [indexed, new] = INDEXED_OR_NEW;
        let ways = [
            format!("{EVENTS} WHERE event_key = ?"),
            format!("{EVENTS} WHERE {indexed} AND resource = ?"),
            format!("{EVENTS} WHERE {indexed} AND reference = ?"),
            format!("{EVENTS} WHERE {new} AND ? IN (resource, reference)"),
            format!("{WATCHES} WHERE resource = ?"),
            format!("{WATCHES} WHERE reference = ?"),
        ];
        let bounded =
            ways.each_ref().map(|way| format!("SELECT * FROM ({way} LIMIT {MAX_HITS}) AS way"));
        let (query, text) = (Query::new(bounded.join(" UNION ALL ")), self.storable(text));
        let query = ways.iter().fold(query, |query, _| query.bind(&*text));
        let mut hits =
            read_all(&self.operate(Purpose::Read, query).await?, |row| Hit::read(row, false))?;
        hits.sort_by_key(|hit| std::cmp::Reverse(hit.event));
        Ok(hits)
    }

    /// The events whose body `has_text`. The database narrows them down by a part of `text` that
    /// JSON does not escape, and puts first those that have all of it as a value.
    pub(in crate::inbox) async fn mentions(
        &self,
        text: &str,
        bodies: Bodies,
        has_text: fn(&str, &[u8]) -> bool,
    ) -> Result<Vec<Hit>, InboxError> {
        const MENTIONS: &str = "
            SELECT provider, source, resource, id, body FROM {webhook_inbox} WHERE id {any_of}
                SELECT id FROM {webhook_inbox} WHERE ";
        const CLOSEST: &str = "
                AND {place_of} ? {in_body} > 0 ORDER BY {place_of} ? {in_body} > 0 DESC, id DESC LIMIT ? {any_end}
            ORDER BY id + 0 DESC";
        let query = Query::new(MENTIONS);
        let query = match bodies {
            Bodies::StuckWithoutLabels => query.then("finished_at IS NULL AND state IN ('dead', 'held') AND (resource IS NULL OR reference IS NULL)"),
            Bodies::Unfinished => query.then("finished_at IS NULL AND state IN ('dead', 'held', 'new', 'waiting', 'parked', 'running')"),
            Bodies::Between(first, last) => query.then("id BETWEEN ? AND ?").bind(first).bind(last),
        };
        let plain_parts = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_ .".contains(c));
        let plain = plain_parts.max_by_key(|part| part.len()).filter(|part| !part.is_empty());
        let as_value = format!("\"{text}\"");
        let query = query.then(CLOSEST).bind(plain.unwrap_or(text).as_bytes());
        let rows =
            self.operate(Purpose::Read, query.bind(as_value.as_bytes()).bind(MAX_HITS)).await?;
        let hits = read_all(&rows, |row| {
            let is_hit = row.bytes("body")?.is_some_and(|body| has_text(text, body));
            is_hit.then(|| Hit::read(row, true)).transpose()
        })?;
        Ok(hits.into_iter().flatten().collect())
    }

    /// The first and the last id. It is empty if the table is.
    pub(in crate::inbox) async fn id_range(&self) -> Result<(i64, i64), InboxError> {
        const RANGE: &str = "
            SELECT COALESCE((SELECT min(id) FROM {webhook_inbox}), 1) AS low,
                COALESCE((SELECT max(id) FROM {webhook_inbox}), 0) AS high";
        let rows = self.operate(Purpose::Read, Query::new(RANGE)).await?;
        let row = rows.first().ok_or_else(|| unexpected("id"))?;
        Ok((row.int("low")?, row.int("high")?))
    }

    /// One for each of `hits`, with no obstacles yet.
    pub(in crate::inbox) async fn stories(&self, hits: &[Hit]) -> Result<Vec<Story>, InboxError> {
        if hits.is_empty() {
            return Ok(Vec::new());
        }
        let events = self.events_of(hits).await?;
        let is_partial = events.len() >= MAX_EVENTS;
        let watches = self.watches_of(hits).await?;
        let audit = self.audit_of(&Vec::from_iter(events.iter().map(|event| event.id))).await?;
        let story = |hit: &Hit| {
            let events: Vec<_> = events.iter().filter(|event| hit.covers(event)).cloned().collect();
            let watch = watches
                .iter()
                .find(|(of, _)| hit.is_of(&of.provider, &of.source, of.resource.as_deref()));
            let watch = watch.map(|(_, watch)| watch.clone());
            let references = watch
                .iter()
                .map(|watch| &watch.reference)
                .chain(events.iter().map(|event| &event.reference));
            let reference = references.flatten().next().cloned();
            let audit =
                audit.iter().filter(|done| events.iter().any(|event| Some(event.id) == done.event));
            Story {
                provider: hit.provider.clone(),
                source: hit.source.clone(),
                resource: hit.resource.clone(),
                reference,
                is_mention: hit.is_mention,
                is_partial,
                watch,
                audit: audit.cloned().collect(),
                events,
                obstacles: Vec::new(),
            }
        };
        Ok(hits.iter().map(story).collect())
    }

    /// It may give those of other sources too.
    async fn events_of(&self, hits: &[Hit]) -> Result<Vec<Entry>, InboxError> {
        let [indexed, new] = INDEXED_OR_NEW.map(|part| {
            format!(
                "SELECT * FROM ({ENTRY} FROM {{webhook_inbox}}
                WHERE {part} AND resource IS NOT NULL AND resource {{any_of}} ? {{any_end}} LIMIT {MAX_EVENTS}) AS part"
            )
        });
        let sql = format!(
            "{indexed} UNION ALL {new} UNION ALL {ENTRY} FROM {{webhook_inbox}} WHERE id {{any_of}} ? {{any_end}}"
        );
        let resources = || hits.iter().map(|hit| [hit.resource.as_deref().into()]);
        let ids = hits.iter().map(|hit| [hit.event.map(|id| id.0).into()]);
        let query = Query::new(sql).table(resources()).table(resources()).table(ids);
        let mut events = read_all(&self.operate(Purpose::Read, query).await?, read_entry)?;
        events.sort_by_key(|event| event.id);
        events.dedup_by_key(|event| event.id);
        Ok(events)
    }

    async fn watches_of(&self, hits: &[Hit]) -> Result<Vec<(Hit, WatchInfo)>, InboxError> {
        const WATCHES: &str = "
            SELECT provider, source, resource, CAST(NULL AS BIGINT) AS id, reference, amount, watched_at, look_at, looks, last_error
            FROM {webhook_payments} WHERE resource {any_of} ? {any_end}";
        let query =
            Query::new(WATCHES).table(hits.iter().map(|hit| [hit.resource.as_deref().into()]));
        read_all(&self.operate(Purpose::Read, query).await?, |row| {
            let amount = row.optional_text("amount")?.map(str::parse).transpose();
            let watch = WatchInfo {
                watched_at: row.time("watched_at")?,
                reference: row.string("reference")?,
                amount_due: amount.map_err(|_| unexpected("amount"))?,
                lookups: row.count("looks")?,
                next_lookup_at: row.time("look_at")?,
                last_error: row.string("last_error")?,
            };
            Ok((Hit::read(row, false)?, watch))
        })
    }
}
