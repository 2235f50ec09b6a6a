//! Events and failures over time. Each has its own scale, so that one failure among thousands shows.

use std::time::Duration;

use maud::{Markup, html};
use webhook_core::inbox::{Activity, Period};

use crate::words::number;

pub(super) struct Range {
    name: &'static str,
    label: &'static str,
    pub(super) period: Duration,
    pub(super) periods: u8,
    time_format: &'static str,
}

static RANGES: [Range; 3] = [
    Range {
        name: "hour",
        label: "1 hour",
        period: Duration::from_mins(2),
        periods: 30,
        time_format: "%H:%M UTC",
    },
    Range {
        name: "day",
        label: "24 hours",
        period: Duration::from_hours(1),
        periods: 24,
        time_format: "%b %-d, %H:%M UTC",
    },
    Range {
        name: "month",
        label: "30 days",
        period: Duration::from_hours(24),
        periods: 30,
        time_format: "%b %-d",
    },
];

impl Range {
    pub(super) fn named(name: Option<&str>) -> &'static Self {
        RANGES.iter().find(|range| Some(range.name) == name).unwrap_or(&RANGES[1])
    }

    fn start_of(&self, period: &Period) -> String {
        period.start.strftime(self.time_format).to_string()
    }
}

pub(super) fn chart(activity: &Activity, range: &Range) -> Markup {
    let periods = &activity.periods;
    let events = if activity.is_estimate { "received, roughly" } else { "received" };
    html! {
        div.heading {
            h2 { "Activity" }
            nav aria-label="Time range" {
                @for other in &RANGES {
                    a href={ "?range=" (other.name) } aria-current=[(other.name == range.name).then_some("true")] { (other.label) }
                }
            }
        }
        figure.card {
            (bars("events", events, periods, range, |period| period.events))
            (bars("failures", "of them dead or held now", periods, range, |period| period.failures))
            p.axis.quiet { span { @if let Some(first) = periods.first() { (range.start_of(first)) } } span { "now" } }
            details {
                summary.quiet { "As a table" }
                table.figures {
                    thead { tr { th { "From" } th { "Received" } th { "Dead or held" } } }
                    tbody {
                        @for it in periods { tr { td { (range.start_of(it)) } td { (number(it.events)) } td { (number(it.failures)) } } }
                    }
                }
            }
        }
    }
}

fn bars(
    class: &str,
    what: &str,
    periods: &[Period],
    range: &Range,
    count: fn(&Period) -> u64,
) -> Markup {
    let most = periods.iter().map(count).max().unwrap_or(0);
    let total = number(periods.iter().map(count).sum());
    html! {
        p.axis { span { strong { (total) } " " (what) } @if most > 0 { span.quiet { "peak " (number(most)) } } }
        svg.(class) viewBox={ "0 0 " (periods.len() * 10) " 100" } preserveAspectRatio="none" role="img" aria-label={ (total) " " (what) } {
            @for (index, period) in periods.iter().enumerate().filter(|(_, period)| count(period) > 0) {
                @let height = (100 * count(period) / most).max(4);
                rect x=(index * 10 + 1) y=(100 - height) width="8" height=(height) {
                    title { (range.start_of(period)) ": " (number(count(period))) }
                }
            }
        }
    }
}
