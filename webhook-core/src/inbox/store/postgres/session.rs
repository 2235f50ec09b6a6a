//! The inbox's own transactions. Every wait is bounded on the server, and a little later here.

use std::{fmt::Write, sync::Arc, time::Duration};

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, Executor, PgConnection, postgres::PgArguments};

use super::{
    super::{
        driver::{Dialect, Purpose, Session},
        sql::{Argument, Query, Rows, Value},
    },
    Postgres,
    connect::{close, within},
};
use crate::inbox::{InboxError, store::BRIEF};

/// A plan is cached while the table is small, or while its statistics miss a backlog, so the
/// planner is left no choice but the indexes. JIT would be set off by the cost of what is disabled.
const PLANNER: &str = "
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_hashjoin = off;
    SET LOCAL enable_mergejoin = off; SET LOCAL enable_material = off; SET LOCAL jit = off;
    SET LOCAL plan_cache_mode = force_generic_plan;";
/// Every other value is durable, and may be stronger than `on`.
const DURABLE: &str = "
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';";
/// `BEGIN` waits for nothing on the server, so a longer silence means a dead connection.
const BEGINNING: Duration = Duration::from_secs(3);

pub(super) struct PgSession {
    connection: PgConnection,
    driver: Arc<Postgres>,
    limit: Duration,
}

impl PgSession {
    pub(super) fn new(connection: PgConnection, driver: &Arc<Postgres>) -> Self {
        Self { connection, driver: Arc::clone(driver), limit: BEGINNING }
    }

    fn begin_script(&self, purpose: Purpose, limit: Duration) -> String {
        let limit = limit.as_millis();
        // How long to wait for a lock, and how long a frozen process may keep its own.
        let (lock_wait, idle) = match purpose {
            Purpose::Acknowledge => (50, (2 * limit).max(1000)),
            Purpose::Write => (limit / 4, 2000),
            Purpose::Read | Purpose::Migrate => (0, 10_000),
        };
        let mut script = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {limit};
            SET LOCAL lock_timeout = {lock_wait}; SET LOCAL idle_in_transaction_session_timeout = {idle};"
        );
        match purpose {
            Purpose::Read => script += PLANNER,
            Purpose::Write | Purpose::Acknowledge => script.extend([PLANNER, DURABLE]),
            Purpose::Migrate => {
                let server = &self.driver.server;
                let (schema, literal) = (&server.schema, &server.schema_literal);
                _ = write!(
                    script,
                    "SELECT pg_advisory_xact_lock(hashtext('webhook_inbox'), hashtext({literal}));"
                );
                if !server.has_schema {
                    _ = write!(script, "CREATE SCHEMA IF NOT EXISTS {schema};");
                }
                // Everything queues behind a statement that waits for the whole table.
                _ = write!(
                    script,
                    "SET LOCAL search_path = {schema}; SET LOCAL lock_timeout = '1s';"
                );
            }
        }
        script
    }
}

impl Postgres {
    /// Waits a little longer than the server would have, had it been there.
    pub(super) async fn answer<T>(
        &self,
        server_limit: Duration,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, InboxError> {
        let answer =
            within(server_limit + server_limit / 4 + Duration::from_millis(100), work).await;
        let answer = answer.inspect_err(|_| {
            self.idle_handlers.distrust();
            self.silences.send_replace(());
        });
        Ok(answer??)
    }
}

#[async_trait]
impl Session for PgSession {
    async fn begin(&mut self, purpose: Purpose, limit: Duration) -> Result<(), InboxError> {
        self.limit = if purpose == Purpose::Migrate { limit } else { limit.min(BEGINNING) };
        self.run_script(&self.begin_script(purpose, limit)).await?;
        self.limit = limit;
        Ok(())
    }

    async fn fetch(&mut self, query: &Query<'_>) -> Result<Rows, InboxError> {
        let statement = statement(query, &self.driver.dialect);
        let rows = self.driver.answer(self.limit, self.connection.fetch_all(statement)).await?;
        Ok(rows.into_iter().map(|row| Box::new(row) as _).collect())
    }

    async fn run_script(&mut self, sql: &str) -> Result<(), InboxError> {
        let script = self.connection.execute(sqlx::raw_sql(AssertSqlSafe(sql)));
        self.driver.answer(self.limit, script).await.map(drop)
    }

    async fn commit(&mut self) -> Result<(), InboxError> {
        self.run_script("COMMIT").await
    }

    async fn roll_back(&mut self) -> Result<(), InboxError> {
        self.run_script("ROLLBACK").await
    }

    async fn fetch_alone(
        &mut self,
        purpose: Purpose,
        limit: Duration,
        query: &Query<'_>,
    ) -> Result<Rows, InboxError> {
        if query.is_call && limit == BRIEF && self.driver.server.takes_lone_calls {
            self.limit = limit;
            return self.fetch(query).await;
        }
        self.begin(purpose, limit).await?;
        let rows = self.fetch(query).await?;
        self.commit().await.map(|()| rows)
    }

    async fn close(self: Box<Self>) {
        close(self.connection).await;
    }
}

/// A table goes as one array for each column, so one prepared statement serves any batch.
pub(super) fn statement(
    query: &Query<'_>,
    dialect: &Dialect,
) -> sqlx::query::Query<'static, sqlx::Postgres, PgArguments> {
    let mut numbers = 1_usize..;
    let sql = query.render(dialect, |sql, argument| {
        let mut parameters = |count| {
            numbers.by_ref().take(count).map(|n| format!("${n}")).collect::<Vec<_>>().join(",")
        };
        _ = match argument {
            Argument::One(_) => write!(sql, "{}", parameters(1)),
            Argument::Table { width, .. } if query.is_call => write!(sql, "{}", parameters(*width)),
            Argument::Table { width, .. } => {
                write!(sql, "SELECT * FROM unnest({})", parameters(*width))
            }
        };
    });
    let mut statement = sqlx::query(AssertSqlSafe(sql));
    for argument in &query.arguments {
        match *argument {
            Argument::One(Value::Int(number)) => statement = statement.bind(number),
            Argument::One(Value::Text(text)) => statement = statement.bind(text),
            Argument::One(Value::Bytes(bytes)) => statement = statement.bind(bytes),
            Argument::Table { width, ref values } => {
                for (index, first) in values[..width].iter().enumerate() {
                    let column = values[index..].iter().step_by(width).copied();
                    statement = match first {
                        Value::Int(_) => statement.bind(Vec::from_iter(column.map(Value::int))),
                        Value::Text(_) => statement.bind(Vec::from_iter(column.map(Value::text))),
                        Value::Bytes(_) => statement.bind(Vec::from_iter(column.map(Value::bytes))),
                    };
                }
            }
        }
    }
    statement
}

impl<'a> Value<'a> {
    fn int(self) -> Option<i64> {
        if let Self::Int(number) = self { number } else { None }
    }

    fn text(self) -> Option<&'a str> {
        if let Self::Text(text) = self { text } else { None }
    }

    fn bytes(self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}
