//! The marketplace on the mocks: a normal day, an outage, the recovery, and some trouble to look into.

use std::{ops::RangeInclusive, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{Router, http::StatusCode};
use novex::{
    HandlerError, Inbox, Payment, StoreKey, Timestamp, Webhooks, Worker, signature::Clock,
};
use testkit::{
    fluxis::{POINT_OF_SALE_ID, completed},
    nexiuz::pix_settled,
    novex::{charge_paid, charge_refunded},
};

use super::{ledger::Ledger, routes};

/// Nothing connects to it: the mocks deliver straight into the router.
const PUBLIC_URL: &str = "https://marketplace.example/webhooks";
const SELLER: &str = "seller-books";
const HOUR: Duration = Duration::from_secs(60 * 60);
const ROUND: Duration = Duration::from_secs(60);

/// Whether none of the marketplace's variables is set.
pub(super) fn is_wanted() -> bool {
    let ours = ["DATABASE_URL", "LISTEN_ADDR", "WEBHOOK_", "NEXIUZ_", "FLUXIS_", "NOVEX_"];
    std::env::vars_os().all(|(name, value)| {
        value.is_empty() || !ours.iter().any(|start| name.to_string_lossy().starts_with(start))
    })
}

pub(super) async fn run() -> Result<()> {
    let folder = tempfile::Builder::new().prefix("marketplace-").tempdir()?.keep();
    let database = format!("sqlite://{}", folder.join("demo.db").display());
    println!("No variables are set, so this is a demonstration on mocks of the three providers.");
    let demo = Demo::start(&database).await?;
    demo.go_live().await?;
    demo.sell().await?;
    demo.go_down().await?;
    demo.recover().await?;
    demo.meet_trouble().await?;
    demo.webhooks.inbox().close().await?;
    println!("\nTo look into them, and into every payment above:\n");
    println!("DATABASE_URL={database} webhook-console ui");
    Ok(())
}

struct Demo {
    nexiuz: testkit::nexiuz::Mock,
    fluxis: testkit::fluxis::Mock,
    novex: testkit::novex::Mock,
    webhooks: Webhooks,
    worker: Worker,
}

impl Demo {
    async fn start(database: &str) -> Result<Self> {
        let (nexiuz, fluxis, novex) = tokio::join!(
            testkit::nexiuz::Mock::start(),
            testkit::fluxis::Mock::start(),
            testkit::novex::Mock::start(),
        );
        let inbox = Inbox::open(database).await?;
        inbox.set_layout(nexiuz::layout().reference("data.object.reference")).await?;
        let webhooks = Webhooks::builder(&inbox, PUBLIC_URL, StoreKey::random())
            .provider(nexiuz.client())
            .provider(fluxis.client())
            .provider(novex.client())
            // Spares us the minute that a webhook has before its payment is looked up.
            .clock(Clock::new(|| Timestamp::now() + Duration::from_secs(61)))
            .build()
            .await?;
        let ledger = Ledger::open(&inbox).await?;
        let worker =
            webhooks.worker().concurrency(1).max_attempts(1).on_payment_with(ledger, fulfil);
        Ok(Self { nexiuz, fluxis, novex, webhooks, worker })
    }

    async fn go_live(&self) -> Result<()> {
        println!(
            "\n1. The marketplace starts, and a seller signs up. Each source gets an endpoint."
        );
        self.deliver_into(routes(&self.webhooks));
        self.webhooks.run_once(&self.worker, ROUND).await?;
        self.webhooks.add_source(fluxis::Source::new(SELLER).account(SELLER)).await?;
        for source in self.webhooks.inbox().sources().await? {
            println!("   {:<13} {}", source.name, source.urls.join(" "));
        }
        Ok(())
    }

    async fn sell(&self) -> Result<()> {
        println!("\n2. Customers pay, and one is refunded.");
        self.pay_at_novex(1001..=1003).await?;
        self.refund(1002).await;
        self.pay_the_seller(1004).await?;
        self.nexiuz.emit(pix_settled().reference(&order(1005))).await;
        self.worker.run_until_idle().await?;
        self.assert_ledger(5, 1).await
    }

    async fn go_down(&self) -> Result<()> {
        println!(
            "\n3. It is down for two days. Ten more orders are paid, and order-1001 is refunded."
        );
        self.deliver_into(Router::new().fallback(async || StatusCode::BAD_GATEWAY));
        self.pay_at_novex(1006..=1010).await?;
        self.pay_the_seller(1011).await?;
        self.nexiuz.emit(pix_settled().reference(&order(1012))).await;
        let (nexiuz, fluxis, novex) = tokio::join!(
            self.nexiuz.advance(48 * HOUR),
            self.fluxis.advance(48 * HOUR),
            self.novex.advance(48 * HOUR),
        );
        let retries = nexiuz.len() + fluxis.len() + novex.len();
        println!("   The providers retry {retries} times, and give up.");
        ensure!(self.novex.endpoints().iter().all(|endpoint| !endpoint.is_active));
        println!("   Novex disables the endpoint, so the last of them are not even in its log.");
        self.pay_at_novex(1013..=1015).await?;
        self.refund(1001).await;
        Ok(())
    }

    async fn recover(&self) -> Result<()> {
        println!("\n4. It comes back, and recovers by itself.");
        self.deliver_into(routes(&self.webhooks));
        let caught_up = self.webhooks.run_once(&self.worker, ROUND).await?;
        self.nexiuz.advance(Duration::ZERO).await;
        self.worker.run_until_idle().await?;
        let endpoint = self.novex.endpoints().into_iter().find(|endpoint| endpoint.is_active);
        println!("   Novex has a new endpoint: {}", endpoint.context("it was not replaced")?.url);
        let (found, retried) = (caught_up.found.len(), caught_up.retried);
        println!("   Lookups found {found} events, and Nexiuz sent {retried} again.");
        self.assert_ledger(15, 2).await?;
        self.show_health().await
    }

    async fn meet_trouble(&self) -> Result<()> {
        println!("\n5. Five payments cannot be fulfilled, and Nexiuz sends a test event.");
        self.pay_at_novex(9001..=9003).await?;
        self.pay_the_seller(9501).await?;
        self.pay_the_seller(9502).await?;
        self.nexiuz.emit(pix_settled().reference(&order(1016)).in_test_environment()).await;
        self.worker.run_until_idle().await?;
        self.show_health().await
    }

    fn deliver_into(&self, router: Router) {
        self.nexiuz.deliver_into(router.clone());
        self.fluxis.deliver_into(router.clone());
        self.novex.deliver_into(router);
    }

    async fn pay_at_novex(&self, orders: RangeInclusive<u32>) -> Result<()> {
        for number in orders {
            let watch = novex::watch(charge(number)).reference(order(number));
            self.webhooks.inbox().watch(watch).await?;
            self.novex
                .emit(charge_paid().resource(&charge(number)).reference(&order(number)))
                .await;
        }
        Ok(())
    }

    async fn refund(&self, number: u32) {
        self.novex
            .emit(charge_refunded().resource(&charge(number)).reference(&order(number)))
            .await;
    }

    async fn pay_the_seller(&self, number: u32) -> Result<()> {
        let event = completed().reference(&order(number)).set("data.account_id", SELLER);
        let watch = fluxis::watch(POINT_OF_SALE_ID, event.resource_id()).source(SELLER);
        self.webhooks.inbox().watch(watch.reference(order(number))).await?;
        self.fluxis.emit(event).await;
        Ok(())
    }

    async fn assert_ledger(&self, paid: i64, reversed: i64) -> Result<()> {
        const COUNT: &str = "
            SELECT count(*) FILTER (WHERE change = 'paid'), count(*) FILTER (WHERE change = 'reversed'),
                count(DISTINCT resource_id) FROM ledger";
        let pool = self.webhooks.inbox().sqlite_pool().context("the demonstration is on SQLite")?;
        let counts: (i64, i64, i64) = sqlx::query_as(COUNT).fetch_one(pool).await?;
        ensure!(counts == (paid, reversed, paid), "the ledger is wrong: {counts:?}");
        println!("   Ledger: {paid} orders fulfilled, each once, and {reversed} taken back.");
        Ok(())
    }

    async fn show_health(&self) -> Result<()> {
        let health = self.webhooks.health().await?;
        if health.is_ok() {
            println!("   Health: {health}.");
        }
        for problem in health.problems {
            println!(
                "   Health: {} has {}. {}",
                problem.source,
                problem.summary(),
                problem.advice()
            );
        }
        Ok(())
    }
}

/// The marketplace's handler, with a running commentary and two ways to fail.
async fn fulfil(ledger: Ledger, payment: Payment) -> Result<(), HandlerError> {
    let order = payment.reference.as_deref().unwrap_or_default();
    if order.starts_with("order-90") {
        return Err(HandlerError::give_up(format!("there is no {order}")));
    }
    if order.starts_with("order-95") {
        return Err("the warehouse answered 503 Service Unavailable".into());
    }
    let (change, how) = (payment.change.as_str(), payment.origin);
    println!("   {order:<11} {change:<9} {:<13} {how}", payment.source);
    ledger.record(payment).await
}

fn order(number: u32) -> String {
    format!("order-{number}")
}

fn charge(number: u32) -> String {
    format!("ch_{number}")
}
