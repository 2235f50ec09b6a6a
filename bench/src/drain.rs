//! The worker, against a loop that claims and finishes one row at a time.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Result, ensure};
use nexiuz::{Inbox, Job, Worker};
use tokio::sync::Notify;

use crate::{
    inbox::{Database, Engine, execute},
    measure::{median, seconds},
    table::{self, Target::Faster},
};

const EVENTS: usize = 20_000;
const LOOP_EVENTS: usize = 3000;
const EFFECT: &str = "INSERT INTO effects VALUES ($1)";

/// Gives the worker's rate with a handler that does nothing.
pub async fn compare(engine: Engine) -> Result<f64> {
    let mut rates = Vec::new();
    // A handler's own transaction needs a commit of its own, so that case has no target.
    let handlers = [
        ("a handler that does nothing", false, Faster(2.0)),
        ("a handler that inserts a row", true, table::Target::None),
    ];
    for (handler, has_effect, target) in handlers {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            let database = Database::new(engine).await?;
            let inbox = Inbox::open(&database.url).await?;
            execute(&inbox, "CREATE TABLE effects (name TEXT)".into()).await?;
            database.fill(&inbox, EVENTS + LOOP_EVENTS + 100, false).await?;
            theirs.push(by_loop(&inbox, has_effect).await?);
            ours.push(by_worker(&inbox, has_effect).await?);
            database.remove().await?;
        }
        rates.push(median(ours));
        table::rates(
            &format!("{engine:?}, drain with {handler}"),
            rates[rates.len() - 1],
            "one row at a time",
            median(theirs),
            target,
        );
    }
    Ok(rates[0])
}

pub async fn by_worker(inbox: &Inbox, has_effect: bool) -> Result<f64> {
    let (handled, enough, is_sqlite) =
        (Arc::new(AtomicUsize::new(0)), Arc::new(Notify::new()), inbox.sqlite_pool().is_some());
    let (count, stop) = (Arc::clone(&handled), Arc::clone(&enough));
    let worker = Worker::new(inbox).handle(move |job: Job| {
        if count.fetch_add(1, Ordering::Relaxed) == EVENTS {
            stop.notify_one();
        }
        async move {
            match (has_effect, is_sqlite) {
                (false, _) => {}
                (true, true) => {
                    _ = sqlx::query(EFFECT)
                        .bind(&job.key)
                        .execute(&mut *job.sqlite().await?)
                        .await?
                }
                (true, false) => {
                    _ = sqlx::query(EFFECT)
                        .bind(&job.key)
                        .execute(&mut *job.postgres().await?)
                        .await?
                }
            }
            Ok(())
        }
    });
    let elapsed = seconds(worker.run_until(enough.notified())).await;
    Ok(handled.load(Ordering::Relaxed) as f64 / elapsed)
}

/// Works on the inbox's own table and pool, on one connection, with the same durability.
async fn by_loop(inbox: &Inbox, has_effect: bool) -> Result<f64> {
    const CLAIM: &str = "UPDATE webhook_inbox SET state = 'running', lease_until = 9000000000000
        WHERE id = (SELECT id FROM webhook_inbox WHERE state = 'new' ORDER BY provider, id LIMIT 1) RETURNING id, event_key, body";
    const FINISH: &str = "UPDATE webhook_inbox SET state = 'done', lease_until = NULL, finished_at = 1 WHERE id = $1";
    macro_rules! drain {
        ($pool:expr) => {{
            let mut connection = $pool.acquire().await?;
            let started = std::time::Instant::now();
            for _ in 0..LOOP_EVENTS {
                let (id, key, body): (i64, String, Vec<u8>) =
                    sqlx::query_as(CLAIM).fetch_all(&mut *connection).await?.remove(0);
                ensure!(serde_json::from_slice::<serde_json::Value>(&body)?.is_object());
                if has_effect {
                    let mut transaction = sqlx::Connection::begin(&mut *connection).await?;
                    sqlx::query(EFFECT).bind(key).execute(&mut *transaction).await?;
                    sqlx::query(FINISH).bind(id).execute(&mut *transaction).await?;
                    transaction.commit().await?;
                } else {
                    sqlx::query(FINISH).bind(id).execute(&mut *connection).await?;
                }
            }
            started.elapsed()
        }};
    }
    let elapsed = match inbox.sqlite_pool() {
        Some(pool) => drain!(pool),
        None => {
            // Without statistics, the loop's claim would sort the whole backlog each time.
            execute(inbox, "ANALYZE webhook_inbox".into()).await?;
            drain!(inbox.postgres_pool().unwrap())
        }
    };
    Ok(LOOP_EVENTS as f64 / elapsed.as_secs_f64())
}
