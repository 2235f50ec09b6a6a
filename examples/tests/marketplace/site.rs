//! The three mocks, a database, and instances of the `marketplace` example between them.

use std::{
    convert::Infallible,
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::http::{Request, Response, StatusCode};
use novex::{Inbox, reqwest};
use sqlx::AssertSqlSafe;
use testkit::{Registered, Signed, Target};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};

/// Nothing connects to it: deliveries go to the instances' own ports, as through a load balancer.
pub(crate) const PUBLIC_URL: &str = "https://marketplace.example/webhooks";
pub(crate) const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let waiting = async {
        while !condition().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, waiting).await.unwrap_or_else(|_| panic!("it never came true that {what}"));
}

/// The example, with no variables.
pub(crate) fn marketplace() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_marketplace-under-test"));
    command.env_clear().kill_on_drop(true);
    command
}

pub(crate) struct Site {
    pub(crate) nexiuz: testkit::nexiuz::Mock,
    pub(crate) fluxis: testkit::fluxis::Mock,
    pub(crate) novex: testkit::novex::Mock,
    pub(crate) database: String,
    pub(crate) inbox: Inbox,
    /// Of the instances that get deliveries, in turn.
    addresses: Arc<Mutex<Vec<String>>>,
    _folder: tempfile::TempDir,
}

pub(crate) struct Instance {
    pub(crate) process: Child,
    pub(crate) address: String,
}

impl Site {
    pub(crate) async fn on_sqlite() -> Self {
        Self::on(None).await
    }

    pub(crate) async fn on_postgres() -> Self {
        let url = std::env::var("TEST_POSTGRES_URL").expect("TEST_POSTGRES_URL");
        let schema = format!("marketplace_{}", fastrand::u64(..));
        let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}")));
        create.execute(&sqlx::PgPool::connect(&url).await.unwrap()).await.unwrap();
        Self::on(Some(format!("{url}&options=-csearch_path%3D{schema}"))).await
    }

    async fn on(database: Option<String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = format!("sqlite://{}", folder.path().join("marketplace.db").display());
        let database = database.unwrap_or(file);
        let site = Self {
            nexiuz: testkit::Mock::start().await,
            fluxis: testkit::Mock::start().await,
            novex: testkit::Mock::start().await,
            inbox: Inbox::open(&database).await.unwrap(),
            database,
            addresses: Arc::default(),
            _folder: folder,
        };
        let (addresses, turn) = (Arc::clone(&site.addresses), Arc::new(AtomicUsize::new(0)));
        let balancer = tower::service_fn(move |request| {
            let addresses = addresses.lock().unwrap();
            let turn = turn.fetch_add(1, Ordering::Relaxed).checked_rem(addresses.len());
            forward(turn.map(|turn| addresses[turn].clone()), request)
        });
        site.nexiuz.deliver_into(balancer.clone());
        site.fluxis.deliver_into(balancer.clone());
        site.novex.deliver_into(balancer);
        site
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = marketplace();
        command.envs(
            [self.nexiuz.variables(), self.fluxis.variables(), self.novex.variables()].concat(),
        );
        command.env("DATABASE_URL", &self.database).env("LISTEN_ADDR", "127.0.0.1:0");
        command.env("WEBHOOK_PUBLIC_URL", PUBLIC_URL).env("WEBHOOK_STORE_KEY", KEY);
        command
    }

    pub(crate) async fn start(&self) -> Instance {
        self.start_with(&mut self.command()).await
    }

    pub(crate) async fn start_with(&self, command: &mut Command) -> Instance {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = lines.next_line().await.unwrap().expect("the marketplace starts");
        let address = line.strip_prefix("listening on http://").unwrap().to_owned();
        self.addresses.lock().unwrap().push(address.clone());
        Instance { process, address }
    }

    /// SIGKILL. Its leases are then ended, to spare the test their 15 s.
    pub(crate) async fn kill(&self, mut instance: Instance) {
        self.addresses.lock().unwrap().retain(|address| *address != instance.address);
        instance.process.kill().await.unwrap();
        self.select("UPDATE webhook_sources SET lease_ends_at = 0").await;
    }

    pub(crate) fn endpoints(&self) -> Vec<Registered> {
        [self.nexiuz.endpoints(), self.fluxis.endpoints(), self.novex.endpoints()].concat()
    }

    pub(crate) fn calls(&self) -> u64 {
        self.nexiuz.calls() + self.fluxis.calls() + self.novex.calls()
    }

    /// Waits until `count` sources have a secret, with no rotation that has yet to give one.
    pub(crate) async fn until_live(&self, count: usize) {
        let settled =
            "SELECT name FROM webhook_sources WHERE has_trouble = 0 AND lease_ends_at = 0";
        until("every source is live", async || self.select(settled).await.len() == count).await;
    }

    /// Pays once at each provider. Gives the ledger's lines that must follow.
    pub(crate) async fn pay_at_each(&self) -> Vec<String> {
        vec![
            pay(&self.nexiuz, testkit::Fixture::paid()).await,
            pay(&self.fluxis, testkit::Fixture::paid()).await,
            pay(&self.novex, testkit::Fixture::paid()).await,
        ]
    }

    pub(crate) async fn assert_ledger(&self, mut expected: Vec<String>) {
        const LEDGER: &str = "SELECT provider || ' ' || resource_id || ' ' || change FROM ledger";
        const OPEN: &str = "SELECT state FROM webhook_inbox WHERE finished_at IS NULL";
        until("the inbox drains", async || {
            self.select(LEDGER).await.len() >= expected.len() && self.select(OPEN).await.is_empty()
        })
        .await;
        let mut ledger = self.select(LEDGER).await;
        ledger.sort();
        expected.sort();
        assert_eq!(ledger, expected);
    }

    pub(crate) async fn select(&self, sql: &'static str) -> Vec<String> {
        match self.inbox.postgres_pool() {
            Some(pool) => sqlx::query_scalar(sql).fetch_all(pool).await,
            None => sqlx::query_scalar(sql).fetch_all(self.inbox.sqlite_pool().unwrap()).await,
        }
        .unwrap()
    }
}

/// No delivery of `event` may be refused, though a starved machine may make one late.
/// Gives the ledger's line that must follow.
pub(crate) async fn pay<P: testkit::Profile>(
    mock: &testkit::Mock<P>,
    event: testkit::Fixture<P>,
) -> String {
    let line = format!("{} {} paid", P::NAME, event.resource_id());
    let attempts = [mock.emit(event).await, mock.settle().await].concat();
    let mut statuses = attempts.into_iter().filter_map(|attempt| attempt.answer.status);
    assert!(!statuses.any(|status| status.is_client_error()));
    line
}

async fn forward(
    address: Option<String>,
    request: Request<String>,
) -> Result<Response<String>, Infallible> {
    let (head, body) = request.into_parts();
    let mut response = Response::new(String::new());
    *response.status_mut() = StatusCode::BAD_GATEWAY;
    if let Some(address) = address {
        let target = Target::url(&format!("http://{address}{}", head.uri)).unwrap();
        let answer = target.send(&Signed { headers: head.headers, body }, PATIENCE).await;
        *response.status_mut() = answer.status.unwrap_or(StatusCode::BAD_GATEWAY);
    }
    Ok(response)
}

impl Instance {
    pub(crate) async fn call(&self, method: &str, path: &str) -> (u16, String) {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let url = format!("http://{}{path}", self.address);
        let response = client.request(method.parse().unwrap(), url).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }
}
