//! The queue that a user would write: claim, write and finish, in one transaction for each event.
//!
//! It takes effect exactly once, but keeps no order among a payment's events.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use novex::Novex;
use sqlx::{AssertSqlSafe, Connection as _, QueryBuilder, Row, SqlSafeStr, SqlStr};
use tokio::task::JoinSet;
use webhook_core::Provider;

use super::effect::{Effect, WRITE};
use crate::{
    database::{Connection, Engine, on_either},
    events::Event,
    fill::ROWS_PER_INSERT,
    workers::CONCURRENCY,
};

const FINISH: &str = "UPDATE queue SET is_done = true WHERE id = $1";

/// When the row is marked as done.
#[derive(Clone, Copy, PartialEq)]
pub enum Finish {
    /// After the handler, as is usual.
    Afterwards,
    /// By the statement that claims it, which saves a round trip. A rollback undoes both.
    InClaim,
}

pub async fn drain(
    url: &str,
    events: &[Event],
    effect: Effect,
    finish: Finish,
) -> Result<Duration> {
    let mut connection = Connection::open(url).await?;
    let (loops, lock) = match connection.engine() {
        Engine::SQLite => (1, ""),
        Engine::PostgreSQL => (CONCURRENCY, "FOR UPDATE SKIP LOCKED"),
    };
    let oldest = format!("FROM queue WHERE NOT is_done ORDER BY id LIMIT 1 {lock}");
    let claim = match finish {
        Finish::Afterwards => format!("SELECT id, body {oldest}"),
        Finish::InClaim => format!(
            "UPDATE queue SET is_done = true WHERE id = (SELECT id {oldest}) RETURNING id, body"
        ),
    };
    enqueue(&mut connection, events).await?;
    check_plan(&mut connection, &claim).await?;
    let claim = AssertSqlSafe(claim).into_sql_str();
    let connections = try_join_all((0..loops).map(|_| Connection::open(url))).await?;

    let started = Instant::now();
    let loops = connections.into_iter().map(|own| run(own, claim.clone(), effect, finish));
    loops.collect::<JoinSet<_>>().join_all().await.into_iter().collect::<Result<()>>()?;
    let elapsed = started.elapsed();

    let done = connection.number("SELECT count(*) FROM queue WHERE is_done").await?;
    ensure!(done == events.len(), "only {done} of {} events are done", events.len());
    Ok(elapsed)
}

async fn run(connection: Connection, claim: SqlStr, effect: Effect, finish: Finish) -> Result<()> {
    on_either!(connection, |inner| {
        let mut connection = inner;
        loop {
            let mut transaction = connection.begin().await?;
            let claimed = sqlx::query_as(claim.clone()).fetch_optional(&mut *transaction).await?;
            let Some((id, body)): Option<(i64, String)> = claimed else { return Ok(()) };
            let event = Novex::parse(&body)?;
            if effect == Effect::Row {
                sqlx::query(WRITE).bind(event.id().as_str()).execute(&mut *transaction).await?;
            }
            if finish == Finish::Afterwards {
                sqlx::query(FINISH).bind(id).execute(&mut *transaction).await?;
            }
            transaction.commit().await?;
        }
    })
}

async fn enqueue(connection: &mut Connection, events: &[Event]) -> Result<()> {
    let id = match connection.engine() {
        Engine::SQLite => "INTEGER",
        Engine::PostgreSQL => "BIGSERIAL",
    };
    let create = format!(
        "CREATE TABLE queue (id {id} PRIMARY KEY, event_key TEXT NOT NULL UNIQUE,
            body TEXT NOT NULL, is_done BOOLEAN NOT NULL DEFAULT false);
        CREATE INDEX queue_waiting ON queue (id) WHERE NOT is_done"
    );
    connection.execute(&create).await?;
    for batch in events.chunks(ROWS_PER_INSERT) {
        on_either!(&mut *connection, |inner| {
            let mut insert = QueryBuilder::new("INSERT INTO queue (event_key, body) ");
            insert.push_values(batch, |mut row, event| {
                row.push_bind(&event.key).push_bind(&event.body);
            });
            insert.build().execute(inner).await.map(drop)
        })?;
    }
    connection.settle().await
}

/// A claim that sorted the backlog, or stepped over finished rows, would flatter the inbox.
async fn check_plan(connection: &mut Connection, claim: &str) -> Result<()> {
    let explain = AssertSqlSafe(match connection.engine() {
        Engine::SQLite => format!("EXPLAIN QUERY PLAN {claim}"),
        Engine::PostgreSQL => format!("EXPLAIN {claim}"),
    });
    let steps: Vec<String> = on_either!(connection, |inner| {
        let rows = sqlx::query(explain).fetch_all(inner).await?;
        rows.iter().map(|row| row.get(row.len() - 1)).collect()
    });
    let plan = steps.join("\n");
    let is_wasteful = ["Seq Scan", "Sort", "TEMP B-TREE"].iter().any(|step| plan.contains(step));
    ensure!(plan.contains("queue_waiting") && !is_wasteful, "the claim has a poor plan:\n{plan}");
    Ok(())
}
