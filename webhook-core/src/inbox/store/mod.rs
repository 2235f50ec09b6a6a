//! The little that differs between databases. The inbox's logic and SQL are written once above it.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::{any::Any, time::Duration};

use async_trait::async_trait;
#[cfg(feature = "postgres")]
pub(super) use postgres::{DIALECT as POSTGRES, Postgres};
#[cfg(feature = "sqlite")]
pub(super) use sqlite::{DIALECT as SQLITE, Sqlite};
use tokio::sync::OwnedMutexGuard;

use super::query::{Query, Rows};

#[async_trait]
pub(super) trait Store: Send + Sync + 'static {
    fn dialect(&self) -> &'static Dialect;

    /// The application's `sqlx::Pool`.
    fn pool(&self) -> &dyn Any;

    /// Opens a connection outside the pool, on which a commit is durable.
    async fn connect(&self) -> sqlx::Result<Box<dyn Session>>;

    /// Begins a transaction from the pool, for a handler that is cancelled after `timeout`.
    async fn begin_for_handler(
        &self,
        timeout: Duration,
    ) -> sqlx::Result<Box<dyn HandlerTransaction>>;

    /// Waits until this process may write, where the database has one writer.
    async fn turn_to_write(&self) -> Turn {
        None
    }
}

pub(super) type Turn = Option<OwnedMutexGuard<()>>;

/// A connection.
#[async_trait]
pub(super) trait Session: Any + Send {
    async fn fetch(&mut self, query: &Query<'_>) -> sqlx::Result<Rows>;

    /// Runs statements that take no arguments.
    async fn run_script(&mut self, sql: &str) -> sqlx::Result<()>;
}

/// Dropping it rolls it back too, but without waiting.
#[async_trait]
pub(super) trait HandlerTransaction: Send {
    fn session(&mut self) -> &mut dyn Session;
    async fn commit(self: Box<Self>) -> sqlx::Result<()>;
    async fn roll_back(self: Box<Self>) -> sqlx::Result<()>;
}

pub(super) struct Dialect {
    pub(super) name: &'static str,
    /// One script for each version of the tables. A released script never changes.
    pub(super) migrations: &'static [&'static str],
    /// Gives a row if the version table exists.
    pub(super) find_version_table: &'static str,
    /// Begins a transaction that excludes all others begun this way, in any process.
    pub(super) begin_exclusive: &'static str,
    /// Whether an open transaction keeps every other from writing.
    pub(super) has_one_writer: bool,
    /// Whether an error with this code may be the fault of one row, and not of the database.
    pub(super) is_row_fault: fn(&str) -> bool,
    /// `{now}`: the database's clock, in Unix milliseconds.
    now: &'static str,
    /// `{next_id}`: a new row's id.
    next_id: &'static str,
    /// `{in_lock_order}`: how to order new rows so that two batches cannot deadlock.
    in_lock_order: &'static str,
    /// `{skip_locked}`: how a `SELECT` passes over rows that a handler is committing.
    skip_locked: &'static str,
    /// `{expect_commit}`: a result column that ends the session if no commit follows soon.
    expect_commit: &'static str,
}

impl Dialect {
    pub(super) fn fragment(&self, name: &str) -> &'static str {
        match name {
            "now" => self.now,
            "next_id" => self.next_id,
            "in_lock_order" => self.in_lock_order,
            "expect_commit" => self.expect_commit,
            "skip_locked" => self.skip_locked,
            _ => unreachable!("no SQL names the fragment `{name}`"),
        }
    }
}
