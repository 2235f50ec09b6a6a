//! How things are put, in the terminal and on the page alike. Nothing here is safe to show yet.

use std::time::Duration;

use jiff::Timestamp;
use webhook_core::{
    inbox::{AuditEntry, Entry, EntryId, Origin, Preview, Reason, Repair, State, Story},
    payment::Change,
};

/// How much attention something wants.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Good,
    Plain,
    Warning,
    Bad,
}

/// One thing that happened to a payment.
pub(crate) struct Step {
    pub(crate) at: Timestamp,
    pub(crate) event: Option<EntryId>,
    pub(crate) title: String,
    pub(crate) outcome: Option<String>,
    pub(crate) error: Option<String>,
    pub(crate) tone: Tone,
}

pub(crate) fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub(crate) fn span(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// How long it has been since `time`.
pub(crate) fn age(time: Timestamp) -> String {
    span(Timestamp::now().duration_since(time).try_into().unwrap_or_default())
}

pub(crate) fn ago(time: Timestamp) -> String {
    format!("{} ago", age(time))
}

pub(crate) fn worker_seen(time: Option<Timestamp>) -> String {
    time.map_or("No worker has been seen.".into(), |time| {
        format!("A worker was last seen {}.", ago(time))
    })
}

fn when_due(time: Timestamp) -> String {
    let wait = Duration::try_from(time.duration_since(Timestamp::now()));
    wait.map_or("is due".into(), |wait| format!("is in {}", span(wait)))
}

/// A source's name, with its provider unless that says the same.
pub(crate) fn source(provider: &str, name: &str) -> String {
    if provider == name { name.into() } else { format!("{name} ({provider})") }
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}

pub(crate) fn reason(reason: Reason) -> &'static str {
    match reason {
        Reason::Failed => "the handler failed on every attempt",
        Reason::GaveUp => "the handler gave up",
        Reason::Unparsable => "the application cannot read it",
        Reason::Crashed => "its worker kept crashing",
        Reason::DeferredTooLong => "the handler deferred it too often",
        Reason::TransactionEnded => "the handler ended its own transaction, and may have committed",
        Reason::TestEvent => "it is a test event",
        Reason::PossibleDuplicate => "it may be a duplicate",
        Reason::Unwatched => "its payment is not watched",
        Reason::LeakedSecret => "a leaked secret verified it",
        Reason::PaidAfterReversal => "the payment is dated after its reversal",
        other => other.as_str(),
    }
}

pub(crate) fn origin(origin: Origin) -> &'static str {
    match origin {
        Origin::Webhook => "by webhook",
        Origin::Polled => "by lookup",
        Origin::Reported => "by the application's report",
        other => other.as_str(),
    }
}

pub(crate) fn event_type(event: &Entry) -> &str {
    event.event_type.as_deref().unwrap_or("unknown type")
}

/// What became of an event.
pub(crate) fn outcome(event: &Entry) -> String {
    let mut outcome = match (event.state, event.change, event.due_at) {
        (State::Done, Some(change), _) => format!("Handled, and made the change: {change}"),
        (State::Done, None, _) => "Handled, and made no change to the payment".into(),
        (State::Superseded, ..) => "Superseded by another event, so it made no change".into(),
        (State::Waiting, _, Some(due_at)) => format!("Waiting: its next try {}", when_due(due_at)),
        (state, ..) => capitalised(state.as_str()),
    };
    if let Some(why) = event.reason {
        let joint =
            if why.state() == event.state && event.state != State::Done { ":" } else { ";" };
        outcome += &format!("{joint} {}", reason(why));
    }
    if event.attempts > 0 {
        outcome += &format!(" ({})", counted(event.attempts.into(), "attempt"));
    }
    outcome
}

pub(crate) fn tone(event: &Entry) -> Tone {
    match (event.state, event.reason) {
        (State::Dead, _) => Tone::Bad,
        (State::Held | State::Waiting, _) | (State::Done, Some(_)) => Tone::Warning,
        (State::Done, None) => Tone::Good,
        _ => Tone::Plain,
    }
}

