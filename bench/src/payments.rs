//! Watching, catching up and changing a layout, in an inbox of the usual size and in one ten times
//! as large.

use std::time::Instant;

use anyhow::{Result, ensure};
use axum::{Router, extract::Path, routing::get};
use futures_util::{StreamExt, TryStreamExt, stream};
use novex::{Centavos, Client, Inbox, Worker, payment::Watch, source::CatchUp};
use serde_json::Value;

use crate::{
    database::{Connection, Engine, on_either},
    events::{paid_charges, settled_pix},
    fill::{self, State},
    measure::typical,
    migration,
    servers::stand_in,
    table::{self, Times},
};

/// Finished events. For each 100 of them, one payment is open and watched.
const SIZES: [usize; 2] = [100_000, 1_000_000];
const SOURCES: usize = 100;
const CALLS: usize = 201;

pub async fn run(engine: Engine) -> Result<()> {
    let times = [time_all(engine, SIZES[0]).await?, time_all(engine, SIZES[1]).await?];
    table::tenfold(engine, times, "payments", None);
    Ok(())
}

async fn time_all(engine: Engine, rows: usize) -> Result<Times> {
    let database = migration::format_1(engine).await?;
    fill::inbox(&database.url, settled_pix(300, rows / 2), State::Done, SOURCES).await?;
    fill::inbox(&database.url, paid_charges(rows / 2), State::Done, SOURCES).await?;
    let inbox = Inbox::open(&database.url).await?;
    let mut connection = Connection::open(&database.url).await?;
    connection.settle().await?;

    let mut times = time_watching(&inbox, &mut connection, rows / 100).await?;
    times.extend(time_catching_up(&inbox, rows / 100 + 2 * CALLS).await?);
    times.push(("handle again after a new layout", time_new_layout(&inbox).await?));
    inbox.close().await?;
    connection.close().await?;
    database.remove().await.map(|()| times)
}

fn watch() -> Watch {
    let (id, order) = (format!("ch_{:x}", fastrand::u128(..)), fastrand::u64(..).to_string());
    novex::watch(id).reference(order).amount(Centavos(100))
}

async fn time_watching(inbox: &Inbox, connection: &mut Connection, open: usize) -> Result<Times> {
    const ORDER: &str = "INSERT INTO orders VALUES ('an order')";
    let started = Instant::now();
    let watches = stream::iter(0..open).map(|_| inbox.watch(watch()));
    watches.buffer_unordered(16).try_collect::<()>().await?;
    let all = started.elapsed().as_secs_f64();

    connection.execute("CREATE TABLE orders (id TEXT)").await?;
    let connection = tokio::sync::Mutex::new(connection);
    let save_order = async |is_watched| {
        let connection = &mut **connection.lock().await;
        connection.execute("BEGIN").await?;
        connection.execute(ORDER).await?;
        if is_watched {
            on_either!(&mut *connection, |inner| inbox.watch_in(inner, watch()).await)?;
        }
        connection.execute("COMMIT").await
    };
    Ok(vec![
        ("watch all that are open, 16 at a time", all),
        ("one more `watch`", typical(CALLS, async |_| Ok(inbox.watch(watch()).await?)).await?),
        ("save an order with `watch_in`", typical(CALLS, async |_| save_order(true).await).await?),
        ("save it without", typical(CALLS, async |_| save_order(false).await).await?),
    ])
}

async fn time_catching_up(inbox: &Inbox, watched: usize) -> Result<Times> {
    let client = Client::builder("key").base_url(&stand_in(novex()?).await?).build()?;
    let catch_up = CatchUp::new(inbox).with(client.clone());
    let routine = async |_| {
        let caught_up = catch_up.run_once().await;
        ensure!(caught_up.is_complete() && caught_up.found.is_empty(), "{caught_up:?}");
        Ok(())
    };
    let after_gap = async |catch_up: CatchUp, missed| {
        let found = catch_up.run_after_gap().await.found.len();
        ensure!(found == missed, "it found {found} of {missed}");
        Ok(())
    };
    let seller =
        |number| CatchUp::new(inbox).with_source(&format!("seller-{number}"), client.clone());
    Ok(vec![
        ("a round with nothing due", typical(5, routine).await?),
        (
            "find all watched payments after a gap",
            typical(1, async |_| after_gap(catch_up.clone(), watched).await).await?,
        ),
        (
            "check one seller's paid charges after a gap",
            typical(3, async |number| after_gap(seller(number), 0).await).await?,
        ),
    ])
}

/// The worst case: every Pix gets another id.
async fn time_new_layout(inbox: &Inbox) -> Result<f64> {
    let worker = Worker::new(inbox).handle(async |_: nexiuz::Job| Ok(()));
    let change = async |_| {
        inbox.set_layout(nexiuz::layout().id("id")).await?;
        Ok(worker.run_until_idle().await?)
    };
    typical(1, change).await
}

/// Has no endpoints and an empty log, and says at once that any charge is paid.
fn novex() -> Result<Router> {
    const EMPTY: &str = r#"{"object":"list","data":[],"has_more":false}"#;
    let event = testkit::novex::charge_paid().resource("@").body();
    let charge = serde_json::from_str::<Value>(&event)?["data"].to_string();
    let charge = async move |Path(id): Path<String>| charge.replace("\"@\"", &format!("{id:?}"));
    Ok(Router::new().route("/charges/{id}", get(charge)).fallback(EMPTY))
}
