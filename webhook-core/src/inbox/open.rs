//! The ways to open an inbox.

use super::{
    Inbox, InboxError,
    store::{Opening, Store},
};

/// How to open an inbox, where the defaults of [`Inbox::open`] will not do.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    schema: Option<String>,
    opening: Opening,
}

impl Options {
    /// Keeps a PostgreSQL inbox in this schema, which is created if needed. Your handlers' search
    /// path stays as it is. By default the inbox is the one that the search path leads to.
    pub fn schema(self, name: &str) -> Self {
        Self { schema: Some(name.into()), ..self }
    }

    /// For a tool beside the application: opens only an inbox that is there and up to date. It
    /// creates and migrates nothing, and a role that may only read can look.
    pub fn existing(self) -> Self {
        Self { opening: Opening::Existing, ..self }
    }

    /// As [`Inbox::open`].
    pub async fn open(self, url: &str) -> Result<Inbox, InboxError> {
        let url = &*crate::secret::plain_value(url);
        let store = match (url.split_once(':').map(|(scheme, _)| scheme), self.schema.as_deref()) {
            #[cfg(feature = "sqlite")]
            (Some("sqlite"), None) => Store::open_sqlite(url, self.opening).await,
            #[cfg(feature = "sqlite")]
            (Some("sqlite"), Some(_)) => Err(InboxError::Unsupported(
                "SQLite has no schemas: give the inbox a file of its own",
            )),
            #[cfg(feature = "postgres")]
            (Some("postgres" | "postgresql"), schema) => {
                Store::open_postgres(url, schema, self.opening).await
            }
            _ => Err(InboxError::UnsupportedUrl),
        };
        store.map(Inbox::start)
    }

    /// As [`Inbox::from_postgres`].
    #[cfg(feature = "postgres")]
    pub async fn from_postgres(self, pool: sqlx::PgPool) -> Result<Inbox, InboxError> {
        Store::from_postgres(pool, self.schema.as_deref(), self.opening).await.map(Inbox::start)
    }
}

impl Inbox {
    /// Opens `sqlite://path/to/file.db`, creating it if needed, or `postgres://user@host/database`.
    pub async fn open(url: &str) -> Result<Self, InboxError> {
        Self::options().open(url).await
    }

    /// Starts setting up an inbox.
    pub fn options() -> Options {
        Options::default()
    }
}

#[cfg(feature = "sqlite")]
impl Inbox {
    /// Opens the inbox in your application's SQLite database. Handlers' connections are made like
    /// the pool's, outside it. The database is switched to WAL, unless the pool's options name
    /// another journal.
    pub async fn from_sqlite(pool: sqlx::SqlitePool) -> Result<Self, InboxError> {
        Store::from_sqlite(pool).await.map(Self::start)
    }

    /// For tests: an empty SQLite inbox, in a file that is deleted when the inbox is dropped.
    pub async fn temporary() -> Result<Self, InboxError> {
        Store::temporary_sqlite().await.map(Self::start)
    }

    /// The SQL that creates the tables in SQLite, for your own migrations.
    pub fn sqlite_schema() -> String {
        Self::sqlite_schema_from(0)
    }

    /// The SQL that brings SQLite tables of an earlier `format` up to date. Run it in a transaction.
    pub fn sqlite_schema_from(format: u32) -> String {
        Store::sqlite_script(format)
    }
}

#[cfg(feature = "postgres")]
impl Inbox {
    /// Opens the inbox in your application's PostgreSQL database. Its connections are made like
    /// the pool's, `after_connect` included, and take none from it.
    pub async fn from_postgres(pool: sqlx::PgPool) -> Result<Self, InboxError> {
        Self::options().from_postgres(pool).await
    }

    /// For tests: an empty inbox in a new schema of the database at `url`. Tables that you create
    /// through its pool go there too, and all is dropped with the inbox.
    pub async fn temporary_postgres(url: &str) -> Result<Self, InboxError> {
        Store::temporary_postgres(&crate::secret::plain_value(url)).await.map(Self::start)
    }

    /// The SQL that creates the tables in PostgreSQL, for your own migrations. Once it has run,
    /// the inbox needs no right to create or alter tables.
    pub fn postgres_schema() -> String {
        Self::postgres_schema_from(0)
    }

    /// The SQL that brings PostgreSQL tables of an earlier `format` up to date. Run it in a
    /// transaction, with the inbox's schema first in the search path.
    pub fn postgres_schema_from(format: u32) -> String {
        Store::postgres_script(format)
    }
}
