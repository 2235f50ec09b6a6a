//! An application on one provider's mock, and what must be true of it in the end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use testkit::{DeliveryAttempt, Fixture, Mock, Profile, Registered, Signed};
use webhook_core::{
    Clock,
    inbox::{Inbox, Payment, ProblemKind, Watch, Worker},
    source::{Account, CaughtUp, StoreKey},
    webhooks::{Webhooks, WebhooksBuilder},
};

use crate::support::{Db, HOUR, SECOND, Seen};

/// Nothing connects to it: the mocks deliver straight into the service.
pub(crate) const URL: &str = "https://shop.example/webhooks";
pub(crate) const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
/// Longer than old and new endpoints overlap.
pub(crate) const OVERLAP: Duration = Duration::from_secs(31 * 3600);

pub(crate) trait Served: Profile<Client: Account<Provider = Self>> {}
impl<P: Profile<Client: Account<Provider = P>>> Served for P {}

/// Declares tests that run a function of a `Shop` at each provider, on one database.
macro_rules! at_each_provider {
    ($($test:ident => $story:ident),+ $(,)?) => {$(
        async fn $test(db: crate::support::Db) {
            $story(Shop::<nexiuz::Nexiuz>::on(&db).await).await;
            $story(Shop::<fluxis::Fluxis>::on(&db).await).await;
            $story(Shop::<novex::Novex>::on(&db).await).await;
        }
    )+};
}

macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        on_sqlite!($($test),+);
        on_postgres!($($test),+);
    };
}

pub(crate) struct Shop<'a, P: Served> {
    pub(crate) db: &'a Db,
    pub(crate) mock: Mock<P>,
    seconds_ahead: Arc<AtomicU64>,
    paid: Seen,
}

impl<'a, P: Served> Shop<'a, P> {
    pub(crate) async fn on(db: &'a Db) -> Self {
        let mock = Mock::start().await;
        Self { db, mock, seconds_ahead: Arc::default(), paid: Seen::default() }
    }

    /// The same provider and customers, with the application on another database.
    pub(crate) fn moved_to(self, db: &Db) -> Shop<'_, P> {
        Shop { db, mock: self.mock, seconds_ahead: self.seconds_ahead, paid: self.paid }
    }

    /// For an instance with connections of its own, and no provider yet.
    pub(crate) async fn builder_at(&self, url: &str, key: &str) -> WebhooksBuilder {
        let ahead = Arc::clone(&self.seconds_ahead);
        let now = move || Timestamp::now() + Duration::from_secs(ahead.load(Ordering::Relaxed));
        let (inbox, key) = (self.db.another_instance().await, key.parse::<StoreKey>().unwrap());
        Webhooks::builder(&inbox, url, key).clock(Clock::new(now))
    }

    pub(crate) async fn builder(&self) -> WebhooksBuilder {
        self.builder_at(URL, KEY).await.provider(self.mock.client())
    }

    /// The instance gets all deliveries from now on. It has not run yet.
    pub(crate) async fn deploy(&self, builder: WebhooksBuilder) -> Webhooks {
        let webhooks = builder.build().await.unwrap();
        self.mock.deliver_into(axum::Router::new().nest_service("/webhooks", webhooks.service()));
        webhooks
    }

    pub(crate) async fn instance(&self) -> Webhooks {
        self.deploy(self.builder().await).await
    }

    /// An instance that has made its endpoint.
    pub(crate) async fn live(&self) -> Webhooks {
        let webhooks = self.instance().await;
        round(&webhooks).await;
        webhooks
    }

    /// Has every delivery fail, until the next deploy.
    pub(crate) fn go_down(&self) {
        self.mock
            .deliver_into(axum::Router::new().fallback(async || http::StatusCode::BAD_GATEWAY));
    }

    pub(crate) async fn pass(&self, time: Duration) {
        self.seconds_ahead.fetch_add(time.as_secs(), Ordering::Relaxed);
        self.mock.advance(time).await;
    }

    /// A customer pays for a watched order.
    pub(crate) async fn pay(&self) -> Vec<DeliveryAttempt> {
        self.pay_as(P::NAME, Fixture::paid()).await
    }

    pub(crate) async fn pay_as(&self, source: &str, event: Fixture<P>) -> Vec<DeliveryAttempt> {
        let id = event.resource_id().to_owned();
        self.watch(source, &id).await;
        self.expect(source, &event);
        let mut attempts = self.mock.emit(event).await;
        attempts.retain(|attempt| attempt.resource == id);
        attempts
    }

    pub(crate) async fn watch(&self, source: &str, id: &str) {
        let watch = Watch::<P>::of(id, Some(testkit::fluxis::POINT_OF_SALE_ID));
        self.db.inbox.watch(watch.source(source).expires_in(10_000 * HOUR)).await.unwrap();
    }

    /// Says that the order of `event` must be fulfilled in the end.
    pub(crate) fn expect(&self, source: &str, event: &Fixture<P>) {
        self.paid.note(format!("{} {source} paid {}", P::NAME, event.resource_id()));
    }

    /// The provider's only endpoint.
    #[track_caller]
    pub(crate) fn endpoint(&self) -> Registered {
        let [endpoint] = self.mock.endpoints().try_into().unwrap();
        endpoint
    }

    pub(crate) async fn problems(&self, webhooks: &Webhooks) -> Vec<ProblemKind> {
        let problems = webhooks.health().await.unwrap().problems.into_iter();
        problems.filter(|problem| problem.provider == P::NAME).map(|problem| problem.kind).collect()
    }

    /// Checks that each paid order was fulfilled once, and nothing else was.
    pub(crate) async fn assert_fulfilled(&self) {
        let (mut effects, mut paid) = (self.db.effects().await, self.paid.all());
        effects.retain(|effect| effect.starts_with(P::NAME));
        paid.sort();
        assert_eq!(effects, paid);
    }

    /// Lets a rotation end, and checks that one endpoint works and every order was fulfilled once.
    pub(crate) async fn assert_ends_well(&self, webhooks: &Webhooks) {
        for _ in 0..2 {
            self.pass(OVERLAP).await;
            round(webhooks).await;
        }
        // Refusals are written down now, so that they count as before the payment.
        webhooks.health().await.unwrap();
        assert!(self.endpoint().is_active);
        assert_delivered(&self.pay().await, 1);
        round(webhooks).await;
        self.assert_fulfilled().await;
        let mut problems = self.problems(webhooks).await;
        // What a gap may have hidden stays for a person to dismiss.
        problems.retain(|kind| *kind != ProblemKind::NeedsPerson);
        assert_eq!(problems, [], "{}", webhooks.health().await.unwrap());
    }
}

