//! Handlers' transactions, which take turns on one connection and share a commit.
//!
//! Each handler writes behind a savepoint. The last in the queue commits for all, so no handler
//! waits for more to come.

use std::{
    any::Any,
    sync::{
        Arc, OnceLock, PoisonError, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures_util::FutureExt;
use sqlx::{AssertSqlSafe, Connection, Executor, SqliteConnection};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    super::{
        Finish, Next, Settlement,
        driver::{HandlerTerms, HandlerTransaction, TransactionFailure},
        idle::Idle,
        settle::settlement,
        sql::Query,
    },
    Sqlite,
    file::BUSY_TIMEOUT,
    session::{CHECKPOINT_RARELY, POLL_QUICKLY, fetch, fetch_when_free},
    write_lock::WriteGuard,
};
use crate::inbox::{InboxError, error::Cause};

/// No handler joins a commit that is older, since every other writer waits for it.
const JOINABLE: Duration = Duration::from_millis(10);
/// A rollback queues behind any statement that the handler left running.
const ROLLING_BACK: Duration = Duration::from_millis(250);

pub(super) struct Handlers {
    /// Handlers queue here first, so that at most one commit is ever ahead of an acknowledgement.
    /// The commit is owned by its members, so that it ends if they are all dropped.
    queue: Arc<Mutex<Weak<SharedCommit>>>,
    /// Counts those in the queue who have yet to write.
    newcomers: TaskTracker,
    idle: Idle<HandlerConnection>,
}

struct SharedCommit {
    opened_at: Instant,
    takes_more: bool,
    /// Empty while a handler has it, and for good once the commit has ended or is lost.
    writer: std::sync::Mutex<Option<Writer>>,
    result: OnceLock<Result<(), TransactionFailure>>,
    ended: CancellationToken,
}

struct Writer {
    held: HandlerConnection,
    /// How many handlers have had it.
    users: usize,
    /// The events of those who succeeded, to be marked done at the commit.
    done: Vec<Settlement>,
    _write_guard: WriteGuard,
}

struct HandlerConnection {
    sqlite: SqliteConnection,
    flags: Arc<Flags>,
}

#[derive(Default)]
struct Flags {
    is_abandoned: AtomicBool,
    may_commit: AtomicBool,
    has_rolled_back: AtomicBool,
}

pub(super) struct SqliteHandlerTransaction {
    writer: Writer,
    commit: Arc<SharedCommit>,
    front: OwnedMutexGuard<Weak<SharedCommit>>,
    driver: Arc<Sqlite>,
    finish: Finish,
}

pub(super) async fn begin(
    driver: Arc<Sqlite>,
    terms: HandlerTerms,
) -> Result<SqliteHandlerTransaction, InboxError> {
    let Handlers { queue, newcomers, .. } = &driver.handlers;
    let mut front = newcomers.track_future(Arc::clone(queue).lock_owned()).await;
    let (commit, mut writer) = match driver.join(front.upgrade(), terms).await {
        Some(joined) => joined,
        None => driver.open_commit(terms).await?,
    };
    *front = Arc::downgrade(&commit);
    writer.users += 1;
    // The connection's thread takes statements in order, so waiting for this one would only cost a
    // second trip to it. Nothing rests on that: a rollback that finds no such savepoint ends it all.
    _ = writer
        .held
        .sqlite
        .execute(sqlx::query(AssertSqlSafe(format!("SAVEPOINT job_{}", writer.users))))
        .now_or_never();
    Ok(SqliteHandlerTransaction { writer, commit, front, driver, finish: terms.finish })
}

impl Sqlite {
    async fn join(
        &self,
        open: Option<Arc<SharedCommit>>,
        terms: HandlerTerms,
    ) -> Option<(Arc<SharedCommit>, Writer)> {
        let open = open?;
        if open.takes_more && !terms.commits_alone && open.opened_at.elapsed() < JOINABLE {
            return open.take().map(|writer| (open, writer));
        }
        self.end(&open).await;
        None
    }

    async fn open_commit(
        &self,
        terms: HandlerTerms,
    ) -> Result<(Arc<SharedCommit>, Writer), InboxError> {
        let mut held = match self.handlers.idle.take() {
            Some((held, _)) => held,
            None => self.connect_for_handlers().await?,
        };
        let _write_guard = self.write_lock.yielding().await;
        let begin = Query::new("BEGIN IMMEDIATE");
        fetch_when_free(&mut held.sqlite, &begin, BUSY_TIMEOUT).await?;
        held.flags.has_rolled_back.store(false, Relaxed);
        let commit = SharedCommit {
            opened_at: Instant::now(),
            takes_more: !terms.commits_alone,
            writer: None.into(),
            result: OnceLock::new(),
            ended: CancellationToken::new(),
        };
        Ok((Arc::new(commit), Writer { held, users: 0, done: Vec::new(), _write_guard }))
    }

    /// Commits, unless that is done or lost. The caller is at the front of the queue.
    async fn end(&self, commit: &SharedCommit) {
        let _tells_its_members = commit.ended.drop_guard_ref();
        let Some(mut writer) = commit.take() else { return };
        match self.mark_and_commit(&mut writer).await {
            Ok(()) => {
                self.handlers.idle.put(writer.held);
                _ = commit.result.set(Ok(()));
            }
            // It may be any one handler's doing, as with a deferred foreign key.
            Err(TransactionFailure::Refused(_) | TransactionFailure::LeaseLost)
                if writer.users > 1 => {}
            Err(failure) => _ = commit.result.set(Err(failure)),
        }
    }

    async fn mark_and_commit(
        &self,
        Writer { held, done, .. }: &mut Writer,
    ) -> Result<(), TransactionFailure> {
        let failure = |error: InboxError| match error.cause() {
            Cause::Data => TransactionFailure::Refused(error),
            _ => TransactionFailure::Outage(error),
        };
        if !done.is_empty() {
            let mark = settlement(done.iter().map(|outcome| (outcome, None)));
            if fetch(&mut held.sqlite, &mark).await.map_err(failure)?.len() < done.len() {
                return Err(TransactionFailure::LeaseLost);
            }
        }
        // A statement that a handler left running may have ended the transaction only now.
        held.flags.may_commit.store(!held.flags.has_rolled_back.load(Relaxed), Relaxed);
        let committed =
            fetch_when_free(&mut held.sqlite, &Query::new("COMMIT"), BUSY_TIMEOUT).await;
        held.flags.may_commit.store(false, Relaxed);
        committed.and_then(|_| self.file.check()).map_err(failure)
    }

    /// A pool of one runs the application's `after_connect`, and takes nothing from its pool.
    async fn connect_for_handlers(&self) -> Result<HandlerConnection, InboxError> {
        const INSTRUCTIONS_BETWEEN_CHECKS: i32 = 10_000;
        self.file.check()?;
        let alike = self.pool.options().clone().min_connections(0).max_connections(1);
        let mut sqlite =
            alike.connect_lazy_with(self.file.options.clone()).acquire().await?.detach();
        // A checkpoint that did not sync could lose what was acknowledged.
        let durable = if self.file.is_wal {
            "PRAGMA synchronous = FULL"
        } else {
            "PRAGMA synchronous = EXTRA"
        };
        for pragma in [durable, CHECKPOINT_RARELY, POLL_QUICKLY] {
            sqlite.execute(pragma).await?;
        }
        // A handler is always in a transaction here. Having sqlx count one for good makes the
        // handler's own `begin` a savepoint.
        std::mem::forget(sqlite.begin().await?);
        sqlite.execute("ROLLBACK").await?;

        let flags = Arc::new(Flags::default());
        let [stops, commits, rolls_back] = [(); 3].map(|()| Arc::clone(&flags));
        let mut handle = sqlite.lock_handle().await?;
        handle.set_progress_handler(INSTRUCTIONS_BETWEEN_CHECKS, move || {
            !stops.is_abandoned.load(Relaxed)
        });
        // Neither a handler's `COMMIT`, nor its writes after an error has ended the transaction.
        handle.set_commit_hook(move || commits.may_commit.load(Relaxed));
        handle.set_rollback_hook(move || rolls_back.has_rolled_back.store(true, Relaxed));
        drop(handle);
        Ok(HandlerConnection { sqlite, flags })
    }
}

impl SqliteHandlerTransaction {
    /// Lets the handlers who are waiting write, and then sees to the commit.
    async fn step_back(self) -> Option<Result<(), TransactionFailure>> {
        let Self { writer, commit, front, driver, .. } = self;
        commit.put(writer);
        let front = if driver.handlers.newcomers.is_empty() {
            Some(front)
        } else {
            drop(front);
            // A newcomer ends the commit, unless it is cancelled first.
            let front_again = async {
                sleep_until(commit.opened_at + JOINABLE).await;
                Arc::clone(&driver.handlers.queue).lock_owned().await
            };
            commit.ended.run_until_cancelled(front_again).await
        };
        if front.is_some() {
            driver.end(&commit).await;
        }
        commit.result.get().cloned()
    }
}

#[async_trait]
impl HandlerTransaction for SqliteHandlerTransaction {
    fn connection(&mut self) -> &mut dyn Any {
        &mut self.writer.held.sqlite
    }

    async fn commit(mut self: Box<Self>, _: bool) -> Result<(), TransactionFailure> {
        if self.writer.held.flags.has_rolled_back.load(Relaxed) {
            return Err(TransactionFailure::Refused(InboxError::NoTransaction(
                "a statement of the handler's ended it, and nothing was committed",
            )));
        }
        let Finish { lease, mark, counts } = self.finish;
        self.writer.done.push(Settlement { lease, next: Next::Done(mark), counts, error: None });
        self.step_back().await.unwrap_or(Err(TransactionFailure::SharedCommitLost))
    }

    /// If the savepoint cannot be reached, dropping the connection ends it all.
    async fn roll_back(mut self: Box<Self>) -> Result<(), TransactionFailure> {
        let roll_back =
            sqlx::query(AssertSqlSafe(format!("ROLLBACK TO job_{}", self.writer.users)));
        let roll_back = self.writer.held.sqlite.execute(roll_back);
        if let Ok(Ok(_)) = tokio::time::timeout(ROLLING_BACK, roll_back).await {
            self.step_back().await;
        }
        Ok(())
    }
}

impl SharedCommit {
    /// `None` too if a statement that a handler left running has since ended the transaction.
    fn take(&self) -> Option<Writer> {
        let writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner).take();
        writer.filter(|writer| !writer.held.flags.has_rolled_back.load(Relaxed))
    }

    fn put(&self, writer: Writer) {
        *self.writer.lock().unwrap_or_else(PoisonError::into_inner) = Some(writer);
    }
}

/// Stops a statement that a handler left running, which would keep the write lock.
impl Drop for HandlerConnection {
    fn drop(&mut self) {
        self.flags.is_abandoned.store(true, Relaxed);
    }
}

impl Default for Handlers {
    fn default() -> Self {
        Self { queue: Arc::default(), newcomers: TaskTracker::new(), idle: Idle::new() }
    }
}

impl Handlers {
    pub(super) async fn close_idle(&self, age: Duration) {
        drop(self.idle.expire(age, 0));
    }
}
