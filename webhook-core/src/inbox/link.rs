//! A connection of the inbox's own, which reopens itself.

use std::{sync::Arc, time::Duration};

use super::{
    InboxError,
    query::{Query, Rows},
    store::{Dialect, Session, Store, Turn},
};

/// The session is out of the link while it is in use, and returns only after a success. So a
/// failure or a cancellation closes it, which rolls back whatever it had begun.
pub(super) struct Link {
    store: Arc<dyn Store>,
    session: Option<Box<dyn Session>>,
    timeout: Duration,
}

impl Link {
    /// For acknowledgements and leases, which must notice a dead connection soon.
    pub(super) fn prompt(store: &Arc<dyn Store>) -> Self {
        Self { store: Arc::clone(store), session: None, timeout: Duration::from_secs(10) }
    }

    /// For statements that may read the whole table.
    pub(super) fn patient(store: &Arc<dyn Store>) -> Self {
        Self { timeout: Duration::from_secs(300), ..Self::prompt(store) }
    }

    pub(super) fn dialect(&self) -> &'static Dialect {
        self.store.dialect()
    }

    pub(super) async fn turn_to_write(&mut self) -> Turn {
        self.store.turn_to_write().await
    }

    /// Runs one statement, which must be safe to repeat, as a transaction of its own.
    pub(super) async fn fetch(&mut self, query: &Query<'_>) -> Result<Rows, InboxError> {
        loop {
            let (mut session, was_idle) = self.take_session().await?;
            match within(self.timeout, session.fetch(query)).await {
                Err(error) if was_idle && may_have_gone_stale(&error) => {}
                result => return result.inspect(|_| self.session = Some(session)),
            }
        }
    }

    /// Begins a transaction that excludes every other of its kind, in any process.
    pub(super) async fn begin_exclusive(&mut self) -> Result<Exclusive<'_>, InboxError> {
        loop {
            let (mut session, was_idle) = self.take_session().await?;
            let turn = self.store.turn_to_write().await;
            match within(self.timeout, session.run_script(self.dialect().begin_exclusive)).await {
                Ok(()) => return Ok(Exclusive { session, link: self, _turn: turn }),
                Err(error) if was_idle && may_have_gone_stale(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn take_session(&mut self) -> Result<(Box<dyn Session>, bool), InboxError> {
        match self.session.take() {
            Some(idle) => Ok((idle, true)),
            None => Ok((within(self.timeout, self.store.connect()).await?, false)),
        }
    }
}

/// The server or a firewall closes idle connections, and the first use is how one finds out.
fn may_have_gone_stale(error: &InboxError) -> bool {
    let InboxError::Database(error) = error else { return false };
    // 57P: PostgreSQL ended the session.
    error
        .as_database_error()
        .is_none_or(|error| error.code().is_some_and(|code| code.starts_with("57P")))
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> Result<T, InboxError> {
    Ok(tokio::time::timeout(limit, work).await.map_err(|_| InboxError::TimedOut)??)
}

/// The transaction in which the tables are migrated and events change state.
pub(super) struct Exclusive<'a> {
    session: Box<dyn Session>,
    link: &'a mut Link,
    _turn: Turn,
}

impl Exclusive<'_> {
    pub(super) async fn fetch(&mut self, query: Query<'_>) -> Result<Rows, InboxError> {
        within(self.link.timeout, self.session.fetch(&query)).await
    }

    pub(super) async fn run_script(&mut self, sql: &str) -> Result<(), InboxError> {
        within(self.link.timeout, self.session.run_script(sql)).await
    }

    pub(super) async fn commit(mut self) -> Result<(), InboxError> {
        self.run_script("COMMIT").await?;
        self.link.session = Some(self.session);
        Ok(())
    }
}
