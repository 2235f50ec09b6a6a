//! No provider, source or class of events takes every slot.

use std::future::pending;

use novex::{Inbox, Job};
use testkit::{fluxis::completed, novex::charge_paid};

use crate::support::{Db, Gate, SECOND, Seen, effect, within, worker};

on_all! {
    hanging_handlers_leave_room_for_another_provider,
    hanging_handlers_leave_room_for_another_source,
    one_sellers_backlog_hardly_delays_another,
    a_backlog_of_retries_hardly_delays_a_new_event,
}

mod small_server {
    use super::hanging_handlers_leave_room_with_few_connections;

    on_postgres!(hanging_handlers_leave_room_with_few_connections);
}

/// A worker whose handlers hang on 32 events of the source `stuck`, and open `started` for any
/// other. It returns once `count` of them hang.
async fn start_hanging(db: &Db, inbox: &Inbox, started: &Gate, count: usize) {
    db.fill("stuck", 32).await;
    let (seen, is_sqlite) = (Seen::default(), db.is_sqlite());
    let novex = move |(started, seen): (Gate, Seen), job: Job| async move {
        // Where it can, each keeps a connection too.
        if !is_sqlite {
            effect(&job, false, &job.key).await?;
        }
        if job.source == "stuck" {
            seen.note("hanging");
            pending::<()>().await;
        }
        started.open();
        Ok(())
    };
    let fluxis = async |started: Gate, _: fluxis::Job| {
        started.open();
        Ok(())
    };
    let worker = worker(inbox).handle_with((started.clone(), seen.clone()), novex);
    tokio::spawn(worker.handle_with(started.clone(), fluxis).run());
    seen.until_count(count).await;
}

async fn hanging_handlers_leave_room_for_another_provider(db: Db) {
    let started = Gate::default();
    start_hanging(&db, &db.inbox, &started, 12).await;
    db.deliver(&completed()).await;
    within(5 * SECOND, "the Fluxis event starts", started.opened()).await;
}

async fn hanging_handlers_leave_room_for_another_source(db: Db) {
    let started = Gate::default();
    start_hanging(&db, &db.inbox, &started, 12).await;
    db.deliver_from("other", &charge_paid()).await;
    within(5 * SECOND, "the other source's event starts", started.opened()).await;
}

async fn hanging_handlers_leave_room_with_few_connections(db: Db) {
    let url = db.create_role("CONNECTION LIMIT 15").await;
    db.grant("TABLES").await;
    db.grant("SEQUENCES").await;
    let started = Gate::default();
    start_hanging(&db, &Inbox::open(&url).await.unwrap(), &started, 2).await;
    db.deliver_from("other", &charge_paid()).await;
    within(5 * SECOND, "the other source's event starts", started.opened()).await;
}

/// The delay is counted in events, which a busy machine does not stretch: at 20 ms each and 16 at
/// a time, 1,600 take two seconds.
async fn assert_it_overtakes_the_backlog(db: &Db, source: &str) {
    let seen = Seen::default();
    let worker = db.worker().handle_with(seen.clone(), async |seen: Seen, job: Job| {
        seen.note(&job.key);
        tokio::time::sleep(SECOND / 50).await;
        if job.attempt > 1 { Err("failing still".into()) } else { Ok(()) }
    });
    tokio::spawn(worker.run());
    seen.until_count(50).await;
    db.deliver_from(source, &charge_paid().set("id", "urgent")).await;
    let limit = seen.count() + 1600;
    while !seen.all().iter().any(|key| key == "urgent") {
        assert!(seen.count() < limit, "it waits behind the backlog");
        tokio::time::sleep(SECOND / 50).await;
    }
}

async fn one_sellers_backlog_hardly_delays_another(db: Db) {
    db.fill("large", 5000).await;
    assert_it_overtakes_the_backlog(&db, "small").await;
}

async fn a_backlog_of_retries_hardly_delays_a_new_event(db: Db) {
    db.fill_with("shop", 5000, "'waiting', 3, 1, NULL").await;
    assert_it_overtakes_the_backlog(&db, "shop").await;
}
