use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, SqliteConnection, SqlitePool,
    sqlite::{
        SqliteConnectOptions, SqliteJournalMode, SqliteLockingMode, SqlitePoolOptions,
        SqliteSynchronous,
    },
};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Dialect, HandlerTransaction, Session, Store, Turn};
use crate::inbox::{
    InboxError,
    query::{Argument, Query, Rows, Value},
};

pub(in crate::inbox) static DIALECT: Dialect = Dialect {
    name: "SQLite",
    migrations: &[concat!(include_str!("sqlite_v1.sql"), include_str!("indexes_v1.sql"))],
    find_version_table: "SELECT 1 FROM sqlite_schema WHERE name = 'webhook_inbox_version'",
    begin_exclusive: "BEGIN IMMEDIATE",
    has_one_writer: true,
    // SQLITE_ERROR, SQLITE_TOOBIG and SQLITE_CONSTRAINT, with their extended codes.
    is_row_fault: |code| code.parse().is_ok_and(|code: u32| matches!(code & 0xFF, 1 | 18 | 19)),
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    next_id: "NULL",
    in_lock_order: "",
    skip_locked: "",
    expect_commit: "",
};

/// Keys are random, so commits dirty index pages all over. With a log of 64 MiB in place of the
/// default 4, a checkpoint copies each of those pages once for many commits.
const CHECKPOINT_RARELY: &str = "PRAGMA wal_autocheckpoint = 16000";
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(in crate::inbox) struct Sqlite {
    pool: SqlitePool,
    durable: SqliteConnectOptions,
    /// Writers queue here in order, where SQLite's own lock would have them sleep and poll.
    writer: Arc<Mutex<()>>,
    /// Handlers queue here first, so that at most one of them is ever ahead of an acknowledgement.
    handlers: Arc<Mutex<Option<HandlerConnection>>>,
    directory: Option<tempfile::TempDir>,
}

impl Sqlite {
    pub(in crate::inbox) async fn open(url: &str) -> Result<Self, InboxError> {
        Self::open_with(url.parse()?).await
    }

    pub(in crate::inbox) async fn temporary() -> Result<Self, InboxError> {
        let directory = tempfile::tempdir().map_err(sqlx::Error::Io)?;
        let mut store = Self::open_with(
            SqliteConnectOptions::new().filename(directory.path().join("inbox.db")),
        )
        .await?;
        store.directory = Some(directory);
        Ok(store)
    }

    async fn open_with(options: SqliteConnectOptions) -> Result<Self, InboxError> {
        let pool = SqlitePoolOptions::new().test_before_acquire(false);
        Self::from_pool(pool.connect_lazy_with(options.create_if_missing(true))).await
    }

    pub(in crate::inbox) async fn from_pool(pool: SqlitePool) -> Result<Self, InboxError> {
        let options = SqliteConnectOptions::clone(&pool.connect_options())
            .busy_timeout(BUSY_TIMEOUT)
            .locking_mode(SqliteLockingMode::Normal)
            .disable_statement_logging();
        let file = ask(&options, "SELECT file FROM pragma_database_list WHERE name = 'main'").await;
        let cannot_open = |cause| InboxError::CannotOpen {
            path: options.get_filename().into(),
            cause: Arc::new(cause),
        };
        if file.map_err(cannot_open)?.is_empty() {
            return Err(InboxError::NotDurable);
        }
        let durable = if switch_to_wal(&options).await? {
            options.synchronous(SqliteSynchronous::Full)
        } else {
            // With a rollback journal, only EXTRA syncs the journal's removal.
            options.journal_mode(SqliteJournalMode::Delete).synchronous(SqliteSynchronous::Extra)
        };
        // A batch has one statement for each number of rows.
        let durable = durable.statement_cache_capacity(512).pragma("temp_store", "MEMORY");
        Ok(Self {
            pool,
            durable,
            writer: Arc::default(),
            handlers: Arc::default(),
            directory: None,
        })
    }
}

async fn ask(options: &SqliteConnectOptions, sql: &'static str) -> sqlx::Result<String> {
    let mut connection = options.connect().await?;
    let answer = sqlx::query_scalar(sql).fetch_one(&mut connection).await;
    connection.close().await?;
    answer
}