/// A worker that writes each change to `effects`.
pub(crate) fn fulfilling(inbox: &Inbox) -> Worker {
    let is_sqlite = inbox.sqlite_pool().is_some();
    crate::support::worker(inbox).on_payment(move |payment: Payment| async move {
        let Payment { provider, source, change, id, .. } = &payment;
        let (sql, name) =
            ("INSERT INTO effects VALUES ($1)", format!("{provider} {source} {change} {id}"));
        match is_sqlite {
            true => _ = sqlx::query(sql).bind(name).execute(&mut *payment.sqlite().await?).await?,
            false => {
                _ = sqlx::query(sql).bind(name).execute(&mut *payment.postgres().await?).await?
            }
        }
        Ok(())
    })
}

pub(crate) async fn round(webhooks: &Webhooks) -> CaughtUp {
    webhooks.run_once(&fulfilling(webhooks.inbox()), 120 * SECOND).await.unwrap()
}

/// The status that `delivery` gets at `url`.
pub(crate) async fn post(webhooks: &Webhooks, url: &str, delivery: &Signed) -> u16 {
    webhooks.receive(delivery.request(url)).await.status().as_u16()
}

/// As [`post`], with a body that comes only after `meanwhile`.
pub(crate) async fn post_slowly(
    webhooks: &Webhooks,
    url: &str,
    delivery: &Signed,
    meanwhile: impl Future,
) -> u16 {
    let frames = futures_util::stream::once(async {
        meanwhile.await;
        Ok::<_, std::convert::Infallible>(http_body::Frame::data(delivery.body.as_bytes()))
    });
    let request = delivery.request(url).map(|_| http_body_util::StreamBody::new(frames));
    webhooks.receive(request).await.status().as_u16()
}

#[track_caller]
pub(crate) fn assert_delivered(attempts: &[DeliveryAttempt], endpoints: usize) {
    let outcomes: Vec<_> = attempts.iter().map(|attempt| attempt.is_delivered).collect();
    assert_eq!(outcomes, vec![true; endpoints], "{attempts:#?}");
}
