//! PostgreSQL. Nothing here leaves state in a session, so any pooler may stand in between.

mod connect;
mod handler;
mod server;
mod session;

use std::{any::Any, borrow::Cow, fmt::Write, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::{BoxFuture, join_all};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, PgConnection, PgPool, postgres::PgPoolOptions,
};
use tokio::sync::{Semaphore, watch};

use self::{
    connect::{Connector, STARTING, close, within},
    handler::HandlerConnection,
    server::Server,
    session::PgSession,
};
use super::{
    Opening, Store,
    driver::{Dialect, Driver, HandlerTerms, HandlerTransaction, OTHER_DATABASE, Session},
    idle::Idle,
    schema,
    sql::{Query, Rows},
};
use crate::inbox::{InboxError, SqlConnection};

const DIALECT: Dialect = Dialect {
    name: "PostgreSQL",
    migrations: &[
        concat!(include_str!("../postgres_v1.sql"), include_str!("../indexes_v1.sql")),
        concat!(include_str!("../shared_v2.sql"), include_str!("../postgres_v2.sql")),
    ],
    schema: Cow::Borrowed(""),
    // Unlike `to_regclass`, this sees a table that was committed while we waited for the lock.
    find_version_table: "SELECT 1 FROM pg_tables
        WHERE tablename = 'webhook_inbox_version' AND quote_ident(schemaname) || '.' = ?",
    has_one_writer: false,
    receive: Some("SELECT * FROM {webhook_inbox_receive}(?)"),
    now: "(date_part('epoch', statement_timestamp()) * 1000)::bigint",
    skip_locked: "FOR NO KEY UPDATE SKIP LOCKED",
    any_of: "= ANY(ARRAY(",
    any_end: "))",
    row_id: "ctid",
    unindexed: "",
    is_indexed: "true",
    place_of: "position(",
    in_body: "IN body)",
};

/// Those that the inbox writes to.
const TABLES: [&str; 10] = [
    "webhook_inbox",
    "webhook_inbox_totals",
    "webhook_payments",
    "webhook_notes",
    "webhook_layouts",
    "webhook_installation",
    "webhook_sources",
    "webhook_leaks",
    "webhook_refusals",
    "webhook_audit",
];

struct Postgres {
    dialect: Dialect,
    server: Server,
    connector: Connector,
    owns_pool: bool,
    is_temporary: bool,
    idle_handlers: Idle<HandlerConnection>,
    handler_permits: Arc<Semaphore>,
    /// Signals each time that a connection gave no answer at all.
    silences: watch::Sender<()>,
}

impl Store {
    pub(in crate::inbox) async fn open_postgres(
        url: &str,
        schema: Option<&str>,
        opening: Opening,
    ) -> Result<Self, InboxError> {
        let pool = own_pool().connect_lazy_with(connect::parse_url(url)?);
        Self::open(Postgres::new(pool, schema, true).await?, opening).await
    }

    pub(in crate::inbox) async fn from_postgres(
        pool: PgPool,
        schema: Option<&str>,
        opening: Opening,
    ) -> Result<Self, InboxError> {
        Self::open(Postgres::new(pool, schema, false).await?, opening).await
    }

    pub(in crate::inbox) async fn temporary_postgres(url: &str) -> Result<Self, InboxError> {
        let schema = format!("webhook_test_{:016x}", fastrand::u64(..));
        let enter = format!("SET search_path = {schema}, public");
        let pool = own_pool().after_connect(move |connection, _| {
            let enter = sqlx::raw_sql(AssertSqlSafe(enter.clone()));
            Box::pin(async move { connection.execute(enter).await.map(drop) })
        });
        let pool = pool.connect_lazy_with(connect::parse_url(url)?);
        let driver = Postgres::new(pool, Some(&schema), true).await?;
        if driver.server.is_pooled {
            return Err(InboxError::Unsupported(
                "a throwaway schema needs a session: connect directly, not through a pooler in transaction mode",
            ));
        }
        Self::open(Postgres { is_temporary: true, ..driver }, Opening::Migrating).await
    }

    pub(in crate::inbox) fn postgres_script(from: u32) -> String {
        schema::script(&DIALECT, from.into())
    }
}

/// The inbox itself takes nothing from it: it is for the application's own queries.
fn own_pool() -> PgPoolOptions {
    PgPoolOptions::new().idle_timeout(super::IDLE_LIFE)
}