/// What can be done to an event, the likeliest first.
pub(crate) fn repairs(event: &Entry) -> &'static [Repair] {
    match (event.state, event.reason) {
        (State::Dead | State::Waiting, _) => &[Repair::Replay, Repair::Discard],
        (State::Held, _) => &[Repair::Release, Repair::Discard],
        (State::Done, Some(_)) => &[Repair::Discard],
        _ => &[],
    }
}

/// The first event that needs a person, and the ids of all that need the same. A payment that ran
/// again without its refund would stay paid.
pub(crate) fn stuck(story: &Story) -> Option<(&Entry, Vec<String>)> {
    let first = story.stuck()?;
    let alike = story.events.iter().filter(|event| event.state == first.state);
    Some((first, alike.map(|event| event.id.to_string()).collect()))
}

/// The verb, and its past participle.
pub(crate) fn verb(repair: Repair) -> [&'static str; 2] {
    match repair {
        Repair::Release => ["Release", "released"],
        Repair::Discard => ["Discard", "discarded"],
        _ => ["Replay", "replayed"],
    }
}

pub(crate) fn consequence(repair: Repair) -> &'static str {
    match repair {
        Repair::Replay => {
            "The application handles them again, each payment's in order. Mend the cause first."
        }
        Repair::Release => "The application handles them as real events.",
        Repair::Discard => "They will not be handled, even if the provider sends them again.",
        _ => "What their handlers did before may happen a second time.",
    }
}

pub(crate) fn repaired(preview: &Preview, changed: u64) -> String {
    let done = format!("{} {}.", counted(changed, "event"), verb(preview.repair)[1]);
    match preview.count() - changed {
        0 => done,
        left => format!("{done} {} had moved on meanwhile.", number(left)),
    }
}

pub(crate) fn nothing_to(repair: Repair) -> String {
    format!("No event that matches can be {}.", verb(repair)[1])
}

pub(crate) fn heading(story: &Story) -> String {
    match (&story.resource, story.events.first()) {
        (None, Some(event)) => format!("Event {}, which names no payment", event.id),
        (resource, _) => format!("Payment {}", resource.as_deref().unwrap_or_default()),
    }
}

/// Where a payment stands, in a word or two.
pub(crate) fn verdict(story: &Story) -> (String, Tone) {
    let changes: Vec<_> = story.events.iter().filter_map(|event| event.change).collect();
    // A replayed event is handled after later ones, so the order of arrival does not tell.
    let by_weight =
        [Change::Reversed, Change::Paid, Change::Cancelled, Change::Underpaid, Change::Disputed];
    let is_handled = story.events.iter().any(|event| event.state == State::Done);
    match (story.stuck(), by_weight.into_iter().find(|change| changes.contains(change))) {
        (Some(event), _) => ("stuck".into(), tone(event)),
        _ if story.is_in_progress() => ("in progress".into(), Tone::Warning),
        (_, Some(Change::Paid)) if changes.contains(&Change::Disputed) => {
            ("paid, and disputed".into(), Tone::Warning)
        }
        (_, Some(Change::Paid)) => ("paid".into(), Tone::Good),
        (_, Some(change)) => (change.to_string(), Tone::Plain),
        _ if story.events.is_empty() => ("no event yet".into(), Tone::Warning),
        _ => (if is_handled { "handled" } else { "not handled" }.into(), Tone::Plain),
    }
}

/// What to bear in mind when reading a story.
pub(crate) fn caveats(story: &Story) -> impl Iterator<Item = &'static str> {
    let mention = "The text is only mentioned in a body: check that this is the payment you mean.";
    let partial = "There are too many events to tell, so some may be left out.";
    story.is_mention.then_some(mention).into_iter().chain(story.is_partial.then_some(partial))
}

