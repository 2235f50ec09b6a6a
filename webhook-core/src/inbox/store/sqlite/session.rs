//! The inbox's own transactions.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, Connection, Executor, SqliteConnection};

use super::{
    super::{
        driver::{Purpose, Session},
        sql::{Argument, Query, Rows, Value},
    },
    DIALECT, Sqlite,
};
use crate::inbox::InboxError;

/// SQLite backs off to 100 ms between tries for a lock, and would miss the short gaps that another
/// process leaves. So it gives up at once, and we ask again.
pub(super) const POLL_QUICKLY: &str = "PRAGMA busy_timeout = 1";
/// Keys are random, so commits dirty index pages all over. With a log of 64 MiB in place of the
/// default 4, a checkpoint copies each of those pages once for many commits.
pub(super) const CHECKPOINT_RARELY: &str = "PRAGMA wal_autocheckpoint = 16000";

/// A claim dirties several pages for each event. In the default 2 MiB they would crowd out the
/// indexes' inner pages, which every lookup then reads again.
const CACHE_MORE: &str = "PRAGMA cache_size = -16000";

pub(super) struct SqliteSession {
    connection: SqliteConnection,
    driver: Arc<Sqlite>,
    limit: Duration,
    /// The log is kept short until then, since a commit that extends the file syncs slower.
    has_met_load: bool,
}

impl SqliteSession {
    pub(super) async fn new(
        mut connection: SqliteConnection,
        driver: Arc<Sqlite>,
    ) -> Result<Self, InboxError> {
        connection.execute(POLL_QUICKLY).await?;
        Ok(Self { connection, driver, limit: Duration::ZERO, has_met_load: false })
    }
}

#[async_trait]
impl Session for SqliteSession {
    async fn begin(&mut self, purpose: Purpose, limit: Duration) -> Result<(), InboxError> {
        self.limit = limit;
        let begin = if purpose == Purpose::Read { "BEGIN" } else { "BEGIN IMMEDIATE" };
        self.fetch(&Query::new(begin)).await.map(drop)
    }

    async fn fetch(&mut self, query: &Query<'_>) -> Result<Rows, InboxError> {
        const BUSY_BATCH_ROWS: usize = 8;
        let is_large = |argument: &Argument<'_>| matches!(argument, Argument::Table { width, values } if values.len() / width >= BUSY_BATCH_ROWS);
        if !self.has_met_load && query.arguments.iter().any(is_large) {
            self.run_script(CHECKPOINT_RARELY).await?;
            self.run_script(CACHE_MORE).await?;
            self.has_met_load = true;
        }
        fetch_when_free(&mut self.connection, query, self.limit).await
    }

    async fn run_script(&mut self, sql: &str) -> Result<(), InboxError> {
        Ok(self.connection.execute(sqlx::raw_sql(AssertSqlSafe(sql))).await.map(drop)?)
    }

    async fn commit(&mut self) -> Result<(), InboxError> {
        self.fetch(&Query::new("COMMIT")).await?;
        self.driver.file.check()
    }

    async fn roll_back(&mut self) -> Result<(), InboxError> {
        // SQLite refuses a rollback where nothing is open, and a savepoint opens something.
        self.run_script("SAVEPOINT ending; ROLLBACK").await
    }

    async fn fetch_alone(
        &mut self,
        _: Purpose,
        limit: Duration,
        query: &Query<'_>,
    ) -> Result<Rows, InboxError> {
        self.limit = limit;
        let rows = self.fetch(query).await?;
        self.driver.file.check().map(|()| rows)
    }

    async fn close(self: Box<Self>) {
        _ = self.connection.close().await;
    }
}

pub(super) fn is_busy(error: &InboxError) -> bool {
    // With its extended codes: recovery, snapshot and timeout.
    error.has_code(&["5", "261", "517", "773"])
}

/// Runs one statement, asking again for up to `limit` while another connection has the lock.
pub(super) async fn fetch_when_free(
    connection: &mut SqliteConnection,
    query: &Query<'_>,
    limit: Duration,
) -> Result<Rows, InboxError> {
    let started = Instant::now();
    loop {
        match fetch(connection, query).await {
            Err(error) if is_busy(&error) && started.elapsed() < limit => {}
            result => return result,
        }
    }
}

pub(super) async fn fetch(
    connection: &mut SqliteConnection,
    query: &Query<'_>,
) -> Result<Rows, InboxError> {
    let rows = connection.fetch_all(statement(query)).await?;
    Ok(rows.into_iter().map(|row| Box::new(row) as _).collect())
}

fn statement(
    query: &Query<'_>,
) -> sqlx::query::Query<'static, sqlx::Sqlite, sqlx::sqlite::SqliteArguments> {
    let sql = query.render(&DIALECT, |sql, argument| match argument {
        Argument::One(_) => sql.push('?'),
        Argument::Table { width, values } => {
            let row = format!("(?{})", ",?".repeat(width - 1));
            sql.push_str("VALUES ");
            sql.push_str(&vec![&*row; values.len() / width].join(","));
        }
    });
    let values = query.arguments.iter().flat_map(|argument| match argument {
        Argument::One(value) => std::slice::from_ref(value),
        Argument::Table { values, .. } => values,
    });
    values.fold(sqlx::query(AssertSqlSafe(sql)), |statement, value| match *value {
        Value::Int(number) => statement.bind(number),
        Value::Text(text) => statement.bind(text),
        Value::Bytes(bytes) => statement.bind(bytes),
    })
}
