//! When payments are looked up, how many at once, and what a failure stops. Mostly at Fluxis.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use fluxis::{Error, Fluxis, Retry, async_trait, source::CatchUp};
use testkit::{fluxis as fx, serde_json::json};
use webhook_core::{
    inbox::{Feed, ProblemKind, Reader, State, Stored},
    source::Recovery,
};
use wiremock::{MockServer, ResponseTemplate, matchers::path_regex};

use crate::{
    shop::{DAY, MINUTE, NOTHING, ahead, lose},
    support::{Db, Gate, HOUR, SECOND, Seen},
};

on_all!(
    an_open_payment_is_looked_up_after_a_minute_and_then_less_often,
    looking_ends_with_the_payment_or_its_watch,
    after_a_gap_every_unpaid_payment_is_due_at_once,
    a_gap_during_a_lookup_is_not_forgotten,
    a_poll_and_a_late_webhook_make_one_change,
    one_failing_payment_or_source_stops_no_other,
    calls_are_bounded_and_instances_share_them,
    retry_after_is_honoured_by_every_instance,
    an_absurd_retry_after_ends_within_a_day,
    a_poll_heals_an_unparsable_event,
    catching_up_looks_up_the_payment_of_an_unparsable_event,
    it_runs_by_itself_until_the_inbox_closes,
);

/// A provider at which every payment stays open, and which answers once its gate is open.
#[derive(Clone, Default)]
struct Spy {
    asked: Seen,
    gate: Gate,
    running: Arc<AtomicUsize>,
    most_at_once: Arc<AtomicUsize>,
}

#[async_trait]
impl Recovery for Spy {
    fn reader(&self) -> Reader {
        Fluxis::READER
    }

    async fn look_up(&self, id: &str, _: Option<&str>) -> Option<Result<Vec<String>, Error>> {
        self.most_at_once.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
        self.asked.note(id);
        self.gate.opened().await;
        self.running.fetch_sub(1, SeqCst);
        Some(Ok(Vec::new()))
    }
}

impl Spy {
    fn answering() -> Self {
        let spy = Self::default();
        spy.gate.open();
        spy
    }

    /// How many lookups a round makes at `time` from now.
    async fn lookups_at(&self, db: &Db, time: Duration) -> usize {
        let before = self.asked.count();
        let catch_up = CatchUp::new(&db.inbox).with(self.clone()).with_clock(ahead(time));
        assert_eq!(catch_up.run_once().await.unchecked, []);
        self.asked.count() - before
    }
}

fn watch(id: &str) -> fluxis::payment::Watch {
    fluxis::watch(fx::POINT_OF_SALE_ID, id)
}

async fn an_open_payment_is_looked_up_after_a_minute_and_then_less_often(db: Db) {
    db.inbox.watch(watch("open")).await.unwrap();
    let (spy, mut time) = (Spy::answering(), Duration::ZERO);
    for minutes in [1, 2, 4, 8, 16, 32, 60, 60] {
        time += MINUTE * minutes + SECOND;
        assert_eq!(spy.lookups_at(&db, time - MINUTE / 2).await, 0, "before {minutes} minutes");
        assert_eq!(spy.lookups_at(&db, time).await, 1, "after {minutes} minutes");
    }
}

async fn looking_ends_with_the_payment_or_its_watch(db: Db) {
    db.inbox.watch(watch("paid")).await.unwrap();
    db.inbox.watch(watch("brief").expires_in(HOUR)).await.unwrap();
    db.inbox.watch(watch("open")).await.unwrap();
    db.deliver(&fx::completed().resource("paid")).await;
    assert_eq!(db.changes("paid").await, ["paid"]);
    let spy = Spy::answering();
    // A watch that has expired gets a last look.
    for (days, lookups) in [(1, 2), (2, 1), (8, 1), (9, 0)] {
        assert_eq!(spy.lookups_at(&db, DAY * days).await, lookups, "after {days} days");
    }
}

