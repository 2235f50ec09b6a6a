//! The first page: what needs a person, then how things go.

use axum::extract::State;
use maud::{Markup, html};
use webhook_core::inbox::{Inbox, Problem, ProblemKind};

use super::{
    chart::{Range, chart},
    layout::{Answer, Page, ago, badge, empty, source_link, source_url},
    query::{Query, link},
};
use crate::{
    status::{SourceStatus, Status},
    text::short,
    words::{self, Tone, counted, number},
};

const MAX_PROBLEMS: usize = 20;
const MAX_SOURCES: usize = 50;

pub(super) async fn overview(State(inbox): State<Inbox>, query: Query) -> Answer {
    let range = Range::named(query.get("range"));
    let (Status { health, sources }, activity) =
        tokio::try_join!(Status::read(&inbox), inbox.activity(range.period, range.periods))?;
    let content = html! {
        @if health.is_ok() {
            h1 { "All is well" }
            p.quiet { "Nothing needs a person." }
        } @else {
            h1 { (counted(health.problems.len() as u64, "problem")) }
            (problems(health.problems.iter().take(MAX_PROBLEMS), "./"))
            (more(health.problems.len(), MAX_PROBLEMS))
        }
        p.quiet { (words::worker_seen(health.worker_seen_at)) }
        (chart(&activity, range))
        h2 { "Sources" }
        @if sources.is_empty() {
            (empty("No event has come yet.", "Sources appear here once the application receives a webhook."))
        } @else {
            (source_table(sources.iter().take(MAX_SOURCES)))
            (more(sources.len(), MAX_SOURCES))
        }
    };
    Ok(Page::new("Overview", content))
}

fn more(count: usize, shown: usize) -> Markup {
    html! {
        @if count > shown {
            p.quiet { "And " (number((count - shown) as u64)) " more: " code { "webhook-console status --all" } " lists them all." }
        }
    }
}

/// `here` is the page's own URL, which needs no button.
pub(super) fn problems<'a>(problems: impl Iterator<Item = &'a Problem>, here: &str) -> Markup {
    html! { ul.problems { @for it in problems { (problem(it, here)) } } }
}

fn problem(it: &Problem, here: &str) -> Markup {
    let events = |filter| {
        (
            "See the events",
            link("events", [filter, ("provider", &*it.provider), ("source", &*it.source)]),
        )
    };
    let (label, href) = match it.kind {
        ProblemKind::DeadEvents | ProblemKind::HeldEvents => ("See the causes", "failures".into()),
        ProblemKind::OldBacklog | ProblemKind::NoWorker => events(("state", "waiting")),
        ProblemKind::PaidAfterReversal => events(("reason", "paid_after_reversal")),
        _ => ("See the source", source_url(&it.provider, &it.source)),
    };
    let is_mild =
        matches!(it.kind, ProblemKind::HeldEvents | ProblemKind::Paused | ProblemKind::OldBacklog);
    html! {
        li.card.(if is_mild { "warning" } else { "bad" }) {
            div {
                p {
                    strong { (words::capitalised(&it.summary())) }
                    span.quiet { " at " (source_link(&it.provider, &it.source)) ", for " (words::age(it.since)) }
                }
                @if let Some(detail) = &it.detail { pre { (short(detail, 4000)) } }
                p.quiet { (it.advice()) }
            }
            @if href != here { a.button href=(href) { (label) } }
        }
    }
}

pub(super) fn source_table<'a>(sources: impl Iterator<Item = &'a SourceStatus>) -> Markup {
    html! {
        table.counts {
            thead { tr {
                th { "Source" }
                @for name in ["Waiting", "Running", "Dead", "Held", "Done", "Oldest wait", "Last webhook"] { th { (name) } }
            } }
            tbody { @for source in sources { (source_row(source)) } }
        }
    }
}

fn source_row(source: &SourceStatus) -> Markup {
    let it = &source.stats;
    let unfinished =
        [("waiting", it.waiting), ("running", it.running), ("dead", it.dead), ("held", it.held)];
    html! {
        tr {
            th scope="row" {
                (source_link(&it.provider, &it.source))
                @if let Some(remark) = source.remark() { " " (badge(remark, Tone::Warning)) }
            }
            @for (state, count) in unfinished {
                td data-label=(words::capitalised(state)) {
                    @if count == 0 { span.quiet { "0" } } @else {
                        a.(state) href=(link("events", [("state", state), ("provider", &it.provider), ("source", &it.source)])) { (number(count)) }
                    }
                }
            }
            td data-label="Done" { (number(it.done)) }
            td data-label="Oldest wait" { (it.oldest_waiting.map_or("–".into(), words::span)) }
            td data-label="Last webhook" { @if let Some(time) = it.last_accepted_at { (ago(time)) } @else { "never" } }
        }
    }
}
