//! The database's file: making commits to it durable, and noticing that it is gone.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteLockingMode, SqliteSynchronous},
};

use crate::inbox::{InboxError, store::Opening};

pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct File {
    /// For a connection whose commits reach the disk.
    pub(super) options: SqliteConnectOptions,
    pub(super) is_wal: bool,
    /// The database and its log, each with the identity that it had at the start.
    paths: Vec<(PathBuf, Option<u64>)>,
    /// SQLite deletes the log when its last connection closes, so one is kept.
    keeper: Mutex<Option<SqliteConnection>>,
}

/// With a shared cache another connection's `synchronous` would override ours, and macOS syncs
/// fully only when told to.
pub(super) fn syncing(options: SqliteConnectOptions) -> SqliteConnectOptions {
    options.shared_cache(false).pragma("fullfsync", "ON").pragma("checkpoint_fullfsync", "ON")
}

impl File {
    pub(super) async fn open(
        options: &SqliteConnectOptions,
        opening: Opening,
    ) -> Result<Self, InboxError> {
        let options = syncing(options.clone())
            .busy_timeout(BUSY_TIMEOUT)
            .locking_mode(SqliteLockingMode::Normal)
            .disable_statement_logging();
        let path = ask(&options, "SELECT file FROM pragma_database_list WHERE name = 'main'").await;
        let path = path.map_err(|cause| cannot_open(options.get_filename(), cause, opening))?;
        if path.is_empty() {
            return Err(InboxError::NotDurable);
        }
        if opening == Opening::Migrating {
            switch_to_wal(&options).await?;
        }
        // It is not, if `options` name another journal, which each new connection insists on.
        let is_wal = ask(&options, "PRAGMA journal_mode").await? == "wal";
        let options = if is_wal {
            options.synchronous(SqliteSynchronous::Full)
        } else {
            // With a rollback journal, only EXTRA syncs the journal's removal.
            options.journal_mode(SqliteJournalMode::Delete).synchronous(SqliteSynchronous::Extra)
        };
        // A batch has one statement for each number of rows. And if the file is removed, an empty
        // one must not quietly take its place.
        let options = options.statement_cache_capacity(512).create_if_missing(false);
        let options = options.pragma("temp_store", "MEMORY");

        let mut keeper = options.connect().await?;
        sqlx::query("PRAGMA schema_version").execute(&mut keeper).await?;
        let log = is_wal.then(|| format!("{path}-wal"));
        let paths = [path].into_iter().chain(log).map(PathBuf::from);
        let paths = paths.map(|path| (path.clone(), identity(&path))).collect();
        Ok(Self { options, is_wal, paths, keeper: Mutex::new(Some(keeper)) })
    }

    /// Fails if the file or its log is gone. SQLite would go on writing to what it has open.
    pub(super) fn check(&self) -> Result<(), InboxError> {
        match self.paths.iter().all(|(path, at_start)| identity(path) == *at_start) {
            true => Ok(()),
            false => Err(InboxError::Vanished(self.paths[0].0.clone())),
        }
    }

    pub(super) async fn let_go(&self) {
        let keeper = self.keeper.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(keeper) = keeper {
            _ = keeper.close().await;
        }
    }
}

fn cannot_open(path: &Path, cause: sqlx::Error, opening: Opening) -> InboxError {
    const NOT_A_DATABASE: &str = "26";
    let code = cause.as_database_error().and_then(|error| error.code());
    let is_other_file = code.is_some_and(|code| code == NOT_A_DATABASE);
    match opening {
        Opening::Existing if path.try_exists().is_ok_and(|exists| !exists) => {
            InboxError::NoInbox(format!("there is no file {path:?}"))
        }
        Opening::Existing if is_other_file => {
            InboxError::NoInbox(format!("{path:?} is not a SQLite database"))
        }
        _ => InboxError::CannotOpen { path: path.into(), cause: Arc::new(cause) },
    }
}

/// The file is not opened for this, since closing it would drop SQLite's locks on it.
#[cfg(unix)]
fn identity(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|metadata| std::os::unix::fs::MetadataExt::ino(&metadata))
}

/// Elsewhere an open file cannot be deleted.
#[cfg(not(unix))]
fn identity(_: &Path) -> Option<u64> {
    None
}

async fn ask(options: &SqliteConnectOptions, sql: &'static str) -> sqlx::Result<String> {
    let mut connection = options.connect().await?;
    let answer = sqlx::query_scalar(sql).fetch_one(&mut connection).await;
    connection.close().await?;
    answer
}

async fn switch_to_wal(options: &SqliteConnectOptions) -> Result<(), InboxError> {
    let started = tokio::time::Instant::now();
    // The switch does not wait for locks, and another process may be making it too.
    while let Err(error) = ask(options, "PRAGMA journal_mode = WAL").await.map_err(InboxError::from)
    {
        if !super::session::is_busy(&error) || started.elapsed() > BUSY_TIMEOUT {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}
