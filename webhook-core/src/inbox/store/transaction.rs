//! The inbox's own transactions, on connections that it reopens as needed.

use std::{sync::Arc, time::Duration};

use super::{
    Store,
    driver::{Purpose, Session},
    sql::{Query, Rows},
};
use crate::inbox::{InboxError, error::Cause};

/// For a delivery's first try, so that two more fit within the tightest deadline.
pub(in crate::inbox) const BRIEF: Duration = Duration::from_millis(400);
/// For a worker's statements, which must fail soon enough to renew its leases on a fresh connection.
pub(super) const PROMPT: Duration = Duration::from_secs(3);
/// For statements that may read the whole table.
pub(super) const PATIENT: Duration = Duration::from_secs(120);

/// Its connection is idle again only after a commit or a clean rollback. Dropping it closes the
/// connection, which ends whatever it had begun.
pub(super) struct Transaction<'a> {
    store: &'a Store,
    session: Option<Box<dyn Session>>,
    _turn: Option<Box<dyn Send + Sync>>,
}

impl Store {
    pub(super) async fn begin(
        &self,
        purpose: Purpose,
        limit: Duration,
    ) -> Result<Transaction<'_>, InboxError> {
        loop {
            let (mut transaction, was_idle) = self.connect(purpose, limit).await?;
            let begun = transaction.session()?.begin(purpose, limit).await;
            match transaction.check(begun).await {
                // A server or a firewall drops idle connections, and the first use is how one learns.
                Err(error) if was_idle && error.cause() == Cause::Connection => {}
                begun => return begun.map(|()| transaction),
            }
        }
    }

    /// Runs one statement, which must be safe to repeat, as a transaction of its own.
    pub(super) async fn fetch(
        &self,
        purpose: Purpose,
        limit: Duration,
        query: Query<'_>,
    ) -> Result<Rows, InboxError> {
        loop {
            let (mut transaction, was_idle) = self.connect(purpose, limit).await?;
            let rows = transaction.session()?.fetch_alone(purpose, limit, &query).await;
            match transaction.check(rows).await {
                Ok(rows) => {
                    transaction.give_back();
                    return Ok(rows);
                }
                Err(error) if was_idle && error.cause() == Cause::Connection => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// As [`fetch`](Self::fetch), for a person or a scheduled job, who may wait.
    pub(super) async fn operate(
        &self,
        purpose: Purpose,
        query: Query<'_>,
    ) -> Result<Rows, InboxError> {
        let _permit = self.operations.acquire().await.map_err(|_| InboxError::Closed)?;
        self.fetch(purpose, PATIENT, query).await
    }

    async fn connect(
        &self,
        purpose: Purpose,
        limit: Duration,
    ) -> Result<(Transaction<'_>, bool), InboxError> {
        let _turn = self.driver.wait_for_turn(purpose).await;
        let (session, was_idle) = match self.sessions.take() {
            Some((session, _)) => (session, true),
            None => (Arc::clone(&self.driver).connect(limit).await?, false),
        };
        Ok((Transaction { store: self, session: Some(session), _turn }, was_idle))
    }
}

impl Transaction<'_> {
    pub(super) async fn fetch(&mut self, query: Query<'_>) -> Result<Rows, InboxError> {
        let rows = self.session()?.fetch(&query).await;
        self.check(rows).await
    }

    pub(super) async fn run_script(&mut self, sql: &str) -> Result<(), InboxError> {
        let ran = self.session()?.run_script(sql).await;
        self.check(ran).await
    }

    pub(super) async fn commit(mut self) -> Result<(), InboxError> {
        let committed = self.session()?.commit().await;
        self.check(committed).await.inspect(|()| self.give_back())
    }

    pub(super) fn session(&mut self) -> Result<&mut (dyn Session + 'static), InboxError> {
        self.session.as_deref_mut().ok_or(InboxError::NoTransaction("it has failed"))
    }

    /// A failure ends the transaction. The connection is kept if it is sound, so that a database
    /// which refuses everything is not also flooded with new connections.
    async fn check<T>(&mut self, result: Result<T, InboxError>) -> Result<T, InboxError> {
        let Err(error) = &result else { return result };
        match error.cause() {
            Cause::Connection | Cause::Fatal => self.store.sessions.distrust(),
            _ if self.session()?.roll_back().await.is_ok() => self.give_back(),
            _ => {}
        }
        self.session = None;
        result
    }

    fn give_back(&mut self) {
        if let Some(session) = self.session.take() {
            self.store.sessions.put(session);
        }
    }
}
