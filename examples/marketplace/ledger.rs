//! The marketplace's own table, written in each payment's transaction.

use novex::{HandlerError, Inbox, Payment};

/// Only `id` is unique, so a repeat would show. The lock is for instances that start together.
const POSTGRES_TABLE: &str = "
    SELECT pg_advisory_xact_lock(1);
    CREATE TABLE IF NOT EXISTS ledger (
        id BIGSERIAL PRIMARY KEY, provider TEXT NOT NULL, resource_id TEXT NOT NULL, change TEXT NOT NULL)";
const SQLITE_TABLE: &str = "
    CREATE TABLE IF NOT EXISTS ledger (
        id INTEGER PRIMARY KEY, provider TEXT NOT NULL, resource_id TEXT NOT NULL, change TEXT NOT NULL)";
const ENTER: &str = "INSERT INTO ledger (provider, resource_id, change) VALUES ($1, $2, $3)";

/// Which database the table is in. An application that has only one needs no such switch.
#[derive(Clone, Copy)]
pub(super) enum Ledger {
    Sqlite,
    Postgres,
}

impl Ledger {
    pub(super) async fn open(inbox: &Inbox) -> sqlx::Result<Self> {
        if let Some(pool) = inbox.postgres_pool() {
            return sqlx::raw_sql(POSTGRES_TABLE).execute(pool).await.map(|_| Self::Postgres);
        }
        let pool = inbox.sqlite_pool().expect("an inbox is on one of the two");
        sqlx::raw_sql(SQLITE_TABLE).execute(pool).await.map(|_| Self::Sqlite)
    }

    pub(super) async fn record(self, payment: Payment) -> Result<(), HandlerError> {
        macro_rules! enter_in {
            ($transaction:expr) => {{
                let entry = sqlx::query(ENTER).bind(payment.provider).bind(&payment.id);
                entry.bind(payment.change.as_str()).execute(&mut *$transaction).await?;
            }};
        }
        match self {
            Self::Sqlite => enter_in!(payment.sqlite().await?),
            Self::Postgres => enter_in!(payment.postgres().await?),
        }
        Ok(())
    }
}
