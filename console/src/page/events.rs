//! One event, lists of them, their failures, and what people did to them.

use axum::extract::State;
use maud::{Markup, html};
use webhook_core::inbox::{self, Entry, EntryId, Failure, Inbox, Repair};

use super::{
    layout::{Answer, Page, ago, badge, class, empty, event_link, repair_links, source_link},
    query::{Query, link},
    story::story,
};
use crate::{
    text::{safe, safe_lines, short},
    words::{self, counted, number},
};

const PAGE_LENGTH: usize = 50;

pub(super) async fn event(State(inbox): State<Inbox>, query: Query) -> Answer {
    let id = EntryId(query.parse("id")?);
    let body = inbox.redacted_body(id).await?.map(|body| {
        html! {
            p.quiet { "Only what is known to be harmless is shown." }
            pre { (safe_lines(&body)) }
            form.actions method="post" action={ "event?id=" (id) "#body" } {
                button { "Reveal personal data" } span.quiet { "This is recorded, with your name." }
            }
        }
    });
    event_page(&inbox, id, body).await
}

pub(super) async fn reveal(State(inbox): State<Inbox>, query: Query) -> Answer {
    let id = EntryId(query.parse("id")?);
    let body = inbox.reveal(id).await?.map(|body| {
        html! {
            p.quiet { "This has personal data, and your look at it was recorded." }
            pre { (safe_lines(&String::from_utf8_lossy(&body))) }
            p.actions { a.button href={ "event?id=" (id) } { "Hide it" } }
        }
    });
    event_page(&inbox, id, body).await
}

async fn event_page(inbox: &Inbox, id: EntryId, body: Option<Markup>) -> Answer {
    let (event, its_story) = tokio::try_join!(inbox.get(id), inbox.story(id))?;
    let content = html! {
        div.heading { h1 { "Event " (id) } (badge(event.state.as_str(), words::tone(&event))) }
        div.card {
            dl { @for (label, value) in words::fields(&event) { dt { (label) } dd { (safe(&value)) } } }
            p.actions { (repair_links(words::repairs(&event), &[("id", &id.to_string())], "it")) }
        }
        h2 #body { "Body" }
        div.card { @if let Some(body) = body { (body) } @else { p.quiet { (words::PURGED) } } }
        h2 { "Its story" }
        (story(&its_story))
    };
    Ok(Page::new(format!("Event {id}"), content))
}

pub(super) async fn list(State(inbox): State<Inbox>, query: Query) -> Answer {
    use inbox::State::{Dead, Held, Running, Waiting};
    let selection = query.selection_without("after")?;
    let mut filter = selection.filter().newest_first().limit(PAGE_LENGTH as u32 + 1);
    let is_given = |name| query.get(name).is_some_and(|value| !value.is_empty());
    // Finished events have no index to be narrowed by, and would take too long.
    let is_unfinished =
        !selection.is_empty() && !["id", "state", "reason", "like"].into_iter().any(is_given);
    if is_unfinished {
        filter = filter.states([Waiting, Running, Dead, Held]);
    }
    if is_given("after") {
        filter = filter.after(EntryId(query.parse("after")?));
    }
    let events = inbox.list(filter).await?;
    let (shown, older) = events.split_at(events.len().min(PAGE_LENGTH));
    let pairs: Vec<_> = query.without("after").filter(|(_, value)| !value.is_empty()).collect();
    let is_offered = |repair: &Repair| {
        let applies = |event: &Entry| {
            words::repairs(event).contains(repair) && !(is_unfinished && event.state == Waiting)
        };
        !selection.is_empty() && shown.iter().any(applies)
    };
    let repairs: Vec<_> = Repair::ALL.iter().copied().filter(is_offered).collect();
    let content = html! {
        h1 { "Events" }
        (filter_form(&query, is_unfinished))
        @if shown.is_empty() {
            (empty("No event matches.", "Loosen the filter, or search for a payment in the box above."))
        } @else {
            p.actions { (repair_links(&repairs, &pairs, "all that match")) }
            (event_table(shown))
        }
        @if let (Some(last), [_, ..]) = (shown.last(), older) {
            @let after = last.id.to_string();
            p.actions { a.button href=(link("events", pairs.iter().copied().chain([("after", &*after)]))) { "Older" } }
        }
    };
    Ok(Page::new("Events", content))
}

