//! A fresh database for each test, and the steps that most tests share.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use sqlx::AssertSqlSafe;
use testkit::{Fixture, Profile};
use webhook_core::{
    Provider,
    inbox::{Entry, Filter, HandlerError, Inbox, Job, State, Stored, Worker},
    receiver::{Receiver, Reply},
    signature::Verifier,
};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) async fn bounded(test: impl Future<Output = ()>) {
    tokio::time::timeout(Duration::from_secs(60), test).await.expect("the test hangs");
}

pub(crate) async fn until(condition: impl AsyncFn() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// An inbox, with a table `effects` that has no unique constraint.
pub(crate) struct Db {
    pub(crate) url: String,
    pub(crate) inbox: Inbox,
    _directory: Option<tempfile::TempDir>,
}

pub(crate) async fn empty_postgres_schema() -> (String, String) {
    let (url, schema) = (
        std::env::var("TEST_POSTGRES_URL").expect("TEST_POSTGRES_URL"),
        format!("test_{}", fastrand::u64(..)),
    );
    let pool = sqlx::PgPool::connect(&url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}"))).execute(&pool).await.unwrap();
    (url, schema)
}

impl Db {
    pub(crate) async fn sqlite() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self::open(
            format!("sqlite://{}", directory.path().join("inbox.db").display()),
            Some(directory),
        )
        .await
    }

    pub(crate) async fn postgres() -> Self {
        let (url, schema) = empty_postgres_schema().await;
        Self::open(
            format!("{url}?options=-csearch_path%3D{schema}&application_name={schema}"),
            None,
        )
        .await
    }

    async fn open(url: String, directory: Option<tempfile::TempDir>) -> Self {
        let db = Self { inbox: Inbox::open(&url).await.unwrap(), url, _directory: directory };
        db.run("CREATE TABLE effects (name TEXT)").await;
        db
    }

    /// The same database as another process would have it.
    pub(crate) async fn another_instance(&self) -> Inbox {
        Inbox::open(&self.url).await.unwrap()
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        self.inbox.sqlite_pool().is_some()
    }

    pub(crate) async fn run(&self, sql: &str) {
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        match self.inbox.sqlite_pool() {
            Some(pool) => script.execute(pool).await.map(drop),
            None => script.execute(self.inbox.postgres_pool().unwrap()).await.map(drop),
        }
        .unwrap();
    }

    pub(crate) async fn effects(&self) -> Vec<String> {
        let sql = "SELECT name FROM effects ORDER BY name";
        match self.inbox.sqlite_pool() {
            Some(pool) => sqlx::query_scalar(sql).fetch_all(pool).await,
            None => sqlx::query_scalar(sql).fetch_all(self.inbox.postgres_pool().unwrap()).await,
        }
        .unwrap()
    }

    pub(crate) fn receiver<P: Profile>(&self) -> Receiver<P> {
        Receiver::new(Verifier::new(P::SECRET).unwrap(), &self.inbox)
    }

    pub(crate) async fn deliver<P: Profile>(&self, event: &Fixture<P>) -> Stored {
        accepted(&self.receiver::<P>(), event.signed(P::SECRET)).await
    }

    pub(crate) async fn entries(&self) -> Vec<Entry> {
        self.inbox.list(Filter::default().limit(u32::MAX)).await.unwrap()
    }

    pub(crate) async fn entry(&self) -> Entry {
        let [entry] = self.entries().await.try_into().unwrap();
        entry
    }

    pub(crate) async fn states(&self) -> Vec<State> {
        self.entries().await.iter().map(|entry| entry.state).collect()
    }

    pub(crate) async fn until_states(&self, states: &[State]) {
        until(async || self.states().await == states).await;
    }

    /// A worker that polls often, and never retries by itself within a test.
    pub(crate) fn worker(&self) -> Worker {
        Worker::new(&self.inbox).poll_interval(Duration::from_millis(10)).backoff(HOUR, HOUR)
    }

    /// A worker whose handler notes each job in `seen`, and then does as `decide` says.
    pub(crate) fn noting<P: Provider>(
        &self,
        seen: &Seen,
        decide: fn(&Job<P>) -> Result<(), HandlerError>,
    ) -> Worker {
        let seen = seen.clone();
        self.worker().handle(move |job: Job<P>| {
            let event_type = P::summarize(&job.event).event_type;
            seen.note(
                job.overtaken_by
                    .as_ref()
                    .map_or(event_type.into(), |stage| format!("{event_type} after {stage}")),
            );
            std::future::ready(decide(&job))
        })
    }
}

pub(crate) async fn accepted<P: Provider>(
    receiver: &Receiver<P>,
    delivery: testkit::Signed,
) -> Stored {
    match receiver.receive(&delivery.headers, delivery.body.as_bytes()).await {
        Reply::Accepted(stored) => stored,
        Reply::Rejected(rejection) => panic!("{rejection:?}"),
    }
}

/// Inserts `name` into `effects`, in the job's transaction.
pub(crate) async fn effect<P: Provider>(
    job: &Job<P>,
    is_sqlite: bool,
    name: &str,
) -> Result<(), HandlerError> {
    let sql = "INSERT INTO effects VALUES ($1)";
    match is_sqlite {
        true => _ = sqlx::query(sql).bind(name).execute(&mut *job.sqlite().await?).await?,
        false => _ = sqlx::query(sql).bind(name).execute(&mut *job.postgres().await?).await?,
    }
    Ok(())
}

#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<Mutex<Vec<String>>>);

impl Seen {
    pub(crate) fn note(&self, what: impl ToString) {
        self.0.lock().unwrap().push(what.to_string());
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) async fn until_count(&self, count: usize) {
        until(async || self.all().len() >= count).await;
    }
}

/// Holds handlers until the test opens it.
#[derive(Clone, Default)]
pub(crate) struct Gate(tokio::sync::watch::Sender<bool>);

impl Gate {
    pub(crate) fn open(&self) {
        self.0.send_replace(true);
    }

    pub(crate) async fn opened(&self) {
        self.0.subscribe().wait_for(|is_open| *is_open).await.unwrap();
    }
}
