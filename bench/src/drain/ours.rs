//! The inbox's side of a drain.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use novex::{Inbox, Job, Payment, Worker};

use super::{
    countdown::Countdown,
    effect::{Effect, WRITE},
};
use crate::{database::Connection, events::Event, fill, workers::run_during};

#[derive(Clone, Copy, PartialEq)]
pub enum Handler {
    WritesRow,
    FulfilsPayment,
    DoesNothing,
}

impl Handler {
    pub(super) fn work(self) -> &'static str {
        match self {
            Self::WritesRow => "writes a row",
            Self::FulfilsPayment => "writes a row in `on_payment`",
            Self::DoesNothing => "takes no transaction",
        }
    }

    pub(super) fn effect(self) -> Effect {
        if self == Self::DoesNothing { Effect::None } else { Effect::Row }
    }

    /// A worker that ticks `countdown` for each event.
    fn worker(self, inbox: &Inbox, countdown: Countdown) -> Worker {
        let (worker, is_sqlite) = (Worker::new(inbox), inbox.sqlite_pool().is_some());
        match self {
            Self::WritesRow => {
                worker.handle_with(countdown, move |countdown, job: Job| async move {
                    let id = job.event.id().as_str();
                    if is_sqlite {
                        sqlx::query(WRITE).bind(id).execute(&mut *job.sqlite().await?).await?;
                    } else {
                        sqlx::query(WRITE).bind(id).execute(&mut *job.postgres().await?).await?;
                    }
                    countdown.tick();
                    Ok(())
                })
            }
            Self::FulfilsPayment => {
                worker.on_payment_with(countdown, move |countdown, payment: Payment| async move {
                    let id = &payment.id;
                    if is_sqlite {
                        sqlx::query(WRITE).bind(id).execute(&mut *payment.sqlite().await?).await?;
                    } else {
                        sqlx::query(WRITE)
                            .bind(id)
                            .execute(&mut *payment.postgres().await?)
                            .await?;
                    }
                    countdown.tick();
                    Ok(())
                })
            }
            Self::DoesNothing => {
                worker.handle_with(countdown, async |countdown: Countdown, _: Job| {
                    countdown.tick();
                    Ok(())
                })
            }
        }
    }
}

pub async fn drain(
    url: &str,
    events: &[Event],
    sources: usize,
    handler: Handler,
    workers: usize,
) -> Result<Duration> {
    let inboxes = try_join_all((0..workers).map(|_| Inbox::open(url))).await?;
    fill::inbox(url, events, fill::State::New, sources).await?;
    handle(url, &inboxes, handler, events.len()).await
}

/// The time to handle at least `count` of the events that wait, and to record their outcomes.
pub async fn handle(
    url: &str,
    inboxes: &[Inbox],
    handler: Handler,
    count: usize,
) -> Result<Duration> {
    let mut connection = Connection::open(url).await?;
    let (before, countdown) = (connection.events_done().await?, Countdown::new(count));
    let workers = inboxes.iter().map(|inbox| handler.worker(inbox, countdown.clone()));
    let started = Instant::now();
    run_during(workers, countdown.finished()).await?;
    let elapsed = started.elapsed();
    let done = connection.events_done().await? - before;
    ensure!(done >= count, "only {done} of {count} events are done");
    Ok(elapsed)
}
