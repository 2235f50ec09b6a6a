//! Throwaway databases, and connections to them that do not go through the inbox.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use reqwest::Url;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, PgConnection, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    SQLite,
    PostgreSQL,
}

/// A database of its own, removed by [`Database::remove`].
pub struct Database {
    pub url: String,
    place: Place,
}

enum Place {
    Directory(TempDir),
    Server { name: String },
}

impl Database {
    pub async fn new(engine: Engine) -> Result<Self> {
        match engine {
            Engine::SQLite => Self::in_directory(),
            Engine::PostgreSQL => Self::on_server("").await,
        }
    }

    fn in_directory() -> Result<Self> {
        // Beside the program, because /tmp may be memory, where a commit costs nothing.
        let directory = tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?;
        let url = format!("sqlite://{}", file_in(&directory).display());
        Ok(Self { url, place: Place::Directory(directory) })
    }

    async fn on_server(options: &str) -> Result<Self> {
        let (name, mut url) = (format!("bench_{}", fastrand::u64(..)), postgres_url()?);
        administer(&format!("CREATE DATABASE {name} {options}")).await?;
        url.set_path(&name);
        Ok(Self { url: url.into(), place: Place::Server { name } })
    }

    /// Every connection must have been closed.
    pub async fn copy(&self) -> Result<Self> {
        match &self.place {
            Place::Server { name } => {
                Self::on_server(&format!("TEMPLATE {name} STRATEGY FILE_COPY")).await
            }
            Place::Directory(original) => {
                let copy = Self::in_directory()?;
                if let Place::Directory(directory) = &copy.place {
                    std::fs::copy(file_in(original), file_in(directory))?;
                    // Or the kernel would write it out during a measurement.
                    std::fs::File::open(file_in(directory))?.sync_all()?;
                }
                Ok(copy)
            }
        }
    }

    pub async fn remove(self) -> Result<()> {
        match self.place {
            Place::Directory(directory) => Ok(directory.close()?),
            Place::Server { name } => administer(&format!("DROP DATABASE {name} (FORCE)")).await,
        }
    }
}

fn file_in(directory: &TempDir) -> PathBuf {
    directory.path().join("inbox.db")
}

pub fn postgres_url() -> Result<Url> {
    Ok(std::env::var("TEST_POSTGRES_URL")?.parse()?)
}

async fn administer(sql: &str) -> Result<()> {
    Connection::open(postgres_url()?.as_str()).await?.execute(sql).await
}

/// As durable as the inbox.
pub fn durable_sqlite(url: &str) -> Result<SqliteConnectOptions> {
    let options = url
        .parse::<SqliteConnectOptions>()?
        .create_if_missing(true)
        .busy_timeout(Duration::from_secs(60));
    Ok(options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full))
}

pub enum Connection {
    SQLite(SqliteConnection),
    PostgreSQL(PgConnection),
}

/// Runs the same code on the sqlx connection inside, whose type differs by engine.
macro_rules! on_either {
    ($connection:expr, |$inner:ident| $work:expr) => {
        match $connection {
            $crate::database::Connection::SQLite($inner) => $work,
            $crate::database::Connection::PostgreSQL($inner) => $work,
        }
    };
}
pub(crate) use on_either;

impl Connection {
    pub async fn open(url: &str) -> Result<Self> {
        Ok(if url.starts_with("sqlite") {
            Self::SQLite(durable_sqlite(url)?.connect().await?)
        } else {
            Self::PostgreSQL(PgConnection::connect(url).await?)
        })
    }

    pub fn engine(&self) -> Engine {
        match self {
            Self::SQLite(_) => Engine::SQLite,
            Self::PostgreSQL(_) => Engine::PostgreSQL,
        }
    }

    pub async fn execute(&mut self, script: &str) -> Result<()> {
        let script = || sqlx::raw_sql(AssertSqlSafe(script));
        Ok(on_either!(self, |inner| script().execute(inner).await.map(drop))?)
    }

    /// The one number that `sql` selects.
    pub async fn number(&mut self, sql: &str) -> Result<usize> {
        let sql = AssertSqlSafe(sql);
        let number: i64 = on_either!(self, |inner| sqlx::query_scalar(sql).fetch_one(inner).await)?;
        Ok(number.try_into()?)
    }

    pub async fn events_done(&mut self) -> Result<usize> {
        self.number("SELECT count(*) FROM webhook_inbox WHERE state = 'done'").await
    }

    /// Does the upkeep that a bulk load leaves, so that it does not begin during a measurement.
    pub async fn settle(&mut self) -> Result<()> {
        match self.engine() {
            Engine::SQLite => self.execute("PRAGMA wal_checkpoint(TRUNCATE)").await,
            Engine::PostgreSQL => self.execute("VACUUM ANALYZE").await,
        }
    }

    pub async fn close(self) -> Result<()> {
        Ok(on_either!(self, |inner| inner.close().await)?)
    }
}