async fn after_a_gap_every_unpaid_payment_is_due_at_once(db: Db) {
    let (mock, catch_up) = db.provider::<Fluxis>().await;
    for id in ["expired", "failed", "topped_up"] {
        db.inbox.watch(watch(id)).await.unwrap();
    }
    mock.emit(fx::expired().resource("expired")).await;
    mock.emit(fx::failed().resource("failed")).await;
    mock.emit(fx::underpaid().resource("topped_up")).await;
    assert_eq!(db.changes("topped_up").await, ["underpaid"]);
    lose(&mock, fx::completed().resource("topped_up")).await;
    assert_eq!(catch_up.run_once().await.found, []);

    let caught_up = catch_up.run_after_gap().await;
    let mut found = Vec::from_iter(caught_up.found.iter().map(|it| &*it.event_type));
    found.sort();
    assert_eq!((found, caught_up.is_complete()), (vec!["completed", "expired", "failed"], true));
    assert_eq!(db.changes("expired").await, ["cancelled"]);
    assert_eq!(db.changes("failed").await, ["cancelled"]);
    assert_eq!(db.changes("topped_up").await, ["underpaid", "paid"]);
}

async fn a_gap_during_a_lookup_is_not_forgotten(db: Db) {
    db.inbox.watch(watch("open")).await.unwrap();
    let spy = Spy::default();
    let meanwhile = async {
        spy.asked.until_count(1).await;
        // What another instance writes when it finds a gap, if it then dies.
        db.run("UPDATE webhook_payments SET look_at = 0, is_in_doubt = 1").await;
        spy.gate.open();
    };
    assert_eq!(tokio::join!(spy.lookups_at(&db, HOUR), meanwhile).0, 2);
}

async fn a_poll_and_a_late_webhook_make_one_change(db: Db) {
    let (mock, catch_up) = db.provider::<Fluxis>().await;
    db.inbox.watch(watch("request")).await.unwrap();
    let event = fx::completed().resource("request");
    lose(&mock, event.clone()).await;
    assert_eq!(catch_up.with_clock(ahead(HOUR)).run_once().await.found.len(), 1);
    assert_eq!(db.deliver(&event).await, Stored::Duplicate);
    assert_eq!(db.changes("request").await, ["paid"]);
}

async fn one_failing_payment_or_source_stops_no_other(db: Db) {
    let (mock, catch_up) = db.provider::<Fluxis>().await;
    let novex = testkit::novex::Mock::start().await;
    let wrong_key = novex::Client::builder("wrong").base_url(novex.base_url()).build().unwrap();
    let catch_up = catch_up.with_source("seller", wrong_key);
    for id in ["unknown", "known"] {
        db.inbox.watch(watch(id)).await.unwrap();
    }
    lose(&mock, fx::completed().resource("known")).await;

    let caught_up = catch_up.run_after_gap().await;
    let mut unchecked =
        Vec::from_iter(caught_up.unchecked.iter().map(|it| (&*it.source, it.payment.as_deref())));
    unchecked.sort();
    assert_eq!(unchecked, [("fluxis", Some("unknown")), ("seller", None)]);
    assert_eq!(db.changes("known").await, ["paid"]);
    let problems = db.inbox.health().await.unwrap().problems;
    assert_eq!(Vec::from_iter(problems.iter().map(|it| it.kind)), [ProblemKind::CatchUpFailing; 2]);

    lose(&mock, fx::completed().resource("unknown")).await;
    catch_up.with_clock(ahead(HOUR)).run_once().await;
    assert_eq!(db.changes("unknown").await, ["paid"]);
    assert_eq!(db.inbox.health().await.unwrap().problems.len(), 1);
}

async fn calls_are_bounded_and_instances_share_them(db: Db) {
    const SOURCES: [&str; 3] = ["a", "b", "c"];
    for number in 0..120 {
        db.inbox.watch(watch(&number.to_string()).source(SOURCES[number % 3])).await.unwrap();
    }
    let (other, spies) = (db.another_instance().await, [Spy::default(), Spy::default()]);
    let run = async |inbox, spy: &Spy| {
        let catch_up = CatchUp::new(inbox).with_clock(ahead(HOUR));
        let add = |catch_up: CatchUp, source| catch_up.with_source(source, spy.clone());
        assert_eq!(SOURCES.into_iter().fold(catch_up, add).run_once().await.unchecked, []);
    };
    let both_are_busy = async {
        for spy in &spies {
            spy.asked.until_count(8).await;
        }
        tokio::time::sleep(SECOND / 10).await;
        spies.iter().for_each(|spy| spy.gate.open());
    };
    tokio::join!(run(&db.inbox, &spies[0]), run(&other, &spies[1]), both_are_busy);
    assert_eq!(spies.each_ref().map(|spy| spy.most_at_once.load(SeqCst)), [8, 8]);
    let mut asked = [spies[0].asked.all(), spies[1].asked.all()].concat();
    assert_eq!(asked.len(), 120);
    asked.sort();
    asked.dedup();
    assert_eq!(asked.len(), 120);
}

