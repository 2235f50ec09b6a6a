//! What one round of catching up writes down for the next.

use std::time::Duration;

use super::{
    Lookups,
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
}
