//! The shop's own tables, written in each payment's transaction.

use anyhow::Context;
use novex::{Change, HandlerError, Inbox, Payment, sqlx};

/// The ledger has no unique constraint: the inbox alone keeps a change from entering it twice.
/// An earlier shop's ledger, which has a row for each event, is kept as `event_ledger`.
const POSTGRES_TABLES: &str = "
    SELECT pg_advisory_xact_lock(1); -- Instances that start together would race.
    DO $$ BEGIN
        IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('ledger') AND attname = 'event_type')
        THEN ALTER TABLE ledger RENAME TO event_ledger; END IF;
    END $$;
    CREATE TABLE IF NOT EXISTS ledger (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        provider TEXT NOT NULL, resource_id TEXT NOT NULL, change TEXT NOT NULL);";
const SQLITE_HAS_EVENT_LEDGER: &str =
    "SELECT 1 FROM pragma_table_info('ledger') WHERE name = 'event_type'";
const SQLITE_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS ledger (id INTEGER PRIMARY KEY,
        provider TEXT NOT NULL, resource_id TEXT NOT NULL, change TEXT NOT NULL);";
const ORDERS: &str = "
    CREATE TABLE IF NOT EXISTS orders (
        provider TEXT NOT NULL, resource_id TEXT NOT NULL, state TEXT NOT NULL, shipped BOOLEAN NOT NULL,
        PRIMARY KEY (provider, resource_id))";

const ENTER: &str = "INSERT INTO ledger (provider, resource_id, change) VALUES ($1, $2, $3)";
const UPDATE_ORDER: &str = "
    INSERT INTO orders (provider, resource_id, state, shipped) VALUES ($1, $2, $3, $4)
    ON CONFLICT (provider, resource_id) DO UPDATE SET state = excluded.state, shipped = excluded.shipped";

/// Which database the tables are in. An application that has only one needs no such switch.
#[derive(Clone, Copy)]
pub(super) enum Books {
    Sqlite,
    Postgres,
}

impl Books {
    pub(super) async fn open(inbox: &Inbox) -> anyhow::Result<Self> {
        if let Some(pool) = inbox.postgres_pool() {
            let tables = sqlx::AssertSqlSafe([POSTGRES_TABLES, ORDERS].concat());
            sqlx::raw_sql(tables).execute(pool).await?;
            return Ok(Self::Postgres);
        }
        let pool = inbox.sqlite_pool().context("the inbox is on an unknown database")?;
        if sqlx::query(SQLITE_HAS_EVENT_LEDGER).fetch_optional(pool).await?.is_some() {
            sqlx::query("ALTER TABLE ledger RENAME TO event_ledger").execute(pool).await?;
        }
        sqlx::raw_sql(sqlx::AssertSqlSafe([SQLITE_TABLES, ORDERS].concat())).execute(pool).await?;
        Ok(Self::Sqlite)
    }

    /// The one handler, for all three providers.
    pub(super) async fn record(self, payment: Payment) -> Result<(), HandlerError> {
        let is_shipped = match payment.change {
            Change::Paid => Some(true),
            Change::Reversed => Some(false),
            _ => None,
        };
        macro_rules! write_in {
            ($transaction:expr) => {{
                let mut transaction = $transaction;
                let statement = |sql: &'static str| {
                    let query = sqlx::query(sql).bind(payment.provider).bind(&payment.id);
                    query.bind(payment.change.as_str())
                };
                statement(ENTER).execute(&mut *transaction).await?;
                if let Some(is_shipped) = is_shipped {
                    statement(UPDATE_ORDER).bind(is_shipped).execute(&mut *transaction).await?;
                }
            }};
        }
        match self {
            Self::Sqlite => write_in!(payment.sqlite().await?),
            Self::Postgres => write_in!(payment.postgres().await?),
        }
        Ok(())
    }
}
