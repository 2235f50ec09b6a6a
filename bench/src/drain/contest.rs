//! Has several sides drain the same events in turn, each time from a fresh database.

use anyhow::{Context, Result};

use super::{
    effect::{self, Effect},
    graphile::{self, Queues},
    ours::{self, Handler},
    own_loop::{self, Finish},
};
use crate::{
    database::{Database, Engine},
    events::Event,
    measure::{Mode, median},
    relay::Relay,
    table::{self, Target},
    workers::CONCURRENCY,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// Each worker has an inbox instance of its own, as separate processes would.
    Ours {
        handler: Handler,
        workers: usize,
    },
    Graphile(Effect, Queues),
    Loop(Effect, Finish),
}

impl Side {
    fn effect(self) -> Effect {
        match self {
            Self::Ours { handler, .. } => handler.effect(),
            Self::Graphile(effect, _) | Self::Loop(effect, _) => effect,
        }
    }

    fn name(self, engine: Engine) -> String {
        match (self, engine) {
            (Self::Ours { handler, workers: 1 }, _) => format!("a worker that {}", handler.work()),
            (Self::Ours { handler, workers }, _) => {
                format!("{workers} workers, each of which {}", handler.work())
            }
            (Self::Graphile(_, Queues::PerPayment), _) => {
                "graphile_worker, a queue for each payment".into()
            }
            (Self::Graphile(_, Queues::None), _) => "graphile_worker, in no order".into(),
            (Self::Loop(..), Engine::SQLite) => "a loop on one connection".into(),
            (Self::Loop(_, Finish::Afterwards), _) => format!("{CONCURRENCY} `SKIP LOCKED` loops"),
            (Self::Loop(_, Finish::InClaim), _) => {
                format!("{CONCURRENCY} `SKIP LOCKED` loops that finish in the claim")
            }
        }
    }
}

pub struct Contest {
    title: String,
    engine: Engine,
    events: Vec<Event>,
    relay: Option<Relay>,
}

impl Contest {
    pub fn new(title: &str, engine: Engine, events: impl IntoIterator<Item = Event>) -> Self {
        Self { title: title.into(), engine, events: events.into_iter().collect(), relay: None }
    }

    pub fn through(self, relay: Relay) -> Self {
        Self { relay: Some(relay), ..self }
    }

    /// Prints each side against its rival. A side that is in several rows is measured once for all.
    pub async fn run(&self, mode: Mode, rows: &[(Side, Side, Target)]) -> Result<()> {
        let mut sides: Vec<(Side, Vec<f64>)> = Vec::new();
        for side in rows.iter().flat_map(|&(ours, rival, _)| [ours, rival]) {
            let is_wanted = mode == Mode::Compare || matches!(side, Side::Ours { .. });
            if is_wanted && sides.iter().all(|(known, _)| *known != side) {
                sides.push((side, Vec::new()));
            }
        }
        for _ in 0..mode.rounds() {
            for (side, rates) in &mut sides {
                rates.push(self.drain(*side).await.with_context(|| side.name(self.engine))?);
            }
        }

        let work = |side: Side| format!("{}, {}", self.title, side.name(self.engine));
        if mode == Mode::Profile {
            sides.iter().for_each(|(side, rates)| table::rate_alone(&work(*side), rates[0]));
            return Ok(());
        }
        let rate = |wanted| {
            let (_, rates) = sides.iter().find(|(side, _)| *side == wanted).expect("all sides ran");
            median(rates.clone())
        };
        for &(ours, rival, target) in rows {
            table::rates(&work(ours), rate(ours), &rival.name(self.engine), rate(rival), target);
        }
        Ok(())
    }

    /// The events that `side` handles in a second.
    async fn drain(&self, side: Side) -> Result<f64> {
        let (database, events) = (Database::new(self.engine).await?, &self.events[..]);
        let url = match &self.relay {
            Some(relay) => relay.route(&database.url)?,
            None => database.url.clone(),
        };
        effect::create_table(&database.url).await?;
        let elapsed = match side {
            Side::Ours { handler, workers } => {
                ours::drain(&url, events, 1, handler, workers).await?
            }
            Side::Graphile(effect, queues) => graphile::drain(&url, events, effect, queues).await?,
            Side::Loop(effect, finish) => own_loop::drain(&url, events, effect, finish).await?,
        };
        side.effect().check(&database.url, events.len()).await?;
        database.remove().await?;
        Ok(events.len() as f64 / elapsed.as_secs_f64())
    }
}
