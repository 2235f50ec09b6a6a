//! No account, no network beyond loopback, and no sleeps.

use axum::Router;
use novex::{Endpoints, Events, Inbox, Verifier, Worker, sqlx};
use testkit::{
    Faults, Flaw, Order, Signed, Target,
    novex::{Mock, SECRET, audit, charge_paid, check_payments, strategy::histories},
    proptest::{prelude::*, test_runner::RngSeed},
};
use tower::ServiceExt;

const PATH: &str = "/webhooks/novex";

struct App {
    router: Router,
    worker: Worker,
    inbox: Inbox,
}

impl App {
    async fn start(secret: &str) -> Self {
        let inbox = Inbox::temporary().await.unwrap();
        let (router, worker) = super::app(Verifier::new(secret).unwrap(), &inbox).await.unwrap();
        Self { router, worker, inbox }
    }

    async fn post(&self, delivery: Signed) -> u16 {
        self.router.clone().oneshot(delivery.request(PATH)).await.unwrap().status().as_u16()
    }

    async fn valid_tickets(&self) -> Vec<String> {
        self.worker.run_until_idle().await.unwrap();
        let select =
            sqlx::query_scalar("SELECT charge FROM tickets WHERE is_valid ORDER BY charge");
        select.fetch_all(self.inbox.sqlite_pool().unwrap()).await.unwrap()
    }
}

#[tokio::test]
async fn a_payment_issues_a_ticket_and_a_forgery_does_not() {
    let app = App::start(SECRET).await;
    assert_eq!(app.post(charge_paid().resource("ch_1").signed(SECRET)).await, 200);
    assert_eq!(
        app.post(charge_paid().resource("ch_2").broken(SECRET, Flaw::WrongSecret)).await,
        401
    );
    assert_eq!(app.valid_tickets().await, ["ch_1"]);
}

#[tokio::test]
async fn an_outage_and_a_messy_network_lose_no_ticket() {
    let novex = Mock::start().await;
    let endpoint = novex
        .client()
        .create_endpoint(&format!("https://tickets.example{PATH}"), Events::All)
        .await
        .unwrap();
    let app = App::start(endpoint.secret.expose()).await;
    novex.set_faults(Faults::seeded(7).duplicate(0.3).concurrent_duplicate(0.3).reorder(0.5));

    novex.deliver_into(Router::new());
    for charge in 0..8 {
        novex.emit(charge_paid().resource(&format!("ch_{charge}"))).await;
    }
    novex.deliver_into(app.router.clone());
    novex.settle().await;

    novex.assert_all_delivered();
    assert_eq!(app.valid_tickets().await.len(), 8);
}

#[tokio::test]
async fn the_endpoint_passes_the_audit() {
    audit(SECRET, Target::service(App::start(SECRET).await.router, PATH)).await.assert_passed();
}

#[tokio::test]
async fn any_order_repeats_and_losses_end_with_the_right_tickets() {
    let app = App::start(SECRET).await;
    let has_ticket = async |order: &Order| {
        let select = sqlx::query("SELECT 1 FROM tickets WHERE is_valid AND charge = ?");
        let pool = app.inbox.sqlite_pool().unwrap();
        Ok(select.bind(&order.payment_id).fetch_optional(pool).await?.is_some())
    };
    check_payments(&app.inbox, &app.worker, async |_| Ok(()), has_ticket).await.unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_ticket_is_valid_exactly_when_its_charge_ends_paid(history in histories()) {
        let kept = history.orders.iter().filter(|order| order.ends_fulfilled);
        let expected: Vec<_> = kept.map(|order| order.payment_id.as_str()).collect();
        let tickets = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let app = App::start(SECRET).await;
            for delivery in &history.deliveries {
                assert_eq!(app.post(delivery.signed(SECRET)).await, 200);
            }
            app.valid_tickets().await
        });
        prop_assert_eq!(tickets, expected);
    }
}
