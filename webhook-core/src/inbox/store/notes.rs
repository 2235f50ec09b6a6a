//! What is written down about a source.

use std::time::Duration;

use super::{
    Lookups, Store,
    driver::Purpose,
    sql::{Query, milliseconds, read_all},
};
use crate::inbox::InboxError;

/// Something that catching up wrote down.
#[derive(Debug)]
#[non_exhaustive]
pub struct Note {
    /// What it says.
    pub text: String,
    /// How long ago it was written.
    pub age: Duration,
}

impl Lookups {
    pub(crate) async fn note(&self, name: &str) -> Result<Option<Note>, InboxError> {
        const NOTE: &str = "
            SELECT value, {now} - written_at AS age FROM {webhook_notes} WHERE name = ? AND source = ? AND provider = ?";
        let name = self.store.storable(name);
        let rows = self.read(self.scoped(Query::new(NOTE).bind(&*name))).await?;
        Ok(read_all(&rows, |row| {
            Ok(Note { text: row.text("value")?.into(), age: self.age(row.int("age")?) })
        })?
        .pop())
    }

    /// A note that `is_lasting` is never purged.
    pub(crate) async fn set_note(
        &self,
        name: &str,
        text: &str,
        is_lasting: bool,
    ) -> Result<(), InboxError> {
        self.put_note(name, text, is_lasting, ", written_at = excluded.written_at").await
    }

    /// Sets a note that health shows, which keeps the time at which it was first set, or clears it.
    async fn set_finding(&self, name: &str, text: Option<&str>) -> Result<(), InboxError> {
        match text {
            Some(text) => self.put_note(name, text, true, "").await,
            None => self.clear_note(name, None).await,
        }
    }

    pub(in crate::inbox) async fn set_paused(&self, is_paused: bool) -> Result<(), InboxError> {
        self.set_finding("paused", is_paused.then_some("")).await
    }

    /// Says why the source's last survey failed, or that it did not.
    pub(crate) async fn set_failure(&self, why: Option<&str>) -> Result<(), InboxError> {
        self.set_finding("failing", why).await
    }

    /// Adds to what a person has to check. The oldest gives way when there is too much.
    pub(crate) async fn tell_a_person(&self, what: &str) -> Result<(), InboxError> {
        const MAX_ITEMS: usize = 50;
        let told = self.note("person").await?.map(|note| note.text).unwrap_or_default();
        let earlier = told.split(" | ").filter(|item| !item.is_empty() && *item != what);
        let items: Vec<_> = [what].into_iter().chain(earlier).take(MAX_ITEMS).collect();
        self.set_finding("person", Some(&items.join(" | "))).await
    }

    /// Clears what a person had to check, and the failures of lookups that are not tried again.
    pub(in crate::inbox) async fn dismiss(&self) -> Result<(), InboxError> {
        const DISMISS: &str = "
            UPDATE {webhook_payments} SET last_error = NULL, failing_since = NULL
            WHERE last_error IS NOT NULL AND source = ? AND provider = ?";
        self.write(self.scoped(Query::new(DISMISS))).await?;
        self.set_finding("person", None).await
    }

    /// Asks for a round as after a gap. Each request has a text of its own.
    pub(crate) async fn note_gap(&self) -> Result<(), InboxError> {
        self.set_note("gap", &fastrand::u64(..).to_string(), true).await
    }

    pub(crate) async fn gap(&self) -> Result<Option<Note>, InboxError> {
        self.note("gap").await
    }

    /// A request that was made after `gap` stays.
    pub(crate) async fn close_gap(&self, gap: Option<Note>) -> Result<(), InboxError> {
        self.clear_note("gap", Some(&gap.map(|gap| gap.text).unwrap_or_default())).await
    }

    /// Has every instance leave the provider alone for `wait`.
    pub(crate) async fn set_wait(&self, wait: Duration) -> Result<(), InboxError> {
        self.set_note("wait", &milliseconds(wait).to_string(), false).await
    }

    pub(crate) async fn wait_left(&self) -> Result<Option<Duration>, InboxError> {
        let left =
            |note: Note| Duration::from_millis(note.text.parse().ok()?).checked_sub(note.age);
        Ok(self.note("wait").await?.and_then(left))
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

    async fn clear_note(&self, name: &str, if_it_says: Option<&str>) -> Result<(), InboxError> {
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
            DELETE FROM {webhook_notes} WHERE (name, source, provider) IN (
                SELECT name, source, provider FROM {webhook_notes} WHERE is_lasting = 0 AND written_at <= {now} - ? LIMIT 500)
            RETURNING name";
        while !self.operate(Purpose::Write, Query::new(FORGET).bind(age)).await?.is_empty() {}
        Ok(())
    }
}
