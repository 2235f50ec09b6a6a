//! Finding a payment by whatever a person has in hand, and telling what became of it.

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde_json::Value;

use super::{
    AuditEntry, Entry, EntryId, Inbox, InboxError, Problem, ProblemKind, State,
    store::{Bodies, Hit},
};

const MAX_STORIES: usize = 20;
/// How many of the latest events have their bodies searched, and how many go in one statement.
const BODY_WINDOW: i64 = 10_000;

/// What a search found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Matches {
    /// At most 20.
    pub stories: Vec<Story>,
    /// Whether there were more.
    pub has_more: bool,
}

/// All that the inbox knows of one payment or withdrawal, or of one event that names none.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Story {
    /// The provider's name.
    pub provider: String,
    /// The source's name.
    pub source: String,
    /// The payment's id.
    pub resource: Option<String>,
    /// The merchant's reference, from the watch or else from an event.
    pub reference: Option<String>,
    /// Whether the text was only mentioned in a body, and so may mean something else there.
    pub is_mention: bool,
    /// What the application expects of it, and how its lookups go.
    pub watch: Option<WatchInfo>,
    /// Its events, in order of arrival.
    pub events: Vec<Entry>,
    /// Whether there were hundreds of events to tell, so that some may be left out.
    pub is_partial: bool,
    /// What people did to those, oldest first.
    pub audit: Vec<AuditEntry>,
    /// The problems of its source that may be holding it up.
    pub obstacles: Vec<Problem>,
}

/// A payment that is watched, or that catching up has cause to look up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WatchInfo {
    /// When the application watched it, if it did.
    pub watched_at: Option<Timestamp>,
    /// The reference that it gave.
    pub reference: Option<String>,
    /// The amount due.
    pub amount_due: Option<Decimal>,
    /// How often it has been looked up.
    pub lookups: u32,
    /// When it is next looked up. A time in the past means as soon as can be.
    pub next_lookup_at: Option<Timestamp>,
    /// Why the last lookup failed.
    pub last_error: Option<String>,
}

impl Story {
    /// The first of its events that needs a person.
    pub fn stuck(&self) -> Option<&Entry> {
        self.events.iter().find(|event| matches!(event.state, State::Dead | State::Held))
    }

    /// Whether an event of its is waiting or running.
    pub fn is_in_progress(&self) -> bool {
        self.events.iter().any(|event| matches!(event.state, State::Waiting | State::Running))
    }

    /// Whether an event may be yet to come or to run.
    fn is_open(&self) -> bool {
        self.is_in_progress() || self.events.iter().all(|event| event.change.is_none())
    }

    fn is_held_up_by(&self, problem: &Problem) -> bool {
        use ProblemKind::*;
        let is_relevant = match problem.kind {
            Paused | NoWorker | OldBacklog => self.is_in_progress(),
            NoEndpoint | EndpointDeactivated | RefusedSignatures | CatchUpFailing => self.is_open(),
            _ => false,
        };
        is_relevant && problem.provider == self.provider && problem.source == self.source
    }
}

impl Inbox {
    /// The payments whose id or reference is `text`, or that have an event with that key.
    ///
    /// It also looks for `text` in the bodies of dead and held events that lack a payment or a
    /// reference. If all that finds nothing, it looks in every unfinished event and the latest 10,000.
    pub async fn find(&self, text: &str) -> Result<Matches, InboxError> {
        self.search(text.trim(), false).await
    }

    /// As [`find`](Self::find), and looks in every body that is kept. It reads the whole table.
    pub async fn find_everywhere(&self, text: &str) -> Result<Matches, InboxError> {
        self.search(text.trim(), true).await
    }

    /// The story that an event is part of.
    pub async fn story(&self, id: EntryId) -> Result<Story, InboxError> {
        let Entry { provider, source, resource, .. } = self.get(id).await?;
        let hit = Hit { provider, source, resource, event: Some(id), is_mention: false };
        let story = self.tell(&[hit]).await?.pop();
        story
            .filter(|story| story.events.iter().any(|event| event.id == id))
            .ok_or(InboxError::NotFound(id))
    }

    async fn search(&self, text: &str, is_everywhere: bool) -> Result<Matches, InboxError> {
        if text.is_empty() {
            return Ok(Matches::default());
        }
        let store = &self.0.store;
        let mentions = async |bodies| store.mentions(text, bodies, is_mentioned).await;
        let mut hits = store.labelled(text).await?;
        hits.extend(mentions(Bodies::StuckWithoutLabels).await?);
        if hits.is_empty() || is_everywhere {
            hits.extend(mentions(Bodies::Unfinished).await?);
            let (first, last) = store.id_range().await?;
            let windows = (first..=last).rev().step_by(BODY_WINDOW as usize);
            for end in windows.take(if is_everywhere { usize::MAX } else { 1 }) {
                hits.extend(mentions(Bodies::Between(end - BODY_WINDOW + 1, end)).await?);
                keep_first_stories(&mut hits);
                if hits.len() > MAX_STORIES {
                    break;
                }
            }
        }
        keep_first_stories(&mut hits);
        let has_more = hits.len() > MAX_STORIES;
        hits.truncate(MAX_STORIES);
        Ok(Matches { stories: self.tell(&hits).await?, has_more })
    }

    async fn tell(&self, hits: &[Hit]) -> Result<Vec<Story>, InboxError> {
        let mut stories = self.0.store.stories(hits).await?;
        if stories.iter().any(Story::is_open) {
            let problems = self.health().await?.problems;
            for story in &mut stories {
                story.obstacles = problems
                    .iter()
                    .filter(|problem| story.is_held_up_by(problem))
                    .cloned()
                    .collect();
            }
        }
        Ok(stories)
    }
}

/// Leaves one hit for each story.
fn keep_first_stories(hits: &mut Vec<Hit>) {
    let mut seen = std::collections::HashSet::new();
    hits.retain(|Hit { provider, source, resource, event, .. }| {
        seen.insert((provider.clone(), source.clone(), resource.clone().ok_or(*event)))
    });
}

/// Whether a value of `body` has `text` as whole words, so that order 1234 is not found in 12345.
fn is_mentioned(text: &str, body: &[u8]) -> bool {
    fn in_value(text: &str, value: &Value) -> bool {
        match value {
            Value::String(string) => in_words(text, string),
            Value::Number(number) => number.to_string() == text,
            Value::Array(items) => items.iter().any(|item| in_value(text, item)),
            Value::Object(fields) => fields.values().any(|field| in_value(text, field)),
            Value::Null | Value::Bool(_) => false,
        }
    }
    fn in_words(text: &str, words: &str) -> bool {
        words.match_indices(text).any(|(at, _)| {
            !words[..at].ends_with(char::is_alphanumeric)
                && !words[at + text.len()..].starts_with(char::is_alphanumeric)
        })
    }
    match serde_json::from_slice(body) {
        Ok(json) => in_value(text, &json),
        Err(_) => in_words(text, &String::from_utf8_lossy(body)),
    }
}
