//! What PostgreSQL really does for the inbox's statements, as `auto_explain` reports it.

use std::time::Duration;

use novex::{HandlerError, Job, Payment, Timestamp, signature::Clock, source::CatchUp};
use testkit::novex::{charge_paid, charge_refunded};
use webhook_core::inbox::{Filter, State};

use crate::support::{Database, Db, HOUR, Log, SECOND, Seen, effect, until, within};

/// How many events are finished, how many are retrying, and how many are new.
const OF_EACH_KIND: usize = 10_000;
/// More than any batch, and far fewer than any kind of event.
const MOST_ROWS_READ: f64 = 2500.0;

#[derive(Clone, Copy, PartialEq)]
enum Statistics {
    Fresh,
    Absent,
    /// They were taken, and the statements were planned, while the table was nearly empty.
    Stale,
}

#[tokio::test]
#[ignore = "needs .ci/postgres.sh"]
async fn no_statement_reads_a_backlog_with_fresh_statistics() {
    no_statement_reads_a_backlog(Statistics::Fresh).await;
}

#[tokio::test]
#[ignore = "needs .ci/postgres.sh"]
async fn no_statement_reads_a_backlog_with_no_statistics() {
    no_statement_reads_a_backlog(Statistics::Absent).await;
}

#[tokio::test]
#[ignore = "needs .ci/postgres.sh"]
async fn no_statement_reads_a_backlog_with_stale_statistics() {
    no_statement_reads_a_backlog(Statistics::Stale).await;
}

async fn no_statement_reads_a_backlog(statistics: Statistics) {
    let db = Db::open(explaining_database().await).await;
    for table in ["webhook_inbox", "webhook_payments"] {
        db.run(&format!("ALTER TABLE {table} SET (autovacuum_enabled = false)")).await;
    }
    let log = Log::capture();
    if statistics == Statistics::Stale {
        db.fill("early", 3).await;
        db.run("ANALYZE").await;
        for _ in 0..3 {
            exercise(&db, 0).await;
        }
    }
    // The test's own statements, which come next, read whole tables.
    let while_small = log.text();
    db.fill_with("finished", OF_EACH_KIND, "'done', 1, NULL, 1").await;
    db.fill_with("novex", OF_EACH_KIND, "'waiting', 1, 9999999999999, NULL").await;
    db.fill("busy", OF_EACH_KIND).await;
    db.run(
        "INSERT INTO webhook_payments (resource, source, provider, reference, watched_at, has_terms, look_at, expires_at)
        SELECT resource, source, provider, reference, 1, (source = 'novex')::int, 9999999999999, 9999999999999
        FROM webhook_inbox WHERE source = 'novex' OR (source = 'busy' AND id % 2 = 0)
        ON CONFLICT DO NOTHING",
    )
    .await;
    if statistics == Statistics::Fresh {
        db.run("ANALYZE").await;
    }

    let log = Log::capture();
    exercise(&db, 200).await;
    let log = while_small + &log.text();
    let plans: Vec<_> = log.split("duration: ").skip(1).collect();
    for statement in ["INSERT INTO", "SKIP LOCKED", "'parked'", "'done'", "lease_ends_at"] {
        assert!(plans.iter().any(|plan| plan.contains(statement)), "no plan has {statement}");
    }
    for plan in plans {
        assert!(!plan.contains("Seq Scan on webhook_inbox "), "{plan}");
        assert!(!reads_a_whole_index(plan), "{plan}");
        assert!(most_rows_read(plan) <= MOST_ROWS_READ, "{plan}");
    }
}

/// One that sends each statement's plan to its client, as a notice.
async fn explaining_database() -> Database {
    let database = Database::postgres("").await;
    let settings = [
        "session_preload_libraries = auto_explain",
        "auto_explain.log_min_duration = 0",
        "auto_explain.log_analyze = on",
        "auto_explain.log_timing = off",
        "auto_explain.log_nested_statements = on",
        "auto_explain.log_level = notice",
    ];
    let name = database.name();
    database.run(&settings.map(|it| format!("ALTER DATABASE {name} SET {it};")).concat()).await;
    database
}

/// Watches, receives, parks, retries, finishes, catches up and searches, while `others` of the
/// backlog are handled.
async fn exercise(db: &Db, others: usize) {
    let paid = charge_paid();
    let id = paid.resource_id();
    db.inbox.watch(novex::watch(id)).await.unwrap();
    db.deliver(&paid).await;
    db.deliver(&paid).await;
    db.deliver(&charge_refunded().resource(id)).await;

    let seen = Seen::default();
    let state = (seen.clone(), id.to_owned());
    let worker = db.worker().lease(Duration::from_secs(3)).backoff(Duration::ZERO, HOUR);
    let worker = worker.handle_with(state, async |(seen, id): (Seen, String), job: Job| {
        if job.event.summary().resource == Some(&*id) && job.attempt == 1 {
            return Err(HandlerError::from("not yet"));
        }
        seen.note(&job.key);
        effect(&job, false, &job.key).await
    });
    let worker = worker.on_payment(async |_: Payment| Ok(()));
    let is_handled = async || {
        let done = db.inbox.list(Filter::default().resource(id).state(State::Done)).await.unwrap();
        done.len() == 2 && seen.count() >= others
    };
    within(60 * SECOND, "they are handled", worker.run_until(until(is_handled))).await.unwrap();
    let mock = testkit::novex::Mock::start().await;
    let catch_up = CatchUp::new(&db.inbox).with_clock(Clock::new(|| Timestamp::now() + HOUR));
    assert!(catch_up.with(mock.client()).run_once().await.is_complete());
    db.inbox.list(Filter::default().reference("busy_77")).await.unwrap();
    db.inbox.list(Filter::default().state(State::Dead)).await.unwrap();
}

/// Such a plan is cheap while the table is small, and a connection may keep it as the table grows.
fn reads_a_whole_index(plan: &str) -> bool {
    const ALWAYS_SMALL: [&str; 3] =
        ["webhook_inbox_one_running", "webhook_payments_new", "webhook_layouts_pkey"];
    plan.lines().zip(plan.lines().skip(1)).any(|(step, detail)| {
        step.contains(" using webhook_")
            && !detail.contains("Index Cond")
            && !ALWAYS_SMALL.iter().any(|index| step.contains(index))
    })
}

/// The most that any one step of the plan gave out or passed over.
fn most_rows_read(plan: &str) -> f64 {
    let number_after = |line: &str, label| -> Option<f64> {
        line.split_once(label)?.1.split([' ', ')']).next()?.parse().ok()
    };
    let (mut most, mut loops) = (0.0, 1.0);
    for line in plan.lines() {
        loops = number_after(line, "loops=").unwrap_or(loops);
        let rows = number_after(line, "actual rows=").or(number_after(line, "Filter: "));
        most = f64::max(most, rows.unwrap_or_default() * loops);
    }
    most
}
