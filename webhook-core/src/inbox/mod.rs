//! A durable inbox: no acknowledged event is lost, and none takes effect twice.
//!
//! A [`Receiver`](crate::receiver::Receiver) commits each event to the [`Inbox`] before it answers.
//! A [`Worker`] then gives each one to your handler as a [`Job`].

mod admin;
mod entry;
mod error;
mod intake;
mod link;
mod purge;
mod query;
mod schema;
mod store;
mod worker;

use std::{fmt, sync::Arc};

pub use admin::{Filter, SourceStats};
pub use entry::{Entry, EntryId, Origin, State};
pub use error::InboxError;
pub use intake::Stored;
pub(crate) use intake::{Arrival, Intake};
pub use purge::{Purged, Retention};
pub use sqlx;
use tokio::sync::{Mutex, watch};
pub use worker::{HandlerError, Job, Transaction, Worker};

use self::{link::Link, store::Store};

/// The database in which events wait to be handled. Clones share their connections.
#[derive(Clone)]
pub struct Inbox(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    intake: Intake,
    /// For listing, replaying and purging, so that they wait for no handler.
    admin: Mutex<Link>,
    /// Tells this process's workers not to wait for their next poll.
    has_work: watch::Sender<()>,
}

impl Inbox {
    /// Opens `sqlite://path/to/file.db`, creating it if needed, or `postgres://user@host/database`,
    /// and creates or migrates the inbox's tables.
    pub async fn open(url: &str) -> Result<Self, InboxError> {
        let url = crate::secret::unwrap_pasted(url);
        match url.split_once(':').map(|(scheme, _)| scheme) {
            #[cfg(feature = "sqlite")]
            Some("sqlite") => Self::start(store::Sqlite::open(url).await?).await,
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => Self::start(store::Postgres::open(url).await?).await,
            _ => Err(InboxError::UnsupportedUrl),
        }
    }

    /// Opens the inbox in your application's SQLite database. Handlers' transactions come from
    /// `pool`. The database is switched to WAL, unless the pool's options name another journal.
    #[cfg(feature = "sqlite")]
    pub async fn from_sqlite(pool: sqlx::SqlitePool) -> Result<Self, InboxError> {
        Self::start(store::Sqlite::from_pool(pool).await?).await
    }

    /// Opens the inbox in your application's PostgreSQL database, in the pool's current schema.
    /// Handlers' transactions come from `pool`.
    #[cfg(feature = "postgres")]
    pub async fn from_postgres(pool: sqlx::PgPool) -> Result<Self, InboxError> {
        Self::start(store::Postgres::from_pool(pool).await?).await
    }

    /// For tests: an empty SQLite inbox, in a file that is deleted when the inbox is dropped.
    #[cfg(feature = "sqlite")]
    pub async fn temporary() -> Result<Self, InboxError> {
        Self::start(store::Sqlite::temporary().await?).await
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

    /// The SQL that creates the tables in SQLite, for your own migrations.
    #[cfg(feature = "sqlite")]
    pub fn sqlite_schema() -> String {
        schema::script(&store::SQLITE, 0)
    }

    /// The SQL that creates the tables in PostgreSQL, for your own migrations. Once it has run,
    /// the inbox needs no right to create or alter tables.
    #[cfg(feature = "postgres")]
    pub fn postgres_schema() -> String {
        schema::script(&store::POSTGRES, 0)
    }

    async fn start(store: impl Store) -> Result<Self, InboxError> {
        let store: Arc<dyn Store> = Arc::new(store);
        let mut acknowledgements = Link::prompt(&store);
        schema::migrate(&mut acknowledgements).await?;
        let has_work = watch::Sender::new(());
        let intake = Intake::start(acknowledgements, has_work.clone());
        Ok(Self(Arc::new(Shared {
            admin: Mutex::new(Link::patient(&store)),
            store,
            intake,
            has_work,
        })))
    }

    pub(crate) fn intake(&self) -> &Intake {
        &self.0.intake
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox")
            .field("database", &self.0.store.dialect().name)
            .finish_non_exhaustive()
    }
}