impl Postgres {
    async fn new(pool: PgPool, schema: Option<&str>, owns_pool: bool) -> Result<Self, InboxError> {
        let mut connector = Connector { pool, is_pooled: false };
        let server = within(STARTING, Server::survey(&mut connector, schema)).await??;
        if owns_pool {
            connector.pool.set_connect_options(connector.options());
        }
        Ok(Self {
            dialect: Dialect { schema: format!("{}.", server.schema).into(), ..DIALECT },
            handler_permits: Arc::new(Semaphore::new(server.handler_connections)),
            server,
            connector,
            owns_pool,
            is_temporary: false,
            idle_handlers: Idle::new(),
            silences: watch::Sender::new(()),
        })
    }
}

#[async_trait]
impl Driver for Postgres {
    fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    fn pool(&self) -> &dyn Any {
        &self.connector.pool
    }

    async fn connect(self: Arc<Self>, limit: Duration) -> Result<Box<dyn Session>, InboxError> {
        let options = match self.server.takes_lone_calls {
            true => self.connector.brief_options(),
            false => self.connector.options(),
        };
        let connection = self.connector.connect_with(options, limit).await?;
        Ok(Box::new(PgSession::new(connection, &self)))
    }

    async fn fetch_on(
        &self,
        connection: &mut dyn SqlConnection,
        query: &Query<'_>,
    ) -> Result<Rows, InboxError> {
        let connection: &mut PgConnection =
            (connection as &mut dyn Any).downcast_mut().ok_or(OTHER_DATABASE)?;
        let rows = connection.fetch_all(session::statement(query, &self.dialect)).await?;
        Ok(rows.into_iter().map(|row| Box::new(row) as _).collect())
    }

    async fn check_rights(&self, session: &mut dyn Session) -> Result<(), InboxError> {
        const MISSING: &str = "
            WITH needed (object, privilege) AS (?), inbox (schema) AS (SELECT ?)
            SELECT privilege || ' ON ' || schema || object AS missing, quote_ident(current_user) AS role
            FROM needed, inbox WHERE NOT has_table_privilege(schema || object, privilege)
            UNION ALL
            SELECT 'USAGE ON SEQUENCE ' || sequence, quote_ident(current_user)
            FROM inbox, pg_get_serial_sequence(schema || 'webhook_inbox', 'id') AS sequence
            WHERE NOT has_sequence_privilege(sequence, 'USAGE, UPDATE')
            UNION ALL
            SELECT 'EXECUTE ON ROUTINE ' || schema || routine, quote_ident(current_user)
            FROM inbox, unnest(ARRAY['webhook_inbox_receive', 'webhook_inbox_finish']) AS routine
            WHERE NOT has_function_privilege((schema || routine)::regproc::oid, 'EXECUTE')";
        let needed = TABLES.into_iter().flat_map(|table| {
            // Only purging deletes events.
            let deletes = (table != "webhook_inbox").then_some("DELETE");
            let privileges = ["SELECT", "INSERT", "UPDATE"].into_iter().chain(deletes);
            privileges.map(move |privilege| [table.into(), privilege.into()])
        });
        let query = Query::new(MISSING).table(needed).bind(&*self.dialect.schema);
        match session.fetch(&query).await?.first() {
            Some(row) => Err(InboxError::MissingRight {
                right: row.text("missing")?.into(),
                role: row.text("role")?.into(),
            }),
            None => Ok(()),
        }
    }

    async fn begin_for_handler(
        self: Arc<Self>,
        terms: HandlerTerms,
    ) -> Result<Box<dyn HandlerTransaction>, InboxError> {
        Ok(Box::new(handler::begin(self, terms).await?))
    }

    fn handler_connections(&self) -> usize {
        self.server.handler_connections
    }

    fn spell<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(letters) = &self.server.letters else { return text.into() };
        let mut spelled = String::new();
        for c in text.chars() {
            match c.is_ascii() || letters.contains(c) {
                true => spelled.push(c),
                false => _ = write!(spelled, "{}", c.escape_unicode()),
            }
        }
        spelled.into()
    }

    async fn close_idle(&self, age: Duration) {
        let expired = self.idle_handlers.expire(age, 0);
        join_all(expired.into_iter().map(HandlerConnection::close)).await;
    }

    async fn close_pool(&self) {
        if self.owns_pool {
            _ = within(STARTING, self.connector.pool.close()).await;
        }
    }

    fn wrap_up(&self) -> Option<BoxFuture<'static, Result<(), InboxError>>> {
        if !self.is_temporary {
            return None;
        }
        self.idle_handlers.distrust();
        let options = self.connector.options();
        let drop_schema = format!(
            "SET lock_timeout = '2s'; DROP SCHEMA IF EXISTS {} CASCADE",
            self.server.schema
        );
        Some(Box::pin(async move {
            let mut connection = within(STARTING, options.connect()).await??;
            connection.execute(sqlx::raw_sql(AssertSqlSafe(drop_schema))).await?;
            close(connection).await;
            Ok(())
        }))
    }
}
