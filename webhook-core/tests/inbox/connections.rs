//! How many connections the inbox takes, from the application and from the server.

use novex::{Inbox, Job};
use sqlx::PgPool;
use testkit::{fluxis::completed, novex::charge_paid};
use tokio::time::sleep;

use crate::support::{
    Database, Db, Gate, Relay, SECOND, Seen, deliver, effect, recording, recording_slowly, status,
    until, within,
};

on_postgres! {
    handlers_leave_the_applications_pool_free,
    two_instances_work_within_15_connections,
    an_idle_instance_gives_its_connections_back,
    statements_that_are_given_up_end_on_the_server_too,
    a_row_that_is_slow_to_insert_holds_up_no_other,
}

async fn handlers_leave_the_applications_pool_free(database: Database) {
    let pool = PgPool::connect(&database.url).await.unwrap();
    let db = Db::with(Inbox::from_postgres(pool.clone()).await.unwrap(), database).await;
    db.fill("shop", 40).await;
    let (gate, seen) = (Gate::default(), Seen::default());
    let state = (pool.clone(), gate.clone(), seen.clone());
    let worker = db.worker().handle_with(
        state,
        async |(pool, gate, seen): (PgPool, Gate, Seen), job: Job| {
            effect(&job, false, &job.key).await?;
            seen.note("in its transaction");
            gate.opened().await;
            sqlx::query("SELECT 1").execute(&pool).await?;
            Ok(())
        },
    );
    tokio::spawn(worker.run());
    seen.until_count(pool.options().get_max_connections() as usize).await;
    within(5 * SECOND, "the application gets a connection", pool.acquire()).await.unwrap();
    gate.open();
    within(20 * SECOND, "the handlers get theirs", db.until_each_took_effect_once(40)).await;
}

async fn two_instances_work_within_15_connections(db: Db) {
    let url = db.create_role("CONNECTION LIMIT 15").await;
    db.grant("TABLES").await;
    db.grant("SEQUENCES").await;
    let old = Inbox::open(&url).await.unwrap();
    db.fill("old", 100).await;
    tokio::spawn(recording_slowly(&old, SECOND / 20).sources(["old"]).run());
    db.until_each_took_effect_once(100).await;

    let new = Inbox::open(&url).await.unwrap();
    db.fill("novex", 100).await;
    tokio::spawn(recording_slowly(&new, SECOND / 20).sources(["novex"]).run());
    for inbox in [&old, &new] {
        deliver(inbox, &charge_paid()).await;
    }
    db.until_each_took_effect_once(202).await;
}

async fn an_idle_instance_gives_its_connections_back(db: Db) {
    db.fill("shop", 100).await;
    tokio::spawn(recording_slowly(&db.inbox, SECOND / 20).run());
    db.deliver(&charge_paid()).await;
    until(async || db.backends().await > 8).await;
    db.until_each_took_effect_once(101).await;
    within(10 * SECOND, "two are left", until(async || db.backends().await <= 2)).await;
}

async fn statements_that_are_given_up_end_on_the_server_too(database: Database) {
    let relay = Relay::to(&database.url).await;
    let db = Db::with(Inbox::open(&relay.url).await.unwrap(), database).await;
    tokio::spawn(recording(&db.inbox).run());
    let lock = db.lock().await;
    // Long enough for each of the inbox's waits to run out more than once.
    for _ in 0..13 {
        assert_eq!(status(&db.inbox, &completed()).await, 503);
    }
    let mut abandoned = Vec::new();
    for _ in 0..10 {
        let backends = db.backends().await - 1;
        assert!(backends <= 10, "{backends} backends");
        abandoned.push(backends.saturating_sub(relay.open_connections()));
        sleep(SECOND / 5).await;
    }
    assert!(abandoned.iter().any(|count| *count <= 1), "backends with no client: {abandoned:?}");
    drop(lock);
    db.until_each_took_effect_once(13).await;
}

async fn a_row_that_is_slow_to_insert_holds_up_no_other(db: Db) {
    db.run(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(30); RETURN NEW; END $$;
        CREATE TRIGGER dawdle BEFORE INSERT ON webhook_inbox
        FOR EACH ROW WHEN (NEW.event_key = 'slow') EXECUTE FUNCTION dawdle()",
    )
    .await;
    let (others, slow) = ([(); 5].map(|()| charge_paid()), charge_paid().set("id", "slow"));
    let others = futures_util::future::join_all(others.iter().map(|event| db.deliver(event)));
    // They share a batch, in which the slow one comes last.
    tokio::select! {
        biased;
        _ = within(5 * SECOND, "the others are stored", others) => {}
        _ = db.deliver(&slow) => panic!("the slow one was not slow"),
    }
}
