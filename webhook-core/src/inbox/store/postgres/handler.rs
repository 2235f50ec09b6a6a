//! A handler's transaction, which is its own.
//!
//! Under load it costs one round trip besides the handler's: marking the event done, committing
//! and beginning the next transaction travel together. A savepoint shows that the transaction is
//! still the one that we began, since no `COMMIT` or `ROLLBACK` of the handler's leaves it standing.

use std::{any::Any, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row, postgres::PgRow};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    super::{
        Finish, Lease,
        driver::{HandlerTerms, HandlerTransaction, TransactionFailure},
    },
    Postgres,
    connect::{close, within},
};
use crate::inbox::{InboxError, error::Cause};

/// A transaction begun ahead is used only this soon, so that its `now()` is the handler's.
const FRESH: Duration = Duration::from_millis(50);
const BEGINNING: Duration = Duration::from_secs(2);
const CONNECTING: Duration = Duration::from_secs(5);
const COMMITTING: Duration = Duration::from_secs(10);
/// How long a transaction may go on after another connection went silent.
const SUSPICION: Duration = Duration::from_secs(10);

/// No such savepoint; no transaction.
const NOT_OURS: &[&str] = &["3B001", "25P01"];
const ABORTED: &[&str] = &["25P02"];
const LEASE_LOST: &[&str] = &["WH001"];
/// The role that the handler took cannot mark the event; it idled for longer than the server allows.
const HANDLERS_DOING: &[&str] = &["42501", "25P03"];

pub(super) struct HandlerConnection {
    connection: PgConnection,
    /// The server's process, unless a pooler picks one for each transaction.
    process: Option<i32>,
    /// The handler timeout of the transaction that is already begun.
    begun_for: Option<Duration>,
}

pub(super) struct PgHandlerTransaction {
    driver: Arc<Postgres>,
    held: HandlerConnection,
    terms: HandlerTerms,
    _permit: OwnedSemaphorePermit,
}

pub(super) async fn begin(
    driver: Arc<Postgres>,
    terms: HandlerTerms,
) -> Result<PgHandlerTransaction, InboxError> {
    let permit = Arc::clone(&driver.handler_permits).acquire_owned().await;
    let _permit = permit.map_err(|_| InboxError::Closed)?;
    let held = match driver.reuse(terms.timeout).await {
        Some(held) => held,
        None => driver.connect_for_handler(terms.timeout).await?,
    };
    Ok(PgHandlerTransaction { driver, held, terms, _permit })
}

impl Postgres {
    /// Cancelling a handler does not stop its statement, and a frozen process keeps its locks.
    /// So the server gets a limit too, unless the application has set its own.
    fn handler_begin_script(&self, timeout: Duration) -> String {
        let limit = timeout.as_millis().saturating_add(1000).min(i32::MAX as u128);
        let timeouts = self.server.unset_timeouts.iter();
        let timeouts: String =
            timeouts.map(|name| format!("SET LOCAL {name} = {limit};")).collect();
        format!("BEGIN;{timeouts}SAVEPOINT webhook_job")
    }

    async fn reuse(&self, timeout: Duration) -> Option<HandlerConnection> {
        let (mut held, idle_for) = self.idle_handlers.take()?;
        let end_stale = match held.begun_for {
            Some(begun_for) if begun_for == timeout && idle_for < FRESH => return Some(held),
            Some(_) => "ROLLBACK;",
            None => "",
        };
        let script = format!("{end_stale}{}", self.handler_begin_script(timeout));
        let begun = self.answer(BEGINNING, held.run(script)).await;
        begun.inspect_err(|_| self.idle_handlers.distrust()).ok().map(|_| held)
    }

    async fn connect_for_handler(
        &self,
        timeout: Duration,
    ) -> Result<HandlerConnection, InboxError> {
        let mut connection = self.connector.connect(CONNECTING).await?;
        let mut process = None;
        if !self.server.is_pooled {
            let row = self.answer(CONNECTING, connection.fetch_one("SELECT pg_backend_pid()"));
            process = Some(row.await?.try_get(0)?);
        }
        // A handler is always in a transaction here. Having sqlx count one for good makes the
        // handler's own `begin` a savepoint.
        let begin = connection.begin_with(AssertSqlSafe(self.handler_begin_script(timeout)));
        std::mem::forget(self.answer(CONNECTING, begin).await?);
        Ok(HandlerConnection { connection, process, begun_for: None })
    }

    /// Stops the statement that `process` is running. False if the server has none from it.
    async fn cancel(&self, process: i32) -> Result<bool, InboxError> {
        let cancel = format!(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
            WHERE pid = {process} AND COALESCE(state, 'active') = 'active'"
        );
        let mut connection = self.connector.connect(BEGINNING).await?;
        let cancel = connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(cancel)));
        let cancelled = self.answer(BEGINNING, cancel).await;
        close(connection).await;
        Ok(!cancelled?.is_empty())
    }
}

