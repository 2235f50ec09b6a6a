//! The little that differs between databases. The store's operations are written once above it.

use std::{any::Any, borrow::Cow, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::{
    Finish,
    sql::{Query, Rows},
};
use crate::inbox::{InboxError, SqlConnection};

pub(super) const OTHER_DATABASE: InboxError =
    InboxError::NoTransaction("the inbox is on the other kind of database");

#[async_trait]
pub(super) trait Driver: Send + Sync + 'static {
    fn dialect(&self) -> &Dialect;

    /// The application's `sqlx::Pool`.
    fn pool(&self) -> &dyn Any;

    /// Opens a connection outside that pool.
    async fn connect(self: Arc<Self>, limit: Duration) -> Result<Box<dyn Session>, InboxError>;

    /// Runs `query` on a connection of the application's.
    async fn fetch_on(
        &self,
        connection: &mut dyn SqlConnection,
        query: &Query<'_>,
    ) -> Result<Rows, InboxError>;

    /// Waits until this process may do `purpose`, which it may for as long as it keeps the result.
    async fn wait_for_turn(&self, _purpose: Purpose) -> Option<Box<dyn Send + Sync>> {
        None
    }

    /// Fails if the inbox lacks something that it would otherwise miss only at the first event.
    async fn check_rights(&self, _session: &mut dyn Session) -> Result<(), InboxError> {
        Ok(())
    }

    async fn begin_for_handler(
        self: Arc<Self>,
        terms: HandlerTerms,
    ) -> Result<Box<dyn HandlerTransaction>, InboxError>;

    /// How many connections handlers may have at once.
    fn handler_connections(&self) -> usize {
        usize::MAX
    }

    /// `text` in characters that the database's encoding has.
    fn spell<'a>(&self, text: &'a str) -> Cow<'a, str> {
        text.into()
    }

    /// Closes the handlers' connections that have been idle for `age`.
    async fn close_idle(&self, age: Duration);

    /// Closes the pool, if the inbox opened it.
    async fn close_pool(&self);

    /// What is left to do once the inbox is out of use. It works on any runtime.
    fn wrap_up(&self) -> Option<BoxFuture<'static, Result<(), InboxError>>>;
}

/// What one of the inbox's own transactions is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    Read,
    Write,
    /// A write that a delivery waits for.
    Acknowledge,
    /// A write that excludes others of its kind, and names tables without their schema.
    Migrate,
}

/// One of the inbox's own connections. Its commits are durable.
#[async_trait]
pub(super) trait Session: Send {
    /// Begins a transaction, each of whose statements may take `limit`.
    async fn begin(&mut self, purpose: Purpose, limit: Duration) -> Result<(), InboxError>;
    async fn fetch(&mut self, query: &Query<'_>) -> Result<Rows, InboxError>;
    /// Runs statements that take no arguments.
    async fn run_script(&mut self, sql: &str) -> Result<(), InboxError>;
    async fn commit(&mut self) -> Result<(), InboxError>;
    /// Ends the transaction, if one is open.
    async fn roll_back(&mut self) -> Result<(), InboxError>;

    /// Runs `query` as a transaction of its own.
    async fn fetch_alone(
        &mut self,
        purpose: Purpose,
        limit: Duration,
        query: &Query<'_>,
    ) -> Result<Rows, InboxError>;

    async fn close(self: Box<Self>);
}

/// What a handler's transaction is to do.
#[derive(Clone, Copy)]
pub(in crate::inbox) struct HandlerTerms {
    pub(in crate::inbox) finish: Finish,
    /// After this long the handler is cancelled.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(in crate::inbox) timeout: Duration,
    /// Whether it must not share a commit with other handlers.
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    pub(in crate::inbox) commits_alone: bool,
}

/// The transaction that holds a handler's writes and the mark that its event is done.
/// Dropping it rolls it back.
#[async_trait]
pub(in crate::inbox) trait HandlerTransaction: Send {
    /// The `sqlx` connection.
    fn connection(&mut self) -> &mut dyn Any;

    /// Completes when the connection has probably stopped answering.
    fn went_silent(&self) -> BoxFuture<'static, ()> {
        Box::pin(std::future::pending())
    }

    /// `is_busy` says that another handler is about to want a transaction.
    async fn commit(self: Box<Self>, is_busy: bool) -> Result<(), TransactionFailure>;

    /// Fails if something other than the handler's own error decides the attempt's outcome.
    async fn roll_back(self: Box<Self>) -> Result<(), TransactionFailure>;
}

/// Why a handler's transaction did not end as it was asked to.
#[derive(Clone, Debug)]
pub(in crate::inbox) enum TransactionFailure {
    /// The database refuses what the handler wrote.
    Refused(InboxError),
    /// The database or the connection failed.
    Outage(InboxError),
    /// The event is another worker's now, or must be loaded again to see its new watch.
    LeaseLost,
    /// The handler ended the transaction itself, and may have committed.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    EndedByHandler,
    /// The commit that it shared failed, perhaps for another handler's sake.
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    SharedCommitLost,
}

/// The parts of SQL that differ. A [`Query`] names a fragment as `{field}`.
#[derive(Clone)]
pub(super) struct Dialect {
    pub(super) name: &'static str,
    /// One script for each version of the tables. A released script never changes.
    pub(super) migrations: &'static [&'static str],
    /// What precedes a table's name: nothing, or a quoted schema and a dot.
    pub(super) schema: Cow<'static, str>,
    /// Gives a row if the version table exists. Its argument is `schema`.
    pub(super) find_version_table: &'static str,
    /// Whether an open transaction keeps every other from writing.
    pub(super) has_one_writer: bool,
    /// Calls the routine that stores a batch of arrivals, where that saves round trips.
    pub(super) receive: Option<&'static str>,
    /// The database's clock, in Unix milliseconds.
    pub(super) now: &'static str,
    /// Has a `SELECT` lock its rows, and pass over those that others have locked.
    pub(super) skip_locked: &'static str,
    /// With `{any_end}`, encloses a subquery that is run once for each outer row.
    pub(super) any_of: &'static str,
    pub(super) any_end: &'static str,
    /// The column that leads straight to a row. A join on any other can be planned as a scan.
    pub(super) row_id: &'static str,
    /// Goes before a batch's column, or SQLite may index a large batch and scan the table instead.
    pub(super) unindexed: &'static str,
    /// Which rows the indexes by resource and by reference hold. Any other row is `new`.
    pub(super) is_indexed: &'static str,
    /// With `{in_body}`, encloses bytes, and gives where `body` has them, or 0.
    pub(super) place_of: &'static str,
    pub(super) in_body: &'static str,
}

impl Dialect {
    pub(super) fn fragment(&self, name: &str) -> &'static str {
        match name {
            "now" => self.now,
            "skip_locked" => self.skip_locked,
            "any_of" => self.any_of,
            "any_end" => self.any_end,
            "row_id" => self.row_id,
            "unindexed" => self.unindexed,
            "is_indexed" => self.is_indexed,
            "place_of" => self.place_of,
            "in_body" => self.in_body,
            _ => unreachable!("no SQL names the fragment `{name}`"),
        }
    }
}
