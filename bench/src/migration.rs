//! Opening a large database of format 1, undisturbed and after a kill.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use novex::Inbox;
use tokio::{io::AsyncReadExt, process::Command};

use crate::{
    database::{Connection, Database, Engine},
    table,
};

/// An empty database, as the first release made it.
pub async fn format_1(engine: Engine) -> Result<Database> {
    let tables = match engine {
        Engine::SQLite => include_str!("../../webhook-core/src/inbox/store/sqlite_v1.sql"),
        Engine::PostgreSQL => include_str!("../../webhook-core/src/inbox/store/postgres_v1.sql"),
    };
    let indexes = include_str!("../../webhook-core/src/inbox/store/indexes_v1.sql");
    let database = Database::new(engine).await?;
    let mut connection = Connection::open(&database.url).await?;
    let script = format!("{tables}{indexes}INSERT INTO webhook_inbox_version VALUES (1)");
    connection.execute(&script).await?;
    connection.close().await?;
    Ok(database)
}

/// Migrates `database`, and then a copy of it whose first migration is killed halfway.
pub async fn run(engine: Engine, database: &Database) -> Result<Inbox> {
    let (contents, copy) = (Contents::of(database).await?, database.copy().await?);
    let (inbox, whole) = open_whole(database, &contents).await?;
    let work = format!("{engine:?}, migrate {} rows from format 1", contents.rows);
    const FORMAT: &str = "SELECT max(version) FROM webhook_inbox_version";
    if Connection::open(&database.url).await?.number(FORMAT).await? == 1 {
        table::not_measured(&work, "the inbox still has that format");
    } else {
        table::alone(&work, whole, None);
        kill_while_opening(&copy, whole / 2).await?;
        let (_, again) = open_whole(&copy, &contents).await.context("after the kill")?;
        table::alone(&format!("{engine:?}, the same after a kill halfway"), again, None);
    }
    copy.remove().await?;
    Ok(inbox)
}

async fn open_whole(database: &Database, before: &Contents) -> Result<(Inbox, Duration)> {
    let started = Instant::now();
    let inbox = Inbox::open(&database.url).await?;
    let elapsed = started.elapsed();
    let after = Contents::of(database).await?;
    ensure!(after == *before, "the migration turned {before:?} into {after:?}");
    let counted: u64 = inbox.stats().await?.iter().map(|source| source.done + source.waiting).sum();
    ensure!(counted == before.rows as u64, "the inbox counts {counted} of {} rows", before.rows);
    Ok((inbox, elapsed))
}

async fn kill_while_opening(database: &Database, after: Duration) -> Result<()> {
    let mut child = Command::new(std::env::current_exe()?)
        .args(["child", "open"])
        .env("DATABASE_URL", &database.url)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut output = child.stdout.take().expect("it is piped");
    output.read_u8().await.context("the child did not start")?;
    tokio::time::sleep(after).await;
    ensure!(child.try_wait()?.is_none(), "the child ended before it could be killed");
    Ok(child.kill().await?)
}

/// The child that is killed. It prints a line as it begins, and exits as soon as the inbox is open.
#[tokio::main]
pub async fn open() -> Result<()> {
    println!();
    let _inbox = Inbox::open(&std::env::var("DATABASE_URL")?).await?;
    std::process::exit(0)
}

/// Sums over the columns that every format keeps.
#[derive(Debug, PartialEq)]
struct Contents {
    rows: usize,
    done: usize,
    bytes: usize,
}

impl Contents {
    async fn of(database: &Database) -> Result<Self> {
        let mut connection = Connection::open(&database.url).await?;
        let mut total =
            async |sum| connection.number(&format!("SELECT {sum} FROM webhook_inbox")).await;
        let contents = Self {
            rows: total("count(*)").await?,
            done: total("count(*) FILTER (WHERE state = 'done')").await?,
            bytes: total("sum(length(body) + length(resource) + length(reference))").await?,
        };
        connection.close().await?;
        Ok(contents)
    }
}
