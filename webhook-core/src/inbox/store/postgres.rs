use std::{any::Any, fmt::Write, time::Duration};

use async_trait::async_trait;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use super::{Dialect, HandlerTransaction, Session, Store};
use crate::inbox::query::{Argument, Query, Rows, Value};

pub(in crate::inbox) static DIALECT: Dialect = Dialect {
    name: "PostgreSQL",
    migrations: &[concat!(include_str!("postgres_v1.sql"), include_str!("indexes_v1.sql"))],
    find_version_table: "SELECT 1 FROM pg_class WHERE relname = 'webhook_inbox_version' AND pg_table_is_visible(oid)",
    // A frozen process must not keep the lock. And a plan is cached while the table is small, or
    // while its statistics miss a backlog, so the planner is left no choice but the indexes.
    begin_exclusive: "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'; \
        SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; \
        SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off; \
        SET LOCAL plan_cache_mode = force_generic_plan; \
        SELECT pg_advisory_xact_lock(hashtext('webhook_inbox'), hashtext(current_schema()))",
    has_one_writer: false,
    // Bad data, a constraint, a rolled-back transaction, a limit, and an error raised by a trigger.
    is_row_fault: |code| ["22", "23", "40", "54", "P0"].iter().any(|class| code.starts_with(class)),
    now: "(date_part('epoch', statement_timestamp()) * 1000)::bigint",
    next_id: "nextval('webhook_inbox_id_seq')",
    in_lock_order: "ORDER BY event_key, source, provider, id",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    expect_commit: ", set_config('idle_in_transaction_session_timeout', '5s', true)",
};

/// A little more than a worker's default concurrency, so that a handler in a transaction can
/// still get a second connection.
const POOL_SIZE: u32 = 20;

pub(in crate::inbox) struct Postgres {
    pool: PgPool,
    options: PgConnectOptions,
    /// As the pool's connections have them, perhaps from its `after_connect`.
    search_path: String,
    role: String,
}

impl Postgres {
    pub(in crate::inbox) async fn open(url: &str) -> sqlx::Result<Self> {
        let options: PgConnectOptions = url.parse()?;
        // The pool would retry for 30 s, and then report a timeout in place of the cause.
        options.connect().await?.close().await?;
        // A connection that was just in use needs no round trip to show that it is alive.
        let pool = PgPoolOptions::new()
            .max_connections(POOL_SIZE)
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                Box::pin(async move {
                    if about.idle_for > Duration::from_millis(100) {
                        connection.ping().await?;
                    }
                    Ok(true)
                })
            });
        Self::from_pool(pool.connect_lazy_with(options)).await
    }

    pub(in crate::inbox) async fn from_pool(pool: PgPool) -> sqlx::Result<Self> {
        let settings =
            sqlx::query_as("SELECT current_setting('search_path'), current_setting('role')");
        let (search_path, role) = settings.fetch_one(&pool).await?;
        let options = PgConnectOptions::clone(&pool.connect_options())
            .statement_cache_capacity(100)
            .disable_statement_logging();
        Ok(Self { pool, options, search_path, role })
    }
}

#[async_trait]
impl Store for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn pool(&self) -> &dyn Any {
        &self.pool
    }

    async fn connect(&self) -> sqlx::Result<Box<dyn Session>> {
        let mut connection = self.options.connect().await?;
        // Every other value of `synchronous_commit` is durable, and may be stronger than `on`.
        let settings = "SELECT set_config('search_path', $1, false), set_config('role', $2, false), \
            set_config('default_transaction_isolation', 'read committed', false), \
            set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)";
        sqlx::query(settings)
            .bind(&self.search_path)
            .bind(&self.role)
            .execute(&mut connection)
            .await?;
        Ok(Box::new(connection))
    }

    async fn begin_for_handler(
        &self,
        timeout: Duration,
    ) -> sqlx::Result<Box<dyn HandlerTransaction>> {
        // Cancelling a handler does not stop its statement, and a frozen process keeps its locks.
        // So the server gets the same limit, unless the application has set its own.
        let begin = format!(
            "BEGIN; SELECT set_config(name, '{}', true)
            FROM (VALUES ('statement_timeout'), ('idle_in_transaction_session_timeout')) AS limits (name)
            WHERE current_setting(name) = '0'",
            timeout.as_millis().clamp(1, i32::MAX as u128)
        );
        Ok(Box::new(self.pool.begin_with(AssertSqlSafe(begin)).await?))
    }
}

#[async_trait]
impl HandlerTransaction for sqlx::Transaction<'static, sqlx::Postgres> {
    fn session(&mut self) -> &mut dyn Session {
        &mut **self
    }

    async fn commit(self: Box<Self>) -> sqlx::Result<()> {
        (*self).commit().await
    }

    async fn roll_back(self: Box<Self>) -> sqlx::Result<()> {
        self.rollback().await
    }
}

#[async_trait]
impl Session for PgConnection {
    async fn fetch(&mut self, query: &Query<'_>) -> sqlx::Result<Rows> {
        let mut numbers = 1_usize..;
        let sql = query.render(&DIALECT, |sql, argument| {
            let mut parameters = |count| {
                numbers.by_ref().take(count).map(|n| format!("${n}")).collect::<Vec<_>>().join(",")
            };
            let written = match argument {
                Argument::One(_) => write!(sql, "{}", parameters(1)),
                Argument::Table { width, .. } => {
                    write!(sql, "SELECT * FROM unnest({})", parameters(*width))
                }
            };
            written.expect("a String takes any text");
        });
        let mut statement = sqlx::query(AssertSqlSafe(sql));
        for argument in &query.arguments {
            match *argument {
                Argument::One(Value::Int(number)) => statement = statement.bind(number),
                Argument::One(Value::Text(text)) => statement = statement.bind(text),
                Argument::One(Value::Bytes(bytes)) => statement = statement.bind(bytes),
                // A table goes as one array for each column, so one statement serves any batch.
                Argument::Table { width, ref values } => {
                    for (index, first) in values[..width].iter().enumerate() {
                        let column = values[index..].iter().step_by(width).copied();
                        statement = match first {
                            Value::Int(_) => {
                                statement.bind(column.map(Value::int).collect::<Vec<_>>())
                            }
                            Value::Text(_) => {
                                statement.bind(column.map(Value::text).collect::<Vec<_>>())
                            }
                            Value::Bytes(_) => {
                                statement.bind(column.map(Value::bytes).collect::<Vec<_>>())
                            }
                        };
                    }
                }
            }
        }
        Ok(statement.fetch_all(self).await?.into_iter().map(|row| Box::new(row) as _).collect())
    }

    async fn run_script(&mut self, sql: &str) -> sqlx::Result<()> {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(self).await.map(drop)
    }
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
