//! A fresh database for each test, and the steps that most tests share.

#[macro_use]
mod backend;
mod database;
mod log;
mod relay;

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
    time::Duration,
};

use testkit::{Fixture, Profile};
use webhook_core::{
    Provider,
    inbox::{Entry, Filter, HandlerError, Inbox, Job, State, Stored, Worker},
    receiver::{Receiver, Reply},
    signature::Verifier,
};

pub(crate) use self::{
    backend::Backend,
    database::{Database, OTHER_BACKENDS, variable},
    log::Log,
    relay::{Moment, Relay},
};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) async fn within<T>(limit: Duration, what: &str, future: impl Future<Output = T>) -> T {
    let ended = tokio::time::timeout(limit, future).await;
    ended.unwrap_or_else(|_| panic!("not within {limit:?}: {what}"))
}

/// Stands for a process: dropping it ends all its tasks at once, and blocking it stops them all.
pub(crate) fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) async fn until(condition: impl AsyncFn() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// An inbox, with a table `effects` that has no unique constraint.
pub(crate) struct Db {
    pub(crate) inbox: Inbox,
    pub(crate) database: Database,
}

impl Deref for Db {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}

impl Db {
    pub(crate) async fn sqlite() -> Self {
        Self::open(Database::sqlite()).await
    }

    pub(crate) async fn open(database: Database) -> Self {
        let inbox = Inbox::open(&database.url).await.unwrap();
        Self::with(inbox, database).await
    }

    pub(crate) async fn with(inbox: Inbox, database: Database) -> Self {
        database.run("CREATE TABLE IF NOT EXISTS effects (name TEXT)").await;
        Self { inbox, database }
    }

    /// Another instance, which reaches the database through a relay.
    pub(crate) async fn relayed_instance(&self) -> (Inbox, Relay) {
        let relay = Relay::to(&self.url).await;
        (Inbox::open(&relay.url).await.unwrap(), relay)
    }

    /// The same database as another process would have it.
    pub(crate) async fn another_instance(&self) -> Inbox {
        Inbox::open(&self.url).await.unwrap()
    }

    /// In the order of their bytes, whatever the database's collation.
    pub(crate) async fn effects(&self) -> Vec<String> {
        let mut names = self.texts("SELECT name FROM effects").await;
        names.sort();
        names
    }

    /// Waits until there are `count` events, all done, and checks that each had one effect.
    pub(crate) async fn until_each_took_effect_once(&self, count: usize) {
        while self.count("webhook_inbox WHERE state = 'done'").await < count {
            assert_eq!(self.count("webhook_inbox WHERE state = 'dead'").await, 0, "dead events");
            tokio::time::sleep(SECOND / 20).await;
        }
        let mut keys: Vec<_> = self.entries().await.into_iter().map(|entry| entry.key).collect();
        keys.sort();
        let effects = self.effects().await;
        assert_eq!([keys.len(), effects.len()], [count; 2]);
        assert_eq!(effects, keys);
    }

    pub(crate) fn receiver<P: Profile>(&self) -> Receiver<P> {
        receiver(&self.inbox)
    }

    pub(crate) async fn deliver<P: Profile>(&self, event: &Fixture<P>) -> Stored {
        deliver(&self.inbox, event).await
    }

    pub(crate) async fn deliver_from<P: Profile>(
        &self,
        source: &str,
        event: &Fixture<P>,
    ) -> Stored {
        accepted(&self.receiver::<P>().with_source(source), event.signed(P::SECRET)).await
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

    pub(crate) fn worker(&self) -> Worker {
        worker(&self.inbox)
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

/// A worker that polls often, and never retries a failure by itself within a test.
pub(crate) fn worker(inbox: &Inbox) -> Worker {
    Worker::new(inbox).poll_interval(Duration::from_millis(10)).backoff(HOUR, HOUR)
}

/// A worker that writes each event's key to `effects`. It has one attempt, so that an event is
/// dead if anything uses one up.
pub(crate) fn recording(inbox: &Inbox) -> Worker {
    recording_slowly(inbox, Duration::ZERO)
}

/// As [`recording`], keeping each transaction open for `pause`.
pub(crate) fn recording_slowly(inbox: &Inbox, pause: Duration) -> Worker {
    async fn record<P: Provider>(
        (is_sqlite, pause): (bool, Duration),
        job: Job<P>,
    ) -> Result<(), HandlerError> {
        effect(&job, is_sqlite, &job.key).await?;
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }
    let state = (inbox.sqlite_pool().is_some(), pause);
    worker(inbox)
        .max_attempts(1)
        .handle_with(state, record::<nexiuz::Nexiuz>)
        .handle_with(state, record::<fluxis::Fluxis>)
        .handle_with(state, record::<novex::Novex>)
}

pub(crate) fn receiver<P: Profile>(inbox: &Inbox) -> Receiver<P> {
    Receiver::new(Verifier::new(P::SECRET).unwrap(), inbox)
}

pub(crate) async fn deliver<P: Profile>(inbox: &Inbox, event: &Fixture<P>) -> Stored {
    accepted(&receiver::<P>(inbox), event.signed(P::SECRET)).await
}

/// The answer to a delivery that may be refused.
pub(crate) async fn status<P: Profile>(inbox: &Inbox, event: &Fixture<P>) -> u16 {
    let delivery = event.signed(P::SECRET);
    receiver::<P>(inbox)
        .receive(&delivery.headers, delivery.body.as_bytes())
        .await
        .status()
        .as_u16()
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

    pub(crate) fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub(crate) async fn until_count(&self, count: usize) {
        until(async || self.count() >= count).await;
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