/// False if `options` name another journal, which each new connection of the pool would insist on.
async fn switch_to_wal(options: &SqliteConnectOptions) -> sqlx::Result<bool> {
    let started = tokio::time::Instant::now();
    // The switch does not wait for locks, and another process may be making it too.
    while let Err(error) = ask(options, "PRAGMA journal_mode = WAL").await {
        let is_busy = error
            .as_database_error()
            .and_then(|error| error.code())
            .is_some_and(|code| code == "5");
        if !is_busy || started.elapsed() > BUSY_TIMEOUT {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(ask(options, "PRAGMA journal_mode").await? == "wal")
}

#[async_trait]
impl Store for Sqlite {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn pool(&self) -> &dyn Any {
        &self.pool
    }

    async fn connect(&self) -> sqlx::Result<Box<dyn Session>> {
        // If the file has been removed, an empty one must not quietly take its place.
        let sqlite = self.durable.clone().create_if_missing(false).connect().await?;
        Ok(Box::new(OwnConnection { sqlite, has_met_load: false }))
    }

    async fn begin_for_handler(&self, _: Duration) -> sqlx::Result<Box<dyn HandlerTransaction>> {
        let mut place = Arc::clone(&self.handlers).lock_owned().await;
        let mut connection = match place.take() {
            Some(idle) => idle,
            None => HandlerConnection::take_from(&self.pool).await?,
        };
        // This takes no lock yet, so it need not wait for its turn.
        connection.sqlite.run_script("BEGIN").await?;
        Ok(Box::new(SqliteTransaction { connection, _turn: self.turn_to_write().await, place }))
    }

    async fn turn_to_write(&self) -> Turn {
        Some(Arc::clone(&self.writer).lock_owned().await)
    }
}

/// Keeps the log short until it meets load, since a commit that extends the file syncs slower.
struct OwnConnection {
    sqlite: SqliteConnection,
    has_met_load: bool,
}

#[async_trait]
impl Session for OwnConnection {
    async fn fetch(&mut self, query: &Query<'_>) -> sqlx::Result<Rows> {
        const BUSY_BATCH_ROWS: usize = 8;
        let is_busy = |argument: &Argument<'_>| matches!(argument, Argument::Table { width, values } if values.len() / width >= BUSY_BATCH_ROWS);
        if !self.has_met_load && query.arguments.iter().any(is_busy) {
            self.sqlite.run_script(CHECKPOINT_RARELY).await?;
            self.has_met_load = true;
        }
        self.sqlite.fetch(query).await
    }

    async fn run_script(&mut self, sql: &str) -> sqlx::Result<()> {
        self.sqlite.run_script(sql).await
    }
}

/// Only one handler can write at a time, so they all share one connection and keep it warm.
struct HandlerConnection {
    sqlite: SqliteConnection,
    is_abandoned: Arc<AtomicBool>,
    may_commit: Arc<AtomicBool>,
}

impl HandlerConnection {
    /// From the pool, so that it has whatever the application sets up in `after_connect`.
    async fn take_from(pool: &SqlitePool) -> sqlx::Result<Self> {
        const INSTRUCTIONS_BETWEEN_CHECKS: i32 = 10_000;
        let mut sqlite = pool.acquire().await?.detach();
        sqlite.run_script(CHECKPOINT_RARELY).await?;
        let [is_abandoned, may_commit] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let (stops, commits) = (Arc::clone(&is_abandoned), Arc::clone(&may_commit));
        let mut handle = sqlite.lock_handle().await?;
        handle.set_progress_handler(INSTRUCTIONS_BETWEEN_CHECKS, move || {
            !stops.load(Ordering::Relaxed)
        });
        // Some errors make SQLite end the transaction. If the handler goes on, its next writes
        // must not commit on their own.
        handle.set_commit_hook(move || commits.swap(false, Ordering::Relaxed));
        drop(handle);
        // A handler is always in a transaction here. Having sqlx count one for good makes the
        // handler's own `begin` a savepoint.
        std::mem::forget(sqlite.begin().await?);
        sqlite.run_script("ROLLBACK").await?;
        Ok(Self { sqlite, is_abandoned, may_commit })
    }
}

/// Stops a statement that a handler left running, which would keep the write lock.
impl Drop for HandlerConnection {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}

struct SqliteTransaction {
    connection: HandlerConnection,
    _turn: Turn,
    place: OwnedMutexGuard<Option<HandlerConnection>>,
}

#[async_trait]
impl HandlerTransaction for SqliteTransaction {
    fn session(&mut self) -> &mut dyn Session {
        &mut self.connection.sqlite
    }

    async fn commit(mut self: Box<Self>) -> sqlx::Result<()> {
        self.connection.may_commit.store(true, Ordering::Relaxed);
        self.connection.sqlite.run_script("COMMIT").await?;
        *self.place = Some(self.connection);
        Ok(())
    }

    /// The connection is not kept, since the handler may have left it in any state.
    async fn roll_back(mut self: Box<Self>) -> sqlx::Result<()> {
        self.connection.is_abandoned.store(true, Ordering::Relaxed);
        self.connection.sqlite.run_script("ROLLBACK").await
    }
}

#[async_trait]
impl Session for SqliteConnection {
    async fn fetch(&mut self, query: &Query<'_>) -> sqlx::Result<Rows> {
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
        let statement =
            values.fold(sqlx::query(AssertSqlSafe(sql)), |statement, value| match *value {
                Value::Int(number) => statement.bind(number),
                Value::Text(text) => statement.bind(text),
                Value::Bytes(bytes) => statement.bind(bytes),
            });
        Ok(statement.fetch_all(self).await?.into_iter().map(|row| Box::new(row) as _).collect())
    }

    async fn run_script(&mut self, sql: &str) -> sqlx::Result<()> {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(self).await.map(drop)
    }
}
