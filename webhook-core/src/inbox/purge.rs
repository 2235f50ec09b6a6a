//! Forgetting finished events.

use std::{collections::HashSet, time::Duration};

use super::{
    Inbox, InboxError,
    query::{Query, milliseconds},
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const SHORTEST_KEY_RETENTION: Duration = DAY.saturating_mul(30);
/// Few enough that an acknowledgement hardly waits behind them.
const ROWS_AT_A_TIME: i64 = 500;

/// How long [`Inbox::purge`] keeps what a finished event leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// For its body and last error, which hold personal data. The default is 7 days.
    pub bodies: Duration,
    /// For its key and stage, by which duplicates and late events are recognised. The default is
    /// 180 days, to outlast card disputes. Less than 30 days counts as 30.
    pub keys: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { bodies: DAY * 7, keys: DAY * 180 }
    }
}

/// What [`Inbox::purge`] removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Purged {
    /// How many events lost their body and last error.
    pub bodies: u64,
    /// How many events were forgotten altogether.
    pub keys: u64,
}

impl Inbox {
    /// Drops the bodies, and later the keys, of done, superseded and discarded events. It never
    /// touches waiting or dead ones, nor forgets the stage of a resource that has any.
    pub async fn purge(&self, retention: Retention) -> Result<Purged, InboxError> {
        const OPEN_RESOURCES: &str = "SELECT DISTINCT resource FROM webhook_inbox WHERE finished_at IS NULL AND resource IS NOT NULL";
        const FIND: &str = "
            SELECT id, resource, {now} - finished_at AS age FROM webhook_inbox
            WHERE id > ? AND lease_until IS NULL
                AND ((finished_at <= {now} - ? AND body IS NOT NULL) OR finished_at <= {now} - ?)
            ORDER BY id LIMIT ?";
        // Each checks again, since the event may have been replayed meanwhile.
        const STRIP: &str = "
            UPDATE webhook_inbox SET body = NULL, last_error = NULL
            WHERE id IN (?) AND finished_at <= {now} - ? AND body IS NOT NULL RETURNING id";
        const FORGET: &str =
            "DELETE FROM webhook_inbox WHERE id IN (?) AND finished_at <= {now} - ? RETURNING id";

        let body_age = milliseconds(retention.bodies);
        let key_age = milliseconds(retention.keys.max(SHORTEST_KEY_RETENTION)).max(body_age);
        let open = self.read(Query::new(OPEN_RESOURCES)).await?;
        let open =
            open.iter().map(|row| row.text("resource")).collect::<Result<HashSet<_>, _>>()?;
        let (mut purged, mut last_id) = (Purged::default(), 0);
        loop {
            let (mut to_strip, mut to_forget) = (Vec::new(), Vec::new());
            let find =
                Query::new(FIND).bind(last_id).bind(body_age).bind(key_age).bind(ROWS_AT_A_TIME);
            for row in self.read(find).await? {
                last_id = row.int("id")?;
                let is_needed =
                    row.optional_text("resource")?.is_some_and(|resource| open.contains(resource));
                if row.int("age")? >= key_age && !is_needed {
                    &mut to_forget
                } else {
                    &mut to_strip
                }
                .push(last_id);
            }
            if to_strip.is_empty() && to_forget.is_empty() {
                return Ok(purged);
            }
            if !to_strip.is_empty() {
                purged.bodies += self.write(Query::new(STRIP).ids(to_strip).bind(body_age)).await?;
            }
            if !to_forget.is_empty() {
                purged.keys += self.write(Query::new(FORGET).ids(to_forget).bind(key_age)).await?;
            }
        }
    }
}
