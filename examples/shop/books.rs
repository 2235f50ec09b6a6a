//! The shop's own tables, written in each job's transaction.

use sqlx::AssertSqlSafe;
use webhook_core::{
    Provider,
    inbox::{HandlerError, Inbox, Job},
};

/// The ledger has no unique constraint: the inbox alone keeps an event from entering it twice.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS ledger (provider TEXT NOT NULL, resource_id TEXT, event_type TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS orders (
        provider TEXT NOT NULL, resource_id TEXT NOT NULL, state TEXT NOT NULL, shipped BOOLEAN NOT NULL,
        PRIMARY KEY (provider, resource_id))";
const ENTER: &str = "INSERT INTO ledger (provider, resource_id, event_type) VALUES ($1, $2, $3)";
/// Shipping is keyed by the payment, not by the event: no provider promises one `paid` event only.
const UPDATE_ORDER: &str = "
    INSERT INTO orders (provider, resource_id, state, shipped) VALUES ($1, $2, $3, $4)
    ON CONFLICT (provider, resource_id) DO UPDATE SET state = excluded.state, shipped = orders.shipped OR excluded.shipped";

/// What an event means for an order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Payment {
    Received,
    Changed,
    Unrelated,
}

/// Which database the tables are in. An application that has only one needs no such switch.
#[derive(Clone, Copy)]
pub(super) enum Books {
    Sqlite,
    Postgres,
}

impl Books {
    pub(super) async fn open(inbox: &Inbox) -> anyhow::Result<Self> {
        if let Some(pool) = inbox.postgres_pool() {
            // Instances that start together would race to create the tables.
            sqlx::raw_sql(AssertSqlSafe(format!("SELECT pg_advisory_xact_lock(1); {TABLES}")))
                .execute(pool)
                .await?;
            return Ok(Self::Postgres);
        }
        sqlx::raw_sql(TABLES)
            .execute(inbox.sqlite_pool().expect("an inbox is on one of the two"))
            .await?;
        Ok(Self::Sqlite)
    }

    pub(super) async fn record<P: Provider>(
        self,
        job: Job<P>,
        payment: Payment,
    ) -> Result<(), HandlerError> {
        let event = P::summarize(&job.event);
        // A payment that its refund overtook enters the ledger, and leaves the order refunded.
        let order = event
            .resource
            .zip(event.stage)
            .filter(|_| payment != Payment::Unrelated && !job.is_late());
        macro_rules! write_in {
            ($transaction:expr) => {{
                let mut transaction = $transaction;
                sqlx::query(ENTER)
                    .bind(P::NAME)
                    .bind(event.resource)
                    .bind(event.event_type)
                    .execute(&mut *transaction)
                    .await?;
                if let Some((resource, stage)) = order {
                    let update =
                        sqlx::query(UPDATE_ORDER).bind(P::NAME).bind(resource).bind(stage.name());
                    update.bind(payment == Payment::Received).execute(&mut *transaction).await?;
                }
            }};
        }
        match self {
            Self::Sqlite => write_in!(job.sqlite().await?),
            Self::Postgres => write_in!(job.postgres().await?),
        }
        Ok(())
    }
}
