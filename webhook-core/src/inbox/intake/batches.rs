//! Which rows are written together, and when.

use std::{collections::VecDeque, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{
    Queued,
    writer::{FIRST_PATIENCE, Onward, Writer},
};

const MAX_BATCH_ROWS: usize = 128;
const MAX_BATCH_BYTES: usize = 4 * 1024 * 1024;
/// A database with several writers takes a second batch beside the first once it is full, or has
/// waited this long. Any sooner would only make batches smaller, and each has a fixed cost.
const SECOND_BATCH_WAIT: Duration = Duration::from_millis(2);

pub(super) async fn write_all(
    writer: &Writer,
    mut arriving: mpsc::UnboundedReceiver<Queued>,
    onward: Onward,
) {
    let at_once = if writer.store.has_one_writer() { 1 } else { 2 };
    let (mut waiting, mut writes) = (VecDeque::<Queued>::new(), FuturesUnordered::new());
    let (mut patience, mut is_open) = (FIRST_PATIENCE, true);
    while is_open || !waiting.is_empty() || !writes.is_empty() {
        let has_room = writes.len() < at_once;
        let due_at = waiting.front().filter(|_| has_room).map(|row| row.since + SECOND_BATCH_WAIT);
        let need_not_wait = writes.is_empty() || waiting.len() >= MAX_BATCH_ROWS;
        if due_at.is_some_and(|at| need_not_wait || at <= Instant::now()) {
            writes.push(writer.write_batch(take_batch(&mut waiting), patience, &onward));
            continue;
        }
        tokio::select! {
            biased;
            Some(learned) = writes.next() => patience = learned,
            () = writer.closing.cancelled(), if !arriving.is_closed() => arriving.close(),
            row = arriving.recv(), if is_open && has_room => match row {
                Some(row) => waiting.push_back(row),
                None => is_open = false,
            },
            () = sleep_until(due_at.unwrap_or_else(Instant::now)), if due_at.is_some() => {}
        }
        waiting.extend(std::iter::from_fn(|| arriving.try_recv().ok()));
    }
}

fn take_batch(waiting: &mut VecDeque<Queued>) -> Vec<Queued> {
    let mut bytes = 0;
    let fitting = waiting.iter().take(MAX_BATCH_ROWS).take_while(|row| {
        bytes += row.arrival.event.body.len();
        bytes <= MAX_BATCH_BYTES
    });
    let count = fitting.count().max(1);
    waiting.drain(..count).collect()
}