impl HandlerConnection {
    async fn run(&mut self, script: String) -> sqlx::Result<Vec<PgRow>> {
        self.connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(script))).await
    }

    /// Waits for the end of any statement that the handler left running, and drops its error.
    async fn catch_up(&mut self) -> sqlx::Result<()> {
        loop {
            match self.connection.ping().await {
                Err(error) if Cause::of(&error) != Cause::Connection => {}
                result => return result,
            }
        }
    }

    pub(super) async fn close(mut self) {
        if self.begun_for.is_some() {
            // A pooler would otherwise drop the server's connection too.
            _ = within(FRESH, self.run("ROLLBACK".into())).await;
        }
        close(self.connection).await;
    }
}

impl PgHandlerTransaction {
    fn outage(&self, error: InboxError) -> TransactionFailure {
        self.driver.idle_handlers.distrust();
        TransactionFailure::Outage(error)
    }

    /// Its values are numbers and our own names, so none needs a parameter.
    fn finish_script(&self) -> String {
        let Finish { lease: Lease { id, token }, mark, .. } = self.terms.finish;
        let name = |name: Option<&str>| name.map_or("NULL".into(), |name| format!("'{name}'"));
        let [stage, change, reason] =
            [mark.stage_name(), mark.change_name(), mark.reason_name()].map(name);
        let rank = mark.rank().map_or("NULL".into(), |rank| rank.to_string());
        format!(
            "RELEASE webhook_job;CALL {}webhook_inbox_finish({id},{token},{stage},{rank},{change},{reason},{});COMMIT",
            self.driver.dialect.schema, mark.expects_no_watch
        )
    }

    /// False if the handler's statement is still running, and cannot be stopped from here.
    async fn stop_statement(&mut self) -> Result<bool, InboxError> {
        const WAIT: Duration = Duration::from_secs(1);
        if let Ok(result) = within(WAIT, self.held.catch_up()).await {
            return Ok(result.map(|()| true)?);
        }
        let Some(process) = self.held.process else { return Ok(false) };
        // With no statement to stop, it is the connection that is silent.
        if self.driver.cancel(process).await.is_err() {
            return Ok(false);
        }
        self.driver.answer(WAIT, self.held.catch_up()).await.map(|()| true)
    }
}

#[async_trait]
impl HandlerTransaction for PgHandlerTransaction {
    fn connection(&mut self) -> &mut dyn Any {
        &mut self.held.connection
    }

    /// Nothing bounds the handler's own statements, so we go by the fate of other connections.
    fn went_silent(&self) -> BoxFuture<'static, ()> {
        let mut silences = self.driver.silences.subscribe();
        Box::pin(async move {
            _ = silences.changed().await;
            tokio::time::sleep(SUSPICION).await;
        })
    }

    async fn commit(mut self: Box<Self>, is_busy: bool) -> Result<(), TransactionFailure> {
        let mut script = self.finish_script();
        if is_busy {
            script = script + ";" + &self.driver.handler_begin_script(self.terms.timeout);
        }
        let Err(error) = self.driver.answer(COMMITTING, self.held.run(script)).await else {
            self.held.begun_for = is_busy.then_some(self.terms.timeout);
            self.driver.idle_handlers.put(self.held);
            return Ok(());
        };
        Err(match error.cause() {
            _ if error.has_code(NOT_OURS) => TransactionFailure::EndedByHandler,
            _ if error.has_code(LEASE_LOST) => TransactionFailure::LeaseLost,
            _ if error.has_code(ABORTED) => {
                self.roll_back().await.err().unwrap_or(TransactionFailure::Refused(error))
            }
            _ if error.has_code(HANDLERS_DOING) => TransactionFailure::Refused(error),
            // As when a deferred constraint fails, or the transaction cannot be serialized.
            Cause::Data | Cause::Contention if !error.has_code(&["57014", "55P03"]) => {
                TransactionFailure::Refused(error)
            }
            _ => self.outage(error),
        })
    }

    async fn roll_back(mut self: Box<Self>) -> Result<(), TransactionFailure> {
        const ROLL_BACK: &str = "
            ROLLBACK TO webhook_job; SELECT 1 WHERE current_setting('transaction_read_only') = 'on'; ROLLBACK";
        if !self.stop_statement().await.map_err(|error| self.outage(error))? {
            return Ok(());
        }
        match self.driver.answer(BEGINNING, self.held.run(ROLL_BACK.into())).await {
            Ok(read_only) if read_only.is_empty() => {
                self.held.begun_for = None;
                self.driver.idle_handlers.put(self.held);
                Ok(())
            }
            Ok(_) => Err(self.outage(InboxError::NoTransaction("its connection is read-only"))),
            Err(error) if error.has_code(NOT_OURS) => Err(TransactionFailure::EndedByHandler),
            Err(error) => Err(self.outage(error)),
        }
    }
}
