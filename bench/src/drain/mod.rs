//! How fast a backlog is handled, against the queues that a user would otherwise pick or write.

mod contest;
mod countdown;
mod effect;
mod graphile;
pub mod ours;
mod own_loop;

use std::time::Duration;

use anyhow::Result;

use self::{
    contest::{Contest, Side},
    effect::Effect,
    graphile::Queues,
    ours::Handler,
    own_loop::Finish,
};
use crate::{
    database::Engine,
    events::{charges_in_three_steps, paid_charges},
    measure::Mode,
    relay::Relay,
    table::{self, Target, Target::Faster},
};

/// Each fetch by `graphile_worker` locks every free queue, so a longer backlog would slow it.
const BACKLOG: usize = 10_000;
const GRAPHILE: Side = Side::Graphile(Effect::Row, Queues::PerPayment);
const OURS: Side = Side::Ours { handler: Handler::WritesRow, workers: 1 };
const PAYMENTS: Side = Side::Ours { handler: Handler::FulfilsPayment, workers: 1 };

pub async fn postgres(mode: Mode) -> Result<()> {
    let rows = [
        (OURS, GRAPHILE, Faster(1.0)),
        (OURS, Side::Graphile(Effect::Row, Queues::None), Target::None),
        (OURS, Side::Loop(Effect::Row, Finish::InClaim), Target::None),
        (PAYMENTS, OURS, Faster(0.8)),
    ];
    Contest::new("PostgreSQL", Engine::PostgreSQL, paid_charges(BACKLOG)).run(mode, &rows).await
}

pub async fn mixed(mode: Mode) -> Result<()> {
    let title = "PostgreSQL, three events a payment";
    let contest = Contest::new(title, Engine::PostgreSQL, charges_in_three_steps(BACKLOG / 3));
    contest.run(mode, &[(OURS, GRAPHILE, Target::None)]).await
}

pub async fn delayed(mode: Mode) -> Result<()> {
    let relay = Relay::start(Duration::from_millis(2))?;
    let [relayed, direct] = relay.round_trips().await?;
    table::alone("A round trip through the relay", Duration::from_secs_f64(relayed), None);
    table::alone("A round trip without it", Duration::from_secs_f64(direct), None);
    let rows = [
        (OURS, Side::Loop(Effect::Row, Finish::Afterwards), Faster(1.25)),
        (OURS, Side::Loop(Effect::Row, Finish::InClaim), Faster(1.25)),
        (Side::Ours { handler: Handler::WritesRow, workers: 3 }, OURS, Faster(1.8)),
    ];
    let contest = Contest::new("PostgreSQL 2 ms away", Engine::PostgreSQL, paid_charges(BACKLOG));
    contest.through(relay).run(mode, &rows).await
}

pub async fn sqlite(mode: Mode) -> Result<()> {
    let contest = Contest::new("SQLite", Engine::SQLite, paid_charges(BACKLOG));
    let rows = [
        (OURS, Side::Loop(Effect::Row, Finish::InClaim), Faster(2.0)),
        (PAYMENTS, OURS, Faster(0.8)),
    ];
    contest.run(mode, &rows).await
}

pub async fn without_transaction(engine: Engine, mode: Mode) -> Result<()> {
    let ours = Side::Ours { handler: Handler::DoesNothing, workers: 1 };
    let row = match engine {
        Engine::SQLite => (ours, Side::Loop(Effect::None, Finish::InClaim), Faster(2.0)),
        Engine::PostgreSQL => {
            (ours, Side::Graphile(Effect::None, Queues::PerPayment), Target::None)
        }
    };
    Contest::new(&format!("{engine:?}"), engine, paid_charges(BACKLOG)).run(mode, &[row]).await
}