/// A Novex with ten watched charges, which answers each lookup with 429.
struct Throttled(MockServer);

impl Throttled {
    async fn start(db: &Db, retry_after: &str) -> Self {
        let server = MockServer::start().await;
        let refusal = ResponseTemplate::new(429).insert_header("retry-after", retry_after);
        let empty = ResponseTemplate::new(200).set_body_json(json!({ "data": [] }));
        for (route, answer) in [("charges", refusal), ("webhook", empty)] {
            wiremock::Mock::given(path_regex(route)).respond_with(answer).mount(&server).await;
        }
        for number in 0..10 {
            db.inbox.watch(novex::watch(format!("ch_{number}"))).await.unwrap();
        }
        Self(server)
    }

    /// How many calls have been made after a new instance's round at `time` from now.
    async fn calls_by(&self, db: &Db, time: Duration) -> usize {
        let client = novex::Client::builder("key").base_url(&self.0.uri()).retry(Retry::NEVER);
        let catch_up = CatchUp::new(&db.inbox).with(client.build().unwrap());
        assert!(!catch_up.with_clock(ahead(time)).run_once().await.is_complete());
        self.0.received_requests().await.unwrap().len()
    }
}

async fn retry_after_is_honoured_by_every_instance(db: Db) {
    let novex = Throttled::start(&db, "3600").await;
    let calls = novex.calls_by(&db, HOUR).await;
    assert!((3..=6).contains(&calls), "two lists, and the lookups under way: {calls}");
    assert_eq!(novex.calls_by(&db, HOUR * 2 - MINUTE).await, calls);
    assert!(novex.calls_by(&db, HOUR * 2 + MINUTE).await >= calls + 3);
}

async fn an_absurd_retry_after_ends_within_a_day(db: Db) {
    let novex = Throttled::start(&db, "999999999999").await;
    let calls = novex.calls_by(&db, HOUR).await;
    assert!(novex.calls_by(&db, DAY + HOUR * 2).await >= calls + 3);
}

async fn a_poll_heals_an_unparsable_event(db: Db) {
    let (mock, _) = db.provider::<Fluxis>().await;
    mock.emit(fx::completed().resource("request")).await;
    // As a version that could not read it would have left it.
    db.run("UPDATE webhook_inbox SET state = 'dead', reason = 'unparsable'").await;
    let polled =
        mock.client().payment_request(&fx::POINT_OF_SALE_ID.into(), &"request".into()).await;
    let (receiver, polled) = (db.receiver::<Fluxis>(), polled.unwrap());
    assert_eq!(receiver.store_polled(&polled).await.unwrap(), Stored::New);
    assert_eq!(receiver.store_polled(&polled).await.unwrap(), Stored::Duplicate);
    assert_eq!(db.changes("request").await, ["paid"]);
    assert_eq!(db.states().await, [State::Superseded, State::Done]);
}

async fn catching_up_looks_up_the_payment_of_an_unparsable_event(db: Db) {
    let (mock, catch_up) = db.provider::<Fluxis>().await;
    let event = fx::completed().resource("request");
    lose(&mock, event.clone()).await;
    assert_eq!(db.deliver(&event.set("data.status", ["completed"])).await, Stored::SetAside);
    assert_eq!(db.changes("request").await, NOTHING);
    catch_up.run_once().await;
    assert_eq!(db.changes("request").await, ["paid"]);
}

async fn it_runs_by_itself_until_the_inbox_closes(db: Db) {
    db.inbox.watch(watch("open")).await.unwrap();
    let spy = Spy::answering();
    let catch_up = CatchUp::new(&db.inbox).with(spy.clone()).with_clock(ahead(HOUR));
    let running = tokio::spawn(catch_up.run_until(std::future::pending::<()>()));
    spy.asked.until_count(1).await;
    db.inbox.close().await.unwrap();
    running.await.unwrap();
}
