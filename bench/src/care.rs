//! Adding sources, caring for them and rotating their secrets, with 1,000 and with ten times as many.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, ensure};
use axum::{
    Router,
    extract::{Path, State},
    routing::{get, post},
};
use fluxis::{Client, Inbox, Source, StoreKey, Webhooks, Worker};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    database::{Database, Engine},
    measure::typical,
    servers::stand_in,
    table::{self, Times},
};

const SIZES: [usize; 2] = [1_000, 10_000];
const AT_ONCE: usize = 8;
const RUNS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(600);

pub async fn run(engine: Engine) -> Result<()> {
    let times = [time_all(engine, SIZES[0]).await?, time_all(engine, SIZES[1]).await?];
    table::tenfold(engine, times, "sources", None);
    Ok(())
}

fn seller(number: usize) -> String {
    format!("seller-{number}")
}

async fn time_all(engine: Engine, sources: usize) -> Result<Times> {
    let (database, provider) = (Database::new(engine).await?, Arc::<Fluxis>::default());
    let url = stand_in(Arc::clone(&provider).router()).await?;
    let inbox = Inbox::open(&database.url).await?;
    let client = Client::builder("key", "secret").base_url(&url).build()?;
    let builder = Webhooks::builder(&inbox, "https://shop.example", StoreKey::random());
    let webhooks = builder.provider(client).build().await?;
    let worker = webhooks.worker().on_payment(async |_| Ok(()));

    let add = async |_| {
        let add = |name: String| webhooks.add_source(Source::new(&name).account(&name));
        let adding = stream::iter(0..sources).map(seller).map(add);
        adding.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        provider.has_made(sources).await
    };
    let round = async |_| {
        let caught_up = webhooks.run_once(&worker, PATIENCE).await?;
        ensure!(caught_up.is_complete(), "{caught_up:?}");
        Ok(())
    };
    let health = async |_| {
        let health = webhooks.health().await?;
        ensure!(health.problems.is_empty(), "{health}");
        Ok(())
    };
    let mut times = vec![
        ("add them all, 8 at a time", typical(1, add).await?),
        ("`run_once`", typical(1, round).await?),
        ("`health`", typical(RUNS, health).await?),
    ];
    times.extend(time_rotating(&webhooks, worker.clone(), &provider, sources).await?);
    database.remove().await.map(|()| times)
}

/// Each is timed from the call until the provider has made the new endpoint, and begins as the
/// application starts, when every source is due for care.
async fn time_rotating(
    webhooks: &Webhooks,
    worker: Worker,
    provider: &Fluxis,
    sources: usize,
) -> Result<Times> {
    let inbox = webhooks.inbox();
    let one = async |number| {
        inbox.rotate(seller(number).as_str()).await?;
        provider.has_made(sources + number + 1).await
    };
    let all = async |_| {
        let rotate = async |number| inbox.rotate(seller(number).as_str()).await;
        stream::iter(RUNS..sources)
            .map(rotate)
            .buffer_unordered(AT_ONCE)
            .try_collect::<()>()
            .await?;
        provider.has_made(2 * sources).await
    };
    let mut times = None;
    let timing = async { times = Some((typical(RUNS, one).await, typical(1, all).await)) };
    webhooks.run_until(worker, timing).await?;
    let (one, all) = times.expect("the run ends with the timing");
    Ok(vec![("rotate one", one?), ("rotate the rest", all?)])
}

/// Keeps each account's endpoints, and answers at once.
#[derive(Default)]
struct Fluxis {
    endpoints: Mutex<HashMap<String, Vec<Value>>>,
    made: watch::Sender<usize>,
}

impl Fluxis {
    fn router(self: Arc<Self>) -> Router {
        let success = |data: Value| json!({ "status": "success", "data": data }).to_string();
        let login = success(json!({ "token": "token", "expired_at": "2100-01-01T00:00:00Z" }));
        let list = async move |State(it): State<Arc<Self>>, Path(account): Path<String>| {
            success(json!(it.endpoints.lock().unwrap().get(&account)))
        };
        let create = async move |State(it): State<Arc<Self>>, Path(account), body: String| {
            success(it.create(account, serde_json::from_str(&body).unwrap()))
        };
        Router::new()
            .route("/auth/token", post(login))
            .route("/account/{account}/webhook", post(create))
            .route("/account/{account}/webhook/list", get(list))
            .with_state(self)
    }

    fn create(&self, account: String, mut endpoint: Value) -> Value {
        endpoint["id"] = fastrand::u128(..).to_string().into();
        endpoint["enabled"] = true.into();
        endpoint["secret"] = testkit::fluxis::SECRET.into();
        self.endpoints.lock().unwrap().entry(account).or_default().push(endpoint.clone());
        self.made.send_modify(|made| *made += 1);
        endpoint
    }

    async fn has_made(&self, endpoints: usize) -> Result<()> {
        let mut made = self.made.subscribe();
        tokio::time::timeout(PATIENCE, made.wait_for(|made| *made == endpoints)).await??;
        Ok(())
    }
}
