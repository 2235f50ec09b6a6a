//! Telling one cause of failure from another.

use std::sync::LazyLock;

use super::{
    Store,
    driver::Purpose,
    search::{ENTRY, read_entry},
    sql::{Query, read_all, unexpected},
};
use crate::inbox::{Failure, InboxError};

/// An event's reason, and its error without what differs from one event to the next: its own
/// payment and reference, and the digits of any other number or hexadecimal id.
pub(super) static CAUSE: LazyLock<String> = LazyLock::new(|| {
    let own = ["resource", "reference"].map(|label| format!("COALESCE({label}, '')"));
    let digits = "0123456789abcdef".chars().map(|digit| format!("'{digit}'"));
    let without = |text, part| format!("replace({text}, {part}, '')");
    let error = own.into_iter().chain(digits).fold("COALESCE(last_error, '')".into(), without);
    format!("(reason || ' ' || {error})")
});

impl Store {
    pub(in crate::inbox) async fn failures(&self, limit: u32) -> Result<Vec<Failure>, InboxError> {
        let sql = format!(
            "{ENTRY}, events, sources, since FROM (
                SELECT max(id) AS latest, count(*) AS events, count(DISTINCT provider || ' ' || source) AS sources,
                    min(received_at) AS since
                FROM {{webhook_inbox}} WHERE finished_at IS NULL AND state IN ('dead', 'held')
                GROUP BY {} ORDER BY events DESC, latest DESC LIMIT ?) AS causes
            CROSS JOIN {{webhook_inbox}} WHERE id = latest ORDER BY events DESC, latest DESC",
            *CAUSE
        );
        read_all(&self.operate(Purpose::Read, Query::new(sql).bind(limit)).await?, |row| {
            let latest = read_entry(row)?;
            Ok(Failure {
                reason: latest.reason.ok_or_else(|| unexpected("reason"))?,
                count: row.count("events")?.into(),
                sources: row.count("sources")?.into(),
                since: row.time("since")?.ok_or_else(|| unexpected("since"))?,
                latest,
            })
        })
    }
}
