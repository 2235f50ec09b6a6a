//! A shop that is down for a while, and the guard with which it ships an order once.

use anyhow::{Result, ensure};
use axum::Router;
use sqlx::{SqliteConnection, SqlitePool};
use testkit::{Mock, Profile};
use webhook_core::{
    inbox::{HandlerError, Inbox, Job, Worker},
    receiver::Receiver,
    signature::Verifier,
};

/// The guard per resource. A statement row or a log entry is not an event to the inbox, so the job
/// and the handler both go through this, in a transaction, and only the first ships.
pub(crate) async fn ship_once(
    transaction: &mut SqliteConnection,
    payment: &str,
) -> sqlx::Result<()> {
    let claim =
        sqlx::query("INSERT INTO fulfilled VALUES (?) ON CONFLICT DO NOTHING").bind(payment);
    if claim.execute(&mut *transaction).await?.rows_affected() == 1 {
        sqlx::query("INSERT INTO shipments VALUES (?)").bind(payment).execute(transaction).await?;
    }
    Ok(())
}

pub(crate) struct Shop {
    pub(crate) inbox: Inbox,
    pool: SqlitePool,
    worker: Worker,
}

impl Shop {
    /// A shop that is registered at `provider`, and answers it 404.
    pub(crate) async fn down<P: Profile, F>(
        provider: &Mock<P>,
        handler: fn(Job<P>) -> F,
    ) -> Result<Self>
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        let inbox = Inbox::temporary().await?;
        let pool = inbox.sqlite_pool().expect("a temporary inbox is on SQLite").clone();
        sqlx::raw_sql("CREATE TABLE fulfilled (payment TEXT PRIMARY KEY); CREATE TABLE shipments (payment TEXT)").execute(&pool).await?;
        provider.add_endpoint("https://shop.example/webhooks", P::SECRET);
        provider.deliver_into(Router::new());
        Ok(Self { worker: Worker::new(&inbox).handle(handler), inbox, pool })
    }

    pub(crate) async fn ship_now(&self, payment: &str) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        ship_once(&mut transaction, payment).await?;
        Ok(transaction.commit().await?)
    }

    /// Takes the provider's retries, and gives every shipment made.
    pub(crate) async fn come_back<P: Profile>(&self, provider: &Mock<P>) -> Result<Vec<String>> {
        let caught_up = self.shipments().await?;
        provider.deliver_into(Receiver::new(Verifier::<P>::new(P::SECRET)?, &self.inbox));
        provider.settle().await;
        provider.assert_all_delivered();
        ensure!(self.shipments().await? == caught_up, "the late webhooks changed what was shipped");
        Ok(caught_up)
    }

    async fn shipments(&self) -> Result<Vec<String>> {
        self.worker.run_until_idle().await?;
        Ok(sqlx::query_scalar("SELECT payment FROM shipments").fetch_all(&self.pool).await?)
    }
}
