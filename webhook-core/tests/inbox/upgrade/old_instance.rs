//! An instance of format 1 that still runs after the migration stays right, or fails closed.
//! The statements are that release's, with their arguments written in.

use testkit::novex::charge_paid;
use webhook_core::inbox::State;

use super::{assert_its_work_finishes_once, load_format_1};
use crate::support::{Database, Db, recording};

on_all! {
    it_can_neither_start_nor_finish_nor_purge_an_event,
    its_parking_and_waking_lose_no_event,
    it_can_still_store_an_ordinary_event,
    what_it_sets_aside_never_runs,
}

const START: &str = "
    UPDATE webhook_inbox
    SET state = 'running', due_at = NULL, lease_until = {now} + 15000, token = token + 1, attempts = attempts + 1
    WHERE id IN ({new})";
const MARK_DONE: &str = "
    UPDATE webhook_inbox SET state = 'done', finished_at = {now}, stage = 'paid', stage_rank = 4
    WHERE id = {running} AND token = 1 AND state = 'running' RETURNING id";
const RECORD: &str = "
    WITH outcome (id, token, state, delay, attempts, deferrals, error, stage, stage_rank)
        AS (VALUES ({running}, 1, 'waiting', 1000, 1, 0, 'no', 'paid', 4))
    UPDATE webhook_inbox AS e
    SET state = o.state, due_at = {now} + o.delay, lease_until = NULL, crashes = 0,
        attempts = o.attempts, deferrals = o.deferrals, last_error = COALESCE(o.error, e.last_error),
        stage = COALESCE(o.stage, e.stage), stage_rank = COALESCE(o.stage_rank, e.stage_rank),
        finished_at = CASE WHEN o.state IN ('done', 'superseded') THEN {now} END
    FROM outcome AS o
    WHERE e.id = o.id AND e.token = o.token AND (e.state = 'running' OR (e.state = 'done' AND o.state = 'done'))";
const FIND_EXPIRED: &str = "SELECT id FROM webhook_inbox WHERE lease_until <= {now} LIMIT 1000";
const FIND_TO_PURGE: &str = "
    SELECT id, resource, {now} - finished_at AS age FROM webhook_inbox
    WHERE id > 0 AND lease_until IS NULL
        AND ((finished_at <= {now} - 0 AND body IS NOT NULL) OR finished_at <= {now} - 0)
    ORDER BY id LIMIT 500";
const FORCE_REPLAY: &str = "
    UPDATE webhook_inbox SET state = 'new', due_at = NULL, lease_until = NULL, finished_at = NULL,
        attempts = 0, deferrals = 0, crashes = 0, forced = 1
    WHERE id = {paid} AND state <> 'running' AND body IS NOT NULL RETURNING id";
const PARK: &str = "UPDATE webhook_inbox SET state = 'waiting', due_at = NULL WHERE id IN ({new})";
const WAKE: &str = "UPDATE webhook_inbox SET due_at = {now} WHERE id IN ({behind_running}) AND (due_at IS NULL OR due_at > {now})";
const INSERT: &str = "
    WITH arrival (provider, source, event_key, origin, event_type, resource, reference, signed_at, last_error, body)
        AS (VALUES ('novex', 'old', 'evt_1', 'webhook', 'charge.paid', 'ch_1', 'order-1', 1, {error}, {body}))
    INSERT INTO webhook_inbox (id, provider, source, event_key, origin, event_type, resource, reference, signed_at,
        last_error, body, state, received_at)
    SELECT *, CASE WHEN last_error IS NULL THEN 'new' ELSE 'dead' END, {now}
    FROM (SELECT {next_id} AS id, * FROM arrival) AS numbered WHERE true
    ON CONFLICT (event_key, source, provider) DO NOTHING
    RETURNING event_key, source, provider";

fn render(database: &Database, statement: &str) -> String {
    let (now, next_id) = match database.is_sqlite() {
        true => ("CAST(unixepoch('subsec') * 1000 AS INTEGER)", "NULL"),
        false => (
            "(date_part('epoch', statement_timestamp()) * 1000)::bigint",
            "nextval('webhook_inbox_id_seq')",
        ),
    };
    let sql = statement.replace("{now}", now).replace("{next_id}", next_id);
    ["new", "running", "behind_running", "paid"].into_iter().fold(sql, |sql, key| {
        sql.replace(
            &format!("{{{key}}}"),
            &format!("(SELECT id FROM webhook_inbox WHERE event_key = '{key}')"),
        )
    })
}

fn insert(database: &Database, error: &str) -> String {
    let event = charge_paid().set("id", "evt_1").resource("ch_1").reference("order-1");
    let body = database.bytes_of(&format!("'{}'", event.body()));
    INSERT.replace("{error}", error).replace("{body}", &body)
}

/// Migrates the dump, having shown that `statements` are valid on it: only format 2 can fail them.
async fn migrated(database: Database, statements: &[&str]) -> Db {
    load_format_1(&database).await;
    for statement in statements {
        database.run(&format!("BEGIN; {}; ROLLBACK", render(&database, statement))).await;
    }
    Db::open(database).await
}

async fn it_can_neither_start_nor_finish_nor_purge_an_event(database: Database) {
    let statements = [START, MARK_DONE, RECORD, FIND_EXPIRED, FIND_TO_PURGE, FORCE_REPLAY];
    let db = migrated(database, &statements).await;
    for statement in statements {
        db.try_run(&render(&db, statement)).await.expect_err(statement);
    }
    assert_its_work_finishes_once(&db).await;
}

async fn its_parking_and_waking_lose_no_event(database: Database) {
    let db = migrated(database, &[PARK, WAKE]).await;
    for statement in [PARK, WAKE] {
        let _may_be_refused = db.try_run(&render(&db, statement)).await;
    }
    assert_its_work_finishes_once(&db).await;
}

async fn it_can_still_store_an_ordinary_event(database: Database) {
    let statement = insert(&database, "CAST(NULL AS TEXT)");
    let db = migrated(database, &[&statement]).await;
    assert_eq!(db.texts(&render(&db, &statement)).await, ["evt_1"]);
    assert_eq!(db.texts(&render(&db, &statement)).await, [""; 0], "a duplicate");
    recording(&db.inbox).run_until_idle().await.unwrap();
    assert_eq!(db.count("effects WHERE name = 'evt_1'").await, 1);
    let stats = db.inbox.stats().await.unwrap();
    let old = stats.iter().find(|it| it.source == "old").unwrap();
    assert_eq!((old.waiting, old.done), (0, 1));
}

/// Were it dead, a loop that replays dead events would run it.
async fn what_it_sets_aside_never_runs(database: Database) {
    let statement = insert(&database, "'it comes from the provider''s test environment'");
    let db = migrated(database, &[&statement]).await;
    let is_stored = db.try_run(&render(&db, &statement)).await.is_ok();
    let entry = db.entries().await.into_iter().find(|entry| entry.source == "old");
    assert_eq!(entry.map(|entry| entry.state), is_stored.then_some(State::Held));
}
