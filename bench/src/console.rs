//! The console's commands and pages, on an inbox of the usual size and on one ten times as large.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use novex::Inbox;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::{
    database::{Connection, Database, Engine},
    events::paid_charges,
    fill::{self, State},
    measure::typical,
    migration,
    table::{self, Times},
};

const SIZES: [usize; 2] = [100_000, 1_000_000];
const SOURCES: usize = 200;
const RUNS: usize = 5;
const LIMIT: Duration = Duration::from_millis(200);

pub async fn run(engine: Engine) -> Result<()> {
    let times = [time_all(engine, SIZES[0]).await?, time_all(engine, SIZES[1]).await?];
    table::tenfold(engine, times, "rows", Some(LIMIT));
    Ok(())
}

/// One event in 20 is dead.
async fn time_all(engine: Engine, rows: usize) -> Result<Times> {
    const FAIL: &str = "UPDATE webhook_inbox
        SET state = 'dead', reason = 'failed', last_error = 'no stock for ' || reference WHERE state = 'new'";
    let (database, dead) =
        (migration::format_1(engine).await?, Vec::from_iter(paid_charges(rows / 20)));
    fill::inbox(&database.url, paid_charges(rows - dead.len()), State::Done, SOURCES).await?;
    Inbox::open(&database.url).await?.close().await?;
    fill::inbox(&database.url, &dead, State::New, SOURCES).await?;
    let mut connection = Connection::open(&database.url).await?;
    connection.execute(FAIL).await?;
    connection.settle().await?;

    let order = dead[0].reference.as_deref().context("a charge has a reference")?;
    let mut times = time_commands(&database, order).await?;
    times.extend(time_pages(&database, order).await?);
    database.remove().await?;
    Ok(times)
}

async fn time_commands(database: &Database, order: &str) -> Result<Times> {
    let mut times = Vec::new();
    for (name, arguments, shown) in [
        ("`status`", &["status"][..], "dead"),
        ("`find`", &["find", order], "no stock"),
        ("`find`, in vain", &["find", "no-such-order"], "No payment"),
        ("`failures`", &["failures"], "no stock"),
        ("`list --dead`", &["list", "--dead"], "dead"),
    ] {
        let run = async || {
            let output = console(database)?.args(arguments).output().await?;
            Ok(String::from_utf8([output.stdout, output.stderr].concat())?)
        };
        times.push((name, time_showing(run, shown).await?));
    }
    Ok(times)
}

async fn time_pages(database: &Database, order: &str) -> Result<Times> {
    let mut server = console(database)?.arg("ui").stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(server.stdout.take().expect("it is piped")).lines();
    let line = lines.next_line().await?.context("the console did not start")?;
    let url = line.split(' ').find(|word| word.starts_with("http")).context("it gave no URL")?;
    let (client, mut times) = (reqwest::Client::builder().no_proxy().build()?, Vec::new());
    for (name, path, shown) in [
        ("the overview page", "", "problems"),
        ("a payment's page", &format!("find?q={order}"), "no stock"),
        ("the failures page", "failures", "no stock"),
    ] {
        let get = async || Ok(client.get(format!("{url}{path}")).send().await?.text().await?);
        times.push((name, time_showing(get, shown).await?));
    }
    Ok(times)
}

fn console(database: &Database) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("webhook-console"));
    command.env("DATABASE_URL", &database.url).kill_on_drop(true);
    Ok(command)
}

/// The median time of `work`, whose output must have `shown` in it.
async fn time_showing(work: impl AsyncFn() -> Result<String>, shown: &str) -> Result<f64> {
    let checked = async |_| {
        let output = work().await?;
        ensure!(output.contains(shown), "{shown:?} is not in {output}");
        Ok(())
    };
    typical(RUNS, checked).await
}
