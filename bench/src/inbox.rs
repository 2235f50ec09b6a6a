//! Acknowledging over loopback HTTP, on each database.

use std::time::Duration;

use anyhow::Result;
use nexiuz::Inbox;
use sqlx::AssertSqlSafe;

use crate::{
    drain,
    load::{self, Load},
    servers::Server,
    table::{self, Target, Target::Faster},
};

const ROUNDS: usize = 3;
const BASELINE: &str = "one INSERT a request";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    SQLite,
    PostgreSQL,
}

/// An empty database, removed by [`Database::remove`].
pub struct Database {
    pub engine: Engine,
    pub url: String,
    schema: String,
    _directory: tempfile::TempDir,
}

impl Database {
    pub async fn new(engine: Engine) -> Result<Self> {
        // Beside the program, because /tmp may be memory, where a commit costs nothing.
        let directory = tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?;
        let schema = format!("bench_{}", fastrand::u64(..));
        let url = match engine {
            Engine::SQLite => format!("sqlite://{}", directory.path().join("inbox.db").display()),
            Engine::PostgreSQL => {
                on_postgres(format!("CREATE SCHEMA {schema}")).await?;
                format!("{}?options=-csearch_path%3D{schema}", std::env::var("TEST_POSTGRES_URL")?)
            }
        };
        Ok(Self { engine, url, schema, _directory: directory })
    }

    /// Adds `count` rows as the receiver would have stored them, already handled if `are_done`.
    pub async fn fill(&self, inbox: &Inbox, count: usize, are_done: bool) -> Result<()> {
        let fixture = crate::payload::with_cart::<nexiuz::Nexiuz>(300);
        let body = fixture.body().replace(fixture.resource_id(), "' || pix || '");
        let (random, body) = match self.engine {
            Engine::SQLite => ("lower(hex(randomblob(16)))", format!("CAST('{body}' AS BLOB)")),
            Engine::PostgreSQL => ("md5(random()::text)", format!("convert_to('{body}', 'UTF8')")),
        };
        let ending = if are_done { "'done', 'settled', 2, 1" } else { "'new', NULL, NULL, NULL" };
        let insert = format!(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}),
                ids AS MATERIALIZED (SELECT 'msg_' || {random} AS message, 'pix_' || substr({random}, 1, 20) AS pix FROM n)
            INSERT INTO webhook_inbox (provider, source, event_key, origin, event_type, resource, received_at, body,
                state, stage, stage_rank, finished_at)
            SELECT 'nexiuz', 'nexiuz', message, 'webhook', 'pix.settled', pix, 1, {body}, {ending} FROM ids"
        );
        match inbox.sqlite_pool() {
            Some(_) => execute(inbox, format!("PRAGMA cache_size = -1000000; {insert}; PRAGMA cache_size = -2000; PRAGMA wal_checkpoint(TRUNCATE)")).await,
            None => execute(inbox, insert).await,
        }
    }

    pub async fn remove(self) -> Result<()> {
        match self.engine {
            Engine::SQLite => Ok(()),
            Engine::PostgreSQL => on_postgres(format!("DROP SCHEMA {} CASCADE", self.schema)).await,
        }
    }
}

pub async fn execute(inbox: &Inbox, sql: String) -> Result<()> {
    let script = sqlx::raw_sql(AssertSqlSafe(sql));
    match inbox.sqlite_pool() {
        Some(pool) => _ = script.execute(pool).await?,
        None => _ = script.execute(inbox.postgres_pool().unwrap()).await?,
    }
    Ok(())
}

async fn on_postgres(sql: String) -> Result<()> {
    let pool = sqlx::PgPool::connect(&std::env::var("TEST_POSTGRES_URL")?).await?;
    Ok(sqlx::raw_sql(AssertSqlSafe(sql)).execute(&pool).await.map(drop)?)
}

pub async fn run() -> Result<()> {
    on(Engine::SQLite, 8.0, Faster(4.0)).await?;
    match std::env::var_os("TEST_POSTGRES_URL") {
        Some(_) => on(Engine::PostgreSQL, 3.0, Target::None).await?,
        None => println!(
            "| PostgreSQL was not measured: install it, or set TEST_POSTGRES_URL | | | | | |"
        ),
    }
    Ok(())
}

/// The median round of each server, which take turns, each on an empty database.
async fn contest<const N: usize>(
    engine: Engine,
    connections: usize,
    size: usize,
    servers: [(&str, usize); N],
) -> Result<[Load; N]> {
    let mut loads = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for ((name, count), loads) in servers.iter().zip(&mut loads) {
            let database = Database::new(engine).await?;
            loads.push(
                load::send(&Server::start(name, &database.url).await?, connections, *count, size)
                    .await?,
            );
            database.remove().await?;
        }
    }
    Ok(loads.map(median_load))
}

fn median_load(mut loads: Vec<Load>) -> Load {
    loads.sort_by(|a, b| a.per_second.total_cmp(&b.per_second));
    loads.swap_remove(loads.len() / 2)
}

async fn on(engine: Engine, least_speedup: f64, shop_target: Target) -> Result<()> {
    let rates = |work: &str, ours: &Load, against, theirs: &Load, target| {
        table::rates(
            &format!("{engine:?}, {work}"),
            ours.per_second,
            against,
            theirs.per_second,
            target,
        );
    };
    let servers = [("receiver", 50_000), ("shop", 50_000), ("baseline", 10_000), ("empty", 50_000)];
    let [ours, shop, baseline, empty] = contest(engine, 64, 300, servers).await?;
    rates("acknowledge on 64 connections", &ours, BASELINE, &baseline, Faster(least_speedup));
    table::alone(&format!("{engine:?}, its p99"), ours.p99, Some(Duration::from_millis(50)));
    rates("the same", &ours, "axum doing nothing", &empty, Target::None);
    rates("`shop` with its worker running", &shop, BASELINE, &baseline, shop_target);
    let [one, baseline] = contest(engine, 1, 300, [("receiver", 4000), ("baseline", 4000)]).await?;
    rates("acknowledge on 1 connection", &one, BASELINE, &baseline, Faster(0.9));
    let [large, baseline] =
        contest(engine, 64, 16 << 10, [("receiver", 4000), ("baseline", 4000)]).await?;
    rates("acknowledge 16 KiB on 64 connections", &large, BASELINE, &baseline, Target::None);
    let drain_rate = drain::compare(engine).await?;

    let database = Database::new(engine).await?;
    let inbox = Inbox::open(&database.url).await?;
    database.fill(&inbox, 1_000_000, true).await?;
    database.fill(&inbox, 100_000, false).await?;
    let (server, mut loads) = (Server::start("receiver", &database.url).await?, Vec::new());
    for _ in 0..ROUNDS {
        loads.push(load::send(&server, 64, 50_000, 300).await?);
    }
    const FULL: &str = "with 1,000,000 finished rows and 100,000 or more waiting";
    rates(
        &format!("acknowledge {FULL}"),
        &median_load(loads),
        "an empty inbox",
        &ours,
        Faster(0.67),
    );
    table::rates(
        &format!("{engine:?}, drain {FULL}"),
        drain::by_worker(&inbox, false).await?,
        "a small inbox",
        drain_rate,
        Faster(0.67),
    );
    database.remove().await
}
