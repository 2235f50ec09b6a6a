//! Left the databases that the dumps beside it were taken from. It is no part of the build: it
//! runs only on commit b8b3c5f, through `make_dumps.sh`.

use std::{future::pending, time::Duration};

use sqlx::AssertSqlSafe;
use testkit::{Fixture, Profile, fluxis as fx, nexiuz as nx, novex as nv};
use webhook_core::{
    Provider,
    inbox::{EntryId, Filter, HandlerError, Inbox, Job, Retention, State, Worker},
    receiver::Receiver,
    signature::Verifier,
};

const CENTURY: Duration = Duration::from_secs(36_500 * 24 * 3600);
const MOMENT: Duration = Duration::from_millis(700);

fn receiver<P: Profile>(inbox: &Inbox) -> Receiver<P> {
    Receiver::new(Verifier::new(P::SECRET).unwrap(), inbox).setting_aside_test_events()
}

async fn send<P: Profile>(inbox: &Inbox, event: Fixture<P>, age: u64) {
    let time = novex::Timestamp::now() - Duration::from_secs(age);
    let it = event.signed_at(P::SECRET, time);
    assert_eq!(receiver::<P>(inbox).receive(&it.headers, it.body.as_bytes()).await.status(), 200);
}

async fn charge(inbox: &Inbox, key: &str, name: &str, resource: &str, second: i64) {
    let time = novex::Timestamp::from_second(1_780_000_000 + second).unwrap();
    let event = nv::Fixture::named(&format!("charge.{name}")).unwrap().set("id", key);
    send(inbox, event.resource(resource).reference(&format!("order-{resource}")).at(time), 0).await;
}

async fn id(inbox: &Inbox, key: &str) -> EntryId {
    inbox.list(Filter::default()).await.unwrap().iter().find(|it| it.key == key).unwrap().id
}

async fn run(inbox: &Inbox, sqlite: &str, postgres: &str) {
    match (inbox.sqlite_pool(), inbox.postgres_pool()) {
        (Some(pool), _) => sqlx::raw_sql(AssertSqlSafe(sqlite)).execute(pool).await.map(drop),
        (_, pool) => sqlx::raw_sql(AssertSqlSafe(postgres)).execute(pool.unwrap()).await.map(drop),
    }
    .unwrap();
}

async fn handle<P: Provider>(is_sqlite: bool, job: Job<P>) -> Result<(), HandlerError> {
    match &*job.key {
        "failed" | "retrying" => return Err("the ledger is closed".into()),
        "gave_up" | "discarded" => return Err(HandlerError::give_up("no such order")),
        "deferred" | "deferred_too_long" => return Err(HandlerError::defer(CENTURY)),
        "crashed" | "running" => pending().await,
        "done_with_lease" => tokio::time::sleep(MOMENT).await,
        _ => {}
    }
    let sql = "INSERT INTO effects VALUES ($1)";
    match is_sqlite {
        true => _ = sqlx::query(sql).bind(&job.key).execute(&mut *job.sqlite().await?).await?,
        false => _ = sqlx::query(sql).bind(&job.key).execute(&mut *job.postgres().await?).await?,
    }
    Ok(())
}

#[tokio::test]
async fn fill() {
    let inbox = &Inbox::open(&std::env::var("DATABASE_URL").unwrap()).await.unwrap();
    let is_sqlite = inbox.sqlite_pool().is_some();
    let effects = "CREATE TABLE effects (name TEXT)";
    run(inbox, effects, effects).await;
    let worker = Worker::new(inbox)
        .backoff(CENTURY, CENTURY)
        .handle_with(is_sqlite, handle::<nexiuz::Nexiuz>)
        .handle_with(is_sqlite, handle::<fluxis::Fluxis>)
        .handle_with(is_sqlite, handle::<novex::Novex>);

    charge(inbox, "purged", "paid", "ch_purged", 0).await;
    worker.run_until_idle().await.unwrap();
    inbox.purge(Retention { bodies: Duration::ZERO, ..Retention::default() }).await.unwrap();

    charge(inbox, "paid", "paid", "ch_paid", 1).await;
    charge(inbox, "superseded", "processing", "ch_paid", 0).await;
    charge(inbox, "forced", "authorized", "ch_paid", 0).await;
    charge(inbox, "refunded", "refunded", "ch_refunded", 1).await;
    for key in ["failed", "gave_up", "discarded", "deferred_too_long"] {
        charge(inbox, key, "paid", &format!("ch_{key}"), 0).await;
    }
    send(inbox, nv::charge_paid().set("id", "unparsable").set("data.amount", "a lot"), 0).await;
    let pix = |key| nx::pix_settled().delivery_id(key).resource(key);
    send(inbox, pix("pix_done").set("environment", "LIVE"), 0).await;
    send(inbox, pix("test_event").set("environment", "TEST"), 0).await;
    let without_id = fx::Fixture::unknown();
    send(inbox, without_id.clone(), 9).await;
    send(inbox, without_id, 0).await;
    let mock = fx::Mock::start().await;
    mock.emit(fx::completed().resource("polled")).await;
    let (client, till) = (mock.client(), fx::POINT_OF_SALE_ID.into());
    let polled = client.payment_request(&till, &"polled".into()).await.unwrap();
    receiver(inbox).store_polled(&polled).await.unwrap();
    worker.clone().max_attempts(2).max_deferrals(2).run_until_settled().await.unwrap();
    inbox.discard(id(inbox, "discarded").await).await.unwrap();

    charge(inbox, "crashed", "paid", "ch_crashed", 0).await;
    while inbox.get(id(inbox, "crashed").await).await.unwrap().state != State::Dead {
        let _ = tokio::time::timeout(MOMENT / 2, worker.clone().lease(MOMENT).run()).await;
        tokio::time::sleep(MOMENT * 2).await;
    }

    charge(inbox, "retrying", "paid", "ch_retrying", 0).await;
    charge(inbox, "behind_retrying", "refunded", "ch_retrying", 1).await;
    charge(inbox, "deferred", "paid", "ch_deferred", 0).await;
    worker.run_until_idle().await.unwrap();

    // The trigger keeps the worker from its next step, as a crash just after the commit would.
    run(
        inbox,
        "CREATE TRIGGER stall BEFORE UPDATE ON webhook_inbox WHEN OLD.state = 'done'
            BEGIN SELECT RAISE(ABORT, 'stalled'); END",
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''stalled''; END';
        CREATE TRIGGER stall BEFORE UPDATE ON webhook_inbox
            FOR EACH ROW WHEN (OLD.state = 'done') EXECUTE FUNCTION stall()",
    )
    .await;
    for key in ["running", "done_with_lease"] {
        charge(inbox, key, "paid", &format!("ch_{key}"), 0).await;
        charge(inbox, &format!("behind_{key}"), "refunded", &format!("ch_{key}"), 1).await;
    }
    let _ = tokio::time::timeout(MOMENT * 4, worker.run()).await;
    run(inbox, "DROP TRIGGER stall", "DROP FUNCTION stall CASCADE").await;

    inbox.force_replay(id(inbox, "forced").await).await.unwrap();
    charge(inbox, "new", "paid", "ch_new", 0).await;
    charge(inbox, "new_late_payment", "paid", "ch_refunded", 0).await;
    charge(inbox, "new_late_status", "processing", "ch_purged", 0).await;
    send(inbox, pix("pix_new").set("environment", "LIVE"), 0).await;
    send(inbox, fx::completed().resource("new"), 0).await;
}
