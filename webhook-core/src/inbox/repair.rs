//! Replaying, releasing and discarding: one event, or all that a filter finds.

use tokio::time::Instant;

use super::{
    Entry, EntryId, Filter, Inbox, InboxError, State, state::stored_enum, store::BATCH_ROWS,
};

const SAMPLE_EVENTS: usize = 10;

stored_enum! {
    /// What can be done to a stored event.
    Repair {
        /// As [`Inbox::replay`].
        Replay = "replay",
        /// As [`Inbox::force_replay`].
        ForceReplay = "force_replay",
        /// As [`Inbox::release`].
        Release = "release",
        /// As [`Inbox::discard`].
        Discard = "discard",
    }
}

impl Repair {
    fn advice(self) -> &'static str {
        match self {
            Self::Replay => {
                "only a dead or waiting event is replayed; `release` runs a held one, and a forced replay a finished one"
            }
            Self::ForceReplay => "it is running or held, or its body was purged",
            Self::Release => "only a held event is released",
            Self::Discard => "only a dead, held or waiting event can be discarded",
        }
    }
}

/// What a repair would change. [`Inbox::apply`] changes these events, and no others.
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Preview {
    /// What would be done.
    pub repair: Repair,
    /// How many events there are of each source and state.
    pub shares: Vec<Share>,
    /// The first few of them.
    pub sample: Vec<Entry>,
    /// In order of arrival.
    ids: Vec<EntryId>,
}

/// The events of one source and state in a [`Preview`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// The provider's name.
    pub provider: String,
    /// The source's name.
    pub source: String,
    /// Where they stand.
    pub state: State,
    /// How many they are.
    pub count: u64,
}

impl Preview {
    /// How many events would change.
    pub fn count(&self) -> u64 {
        self.ids.len() as u64
    }
}

impl Inbox {
    /// Finds the events that match and that `repair` applies to, and changes nothing.
    ///
    /// A filter that names no ids, state or reason finds only dead and held events. One that is
    /// only ids fails if `repair` does not apply to each.
    pub async fn preview(&self, repair: Repair, filter: Filter) -> Result<Preview, InboxError> {
        let is_broad = filter.ids.is_none() && filter.wanted_states().is_empty();
        let filter = if is_broad { filter.states([State::Dead, State::Held]) } else { filter };
        let (shares, mut ids) = self.0.store.repairable(repair, &filter).await?;
        ids.sort_unstable();
        if let Some(named) = &filter.ids
            && filter == Filter::default().ids(named.iter().copied())
            && let Some(id) = named.iter().find(|id| ids.binary_search(id).is_err())
        {
            return Err(self.refusal(repair, *id).await);
        }
        let sample = Filter::default().ids(ids.iter().copied().take(SAMPLE_EVENTS));
        Ok(Preview { repair, shares, sample: self.list(sample).await?, ids })
    }

    /// Makes a previewed repair, and counts the events that it changed: one that has moved on
    /// meanwhile is left alone. `progress` hears how many it has been through.
    ///
    /// It works in batches, each recorded in the audit trail as it commits, and rests between them
    /// so that deliveries do not wait. If it stops halfway, preview again for the rest.
    pub async fn apply(
        &self,
        preview: &Preview,
        mut progress: impl FnMut(u64),
    ) -> Result<u64, InboxError> {
        let states: Vec<_> = State::ALL
            .iter()
            .copied()
            .filter(|state| preview.shares.iter().any(|share| share.state == *state))
            .collect();
        let mut batches: Vec<_> = preview.ids.chunks(BATCH_ROWS).collect();
        // Discarding an event lets the next of its payment run, so that one has to go first.
        if preview.repair == Repair::Discard {
            batches.reverse();
        }
        let (mut changed, mut seen) = (0, 0);
        for batch in batches {
            let started = Instant::now();
            changed += self.repair(preview.repair, batch, &states).await?;
            seen += batch.len() as u64;
            progress(seen);
            if seen < preview.count() {
                tokio::time::sleep(started.elapsed()).await;
            }
        }
        Ok(changed)
    }

    pub(super) async fn repair_one(&self, repair: Repair, id: EntryId) -> Result<(), InboxError> {
        match self.repair(repair, &[id], &[]).await? {
            0 => Err(self.refusal(repair, id).await),
            _ => Ok(()),
        }
    }

    async fn repair(
        &self,
        repair: Repair,
        ids: &[EntryId],
        states: &[State],
    ) -> Result<u64, InboxError> {
        let changed = self.0.store.repair(repair, ids, states, &self.1).await?;
        self.0.has_work.send_replace(());
        Ok(changed)
    }

    async fn refusal(&self, repair: Repair, id: EntryId) -> InboxError {
        match self.get(id).await {
            Ok(Entry { state, .. }) => {
                InboxError::WrongState { id, state, advice: repair.advice() }
            }
            Err(error) => error,
        }
    }
}
