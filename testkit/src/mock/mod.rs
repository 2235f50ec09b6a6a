//! The mock engine: a state machine behind a wiremock server, with an outbox of deliveries.

mod address;
mod api;
mod courier;
mod dispatch;
mod endpoints;
mod faults;
mod outbox;
mod server;
mod world;

use std::{fmt, net::TcpListener, sync::Arc, time::Duration};

pub use address::{check_url, is_private};
pub use api::{Call, Refusal, Reply, created, ok, refuse};
pub use endpoints::Registered;
pub use faults::{Faults, Stall};
use http::{Request, Response};
use jiff::Timestamp;
pub use outbox::{DeliveryAttempt, Outbox, Outgoing, Progress};
pub use server::EMIT_PATH;
use webhook_core::{Clock, client::ClientBuilder};
pub use world::{Endpoint, Resource, World};

use self::courier::Courier;
use crate::{Fixture, Profile, Target};

/// A provider on a loopback port of its own: its API, its state and its deliveries.
///
/// Its clock is virtual and moves only when you say. Signatures use the real time, so your
/// verifier needs no change. If a test panics, the mock prints its seed and what it delivered.
pub struct Mock<P: Profile> {
    courier: Arc<Courier<P>>,
    base_url: String,
    background: tokio::task::AbortHandle,
}

impl<P: Profile> Mock<P> {
    /// Starts a mock on a free port.
    ///
    /// # Panics
    /// If loopback has no free port.
    pub async fn start() -> Self {
        Self::start_on(0).await.expect("a free port on loopback")
    }

