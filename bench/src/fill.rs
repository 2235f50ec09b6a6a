//! Loads events straight into the inbox's table, since receiving a million would take minutes.

use std::borrow::Borrow;

use anyhow::Result;
use sqlx::QueryBuilder;
use webhook_core::jiff::Timestamp;

use crate::{
    database::{Connection, Engine, on_either},
    events::Event,
};

/// Within both engines' limits on the parameters of a statement.
pub const ROWS_PER_INSERT: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    New,
    /// As a worker left it in format 1.
    Done,
}

/// Deals `events` in turn to as many `sources`.
pub async fn inbox(
    url: &str,
    events: impl IntoIterator<Item = impl Borrow<Event>>,
    state: State,
    sources: usize,
) -> Result<()> {
    let (now, is_done) = (Timestamp::now().as_millisecond(), state == State::Done);
    let insert = format!(
        "INSERT INTO webhook_inbox (provider, source, event_key, origin, event_type,
        resource, reference, received_at, body, state{}) ",
        if is_done { ", stage, stage_rank, finished_at, token" } else { "" }
    );
    let mut connection = Connection::open(url).await?;
    if connection.engine() == Engine::SQLite {
        connection.execute("PRAGMA cache_size = -500000").await?;
    }
    connection.execute("BEGIN").await?;
    let mut events = events.into_iter().enumerate().peekable();
    while events.peek().is_some() {
        let batch = events.by_ref().take(ROWS_PER_INSERT);
        on_either!(&mut connection, |inner| {
            let mut insert = QueryBuilder::new(&insert);
            insert.push_values(batch, |mut row, (index, event)| {
                let event = event.borrow();
                row.push_bind(event.provider)
                    .push_bind(format!("seller-{}", index % sources))
                    .push_bind(&event.key)
                    .push("'webhook'")
                    .push_bind(&event.event_type)
                    .push_bind(&event.resource)
                    .push_bind(&event.reference)
                    .push(now)
                    .push_bind(event.body.as_bytes())
                    .push(if is_done { "'done'" } else { "'new'" });
                if is_done {
                    row.push_bind(event.stage.name()).push(event.stage.rank()).push(now).push(1);
                }
            });
            insert.build().execute(inner).await.map(drop)
        })?;
    }
    connection.execute("COMMIT").await?;
    connection.settle().await?;
    connection.close().await
}
