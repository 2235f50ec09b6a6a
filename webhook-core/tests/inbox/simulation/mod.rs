//! Several instances under random kills, freezes, lost connections, duplicates and replays.
//!
//! `TEST_SEEDS=100..200` runs other seeds. A seed fixes the faults and their pace, but not how the
//! threads interleave, so a failure may take a few runs of its seed to come again.

mod books;
mod process;

use std::{cell::RefCell, ops::Range, sync::Arc, time::Duration};

use fastrand::Rng;
use futures_util::future::join_all;
use testkit::novex::charge_paid;
use tokio::time::{sleep, timeout};
use webhook_core::inbox::{EntryId, Filter, State};

use self::{
    books::{Books, RESOURCES, TURNS, key},
    process::Process,
};
use crate::support::{Backend, Database, Db, Relay, SECOND, within, worker};

const INSTANCES: usize = 3;
const FAULTS: usize = 12;
const LEASE: Duration = SECOND;

on_all!(the_guarantees_hold_through_random_faults);

fn seeds() -> Range<u64> {
    let range = std::env::var("TEST_SEEDS").unwrap_or_else(|_| "0..2".into());
    let (start, end) = range.split_once("..").expect("TEST_SEEDS is a range, such as 0..20");
    start.parse().unwrap()..end.parse().unwrap()
}

async fn the_guarantees_hold_through_random_faults(backend: Backend) {
    assert!(!seeds().is_empty());
    for seed in seeds() {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let world = World::start(backend, random.fork()).await;
        let senders: Vec<_> =
            (0..RESOURCES).map(|resource| world.send(resource, random.fork())).collect();
        let (faults, replays) =
            (world.cause_faults(random.fork()), world.keep_replaying(random.fork()));
        let story = async {
            let storm = async { tokio::join!(join_all(senders), faults) };
            within(90 * SECOND, "every delivery is acknowledged", storm).await;
            world.drain().await;
        };
        tokio::select! {
            () = story => {}
            () = replays => {}
        }
        world.books.check(&world.db.effects().await);
        let [stats] = world.db.inbox.stats().await.unwrap().try_into().unwrap();
        assert_eq!(
            [stats.done, stats.waiting, stats.running, stats.dead],
            [(RESOURCES * TURNS) as u64, 0, 0, 0]
        );
    }
}

struct World {
    processes: RefCell<Vec<Process>>,
    /// One for each instance. SQLite has none.
    relays: Vec<Relay>,
    concurrency: usize,
    books: Arc<Books>,
    db: Db,
}

impl World {
    async fn start(backend: Backend, random: Rng) -> Self {
        let db = Db::open(Database::create(backend).await).await;
        // A stock PgBouncer has 20 sessions for all the instances together.
        let concurrency = if backend == Backend::PgbouncerSession { 2 } else { 4 };
        let relays = (0..if db.is_sqlite() { 0 } else { INSTANCES }).map(|_| Relay::to(&db.url));
        let (relays, books) = (join_all(relays).await, Books::new(db.is_sqlite(), random));
        let world = Self { processes: RefCell::default(), relays, concurrency, books, db };
        world.processes.replace((0..INSTANCES).map(|instance| world.process(instance)).collect());
        world
    }

    fn process(&self, instance: usize) -> Process {
        let url = self.relays.get(instance).map_or(&self.db.url, |relay| &relay.url);
        let (books, concurrency) = (Arc::clone(&self.books), self.concurrency);
        Process::start(url, move |inbox| {
            let worker = worker(inbox)
                .concurrency(concurrency)
                .lease(LEASE)
                .backoff(SECOND / 100, SECOND / 10);
            worker.poll_interval(SECOND / 20).handle_with(books, Books::handle)
        })
    }

    /// As a provider: each event until it gets 200, and now and then an earlier one again.
    async fn send(&self, resource: usize, mut random: Rng) {
        for turn in 0..TURNS {
            let again = (random.u8(..3) == 0).then(|| random.usize(..=turn));
            for turn in [turn].into_iter().chain(again) {
                // All at one time, so that none is late.
                let event = charge_paid().at(novex::Timestamp::UNIX_EPOCH);
                let event =
                    event.set("id", key(resource, turn)).resource(&format!("ch_{resource}"));
                for instance in (0..INSTANCES).cycle().skip(random.usize(..INSTANCES)) {
                    let answer = self.processes.borrow()[instance].deliver(&event);
                    if timeout(SECOND / 2, answer).await == Ok(true) {
                        break;
                    }
                    sleep(SECOND / 50).await;
                }
            }
            // In bursts, so that events queue behind each other.
            if random.u8(..3) == 0 {
                sleep(Duration::from_millis(random.u64(..1000))).await;
            }
        }
    }

    async fn cause_faults(&self, mut random: Rng) {
        for _ in 0..FAULTS {
            sleep(Duration::from_millis(random.u64(50..500))).await;
            let instance = random.usize(..INSTANCES);
            // Some freezes outlast a lease.
            let time = LEASE.mul_f64(1.5 * random.f64());
            match (random.u8(..4), self.relays.get(instance)) {
                (0, Some(relay)) => relay.cut(),
                (1, Some(relay)) => relay.restart(time / 4).await,
                (0 | 2, _) => self.processes.borrow()[instance].freeze(time),
                _ => self.processes.borrow_mut()[instance] = self.process(instance),
            }
        }
    }

    /// As an operator, who replays what is dead, and also tries on events that are not.
    async fn keep_replaying(&self, mut random: Rng) {
        let inbox = &self.db.inbox;
        loop {
            sleep(SECOND / 10).await;
            let any = EntryId(random.i64(1..=(RESOURCES * TURNS) as i64));
            let dead = inbox.list(Filter::default().state(State::Dead)).await.unwrap_or_default();
            for entry in dead.into_iter().chain(inbox.get(any).await) {
                if entry.state == State::Dead {
                    self.books.note_death(entry.key);
                }
                let _may_be_refused = inbox.replay(entry.id).await;
            }
        }
    }

    /// With no more faults and no more arrivals, nothing may stay parked.
    async fn drain(&self) {
        let deadline = tokio::time::Instant::now() + 40 * SECOND;
        loop {
            let open = "SELECT event_key || ' ' || state FROM webhook_inbox WHERE state <> 'done' ORDER BY event_key";
            let open = self.db.texts(open).await;
            if open.is_empty() {
                return;
            }
            assert!(tokio::time::Instant::now() < deadline, "never finished: {open:?}");
            sleep(SECOND / 10).await;
        }
    }
}
