//! Searching, and a payment's timeline.

use axum::extract::State;
use maud::{Markup, html};
use webhook_core::inbox::{Inbox, Story};

use super::{
    layout::{Answer, Page, badge, class, empty, event_link, repair_links, source_link},
    overview::problems,
    query::Query,
};
use crate::{
    text::{safe, short},
    words,
};

pub(super) async fn find(State(inbox): State<Inbox>, query: Query) -> Answer {
    let text = query.get("q").unwrap_or_default().trim();
    if text.is_empty() {
        let help = empty(
            "What are you looking for?",
            "Type an order's reference, a payment's id or an event's key in the box above.",
        );
        return Ok(Page::new("Search", html! { h1 { "Search" } (help) }));
    }
    let matches = inbox.find(text).await?;
    let content = html! {
        h1 { @if matches.stories.is_empty() { "Nothing for" } @else { "Found for" } " “" (short(text, 80)) "”" }
        @for it in &matches.stories { (story(it)) }
        @if matches.has_more { p.quiet { "There are more. Search by a payment's id to see the one you mean." } }
        @if matches.stories.is_empty() {
            div.card {
                p { (words::NOT_FOUND) }
                ul {
                    li { "Give all of it, in the same case, or try the provider's id of the payment." }
                    li { "If its webhook never came, look at the " a href="./" { "overview" } ", and have its source catch up." }
                    li { code { "webhook-console find --everywhere" } " searches older bodies too." }
                }
            }
        }
    };
    Ok(Page::new("Search", content).searching(text))
}

pub(super) fn story(story: &Story) -> Markup {
    let (verdict, tone) = words::verdict(story);
    html! {
        article.card {
            div.heading { h2 { (safe(&words::heading(story))) } (badge(&verdict, tone)) }
            p.quiet {
                @if let Some(reference) = &story.reference { "Reference " strong { (safe(reference)) } " · " }
                (source_link(&story.provider, &story.source))
            }
            @for caveat in words::caveats(story) { p.quiet { (caveat) } }
            ol.timeline {
                @for step in words::timeline(story) {
                    li.(class(step.tone)) {
                        time.quiet datetime=(step.at) { (words::time(step.at)) }
                        p { @if let Some(id) = step.event { (event_link(id)) ": " } (safe(&step.title)) }
                        @if let Some(outcome) = &step.outcome { p.outcome { (outcome) } }
                        @if let Some(error) = &step.error { pre { (safe(error)) } }
                    }
                }
            }
            @if let Some(lookups) = words::lookups(story) { p.quiet { (safe(&lookups)) } }
            (problems(story.obstacles.iter(), "find"))
            @if let Some((event, ids)) = words::stuck(story) {
                @let pairs = Vec::from_iter(ids.iter().map(|id| ("id", id.as_str())));
                @let object = format!("{} {}", if ids.len() == 1 { "event" } else { "events" }, ids.join(", "));
                p.actions { (repair_links(words::repairs(event), &pairs, &object)) }
            }
        }
    }
}