    /// Starts a mock on this port of 127.0.0.1.
    pub async fn start_on(port: u16) -> std::io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port))?;
        let base_url = format!("http://{}{}", listener.local_addr()?, P::BASE_PATH);
        let courier = Arc::new(Courier::new());
        let background = server::start(listener, Arc::clone(&courier)).await;
        Ok(Self { courier, base_url, background })
    }

    /// The base URL of its API.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// The environment variables that make `Client::from_env` use this mock.
    pub fn variables(&self) -> Vec<(String, String)> {
        let base_url = (format!("{}_BASE_URL", P::NAME.to_uppercase()), self.base_url.clone());
        [base_url]
            .into_iter()
            .chain(P::CREDENTIALS.iter().map(|&(name, value)| (name.into(), value.into())))
            .collect()
    }

    /// The provider's real client, pointed at this mock and on its clock. It retries with no
    /// noticeable wait.
    pub fn client(&self) -> P::Client {
        self.client_with(|builder| builder)
    }

    /// As [`client`](Self::client), with settings of your own.
    ///
    /// # Panics
    /// If they are not valid.
    #[track_caller]
    pub fn client_with(
        &self,
        set: impl FnOnce(ClientBuilder<P, P::Client>) -> ClientBuilder<P, P::Client>,
    ) -> P::Client {
        let courier = Arc::clone(&self.courier);
        let retry = webhook_core::client::Retry {
            first_delay: Duration::from_millis(1),
            ..Default::default()
        };
        let builder = P::client_builder(&self.base_url)
            .clock(Clock::new(move || courier.world().now))
            .retry(retry);
        P::finish_client(set(builder).build().unwrap_or_else(|error| panic!("{error}")))
    }

    /// Registers an endpoint for all events with a secret of your choice, bypassing the API.
    ///
    /// # Panics
    /// If the URL or the secret is not valid, or if the provider would refuse the endpoint.
    #[track_caller]
    pub fn add_endpoint(&self, url: &str, secret: &str) {
        // A bad secret should fail here, not at the first delivery.
        crate::fixture::signer::<P>(&[secret]);
        let added = self
            .world()
            .add_endpoint(url, serde_json::Value::Null)
            .map(|endpoint| endpoint.secret = secret.into());
        added.unwrap_or_else(|refusal| panic!("{}", refusal.message));
    }

    /// Sends every delivery into a tower service or an axum router, at its endpoint's path, in
    /// place of the network. Call it again to "deploy" a new version.
    pub fn deliver_into<S, B>(&self, service: S)
    where
        S: tower::Service<
                Request<String>,
                Response = Response<B>,
                Error: fmt::Display,
                Future: Send,
            > + Clone
            + Send
            + 'static,
        B: http_body::Body<Data: Send> + Send + 'static,
    {
        self.courier.routes().service = Some(Target::service(service, "/").sender);
    }

    /// Lets deliveries leave this machine. **They are correctly signed fake payments.**
    pub fn allow_remote_deliveries(&self) {
        self.courier.routes().allows_remote = true;
    }

    /// Makes an event happen, and delivers all that is due now. Gives the attempts made
    /// since the last call that gave any.
    pub async fn emit(&self, event: Fixture<P>) -> Vec<DeliveryAttempt> {
        self.run(Some(Duration::ZERO), |world| _ = world.emit(event)).await
    }

    /// Moves the clock on, making each attempt as it falls due, and gives them as `emit` does.
    /// With zero, it waits for what an API call set off, such as a retry or a test.
    pub async fn advance(&self, by: Duration) -> Vec<DeliveryAttempt> {
        self.run(Some(by), |_| {}).await
    }

    /// Moves the clock on until every delivery has succeeded or been given up.
    pub async fn settle(&self) -> Vec<DeliveryAttempt> {
        self.run(None, |_| {}).await
    }

    async fn run(
        &self,
        duration: Option<Duration>,
        first: impl FnOnce(&mut World<P>),
    ) -> Vec<DeliveryAttempt> {
        self.courier.deliver(duration, first).await;
        self.world().outbox.take_unreported()
    }

    /// The virtual time.
    pub fn now(&self) -> Timestamp {
        self.world().now
    }

    /// Turns faults on, or off with `Faults::default()`.
    pub fn set_faults(&self, faults: Faults) {
        self.world().dice = faults.into();
    }

    /// Lets `skip` API calls other than `GET`s through, and never answers the next. The future
    /// completes when that call has come, which is the moment to kill its caller.
    pub fn stall(&self, skip: usize, stall: Stall) -> impl Future<Output = ()> + Send + use<P> {
        let (reached, is_reached) = tokio::sync::oneshot::channel();
        self.world().trap = Some(faults::Trap { skip, stall, reached });
        async { _ = is_reached.await }
    }

    /// How many API calls it has had.
    pub fn calls(&self) -> u64 {
        self.world().calls
    }

    /// Sets the waits between a delivery's attempts, and so their number. Only Novex publishes
    /// its own: the others' defaults are **assumed**.
    pub fn set_retry_delays(&self, delays: &[Duration]) {
        self.world().retry_delays = delays.into();
    }

    /// Sets the most entries that a page of any list holds. The default of 100 is **assumed**.
    pub fn set_page_size(&self, entries: usize) {
        self.world().page_size = entries.max(1);
    }

    /// Every attempt so far, up to the latest 100,000.
    pub fn attempts(&self) -> Vec<DeliveryAttempt> {
        self.world().outbox.attempts.iter().cloned().collect()
    }

    /// Panics unless there was a delivery, and each has succeeded.
    #[track_caller]
    pub fn assert_all_delivered(&self) {
        let progress: Vec<_> =
            self.world().outbox.deliveries.values().map(|delivery| delivery.progress).collect();
        let undelivered =
            progress.iter().filter(|progress| **progress != Progress::Delivered).count();
        assert!(!progress.is_empty(), "nothing was sent: no event matched an active endpoint");
        assert!(
            undelivered == 0,
            "{undelivered} of {} deliveries have not succeeded",
            progress.len()
        );
    }

    /// The seed of the faults and the latest attempts, as printed when a test panics.
    pub fn transcript(&self) -> String {
        const SHOWN: usize = 100;
        let world = self.world();
        let attempts = &world.outbox.attempts;
        let faults =
            world.dice.seed().map_or("no faults".into(), |seed| format!("fault seed {seed}"));
        let lines = attempts
            .iter()
            .skip(attempts.len().saturating_sub(SHOWN))
            .map(|attempt| format!("\n  {attempt}"));
        format!(
            "{} mock, {faults}, {} attempts:{}",
            P::NAME,
            attempts.len(),
            lines.collect::<String>()
        )
    }

    pub(crate) fn world(&self) -> std::sync::MutexGuard<'_, World<P>> {
        self.courier.world()
    }
}

impl<P: Profile> Drop for Mock<P> {
    fn drop(&mut self) {
        self.background.abort();
        if std::thread::panicking() {
            eprintln!("{}", self.transcript());
        }
    }
}

impl<P: Profile> fmt::Debug for Mock<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mock")
            .field("provider", &P::NAME)
            .field("base_url", &self.base_url)
            .finish_non_exhaustive()
    }
}
