//! The layouts that the application has set, and labelling stored events by a new one.

use std::sync::{Arc, PoisonError};

use super::{
    BATCH_ROWS, Labels, Store,
    driver::Purpose,
    sql::{Query, Row, named, read_all, unexpected},
    transaction::PROMPT,
};
use crate::{
    inbox::{InboxError, Origin},
    json::Paths,
};

/// A provider's layout, as it is stored.
pub(in crate::inbox) struct StoredLayout {
    pub(in crate::inbox) provider: String,
    pub(in crate::inbox) paths: Arc<Paths>,
    /// While the layout is new, the last event that has been labelled by it.
    pub(in crate::inbox) relabelled_to: Option<i64>,
}

impl Store {
    /// The layout that arrivals are labelled by. It may be stale: a worker labels them again.
    pub(in crate::inbox) fn known_layout(&self, provider: &str) -> Option<Arc<Paths>> {
        self.known_layouts.read().unwrap_or_else(PoisonError::into_inner).get(provider).cloned()
    }

    pub(in crate::inbox) async fn read_layouts(&self) -> Result<Vec<StoredLayout>, InboxError> {
        let query = Query::new("SELECT provider, paths, relabelled_to FROM {webhook_layouts}");
        let layouts = read_all(&self.fetch(Purpose::Read, PROMPT, query).await?, |row| {
            Ok(StoredLayout {
                provider: row.text("provider")?.into(),
                paths: read_paths(row)?.ok_or_else(|| unexpected("paths"))?.into(),
                relabelled_to: row.optional_int("relabelled_to")?,
            })
        })?;
        *self.known_layouts.write().unwrap_or_else(PoisonError::into_inner) =
            layouts.iter().map(|it| (it.provider.clone(), Arc::clone(&it.paths))).collect();
        Ok(layouts)
    }

    /// Whether a payment was fulfilled, watched or reported by an id that was read from an event.
    /// It may read the whole table.
    pub(in crate::inbox) async fn has_ids_in_use(
        &self,
        provider: &str,
    ) -> Result<bool, InboxError> {
        const IN_USE: &str = "
            SELECT 1 FROM {webhook_inbox} AS e WHERE provider = ? AND origin <> 'reported' AND (change = 'paid'
                OR resource IN (SELECT resource FROM {webhook_inbox} WHERE provider = ? AND origin = 'reported')
                OR (SELECT watched_at FROM {webhook_payments} AS p
                    WHERE p.resource = e.resource AND p.source = e.source AND p.provider = e.provider) IS NOT NULL)
            LIMIT 1";
        let query = Query::new(IN_USE).bind(provider).bind(provider);
        Ok(!self.operate(Purpose::Read, query).await?.is_empty())
    }

    /// If it is new, none of the provider's events runs until all have been labelled by it.
    pub(in crate::inbox) async fn set_layout(
        &self,
        provider: &str,
        paths: &Paths,
    ) -> Result<(), InboxError> {
        const SET: &str = "
            INSERT INTO {webhook_layouts} (provider, paths, relabelled_to) VALUES (?, ?, 0)
            ON CONFLICT (provider) DO UPDATE SET paths = excluded.paths, relabelled_to = 0
            WHERE webhook_layouts.paths <> excluded.paths";
        self.operate(Purpose::Write, Query::new(SET).bind(provider).bind(&*stored(paths)?)).await?;
        self.read_layouts().await.map(drop)
    }

    /// Gives the next events the labels that `label` reads from their bodies. False if there is
    /// nothing to do now: an event that runs under the old layout has yet to end, or all is done.
    pub(in crate::inbox) async fn relabel(
        &self,
        layout: &StoredLayout,
        label: impl Fn(Origin, &[u8]) -> Option<Labels>,
    ) -> Result<bool, InboxError> {
        const RUNNING: &str = "
            SELECT 1 FROM {webhook_inbox} WHERE finished_at IS NULL AND state = 'running' AND provider = ? LIMIT 1";
        const NEXT: &str = "
            SELECT id, origin, event_type, resource, reference, CASE WHEN provider = ? THEN body END AS body
            FROM {webhook_inbox} WHERE id > ? ORDER BY id LIMIT ?";
        const ADVANCE: &str = "
            UPDATE {webhook_layouts} SET relabelled_to = ?
            WHERE provider = ? AND paths = ? AND relabelled_to = ? RETURNING provider";
        const RELABEL: &str = "
            WITH labelled (of_id, new_resource, new_reference) AS (?)
            UPDATE {webhook_inbox} SET resource = new_resource, reference = new_reference
            FROM labelled WHERE id = of_id AND state <> 'running'";
        // An event may have been held for want of a watch that it has under its new id.
        const GREET: &str = "
            UPDATE {webhook_payments} SET is_newly_watched = 1
            WHERE resource IN (?) AND provider = ? AND watched_at IS NOT NULL";

        let (Some(after), provider) = (layout.relabelled_to, &*layout.provider) else {
            return Ok(false);
        };
        let running = Query::new(RUNNING).bind(provider);
        if !self.fetch(Purpose::Read, PROMPT, running).await?.is_empty() {
            return Ok(false);
        }
        let next = Query::new(NEXT).bind(provider).bind(after).bind(BATCH_ROWS as i64);
        let rows = self.fetch(Purpose::Read, PROMPT, next).await?;
        let changed = read_all(&rows, |row| {
            let (id, old) = (row.int("id")?, Labels::read(row)?);
            let body = named(row, "origin", Origin::named)?.zip(row.bytes("body")?);
            let new = body.and_then(|(origin, body)| label(origin, body));
            let new =
                new.map(|new| Labels { resource: new.resource.or(old.resource.clone()), ..new });
            Ok(new.filter(|new| *new != old).map(|new| (id, new)))
        })?;
        let last = rows.get(BATCH_ROWS - 1).map(|row| row.int("id")).transpose()?;

        let (paths, mut transaction) =
            (stored(&layout.paths)?, self.begin(Purpose::Write, PROMPT).await?);
        let advance = Query::new(ADVANCE).bind(last).bind(provider).bind(&*paths).bind(after);
        // Another worker may have done these, or the layout may have changed again.
        let is_ours = !transaction.fetch(advance).await?.is_empty();
        if is_ours && changed.iter().any(Option::is_some) {
            let rows = changed.iter().flatten().map(|(id, new)| {
                [(*id).into(), new.resource.as_deref().into(), new.reference.as_deref().into()]
            });
            transaction.fetch(Query::new(RELABEL).table(rows)).await?;
            let ids = changed.iter().flatten().filter_map(|(_, new)| new.resource.as_deref());
            transaction
                .fetch(Query::new(GREET).table(ids.map(|id| [id.into()])).bind(provider))
                .await?;
        }
        transaction.commit().await.map(|()| true)
    }
}

fn stored(paths: &Paths) -> sqlx::Result<String> {
    serde_json::to_string(paths).map_err(|error| sqlx::Error::Encode(error.into()))
}

pub(super) fn read_paths(row: &dyn Row) -> sqlx::Result<Option<Paths>> {
    let paths = row.optional_text("paths")?.map(serde_json::from_str).transpose();
    paths.map_err(|_| unexpected("paths"))
}
