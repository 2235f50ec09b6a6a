//! An empty database for each test, and the test's own way into it.

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgConnection, Row, SqliteConnection,
    postgres::PgConnectOptions, sqlite::SqliteConnectOptions,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use url::Url;

use super::{Backend, HOUR};

/// However many cores there are, the tests must fit in a stock PgBouncer's 100 clients.
static ROOM_ON_THE_SERVER: Semaphore = Semaphore::const_new(4);

pub(crate) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: source .ci/postgres.sh"))
}

/// It is removed when this is dropped.
pub(crate) struct Database {
    /// For the inbox.
    pub(crate) url: String,
    /// For the test's own SQL, which goes through no pooler.
    direct_url: String,
    home: Home,
}

enum Home {
    Directory { _directory: tempfile::TempDir },
    Server { name: String, _room: SemaphorePermit<'static> },
}

/// The URL in this variable, for another database.
fn url_of(server: &str, database: &str) -> String {
    let mut url = Url::parse(&variable(server)).unwrap();
    url.set_path(database);
    url.into()
}

async fn on_the_server(sql: &str) {
    Session::open(&variable("TEST_POSTGRES_URL")).await.run(sql).await;
}

impl Database {
    pub(crate) async fn create(backend: Backend) -> Self {
        let (server, query) = match backend {
            Backend::Sqlite => return Self::sqlite(),
            Backend::Postgres => ("TEST_POSTGRES_URL", ""),
            Backend::PgbouncerSession => ("TEST_PGBOUNCER_SESSION_URL", ""),
            Backend::PgbouncerTransaction => {
                ("TEST_PGBOUNCER_TRANSACTION_URL", "&statement-cache-capacity=0")
            }
        };
        let mut database = Self::postgres("").await;
        database.url = url_of(server, database.name()) + query;
        database
    }

    pub(crate) fn sqlite() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}", directory.path().join("inbox.db").display());
        Self { direct_url: url.clone(), url, home: Home::Directory { _directory: directory } }
    }

    /// `options` are those of `CREATE DATABASE`.
    pub(crate) async fn postgres(options: &str) -> Self {
        let room = ROOM_ON_THE_SERVER.acquire().await.unwrap();
        let name = format!("test_{}", fastrand::u64(..));
        on_the_server(&format!("CREATE DATABASE {name} {options}")).await;
        let url = url_of("TEST_POSTGRES_URL", &name);
        Self { direct_url: url.clone(), url, home: Home::Server { name, _room: room } }
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        matches!(self.home, Home::Directory { .. })
    }

    /// Its name on the server, or its file.
    pub(crate) fn name(&self) -> &str {
        match &self.home {
            Home::Directory { .. } => self.url.trim_start_matches("sqlite://"),
            Home::Server { name, .. } => name,
        }
    }

    /// Creates a role with the database's name and no rights, and gives its URL.
    pub(crate) async fn create_role(&self, options: &str) -> String {
        self.run(&format!("CREATE ROLE {} LOGIN {options}", self.name())).await;
        let mut url = Url::parse(&self.direct_url).unwrap();
        url.set_username(self.name()).unwrap();
        url.into()
    }

    /// Gives that role all rights on the `TABLES`, `SEQUENCES` or `ROUTINES` of `public`.
    pub(crate) async fn grant(&self, kind: &str) {
        self.run(&format!("GRANT ALL ON ALL {kind} IN SCHEMA public TO {}", self.name())).await;
    }

    pub(crate) async fn session(&self) -> Session {
        Session::open(&self.direct_url).await
    }

    pub(crate) async fn run(&self, sql: &str) {
        self.texts(sql).await;
    }

    pub(crate) async fn texts(&self, sql: &str) -> Vec<String> {
        self.try_run(sql).await.unwrap_or_else(|error| panic!("{error}, in {sql:.300}"))
    }

    pub(crate) async fn try_run(&self, sql: &str) -> sqlx::Result<Vec<String>> {
        let mut session = self.session().await;
        let result = session.try_run(sql).await;
        session.close().await;
        result
    }

    /// `rows` is what follows `FROM`.
    pub(crate) async fn count(&self, rows: &str) -> usize {
        self.texts(&format!("SELECT CAST(count(*) AS TEXT) FROM {rows}")).await[0].parse().unwrap()
    }

    /// How many connections the server has to it, besides the one that asks.
    pub(crate) async fn backends(&self) -> usize {
        self.count(OTHER_BACKENDS).await
    }

    pub(crate) async fn end_backends(&self) {
        self.run(&format!("SELECT pg_terminate_backend(pid, 5000) FROM {OTHER_BACKENDS}")).await;
    }

    /// Keeps every writer from the inbox's table, until the session is dropped.
    pub(crate) async fn lock(&self) -> Session {
        let mut session = self.session().await;
        let sql = if self.is_sqlite() { "BEGIN IMMEDIATE" } else { "BEGIN; LOCK webhook_inbox" };
        session.run(sql).await;
        session
    }

    /// Fails each `change`, such as `UPDATE ON effects`, of the rows that meet `condition`.
    pub(crate) async fn refuse(&self, change: &str, condition: &str) {
        let trigger =
            format!("CREATE TRIGGER refuse BEFORE {change} FOR EACH ROW WHEN ({condition})");
        self.run(&match self.is_sqlite() {
            true => format!("{trigger} BEGIN SELECT RAISE(ABORT, 'refused'); END"),
            false => format!(
                "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$;
                {trigger} EXECUTE FUNCTION refuse()"
            ),
        })
        .await;
    }

    pub(crate) async fn stop_refusing(&self) {
        self.run(if self.is_sqlite() {
            "DROP TRIGGER refuse"
        } else {
            "DROP FUNCTION refuse CASCADE"
        })
        .await;
    }

    /// An expression for the bytes of the expression `text`.
    pub(crate) fn bytes_of(&self, text: &str) -> String {
        match self.is_sqlite() {
            true => format!("CAST({text} AS BLOB)"),
            false => format!("convert_to({text}, 'UTF8')"),
        }
    }

    /// Stores `count` Novex payments of `source`, far faster than a receiver would. `values` are
    /// those of `state`, `attempts`, `due_at` and `finished_at`.
    pub(crate) async fn fill_with(&self, source: &str, count: usize, values: &str) {
        let event = testkit::novex::charge_paid().set("id", "@").resource("@").reference("@");
        let key = format!("'{source}_' || i");
        let body =
            self.bytes_of(&format!("replace('{}', '\"@\"', '\"' || {key} || '\"')", event.body()));
        self.run(&format!(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
            INSERT INTO webhook_inbox (provider, source, event_key, origin, event_type, resource, reference,
                received_at, body, state, attempts, due_at, finished_at)
            SELECT 'novex', '{source}', {key}, 'webhook', 'charge.paid', {key}, {key}, 1, {body}, {values} FROM n"
        ))
        .await;
    }

    pub(crate) async fn fill(&self, source: &str, count: usize) {
        self.fill_with(source, count, "'new', 0, NULL, NULL").await;
    }
}

