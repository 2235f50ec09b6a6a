//! A shop takes a payment at each provider, with no account: the providers are mocks on this machine.
//! Each payment is then sent again and forged, and its order is still shipped once.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use novex::{Change, HandlerError, Inbox, Payment, StoreKey, Webhooks, Worker, sqlx};
use testkit::{DeliveryAttempt, Signed, Target};
use tokio::net::TcpListener;

const PATIENCE: Duration = Duration::from_secs(30);

/// The one handler, for every provider. It needs no guard against repeats.
async fn ship(payment: Payment) -> Result<(), HandlerError> {
    if payment.change == Change::Paid {
        let insert = sqlx::query("INSERT INTO shipments VALUES ($1)").bind(&payment.reference);
        insert.execute(&mut *payment.sqlite().await?).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let nexiuz = testkit::nexiuz::Mock::start().await;
    let fluxis = testkit::fluxis::Mock::start().await;
    let novex = testkit::novex::Mock::start().await;

    let inbox = Inbox::temporary().await?;
    let pool = inbox.sqlite_pool().context("a temporary inbox is on SQLite")?;
    sqlx::query("CREATE TABLE shipments (order_id TEXT)").execute(pool).await?;

    // In production, `Webhooks::from_env()` takes the place of the builder.
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let public_url = format!("http://{}/webhooks", listener.local_addr()?);
    let webhooks = Webhooks::builder(&inbox, &public_url, StoreKey::random())
        .provider(nexiuz.client())
        .provider(fluxis.client())
        .provider(novex.client())
        .build()
        .await?;
    let app = axum::Router::new().nest_service("/webhooks", webhooks.service());
    tokio::spawn(axum::serve(listener, app).into_future());

    // And `webhooks.run(worker)` takes the place of each step by hand.
    let worker = webhooks.worker().on_payment(ship);
    webhooks.run_once(&worker, PATIENCE).await?;
    println!("The shop registers an endpoint at each provider, and stores its secret encrypted.");
    for source in inbox.sources().await? {
        println!("  {:<7} {}", source.name, source.urls.join(" "));
    }

    println!("\nA customer pays for order-1 with a Pix at Nexiuz.");
    inbox.watch(nexiuz::watch("pix_1").reference("order-1")).await?;
    let sent = nexiuz.emit(testkit::nexiuz::pix_settled().resource("pix_1")).await;
    follow("order-1", &sent, &worker, pool).await?;

    println!("\nA customer pays for order-2 with a payment request at Fluxis.");
    let sent = fluxis.emit(testkit::fluxis::completed().reference("order-2")).await;
    follow("order-2", &sent, &worker, pool).await?;

    println!("\nA customer pays for order-3 with a charge at Novex.");
    let sent = novex.emit(testkit::novex::charge_paid().reference("order-3")).await;
    follow("order-3", &sent, &worker, pool).await?;

    println!("\nNext, docs/getting-started.md does this in a project of your own.");
    Ok(inbox.close().await?)
}

/// Repeats and forges the provider's webhook, and tells what the shop made of all three.
async fn follow(
    order: &str,
    sent: &[DeliveryAttempt],
    worker: &Worker,
    pool: &sqlx::SqlitePool,
) -> Result<()> {
    let webhook = sent.last().context("the provider sent nothing")?;
    println!("  The webhook gets  {}", webhook.answer);

    let endpoint = Target::url(&webhook.url)?;
    println!("  A duplicate gets  {}", endpoint.send(&webhook.sent, PATIENCE).await);

    let body = webhook.sent.body.replace(&webhook.resource, "never-paid");
    let refusal = endpoint.send(&Signed { body, ..webhook.sent.clone() }, PATIENCE).await;
    println!("  A forgery gets    {refusal}");
    ensure!(refusal.status.is_some_and(|status| status == 401), "the forgery was not refused");

    worker.run_until_idle().await?;
    let count = sqlx::query_scalar("SELECT count(*) FROM shipments WHERE order_id = $1");
    let shipments: i64 = count.bind(order).fetch_one(pool).await?;
    ensure!(shipments == 1, "{order} was shipped {shipments} times");
    println!("  The shop ships {order}, once.");
    Ok(())
}
