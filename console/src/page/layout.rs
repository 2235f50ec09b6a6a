//! What all pages share.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, html};
use webhook_core::inbox::{EntryId, InboxError, Repair};

use super::query::link;
use crate::{
    text::safe,
    words::{self, Tone},
};

const SECTIONS: [(&str, &str); 4] =
    [("Overview", "./"), ("Failures", "failures"), ("Events", "events"), ("Audit", "audit")];

pub(super) type Answer = Result<Page, Refusal>;

pub(super) struct Page {
    title: String,
    search: String,
    content: Markup,
}

/// Why there is no page, in words for the person.
pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl Page {
    pub(super) fn new(title: impl Into<String>, content: Markup) -> Self {
        Self { title: title.into(), search: String::new(), content }
    }

    pub(super) fn searching(self, text: &str) -> Self {
        Self { search: text.into(), ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (safe(&self.title)) " · Webhook console" }
                    link rel="stylesheet" href="style.css";
                }
                body {
                    a.skip href="#content" { "Skip to content" }
                    header { div {
                        nav aria-label="Sections" {
                            @for (name, href) in SECTIONS {
                                a href=(href) aria-current=[(name == self.title).then_some("page")] { (name) }
                            }
                        }
                        form action="find" role="search" {
                            input type="search" name="q" value=(safe(&self.search)) required accesskey="s" autocomplete="off"
                                aria-label="Order reference, payment id or event key" placeholder="Order, payment or key";
                            button { "Find" }
                        }
                    } }
                    main #content { (self.content) }
                }
            }
        };
        Html(page.into_string()).into_response()
    }
}

impl Refusal {
    pub(super) fn bad_request(why: String) -> Self {
        Self(StatusCode::BAD_REQUEST, why)
    }
}

impl From<InboxError> for Refusal {
    fn from(error: InboxError) -> Self {
        let status = match error {
            InboxError::NotFound(_) | InboxError::NoSource(_) => StatusCode::NOT_FOUND,
            InboxError::WrongState { .. } | InboxError::Unsupported(_) => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, why) = self;
        let (title, advice) = match status {
            StatusCode::NOT_FOUND => {
                ("Not found", "Try the search box, or start from the overview.")
            }
            _ if status.is_client_error() => ("That cannot be done", "Nothing was changed."),
            _ => ("The database failed", "Check that it is running, and reload this page."),
        };
        let content = html! {
            h1 { (title) }
            div.card.bad role="alert" { p { (words::capitalised(&safe(&why))) "." } p.quiet { (advice) } }
        };
        (status, Page::new(title, content)).into_response()
    }
}

pub(super) fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Plain => "plain",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
    }
}

pub(super) fn badge(text: &str, tone: Tone) -> Markup {
    html! { span.badge.(class(tone)) { (text) } }
}

pub(super) fn ago(time: Timestamp) -> Markup {
    html! { time datetime=(time) title=(words::time(time)) { (words::ago(time)) } }
}

pub(super) fn empty(title: &str, advice: &str) -> Markup {
    html! { div.card.empty { p { strong { (title) } } p.quiet { (advice) } } }
}

pub(super) fn event_link(id: EntryId) -> Markup {
    html! { a href={ "event?id=" (id) } { "Event " (id) } }
}

pub(super) fn source_url(provider: &str, name: &str) -> String {
    link("source", [("provider", provider), ("name", name)])
}

pub(super) fn source_link(provider: &str, name: &str) -> Markup {
    html! { a href=(source_url(provider, name)) { (safe(&words::source(provider, name))) } }
}

/// Links to a preview of each of `repairs`, for the events that `pairs` select.
pub(super) fn repair_links(repairs: &[Repair], pairs: &[(&str, &str)], object: &str) -> Markup {
    html! {
        @for repair in repairs {
            a.button href=(link("preview", [("repair", repair.as_str())].iter().chain(pairs).copied())) {
                (words::verb(*repair)[0]) " " (object) "…"
            }
        }
    }
}
