//! Commits arriving events. Those that arrive during one commit share the next.

use std::{collections::HashSet, sync::Arc};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};

use super::{
    InboxError, Origin,
    entry::Labels,
    link::Link,
    query::{Query, storable},
};
use crate::{Identity, Provider, provider::parse_bytes};

const MAX_QUEUED_BYTES: usize = 64 * 1024 * 1024;
/// What a queued event costs besides its body.
const ROW_OVERHEAD_BYTES: usize = 1024;
const MAX_BATCH_ROWS: usize = 128;
const MAX_BATCH_BYTES: usize = 4 * 1024 * 1024;

const TEST_EVENT: &str = "it comes from the provider's test environment";
const POSSIBLE_DUPLICATE: &str =
    "possible duplicate: it has no id, and an earlier event has the same body";

/// What became of an authentic event. Each of these is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stored {
    /// It waits for a handler.
    New,
    /// The inbox had it already.
    Duplicate,
    /// It is kept as [`Dead`](super::State::Dead), with the reason.
    SetAside,
}

/// An authentic event on its way to the table.
pub(crate) struct Arrival {
    provider: &'static str,
    source: Arc<str>,
    key: String,
    key_is_digest: bool,
    origin: Origin,
    signed_at: Option<i64>,
    labels: Labels,
    set_aside: Option<String>,
    body: Vec<u8>,
}

impl Arrival {
    /// `signed_at` is `None` for a polled status.
    pub(crate) fn new<P: Provider>(
        source: &Arc<str>,
        identity: &Identity,
        signed_at: Option<jiff::Timestamp>,
        body: &[u8],
        sets_aside_tests: bool,
    ) -> Self {
        let (labels, set_aside) = match parse_bytes::<P>(body) {
            Ok(event) => {
                let summary = P::summarize(&event);
                (
                    Labels::of(&summary),
                    (summary.is_test && sets_aside_tests).then(|| TEST_EVENT.into()),
                )
            }
            Err(error) => (Labels::default(), Some(error.to_string())),
        };
        Self {
            provider: P::NAME,
            source: Arc::clone(source),
            key: storable(identity.as_str()).into_owned(),
            key_is_digest: identity.is_digest(),
            origin: if signed_at.is_some() { Origin::Webhook } else { Origin::Polled },
            signed_at: signed_at.map(|time| time.as_millisecond()),
            labels,
            set_aside,
            body: body.into(),
        }
    }

    pub(crate) fn source_name(name: &str) -> Arc<str> {
        storable(name).into()
    }

    fn identity(&self) -> [&str; 3] {
        [&self.key, &self.source, self.provider]
    }

    fn stored(&self, is_new: bool) -> Stored {
        match (is_new, &self.set_aside) {
            (false, _) => Stored::Duplicate,
            (true, None) => Stored::New,
            (true, Some(_)) => Stored::SetAside,
        }
    }
}

struct Queued {
    arrival: Arrival,
    answer: oneshot::Sender<Result<Stored, InboxError>>,
    _room: OwnedSemaphorePermit,
}

/// The queue of a task that owns a connection, so that a write goes on if its sender hangs up.
pub(crate) struct Intake {
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

impl Intake {
    pub(super) fn start(link: Link, has_work: watch::Sender<()>) -> Self {
        let (queue, queued) = mpsc::unbounded_channel();
        tokio::spawn(write_batches(link, queued, has_work));
        Self { queue, room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)) }
    }

    /// Returns once `arrival` is durable.
    pub(crate) async fn commit(&self, arrival: Arrival) -> Result<Stored, InboxError> {
        let size = (arrival.body.len() + ROW_OVERHEAD_BYTES).min(MAX_QUEUED_BYTES) as u32;
        let room = Arc::clone(&self.room)
            .try_acquire_many_owned(size)
            .map_err(|_| InboxError::Overloaded)?;
        let (answer, answered) = oneshot::channel();
        // If the task's runtime has ended, this drops `answer`.
        let _ = self.queue.send(Queued { arrival, answer, _room: room });
        answered.await.unwrap_or_else(|_| Err(sqlx::Error::WorkerCrashed.into()))
    }
}

