//! A durable inbox: no acknowledged event is lost, and none takes effect twice.
//!
//! A [`Receiver`](crate::receiver::Receiver) commits each event to the [`Inbox`] before it answers.
//! A [`Worker`] then gives each one to your handler as a [`Job`].

mod activity;
mod arrival;
mod audit;
mod entry;
mod error;
mod failures;
mod feed;
mod health;
mod history;
mod intake;
mod open;
mod operations;
mod redact;
mod repair;
mod report;
mod source;
mod state;
mod store;
mod story;
mod watch;
mod worker;

use std::{fmt, sync::Arc, time::Duration};

pub use self::watch::{AnyWatch, FailedLookup, SqlConnection, Watch};
#[cfg(feature = "__client")]
pub(crate) use self::{
    history::History,
    report::REPORTED_PAID,
    store::{DueLookup, Looked, Lookups},
    watch::{FIRST_LOOKUP, WATCH_LIFE},
};
#[cfg(feature = "__client")]
pub(crate) use self::{
    source::{OurEndpoint, SECRETS_FRESH_FOR, SealedSecret, Trouble},
    store::{Installation, Namesake},
};
pub use activity::{Activity, Period};
pub(crate) use arrival::Arrival;
pub use arrival::Stored;
pub use audit::AuditEntry;
pub use entry::{Entry, EntryId, Filter, SourceStats};
pub use error::InboxError;
pub use failures::Failure;
pub use feed::{AnyEvent, Feed, Reader};
pub use health::{Health, Problem, ProblemKind};
pub use open::Options;
pub use operations::{Purged, Retention};
pub use repair::{Preview, Repair, Share};
pub use report::Report;
pub(crate) use source::{Phase, Record, SourceRow, TroubleKind};
pub use source::{SecretId, SourceInfo, SourceName};
pub use sqlx;
pub use state::{Origin, Reason, State};
#[cfg(feature = "__client")]
pub use store::Note;
pub use story::{Matches, Story, WatchInfo};
use tokio::{
    sync::{Mutex, watch::Sender},
    task::{JoinError, JoinHandle},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub use worker::{HandlerError, Job, Payment, Transaction, Worker};

use self::{audit::Actor, health::Refusals, intake::Intake, store::Store};

/// The database in which events wait to be handled. Clones share their connections.
#[derive(Clone)]
pub struct Inbox(Arc<Shared>, Actor);

struct Shared {
    store: Arc<Store>,
    intake: Intake,
    /// Tells this process's workers not to wait for their next poll.
    has_work: Sender<()>,
    refusals: Arc<Refusals>,
    closing: CancellationToken,
    workers: TaskTracker,
    /// Commits arrivals and closes idle connections. `None` once the inbox is closed.
    background: Mutex<Option<JoinHandle<Result<(), JoinError>>>>,
}

impl Inbox {
    fn start(store: Store) -> Self {
        let (store, has_work) = (Arc::new(store), Sender::new(()));
        let closing = CancellationToken::new();
        let (intake, committing) =
            Intake::new(Arc::clone(&store), has_work.clone(), closing.clone());
        let refusals = Arc::<Refusals>::default();
        let tidying = tidy(Arc::clone(&store), Arc::clone(&refusals));
        let background = tokio::spawn(async {
            tokio::select! { ended = committing => ended, () = tidying => Ok(()) }
        });
        Self(
            Arc::new(Shared {
                store,
                intake,
                has_work,
                refusals,
                closing,
                workers: TaskTracker::new(),
                background: Mutex::new(Some(background)),
            }),
            Actor::default(),
        )
    }

    /// Stops the inbox and all its clones: commits the deliveries that are queued, shuts its
    /// workers down and waits for them, and closes its connections. A SQLite file is then whole
    /// without its log. Later deliveries get 503.
    ///
    /// It closes the pool too, unless that is yours.
    pub async fn close(&self) -> Result<(), InboxError> {
        let Shared { store, closing, workers, background, .. } = &*self.0;
        closing.cancel();
        workers.close();
        let mut background = background.lock().await;
        let Some(task) = background.as_mut() else { return Ok(()) };
        workers.wait().await;
        let ended = task.await.flatten().map_err(|_| InboxError::TaskEnded);
        *background = None;
        let wrap_up = store.wrap_up();
        store.close().await;
        if let Some(wrap_up) = wrap_up {
            wrap_up.await?;
        }
        ended
    }

    #[cfg(feature = "__client")]
    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    /// Completes when the inbox begins to close.
    #[cfg(feature = "__client")]
    pub(crate) async fn closing(&self) {
        self.0.closing.cancelled().await
    }

    /// The pool of a SQLite inbox, for your own tables.
    #[cfg(feature = "sqlite")]
    pub fn sqlite_pool(&self) -> Option<&sqlx::SqlitePool> {
        self.0.store.pool().downcast_ref()
    }

    /// The pool of a PostgreSQL inbox, for your own tables.
    #[cfg(feature = "postgres")]
    pub fn postgres_pool(&self) -> Option<&sqlx::PgPool> {
        self.0.store.pool().downcast_ref()
    }
}

async fn tidy(store: Arc<Store>, refusals: Arc<Refusals>) {
    loop {
        for _ in 0..4 {
            tokio::time::sleep(Duration::from_millis(500)).await;
            store.close_idle().await;
        }
        refusals.flush(&store).await;
    }
}

/// Many programs end without calling `close`. A drop cannot await, and its runtime may be shutting
/// down, so what must still be done runs on a thread of its own.
impl Drop for Shared {
    fn drop(&mut self) {
        let is_open = self.background.get_mut().is_some();
        let Some(wrap_up) = is_open.then(|| self.store.wrap_up()).flatten() else { return };
        let thread = std::thread::Builder::new().spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map_err(sqlx::Error::Io)?.block_on(wrap_up)
        });
        if let Ok(Ok(Err(error))) = thread.map(std::thread::JoinHandle::join) {
            tracing::warn!(%error, "the inbox was dropped, and could not be closed cleanly");
        }
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox")
            .field("database", &self.0.store.database_name())
            .finish_non_exhaustive()
    }
}
