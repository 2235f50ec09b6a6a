//! Acknowledging over loopback HTTP, on each database.

use std::time::Duration;

use anyhow::Result;

use crate::{
    database::{Connection, Database, Engine},
    load::{self, Load},
    measure::{Mode, ROUNDS},
    servers::Server,
    table::{self, Target, Target::Faster},
};

const BASELINE: &str = "one INSERT a request";

/// One round of one server, on an empty database.
pub async fn once(
    engine: Engine,
    server: &str,
    connections: usize,
    count: usize,
    size: usize,
) -> Result<Load> {
    let database = Database::new(engine).await?;
    let mut load =
        load::send(&Server::start(server, &database.url).await?, connections, count, size).await?;
    if server == "shop" {
        let done = Connection::open(&database.url).await?.events_done().await?;
        load.handled_per_second = load.per_second * done as f64 / count as f64;
    }
    database.remove().await?;
    Ok(load)
}

/// The median round of each server, which take turns.
async fn contest<const N: usize>(
    engine: Engine,
    connections: usize,
    size: usize,
    servers: [(&str, usize); N],
) -> Result<[Load; N]> {
    let mut loads = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for ((name, count), loads) in servers.iter().zip(&mut loads) {
            loads.push(once(engine, name, connections, *count, size).await?);
        }
    }
    Ok(loads.map(median_load))
}

fn median_load(mut loads: Vec<Load>) -> Load {
    loads.sort_by(|a, b| a.per_second.total_cmp(&b.per_second));
    loads.swap_remove(loads.len() / 2)
}

pub async fn run(engine: Engine, mode: Mode) -> Result<()> {
    if mode == Mode::Profile {
        let ours = once(engine, "receiver", 64, 50_000, 300).await?;
        table::rate_alone(&format!("{engine:?}, acknowledge on 64 connections"), ours.per_second);
        return Ok(());
    }
    let (least_speedup, shop_target) = match engine {
        Engine::SQLite => (8.0, Faster(4.0)),
        Engine::PostgreSQL => (3.0, Target::None),
    };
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
    table::rate_alone(&format!("{engine:?}, what it handles meanwhile"), shop.handled_per_second);
    let [one, baseline] = contest(engine, 1, 300, [("receiver", 4000), ("baseline", 4000)]).await?;
    rates("acknowledge on 1 connection", &one, BASELINE, &baseline, Faster(0.9));
    let [large, baseline] =
        contest(engine, 64, 16 << 10, [("receiver", 4000), ("baseline", 4000)]).await?;
    rates("acknowledge 16 KiB on 64 connections", &large, BASELINE, &baseline, Target::None);
    Ok(())
}
