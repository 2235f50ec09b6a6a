//! SQLite, which has one writer at a time among all processes.

mod file;
mod handler;
mod session;
mod write_lock;

use std::{any::Any, borrow::Cow, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use sqlx::{
    ConnectOptions, Connection, Executor, SqlitePool,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions},
};

use self::{file::File, handler::Handlers, session::SqliteSession, write_lock::WriteLock};
use super::{
    Opening, Store,
    driver::{Dialect, Driver, HandlerTerms, HandlerTransaction, OTHER_DATABASE, Purpose, Session},
    schema,
    sql::{Query, Rows},
};
use crate::inbox::{InboxError, SqlConnection};

static DIALECT: Dialect = Dialect {
    name: "SQLite",
    migrations: &[
        concat!(include_str!("../sqlite_v1.sql"), include_str!("../indexes_v1.sql")),
        concat!(include_str!("../shared_v2.sql"), include_str!("../sqlite_v2.sql")),
    ],
    schema: Cow::Borrowed(""),
    find_version_table: "SELECT 1 FROM sqlite_schema WHERE name = ? || 'webhook_inbox_version'",
    has_one_writer: true,
    receive: None,
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    skip_locked: "",
    any_of: "IN (",
    any_end: ")",
    row_id: "rowid",
    unindexed: "+",
    is_indexed: "(lease_token <> 0)",
    place_of: "instr(body,",
    in_body: ")",
};

struct Sqlite {
    pool: SqlitePool,
    owns_pool: bool,
    opening: Opening,
    file: File,
    write_lock: WriteLock,
    handlers: Handlers,
    temporary: Option<tempfile::TempDir>,
}

impl Store {
    pub(in crate::inbox) async fn open_sqlite(
        url: &str,
        opening: Opening,
    ) -> Result<Self, InboxError> {
        Self::open(Sqlite::with_own_pool(url.parse()?, opening).await?, opening).await
    }

    pub(in crate::inbox) async fn from_sqlite(pool: SqlitePool) -> Result<Self, InboxError> {
        Self::open(Sqlite::new(pool, Opening::Migrating).await?, Opening::Migrating).await
    }

    pub(in crate::inbox) async fn temporary_sqlite() -> Result<Self, InboxError> {
        let directory = tempfile::tempdir().map_err(sqlx::Error::Io)?;
        let options = SqliteConnectOptions::new().filename(directory.path().join("inbox.db"));
        let driver = Sqlite::with_own_pool(options, Opening::Migrating).await?;
        Self::open(Sqlite { temporary: Some(directory), ..driver }, Opening::Migrating).await
    }

    pub(in crate::inbox) fn sqlite_script(from: u32) -> String {
        schema::script(&DIALECT, from.into())
    }
}

impl Sqlite {
    async fn with_own_pool(
        options: SqliteConnectOptions,
        opening: Opening,
    ) -> Result<Self, InboxError> {
        let options = file::syncing(options).create_if_missing(opening == Opening::Migrating);
        let pool = SqlitePoolOptions::new().test_before_acquire(false);
        let driver = Self::new(pool.connect_lazy_with(options.clone()), opening).await?;
        driver.pool.set_connect_options(options.create_if_missing(false));
        Ok(Self { owns_pool: true, ..driver })
    }

    async fn new(pool: SqlitePool, opening: Opening) -> Result<Self, InboxError> {
        Ok(Self {
            file: File::open(&pool.connect_options(), opening).await?,
            pool,
            owns_pool: false,
            opening,
            write_lock: WriteLock::default(),
            handlers: Handlers::default(),
            temporary: None,
        })
    }
}

#[async_trait]
impl Driver for Sqlite {
    fn dialect(&self) -> &Dialect {
        &DIALECT
    }

    fn pool(&self) -> &dyn Any {
        &self.pool
    }

    async fn connect(self: Arc<Self>, _: Duration) -> Result<Box<dyn Session>, InboxError> {
        self.file.check()?;
        let connection = self.file.options.connect().await?;
        Ok(Box::new(SqliteSession::new(connection, self).await?))
    }

    async fn fetch_on(
        &self,
        connection: &mut dyn SqlConnection,
        query: &Query<'_>,
    ) -> Result<Rows, InboxError> {
        session::fetch((connection as &mut dyn Any).downcast_mut().ok_or(OTHER_DATABASE)?, query)
            .await
    }

    async fn wait_for_turn(&self, purpose: Purpose) -> Option<Box<dyn Send + Sync>> {
        match purpose {
            Purpose::Read => None,
            Purpose::Acknowledge => Some(Box::new(self.write_lock.urgent().await)),
            Purpose::Write | Purpose::Migrate => Some(Box::new(self.write_lock.yielding().await)),
        }
    }

    async fn begin_for_handler(
        self: Arc<Self>,
        terms: HandlerTerms,
    ) -> Result<Box<dyn HandlerTransaction>, InboxError> {
        Ok(Box::new(handler::begin(self, terms).await?))
    }

    async fn close_idle(&self, age: Duration) {
        self.handlers.close_idle(age).await;
    }

    async fn close_pool(&self) {
        if self.owns_pool {
            _ = tokio::time::timeout(file::BUSY_TIMEOUT, self.pool.close()).await;
        }
        self.file.let_go().await;
    }

    /// Copies the log into the file, so that the file alone is whole.
    fn wrap_up(&self) -> Option<BoxFuture<'static, Result<(), InboxError>>> {
        // The copy holds up writers, so a tool beside the application leaves it to that.
        if self.temporary.is_some() || self.opening == Opening::Existing {
            return None;
        }
        let (is_there, options) = (self.file.check(), self.file.options.clone());
        Some(Box::pin(async move {
            is_there?;
            let mut connection = options.busy_timeout(Duration::from_millis(500)).connect().await?;
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").await?;
            Ok(connection.close().await?)
        }))
    }
}
