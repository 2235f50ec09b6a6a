//! Acknowledging through `Webhooks`, with many sources and with one.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};
use axum::{Router, http::StatusCode, routing::get};
use futures_util::{StreamExt, TryStreamExt, stream};
use nexiuz::{Client, Inbox, Source, Webhooks};
use serde_json::{Value, json};
use testkit::nexiuz::SECRET;

use crate::{
    database::{Database, Engine},
    load,
    measure::{ROUNDS, anonymous_kib, median},
    servers::{Server, stand_in},
    table::{self, Target::Faster},
};

const MANY: usize = 10_000;
const DELIVERIES: usize = 50_000;
const ORIGIN: &str = "https://shop.example";
pub const MOUNT: &str = "/webhooks";

pub async fn run(engine: Engine) -> Result<()> {
    let mut sides = [Side::start(engine, MANY).await?, Side::start(engine, 1).await?];
    for _ in 0..ROUNDS {
        for Side { server, paths, rates, .. } in &mut sides {
            rates.push(load::send_to(server, paths, 64, DELIVERIES, 300).await?.per_second);
        }
    }
    let [many, one] = sides;
    let work = format!("{engine:?}, acknowledge for 10,000 sources");
    table::rates(&work, median(many.rates), "one source", median(one.rates), Faster(0.9));
    let extra = anonymous_kib(many.server.pid())? - anonymous_kib(one.server.pid())?;
    table::mebibytes(&format!("{engine:?}, their further memory"), extra / 1024.0, 50.0);
    drop((many.server, one.server));
    many.database.remove().await?;
    one.database.remove().await
}

struct Side {
    database: Database,
    server: Server,
    paths: Vec<String>,
    rates: Vec<f64>,
}

impl Side {
    /// The server learns of its sources from the database, as a new instance would.
    async fn start(engine: Engine, sources: usize) -> Result<Self> {
        let (database, paths) = (Database::new(engine).await?, Arc::default());
        let provider_url = stand_in(provider(Arc::clone(&paths))).await?;
        let webhooks = open(&database.url, &provider_url).await?;
        let names = stream::iter((0..sources).map(|number| format!("seller-{number}")));
        let add = |name: String| webhooks.add_source(Source::new(&name).account(&name));
        names.map(add).buffer_unordered(8).try_collect::<()>().await?;
        webhooks.inbox().close().await?;

        let paths = std::mem::take(&mut *paths.lock().unwrap());
        ensure!(paths.len() == sources, "{} endpoints were made", paths.len());
        let server = Server::start("webhooks", &database.url).await?;
        Ok(Self { database, server, paths, rates: Vec::new() })
    }
}

pub async fn open(database: &str, provider_url: &str) -> Result<Webhooks> {
    let (inbox, key) = (Inbox::open(database).await?, "0123456789abcdef".repeat(4).parse()?);
    let client = Client::builder(provider_url, "token").build()?;
    let for_account = move |id| std::future::ready(Ok::<_, Infallible>(client.for_account(id)));
    let builder = Webhooks::builder(&inbox, &format!("{ORIGIN}{MOUNT}"), key);
    Ok(builder.clients(for_account).build().await?)
}

/// Makes endpoints that all have one secret, and notes their paths.
fn provider(paths: Arc<Mutex<Vec<String>>>) -> Router {
    let create = async move |body: String| {
        let url = &serde_json::from_str::<Value>(&body).unwrap()["url"];
        let mut paths = paths.lock().unwrap();
        paths.push(url.as_str().unwrap().trim_start_matches(ORIGIN).into());
        let endpoint = json!({ "id": format!("we_{}", paths.len()), "url": url, "secret": SECRET });
        (StatusCode::CREATED, endpoint.to_string())
    };
    Router::new().route("/api/public/v1/webhook-endpoints", get(r#"{"data":[]}"#).post(create))
}
