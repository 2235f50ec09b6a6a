//! Counting events by their time of arrival, which has no index: ids rise with it, and serve instead.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{
    Store,
    driver::Purpose,
    sql::{Query, read_all, unexpected},
};
use crate::inbox::{Activity, InboxError, Period};

const MOST_TO_COUNT: i64 = 20_000;

impl Store {
    /// `length` is in milliseconds.
    pub(in crate::inbox) async fn activity(
        &self,
        length: i64,
        periods: i64,
    ) -> Result<Activity, InboxError> {
        let now = self.operate(Purpose::Read, Query::new("SELECT {now} AS time")).await?;
        let now = now.first().ok_or_else(|| unexpected("time"))?.int("time")?;
        let start = (now / length + 1 - periods) * length;
        let edges: Vec<_> = (0..=periods).map(|period| start + period * length).collect();
        let first_ids = self.first_ids(&edges).await?;
        let (Some(&first), Some(&end)) = (first_ids.first(), first_ids.last()) else {
            return Err(unexpected("id").into());
        };

        let is_estimate = end - first > MOST_TO_COUNT;
        let events = match is_estimate {
            true => (0..).zip(first_ids.windows(2).map(|ids| ids[1] - ids[0])).collect(),
            false => self.count_by_period(&format!("id >= {first}"), start, length).await?,
        };
        let stuck = "finished_at IS NULL AND state IN ('dead', 'held')";
        let failures = self.count_by_period(stuck, start, length).await?;
        let period = |index| {
            let count = |counts: &HashMap<i64, i64>| {
                counts.get(&index).map_or(0, |count| count.unsigned_abs())
            };
            let start = Timestamp::from_millisecond(start + index * length).ok()?;
            Some(Period {
                start,
                events: count(&events).max(count(&failures)),
                failures: count(&failures),
            })
        };
        Ok(Activity { periods: (0..periods).filter_map(period).collect(), is_estimate })
    }

    /// For each of `times`, which rise, the id from which events arrived then or later. It bisects.
    async fn first_ids(&self, times: &[i64]) -> Result<Vec<i64>, InboxError> {
        const MIDDLE: &str = "low + (high - low) / 2";
        let is_late = format!(
            "(SELECT received_at FROM {{webhook_inbox}} WHERE id >= {MIDDLE} ORDER BY id LIMIT 1) >= edge"
        );
        let sql = format!(
            "WITH RECURSIVE edges (edge) AS (?), search (edge, low, high) AS (
                SELECT edge, COALESCE((SELECT min(id) FROM {{webhook_inbox}}), 1),
                    COALESCE((SELECT max(id) FROM {{webhook_inbox}}), 0) + 1 FROM edges
                UNION ALL
                SELECT edge, CASE WHEN {is_late} THEN low ELSE {MIDDLE} + 1 END,
                    CASE WHEN {is_late} THEN {MIDDLE} ELSE high END
                FROM search WHERE low < high)
            SELECT low FROM search WHERE low = high ORDER BY edge"
        );
        let query = Query::new(sql).table(times.iter().map(|&time| [time.into()]));
        read_all(&self.operate(Purpose::Read, query).await?, |row| row.int("low"))
    }

    async fn count_by_period(
        &self,
        condition: &str,
        start: i64,
        length: i64,
    ) -> Result<HashMap<i64, i64>, InboxError> {
        let sql = format!(
            "SELECT (received_at - ?) / ? AS period, count(*) AS events FROM {{webhook_inbox}}
            WHERE {condition} AND received_at >= ? GROUP BY 1"
        );
        let rows = self
            .operate(Purpose::Read, Query::new(sql).bind(start).bind(length).bind(start))
            .await?;
        Ok(HashMap::from_iter(read_all(&rows, |row| Ok((row.int("period")?, row.int("events")?)))?))
    }
}
