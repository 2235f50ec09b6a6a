//! A durable inbox: no acknowledged event is lost, and none takes effect twice.
//!
//! A [`Receiver`](crate::receiver::Receiver) commits each event to the [`Inbox`] before it answers.
//! A [`Worker`] then gives each one to your handler as a [`Job`].

mod arrival;
mod entry;
mod error;
mod intake;
mod open;
mod operations;
mod state;
mod store;
mod worker;

use std::{fmt, sync::Arc, time::Duration};

pub(crate) use arrival::Arrival;
pub use arrival::Stored;
pub use entry::{Entry, EntryId, Filter, SourceStats};
pub use error::InboxError;
pub use open::Options;
pub use operations::{Purged, Retention};
pub use sqlx;
pub use state::{Origin, Reason, State};
use tokio::{
    sync::{Mutex, watch},
    task::JoinHandle,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub use worker::{HandlerError, Job, Transaction, Worker};

use self::{intake::Intake, store::Store};

/// The database in which events wait to be handled. Clones share their connections.
#[derive(Clone)]
pub struct Inbox(Arc<Shared>);

struct Shared {
    store: Arc<Store>,
    intake: Intake,
    /// Tells this process's workers not to wait for their next poll.
    has_work: watch::Sender<()>,
    closing: CancellationToken,
    workers: TaskTracker,
    /// Commits arrivals and closes idle connections. `None` once the inbox is closed.
    background: Mutex<Option<JoinHandle<()>>>,
}

impl Inbox {
    fn start(store: Store) -> Self {
        let (store, has_work) = (Arc::new(store), watch::Sender::new(()));
        let closing = CancellationToken::new();
        let (intake, committing) =
            Intake::new(Arc::clone(&store), has_work.clone(), closing.clone());
        let tidied = Arc::clone(&store);
        let tidying = async move {
            loop {
                tokio::time::sleep(Duration::from_millis(500)).await;
                tidied.close_idle().await;
            }
        };
        let background = tokio::spawn(async {
            tokio::select! { () = committing => {}, () = tidying => {} }
        });
        Self(Arc::new(Shared {
            store,
            intake,
            has_work,
            closing,
            workers: TaskTracker::new(),
            background: Mutex::new(Some(background)),
        }))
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
        let ended = task.await.map_err(|_| InboxError::TaskEnded);
        *background = None;
        let wrap_up = store.wrap_up();
        store.close().await;
        if let Some(wrap_up) = wrap_up {
            wrap_up.await?;
        }
        ended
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
