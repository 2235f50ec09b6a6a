//! What the inbox learns about the server when it starts.

use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, Row};

use super::connect::{Connector, STARTING, close, within};
use crate::inbox::{
    InboxError,
    store::{BRIEF, FAIR_SLOTS, IDLE_SESSIONS},
};

pub(super) struct Server {
    /// The inbox's schema, as a quoted name.
    pub(super) schema: String,
    /// The same, as a string literal.
    pub(super) schema_literal: String,
    pub(super) has_schema: bool,
    pub(super) is_pooled: bool,
    /// Whether a brief call needs no transaction around it, which saves two round trips.
    pub(super) takes_lone_calls: bool,
    pub(super) handler_connections: usize,
    /// The timeouts that the application leaves unset, and a handler's transaction therefore sets.
    pub(super) unset_timeouts: Vec<String>,
    /// The characters beyond ASCII that the database can store, if it cannot store them all.
    pub(super) letters: Option<String>,
}

impl Server {
    pub(super) async fn survey(
        connector: &mut Connector,
        schema: Option<&str>,
    ) -> Result<Self, InboxError> {
        // An inbox that the search path already leads to is the one meant, whichever schema is first.
        const SURVEY: &str = "
            SELECT quote_ident(name) AS schema, quote_literal(name) AS schema_literal,
                EXISTS (SELECT FROM pg_namespace WHERE nspname = name) AS has_schema,
                current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII') AS stores_any_text,
                least(current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int,
                    (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user),
                    (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())) AS connections,
                ARRAY(SELECT timeout FROM unnest(ARRAY['statement_timeout', 'idle_in_transaction_session_timeout']) AS timeout
                    WHERE current_setting(timeout) = '0') AS unset_timeouts
            FROM COALESCE($1,
                (SELECT nspname::text FROM pg_class, pg_namespace AS n
                    WHERE n.oid = relnamespace AND pg_class.oid = to_regclass('webhook_inbox_version')),
                current_schema()::text) AS name";

        // Directly, since a pool would keep trying, and report a timeout in place of the cause.
        let mut first = connector.options().connect().await?;
        let mut connection = connector.connect(STARTING).await?;
        connector.is_pooled = share_the_servers_connections(&mut first, &mut connection).await?;
        close(first).await;

        let mut transaction = connection.begin().await?;
        let survey = sqlx::query(SURVEY).persistent(false).bind(schema);
        let row = survey.fetch_one(&mut *transaction).await?;
        transaction.commit().await?;
        let letters = match row.try_get("stores_any_text")? {
            true => None,
            false => Some(letters(&mut connection).await),
        };
        close(connection).await;

        let no_schema = InboxError::Unsupported(
            "the role's search path names no schema that exists: create one, or give `Options::schema`",
        );
        Ok(Self {
            schema: row.try_get::<Option<_>, _>("schema")?.ok_or(no_schema)?,
            schema_literal: row.try_get("schema_literal")?,
            has_schema: row.try_get("has_schema")?,
            is_pooled: connector.is_pooled,
            takes_lone_calls: !connector.is_pooled && takes_lone_calls(connector).await,
            handler_connections: handler_connections(row.try_get("connections")?),
            unset_timeouts: row.try_get("unset_timeouts")?,
            letters,
        })
    }
}

/// An instance takes a third of what the server allows, which leaves as much for the next one in a
/// rolling deploy, and for the application. Of a very small server it may need more, to be fair.
fn handler_connections(allowed: i32) -> usize {
    (allowed.max(0) as usize / 3).saturating_sub(IDLE_SESSIONS).max(FAIR_SLOTS)
}

/// Whether a pooler in transaction mode stands in between: while one client is in a transaction,
/// the other is then served by a process that is not the one it had.
async fn share_the_servers_connections(
    one: &mut PgConnection,
    other: &mut PgConnection,
) -> Result<bool, InboxError> {
    async fn process(connection: &mut PgConnection, before: &str) -> sqlx::Result<i32> {
        let sql = format!("{before} SELECT pg_backend_pid()");
        connection.fetch_one(sqlx::raw_sql(AssertSqlSafe(sql))).await?.try_get(0)
    }
    let own = process(one, "").await?;
    // Several times, since a busy pooler may give the same process again by chance.
    for _ in 0..3 {
        let is_shared = process(other, "BEGIN;").await? == own || process(one, "").await? != own;
        other.execute("ROLLBACK").await?;
        if is_shared {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Not if a pooler refuses or drops the time limit, or the application has its own ideas.
async fn takes_lone_calls(connector: &Connector) -> bool {
    const SUITS: &str = "
        SELECT current_setting('statement_timeout')::interval = $1
            AND current_setting('default_transaction_isolation') = 'read committed'";
    let Ok(mut connection) = connector.connect_with(connector.brief_options(), STARTING).await
    else {
        return false;
    };
    let suits = sqlx::query_scalar(SUITS).bind(BRIEF).fetch_one(&mut connection).await;
    close(connection).await;
    suits.unwrap_or(false)
}

/// The upper half of a one-byte encoding. Some of its bytes stand for nothing, and fail.
async fn letters(connection: &mut PgConnection) -> String {
    let mut letters = String::new();
    for byte in 128..=255 {
        let letter = sqlx::raw_sql(AssertSqlSafe(format!("SELECT chr({byte})")));
        if let Ok(Ok(row)) = within(STARTING, connection.fetch_one(letter)).await {
            letters.extend(row.try_get::<&str, _>(0));
        }
    }
    letters
}