pub(crate) const NOT_FOUND: &str = "No payment, watch or event has this id, reference or key, and no unfinished or recent body mentions it.";
pub(crate) const PURGED: &str = "Its body has been purged.";

pub(crate) fn timeline(story: &Story) -> Vec<Step> {
    let plain =
        |at, title| Step { at, event: None, title, outcome: None, error: None, tone: Tone::Plain };
    let watched = story.watch.iter().filter_map(|watch| {
        let due = watch.amount_due.map(|amount| format!(", with {amount} due")).unwrap_or_default();
        Some(plain(watch.watched_at?, format!("Watched by the application{due}")))
    });
    let events = story.events.iter().map(|event| Step {
        at: event.received_at,
        event: Some(event.id),
        title: format!("{}, {}", event_type(event), origin(event.origin)),
        outcome: Some(outcome(event)),
        error: event.last_error.clone().filter(|_| event.state != State::Done),
        tone: tone(event),
    });
    let audit = story
        .audit
        .iter()
        .map(|done| plain(done.made_at, format!("{} {}", done.actor, deed(done))));
    let mut steps: Vec<_> = watched.chain(events).chain(audit).collect();
    steps.sort_by_key(|step| step.at);
    steps
}

/// How a payment's lookups go, if there is anything to say.
pub(crate) fn lookups(story: &Story) -> Option<String> {
    // The provider is not asked about a payment that has ended, unless there is cause.
    let has_ended = story
        .events
        .iter()
        .any(|event| matches!(event.change, Some(Change::Paid | Change::Reversed)));
    let watch = story.watch.as_ref().filter(|watch| !has_ended || watch.last_error.is_some())?;
    let made = (watch.lookups > 0)
        .then(|| format!("Catching up has checked it {}.", counted(watch.lookups.into(), "time")));
    let next = watch
        .next_lookup_at
        .map(|time| format!("Its next check with the provider {}.", when_due(time)));
    let failed = watch.last_error.as_ref().map(|error| format!("The last lookup failed: {error}"));
    [made, next, failed].into_iter().flatten().reduce(|all, more| format!("{all} {more}"))
}

/// What someone did.
pub(crate) fn deed(done: &AuditEntry) -> String {
    let verb = match done.action.as_str() {
        "replay" => "replayed",
        "force_replay" => "forced a replay of",
        "release" => "released",
        "discard" => "discarded",
        "reveal" => "revealed the body of",
        "retry_now" => "hastened retries",
        "forget_store_key" => "dropped every stored secret",
        "pause" => "paused",
        "resume" => "resumed",
        "rotate" => "asked to rotate",
        "rotate_leaked" => "reported a leak at",
        "catch_up" => "asked to catch up on",
        "dismiss" => "dismissed the checks of",
        other => other,
    };
    let object = match (done.events, done.event, done.provider.as_ref().zip(done.source.as_ref())) {
        (1, Some(id), _) => format!(" event {id}"),
        (0, _, Some((provider, name))) => format!(" {}", source(provider, name)),
        (0, ..) => String::new(),
        (events, ..) => format!(" {}", counted(events, "event")),
    };
    let detail = done.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("{verb}{object}{detail}")
}

/// An event's fields, each with its label.
pub(crate) fn fields(event: &Entry) -> Vec<(&'static str, String)> {
    let fields = [
        ("Outcome", Some(outcome(event))),
        ("Reason", event.reason.map(|reason| reason.to_string())),
        ("Last error", event.last_error.clone()),
        ("Type", event.event_type.clone()),
        ("Source", Some(source(&event.provider, &event.source))),
        ("Payment", event.resource.clone()),
        ("Reference", event.reference.clone()),
        ("Key", Some(event.key.clone())),
        ("Received", Some(format!("{}, {}", time(event.received_at), origin(event.origin)))),
        ("Finished", event.finished_at.map(time)),
    ];
    fields.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}
