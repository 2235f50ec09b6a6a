//! What each command prints for a person.

use webhook_core::inbox::{AuditEntry, Entry, Failure, Matches, Preview, Story};

use super::{screen::Screen, status::problems};
use crate::{
    text::short,
    words::{self, counted, number},
};

pub(super) fn matches(matches: &Matches, is_everywhere: bool) -> Screen {
    let mut screen = Screen::default();
    for story in &matches.stories {
        tell(screen.gap(), story);
    }
    if matches.has_more {
        screen.gap().line("There are more. Search by a payment's id to see the one you mean.");
    }
    if matches.stories.is_empty() {
        screen.line(words::NOT_FOUND);
        screen.line(match is_everywhere {
            true => "Nor does an older one. If it was paid, its webhook never came: see `status`, and `catch-up` its source.",
            false => "Add --everywhere to search older bodies. If its webhook never came, see `status`, and `catch-up` its source.",
        });
    }
    screen
}

fn tell(screen: &mut Screen, story: &Story) {
    screen.line(format!("{}: {}", words::heading(story), words::verdict(story).0.to_uppercase()));
    let reference = story.reference.as_ref().map(|reference| format!(", reference {reference}"));
    screen.line(format!(
        "Source {}{}",
        words::source(&story.provider, &story.source),
        reference.unwrap_or_default()
    ));
    for caveat in words::caveats(story) {
        screen.line(caveat);
    }
    screen.gap();
    for step in words::timeline(story) {
        let time = words::time(step.at);
        let event = step.event.map(|id| format!("Event {id}: ")).unwrap_or_default();
        screen.line(format!("  {time}  {event}{}", step.title));
        for more in step.outcome.into_iter().chain(step.error.map(|error| format!("> {error}"))) {
            screen.line(format!("  {:width$}    {more}", "", width = time.len()));
        }
    }
    if let Some(lookups) = words::lookups(story) {
        screen.gap().line(lookups);
    }
    problems(screen, &story.obstacles, usize::MAX);
    if let Some((event, ids)) = words::stuck(story) {
        screen.gap().line(format!("Next: {}", commands(event, &ids.join(" "))));
    }
}

/// `stories` are those of the events that were changed.
pub(super) fn repaired(preview: &Preview, changed: u64, stories: &[Story]) -> Screen {
    let mut screen = Screen::of(words::repaired(preview, changed));
    for story in stories {
        if let Some((event, ids)) = words::stuck(story) {
            screen.line(format!(
                "{} is still stuck: {}",
                words::heading(story),
                commands(event, &ids.join(" "))
            ));
        }
    }
    screen
}

/// The ways to mend `event`, each with `arguments`.
fn commands(event: &Entry, arguments: &str) -> String {
    let commands = words::repairs(event)
        .iter()
        .map(|repair| format!("`webhook-console {repair} {arguments}`"));
    commands.collect::<Vec<_>>().join(" or ")
}

pub(super) fn event(
    event: &Entry,
    audit: &[AuditEntry],
    body: Option<&str>,
    is_revealed: bool,
) -> Screen {
    let mut screen = Screen::of(format!("Event {}", event.id));
    screen.gap().table(
        ["", ""],
        words::fields(event).into_iter().map(|(label, value)| [label.into(), value]),
    );
    if !audit.is_empty() {
        audit_table(screen.gap(), audit);
    }
    match (body, is_revealed) {
        (None, _) => screen.gap().line(words::PURGED),
        (Some(body), true) => {
            screen.gap().line("Its body, with personal data. This was recorded.").block(body)
        }
        (Some(body), false) => screen
            .gap()
            .line("Its body, redacted. --reveal shows it all, and is recorded.")
            .block(body),
    };
    screen
}

pub(super) fn failures(failures: &[Failure], limit: u32) -> Screen {
    listing(failures, limit, "No event is dead or held.", |screen, failures| {
        for Failure { reason, count, sources, since, latest, .. } in failures {
            let source = match sources {
                1 => words::source(&latest.provider, &latest.source),
                _ => counted(*sources, "source"),
            };
            screen.gap().line(format!(
                "{} {} ({reason}): {}",
                number(*count),
                latest.state,
                words::reason(*reason)
            ));
            if let Some(error) = &latest.last_error {
                screen.line(format!("  > {}", short(error, 400)));
            }
            screen.line(format!(
                "  From {source}. The first came {}, and the latest is event {}.",
                words::ago(*since),
                latest.id
            ));
            screen.line(format!("  {}", commands(latest, &format!("--like {}", latest.id))));
        }
    })
}

pub(super) fn list(events: &[Entry], limit: u32) -> Screen {
    listing(events, limit, "No event matches.", event_table)
}

pub(super) fn audit(trail: &[AuditEntry], limit: u32, is_of_source: bool) -> Screen {
    let place = if is_of_source { " at this source" } else { "" };
    listing(trail, limit, &format!("Nothing has been changed or revealed{place}."), audit_table)
}

fn listing<T>(
    items: &[T],
    limit: u32,
    if_empty: &str,
    show: impl FnOnce(&mut Screen, &[T]),
) -> Screen {
    if items.is_empty() {
        return Screen::of(if_empty);
    }
    let mut screen = Screen::default();
    show(&mut screen, items);
    if items.len() == limit as usize {
        screen.gap().line("There may be more: raise --limit.");
    }
    screen
}

fn audit_table(screen: &mut Screen, trail: &[AuditEntry]) {
    let row = |done: &AuditEntry| {
        let source = match &done.source {
            Some(name) => words::source(done.provider.as_ref().unwrap_or(name), name),
            None => if done.events > 0 { "several" } else { "-" }.into(),
        };
        [words::time(done.made_at), done.actor.clone(), source, words::deed(done)]
    };
    screen.table(["when", "who", "source", "what"], trail.iter().map(row));
}

fn event_table(screen: &mut Screen, events: &[Entry]) {
    let cell = |text: Option<&String>| text.map_or("-".into(), |text| short(text, 48));
    let row = |event: &Entry| {
        [
            event.id.to_string(),
            words::ago(event.received_at),
            event.state.to_string(),
            event.source.clone(),
            cell(event.event_type.as_ref()),
            cell(event.reference.as_ref().or(event.resource.as_ref())),
            cell(event.last_error.as_ref()),
        ]
    };
    screen.table(
        [">id", "received", "state", "source", "type", "reference", "last error"],
        events.iter().map(row),
    );
}

pub(super) fn preview(preview: &Preview) -> Screen {
    let mut screen = Screen::of(format!(
        "{} would be {}:",
        counted(preview.count(), "event"),
        words::verb(preview.repair)[1]
    ));
    let shares = preview.shares.iter().map(|it| {
        [number(it.count), it.state.to_string(), words::source(&it.provider, &it.source)]
    });
    screen.gap().table([">events", "state", "source"], shares);
    event_table(screen.gap(), &preview.sample);
    if let more @ 1.. = preview.count().saturating_sub(preview.sample.len() as u64) {
        screen.line(format!("and {} more", number(more)));
    }
    screen.gap().line(words::consequence(preview.repair));
    screen
}

pub(super) fn serving(url: &str) -> Screen {
    let mut screen = Screen::of(url);
    screen.line(
        "Whoever has this URL and is on this machine acts in your name. Press Ctrl-C to stop.",
    );
    screen
}
