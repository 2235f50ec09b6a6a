//! What is written down about a source.

use super::{Lookups, Store, driver::Purpose, sql::Query};
use crate::inbox::InboxError;

impl Lookups {
    /// A note that `is_lasting` is never purged.
    pub(crate) async fn set_note(
        &self,
        name: &str,
        text: &str,
        is_lasting: bool,
    ) -> Result<(), InboxError> {
        self.put_note(name, text, is_lasting, ", written_at = excluded.written_at").await
    }

    /// Asks for a round as after a gap. Each request has a text of its own.
    pub(crate) async fn note_gap(&self) -> Result<(), InboxError> {
        self.set_note("gap", &fastrand::u64(..).to_string(), true).await
    }

    /// Sets a note that health shows, which keeps the time at which it was first set, or clears it.
    pub(super) async fn set_finding(
        &self,
        name: &str,
        text: Option<&str>,
    ) -> Result<(), InboxError> {
        match text {
            Some(text) => self.put_note(name, text, true, "").await,
            None => self.clear_note(name, None).await,
        }
    }

    pub(in crate::inbox) async fn set_paused(&self, is_paused: bool) -> Result<(), InboxError> {
        self.set_finding("paused", is_paused.then_some("")).await
    }

    /// Clears what a person had to check, and the failures of lookups that are not tried again.
    pub(in crate::inbox) async fn dismiss(&self) -> Result<(), InboxError> {
        const DISMISS: &str = "
            UPDATE {webhook_payments} SET last_error = NULL, failing_since = NULL
            WHERE last_error IS NOT NULL AND source = ? AND provider = ?";
        self.write(self.scoped(Query::new(DISMISS))).await?;
        self.set_finding("person", None).await
    }

    async fn put_note(
        &self,
        name: &str,
        text: &str,
        is_lasting: bool,
        also_update: &str,
    ) -> Result<(), InboxError> {
        const PUT: &str = "
            INSERT INTO {webhook_notes} (name, source, provider, value, is_lasting, written_at) VALUES (?, ?, ?, ?, ?, {now} + ?)
            ON CONFLICT (name, source, provider) DO UPDATE SET value = excluded.value";
        let (name, text) =
            (self.store.storable(name), self.store.driver.spell(text).replace('\0', ""));
        let query = self.scoped(Query::new(PUT).then(also_update).bind(&*name)).bind(&*text);
        self.write(query.bind(i64::from(is_lasting)).bind(self.skew)).await.map(drop)
    }

    pub(super) async fn clear_note(
        &self,
        name: &str,
        if_it_says: Option<&str>,
    ) -> Result<(), InboxError> {
        const CLEAR: &str =
            "DELETE FROM {webhook_notes} WHERE name = ? AND source = ? AND provider = ?";
        self.write(self.scoped(Query::new(CLEAR).bind(name)).and(" AND value = ?", if_it_says))
            .await
            .map(drop)
    }
}

impl Store {
    /// Forgets the passing notes that are `age` old.
    pub(super) async fn purge_notes(&self, age: i64) -> Result<(), InboxError> {
        const FORGET: &str = "
            DELETE FROM {webhook_notes} WHERE {row_id} {any_of}
                SELECT {row_id} FROM {webhook_notes} WHERE is_lasting = 0 AND written_at <= {now} - ? LIMIT 500 {any_end}
            RETURNING name";
        while !self.operate(Purpose::Write, Query::new(FORGET).bind(age)).await?.is_empty() {}
        Ok(())
    }
}