async fn write_batches(
    mut link: Link,
    mut queued: mpsc::UnboundedReceiver<Queued>,
    has_work: watch::Sender<()>,
) {
    while let Some(first) = queued.recv().await {
        // One turn serves all that has queued up for it, however many statements that takes.
        let turn = link.turn_to_write().await;
        let mut waiting = vec![first];
        queued.recv_many(&mut waiting, queued.len()).await;
        while !waiting.is_empty() {
            let mut bytes = 0;
            let fits = waiting.iter().take(MAX_BATCH_ROWS).take_while(|next| {
                bytes += next.arrival.body.len();
                bytes <= MAX_BATCH_BYTES
            });
            let rest = waiting.split_off(fits.count().max(1));
            write_batch(&mut link, std::mem::replace(&mut waiting, rest)).await;
        }
        drop(turn);
        has_work.send_replace(());
    }
}

async fn write_batch(link: &mut Link, batch: Vec<Queued>) {
    let started = std::time::Instant::now();
    let together =
        insert(link, &batch.iter().map(|queued| &queued.arrival).collect::<Vec<_>>()).await;
    metrics::histogram!("webhook_inbox_commit_seconds").record(started.elapsed());
    metrics::histogram!("webhook_inbox_commit_rows").record(batch.len() as f64);

    let try_each_alone =
        batch.len() > 1 && together.as_ref().is_err_and(|error| is_row_fault(link, error));
    for (index, Queued { mut arrival, answer, _room }) in batch.into_iter().enumerate() {
        let stored = match &together {
            Ok(stored) => Ok(stored[index]),
            Err(_) if try_each_alone => insert(link, &[&arrival]).await.map(|stored| stored[0]),
            Err(error) => Err(error.clone()),
        };
        let stored = match stored {
            Ok(Stored::Duplicate) if arrival.key_is_digest => {
                keep_if_signed_anew(link, &mut arrival).await
            }
            other => other,
        };
        // The sender may have hung up. It will then retry, and find a duplicate.
        let _ = answer.send(stored);
    }
}

fn is_row_fault(link: &Link, error: &InboxError) -> bool {
    let InboxError::Database(error) = error else { return false };
    error
        .as_database_error()
        .and_then(|error| error.code())
        .is_some_and(|code| (link.dialect().is_row_fault)(&code))
}

async fn insert(link: &mut Link, arrivals: &[&Arrival]) -> Result<Vec<Stored>, InboxError> {
    const INSERT: &str = "
        WITH arrival (provider, source, event_key, origin, event_type, resource, reference, signed_at, last_error, body) AS (?)
        INSERT INTO webhook_inbox (id, provider, source, event_key, origin, event_type, resource, reference, signed_at,
            last_error, body, state, received_at)
        SELECT *, CASE WHEN last_error IS NULL THEN 'new' ELSE 'dead' END, {now}
        FROM (SELECT {next_id} AS id, * FROM arrival) AS numbered WHERE true {in_lock_order}
        ON CONFLICT (event_key, source, provider) DO NOTHING
        RETURNING event_key, source, provider";
    let rows = arrivals.iter().map(|arrival| {
        [
            arrival.provider.into(),
            (*arrival.source).into(),
            arrival.key.as_str().into(),
            arrival.origin.as_str().into(),
            arrival.labels.event_type.as_deref().into(),
            arrival.labels.resource.as_deref().into(),
            arrival.labels.reference.as_deref().into(),
            arrival.signed_at.into(),
            arrival.set_aside.as_deref().into(),
            arrival.body.as_slice().into(),
        ]
    });
    let inserted = link.fetch(&Query::new(INSERT).table(rows)).await?;
    if inserted.len() == arrivals.len() {
        return Ok(arrivals.iter().map(|arrival| arrival.stored(true)).collect());
    }
    let identities = inserted
        .iter()
        .map(|row| Ok([row.text("event_key")?, row.text("source")?, row.text("provider")?]));
    let mut new = identities.collect::<sqlx::Result<HashSet<_>>>()?;
    Ok(arrivals.iter().map(|arrival| arrival.stored(new.remove(&arrival.identity()))).collect())
}

/// Two events without ids may have equal bodies, so one signed at another time is not dropped.
async fn keep_if_signed_anew(link: &mut Link, arrival: &mut Arrival) -> Result<Stored, InboxError> {
    let [key, source, provider] = arrival.identity();
    let same = Query::new(
        "SELECT 1 FROM webhook_inbox WHERE event_key = ? AND source = ? AND provider = ? AND signed_at = ?",
    );
    if !link
        .fetch(&same.bind(key).bind(source).bind(provider).bind(arrival.signed_at))
        .await?
        .is_empty()
    {
        return Ok(Stored::Duplicate);
    }
    arrival.key = format!("{key}@{}", arrival.signed_at.unwrap_or_default() / 1000);
    arrival.set_aside = Some(POSSIBLE_DUPLICATE.into());
    Ok(insert(link, &[arrival]).await?[0])
}
