//! An inbox that has been in use for long: a million finished rows and a backlog, from 200 sources.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use novex::Inbox;
use webhook_core::inbox::Filter;

use crate::{
    acknowledge,
    database::{Connection, Database, Engine},
    drain::ours::{self, Handler},
    events::{Event, paid_charges, settled_pix},
    fill::{self, State},
    load,
    measure::{ROUNDS, median, typical},
    migration,
    servers::Server,
    table::{self, Target, Target::Faster},
};

const FINISHED: usize = 1_000_000;
const WAITING: usize = 100_000;
const SOURCES: usize = 200;
/// How many times each query is timed.
const QUERIES: usize = 5;
const FULL: &str = "with 1,000,000 finished rows and a backlog";

pub async fn run(engine: Engine) -> Result<()> {
    let database = migration::format_1(engine).await?;
    let fill = async |events: &mut dyn Iterator<Item = Event>, state| {
        fill::inbox(&database.url, events, state, SOURCES / 2).await
    };
    // Half is Nexiuz's, so that the deliveries to be acknowledged fall among old keys in the
    // indexes. Half is Novex's, whose events have references.
    let sought: Vec<_> = paid_charges(2 * QUERIES).collect();
    fill(&mut settled_pix(300, FINISHED / 2), State::Done).await?;
    fill(&mut paid_charges(FINISHED / 2 - sought.len()).chain(sought.clone()), State::Done).await?;
    fill(&mut paid_charges(WAITING), State::New).await?;

    let inbox = migration::run(engine, &database).await?;
    Connection::open(&database.url).await?.settle().await?;
    query(engine, &inbox, &sought).await?;
    drain(engine, &database, inbox).await?;
    acknowledge(engine, &database).await?;
    database.remove().await
}

async fn query(engine: Engine, inbox: &Inbox, sought: &[Event]) -> Result<()> {
    let stats = async |_| {
        let sources = inbox.stats().await?;
        let waiting: u64 = sources.iter().map(|source| source.waiting).sum();
        ensure!(sources.len() == SOURCES && waiting == WAITING as u64, "the counts are wrong");
        Ok(())
    };
    let find = async |filter, event: &Event| {
        let found = inbox.list(filter).await?;
        ensure!(found.len() == 1 && found[0].key == event.key, "the search found {found:?}");
        Ok(())
    };
    // No row is sought twice, so that none is found in a cache that the last search filled.
    let (first, second) = sought.split_at(QUERIES);
    let by_resource =
        async |n: usize| find(Filter::default().resource(&first[n].resource), &first[n]).await;
    let by_reference = async |n: usize| {
        let reference = second[n].reference.as_deref().context("a charge has a reference")?;
        find(Filter::default().reference(reference), &second[n]).await
    };
    time_query(engine, "`stats`", stats).await?;
    time_query(engine, "`list` by resource", by_resource).await?;
    time_query(engine, "`list` by reference", by_reference).await
}

async fn time_query(
    engine: Engine,
    name: &str,
    query: impl AsyncFn(usize) -> Result<()>,
) -> Result<()> {
    let time = Duration::from_secs_f64(typical(QUERIES, query).await?);
    table::alone(&format!("{engine:?}, {name} {FULL}"), time, Some(Duration::from_millis(50)));
    Ok(())
}

async fn drain(engine: Engine, database: &Database, inbox: Inbox) -> Result<()> {
    const EVENTS: usize = 15_000;
    let (inboxes, events) = ([inbox], paid_charges(EVENTS).collect::<Vec<_>>());
    let rate = |elapsed: Duration| EVENTS as f64 / elapsed.as_secs_f64();
    let small = async |sources| {
        let fresh = Database::new(engine).await?;
        let elapsed = ours::drain(&fresh.url, &events, sources, Handler::DoesNothing, 1).await?;
        fresh.remove().await.map(|()| rate(elapsed))
    };
    let (mut full, mut many, mut one) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        full.push(rate(ours::handle(&database.url, &inboxes, Handler::DoesNothing, EVENTS).await?));
        many.push(small(SOURCES / 2).await?);
        one.push(small(1).await?);
    }
    let [full, many, one] = [full, many, one].map(median);
    let work = format!("{engine:?}, drain {FULL}");
    table::rates(&work, full, "a small inbox with as many sources", many, Faster(0.67));
    table::rates(&format!("{engine:?}, the same"), full, "one with one source", one, Target::None);
    Ok(())
}

async fn acknowledge(engine: Engine, database: &Database) -> Result<()> {
    const DELIVERIES: usize = 50_000;
    let server = Server::start("receiver", &database.url).await?;
    let (mut full, mut empty) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        full.push(load::send(&server, 64, DELIVERIES, 300).await?.per_second);
        empty.push(acknowledge::once(engine, "receiver", 64, DELIVERIES, 300).await?.per_second);
    }
    let work = format!("{engine:?}, acknowledge {FULL}");
    table::rates(&work, median(full), "an empty inbox", median(empty), Faster(0.67));
    Ok(())
}