pub(crate) const OTHER_BACKENDS: &str = "pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()";

impl Drop for Database {
    fn drop(&mut self) {
        let Home::Server { name, .. } = &self.home else { return };
        let remove = async {
            on_the_server(&format!("DROP DATABASE {name} WITH (FORCE)")).await;
            on_the_server(&format!("DROP ROLE IF EXISTS {name}")).await;
        };
        // A failure is printed, and must not become a second panic in a test that has failed.
        std::thread::scope(|scope| drop(scope.spawn(|| super::runtime().block_on(remove)).join()));
    }
}

/// A connection of the test's own.
pub(crate) enum Session {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Session {
    async fn open(url: &str) -> Self {
        if url.starts_with("sqlite:") {
            let options: SqliteConnectOptions = url.parse().unwrap();
            let options = options.create_if_missing(true).busy_timeout(HOUR / 120);
            Self::Sqlite(options.disable_statement_logging().connect().await.unwrap())
        } else {
            let options: PgConnectOptions = url.parse().unwrap();
            Self::Postgres(options.disable_statement_logging().connect().await.unwrap())
        }
    }

    /// Gives the first column of each row, or an empty string where that is not text.
    async fn try_run(&mut self, sql: &str) -> sqlx::Result<Vec<String>> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        Ok(match self {
            Self::Sqlite(connection) => {
                let rows = sqlx::Executor::fetch_all(connection, script).await?;
                rows.iter().map(|row| row.try_get(0).unwrap_or_default()).collect()
            }
            Self::Postgres(connection) => {
                let rows = sqlx::Executor::fetch_all(connection, script).await?;
                rows.iter().map(|row| row.try_get(0).unwrap_or_default()).collect()
            }
        })
    }

    pub(crate) async fn run(&mut self, sql: &str) {
        self.try_run(sql).await.unwrap_or_else(|error| panic!("{error}, in {sql:.300}"));
    }

    async fn close(self) {
        // It fails only if the connection is gone already.
        let _ = match self {
            Self::Sqlite(connection) => connection.close().await,
            Self::Postgres(connection) => connection.close().await,
        };
    }
}