fn filter_form(query: &Query, is_unfinished: bool) -> Markup {
    const FIELDS: [(&str, &str, &str); 4] = [
        ("source", "Source", ""),
        ("type", "Type", ""),
        ("error", "Error has", ""),
        ("since", "Since", "2h, 3d"),
    ];
    let is_hidden = |name: &str| name != "state" && FIELDS.iter().all(|(shown, ..)| *shown != name);
    let others: Vec<_> = query.without("after").filter(|(name, _)| is_hidden(name)).collect();
    html! {
        form.filter action="events" {
            label { "State" select name="state" {
                option value="" { @if is_unfinished { "unfinished" } @else { "any" } }
                @for state in ["dead", "held", "waiting", "running"] { option selected[query.get("state") == Some(state)] { (state) } }
            } }
            @for (name, label, example) in FIELDS { label { (label) input name=(name) value=[query.get(name)] placeholder=(example); } }
            @for (name, value) in &others { input type="hidden" name=(name) value=(value); }
            button { "Filter" }
        }
        @if !others.is_empty() {
            p.quiet { "Also filtered by " @for (name, value) in &others { code { (safe(name)) " " (safe(value)) } ". " } a href="events" { "Clear" } }
        }
    }
}

pub(super) fn event_table(events: &[Entry]) -> Markup {
    html! {
        table.events {
            thead { tr { @for name in ["Event", "State", "Received", "Source", "Type", "Reference"] { th { (name) } } } }
            tbody { @for event in events {
                tr {
                    th scope="row" { (event_link(event.id)) }
                    td data-label="State" { (badge(event.state.as_str(), words::tone(event))) }
                    td data-label="Received" { (ago(event.received_at)) }
                    td data-label="Source" { (short(&event.source, 40)) }
                    td.type data-label="Type" { (short(words::event_type(event), 40)) }
                    td data-label="Reference" { (event.reference.as_ref().or(event.resource.as_ref()).map_or("–".into(), |it| short(it, 40))) }
                }
            } }
        }
    }
}

pub(super) async fn failures(State(inbox): State<Inbox>) -> Answer {
    let failures = inbox.failures(PAGE_LENGTH as u32).await?;
    let content = html! {
        h1 { "Failures" }
        @if failures.is_empty() {
            (empty("No event is dead or held.", "Those that are still being retried are waiting, under Events."))
        } @else {
            p.quiet { "Dead and held events by cause, the commonest first." }
            @for it in &failures { (failure(it)) }
        }
        @if failures.len() == PAGE_LENGTH { p.quiet { "Rarer causes appear as you deal with these." } }
    };
    Ok(Page::new("Failures", content))
}

fn failure(Failure { reason, count, sources, since, latest, .. }: &Failure) -> Markup {
    let (like, tone) = (latest.id.to_string(), words::tone(latest));
    let object = if *count == 1 { "it".into() } else { format!("all {}", number(*count)) };
    html! {
        article.card.(class(tone)) {
            div.heading { h2 { (words::capitalised(words::reason(*reason))) } (badge(&format!("{} {}", number(*count), latest.state), tone)) }
            @if let Some(error) = &latest.last_error { pre { (short(error, 600)) } }
            p.quiet {
                "From " @if *sources == 1 { (source_link(&latest.provider, &latest.source)) } @else { (counted(*sources, "source")) }
                ". The first came " (ago(*since)) ", and the latest is " (event_link(latest.id)) "."
            }
            p.actions {
                (repair_links(words::repairs(latest), &[("like", &like)], &object))
                @if *count > 1 { a href={ "events?like=" (like) } { "List them" } }
            }
        }
    }
}

pub(super) async fn audit(State(inbox): State<Inbox>) -> Answer {
    let trail = inbox.audit_trail(PAGE_LENGTH as u32).await?;
    let content = html! {
        h1 { "Audit" }
        @if trail.is_empty() {
            (empty("Nothing has been changed or revealed.", "Each replay, discard, pause, rotation and reveal is listed here, with who made it."))
        } @else {
            ol.card.timeline { @for done in &trail {
                li.plain {
                    time.quiet datetime=(done.made_at) { (words::time(done.made_at)) }
                    p {
                        strong { (safe(&done.actor)) } " "
                        @match done.event.filter(|_| done.events == 1) {
                            Some(id) => a href={ "event?id=" (id) } { (safe(&words::deed(done))) },
                            None => (safe(&words::deed(done))),
                        }
                        @if let (1.., Some(provider), Some(source)) = (done.events, &done.provider, &done.source) {
                            span.quiet { " at " (source_link(provider, source)) }
                        }
                    }
                }
            } }
        }
        @if trail.len() == PAGE_LENGTH { p.quiet { code { "webhook-console audit --limit 1000" } " goes further back." } }
    };
    Ok(Page::new("Audit", content))
}
