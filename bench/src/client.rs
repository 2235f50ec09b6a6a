//! The clients, against bare reqwest and serde reading into the same types.

use anyhow::{Result, ensure};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    measure::{anonymous_kib, median, race_async},
    servers::Server,
    table::{self, Target::Within},
};

const CALLS: usize = 5000;

#[derive(Deserialize)]
struct Data<T> {
    data: T,
}

async fn bare<T: DeserializeOwned>(http: &reqwest::Client, url: &str) -> T {
    let response =
        http.get(url).bearer_auth("token").send().await.unwrap().error_for_status().unwrap();
    response.json::<Data<T>>().await.unwrap().data
}

pub async fn run() -> Result<()> {
    let server = Server::start("api", "").await?;
    let (base, http) =
        (format!("http://{}", server.address), reqwest::Client::builder().no_proxy().build()?);
    let report = |work, [ours, theirs]: [f64; 2]| {
        table::times(work, ours, "reqwest, serde", theirs, Within(1.15))
    };

    let (client, url) =
        (novex::Client::builder("token").base_url(&base).build()?, format!("{base}/webhooks"));
    let ours = async || client.endpoints_page().await.unwrap();
    report(
        "Novex, list 2 endpoints",
        race_async(CALLS, ours, async || bare::<Vec<novex::client::Endpoint>>(&http, &url).await)
            .await,
    );

    let client = fluxis::Client::builder("key", "secret").base_url(&base).build()?;
    let url = format!("{base}/transactions?page=1&page_size=20");
    let ours = async || client.transactions_page(&Default::default(), None).await.unwrap();
    report(
        "Fluxis, 20 transactions",
        race_async(CALLS, ours, async || {
            bare::<Data<Vec<fluxis::client::Transaction>>>(&http, &url).await
        })
        .await,
    );

    let client = nexiuz::Client::builder(&base, "token").build()?.for_account("50");
    let url = format!("{base}/api/public/v1/accounts/50/transactions?limit=50");
    let ours = async || client.statement_page(None).await.unwrap();
    report(
        "Nexiuz, 50 statement rows",
        race_async(CALLS, ours, async || {
            bare::<Vec<nexiuz::client::Transaction>>(&http, &url).await
        })
        .await,
    );

    let [many, few] = [peak_kib(&base, "100000")?, peak_kib(&base, "10000")?];
    table::row(
        "Peak memory, 100,000 statement rows",
        &format!("{many} KiB"),
        "10,000 rows",
        &format!("{few} KiB"),
        few / many,
        Within(1.02),
    );
    Ok(())
}

fn peak_kib(base_url: &str, rows: &str) -> Result<f64> {
    let once = |_| {
        let output = std::process::Command::new(std::env::current_exe()?)
            .args(["child", "statement", base_url, rows])
            .output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    };
    Ok(median((0..5).map(once).collect::<Result<_>>()?))
}

/// Streams a statement, and prints the most anonymous memory that the process had, in KiB.
#[tokio::main(flavor = "current_thread")]
pub async fn report_peak_memory(base_url: &str, rows: &str) -> Result<()> {
    let mut statement =
        nexiuz::Client::builder(base_url, "token").build()?.for_account(rows).statement(None);
    let (mut count, mut peak) = (0, 0.0_f64);
    while statement.try_next().await?.is_some() {
        if count % 500 == 0 {
            peak = peak.max(anonymous_kib(std::process::id())?);
        }
        count += 1;
    }
    ensure!(count.to_string() == rows);
    println!("{peak}");
    Ok(())
}
