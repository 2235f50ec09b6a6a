//! One source, and what can be asked of it.

use axum::{extract::State, response::Redirect};
use maud::{Markup, html};
use webhook_core::inbox::{Inbox, InboxError, ProblemKind};

use super::{
    layout::{Answer, Page, Refusal, source_url},
    overview::{problems, source_table},
    query::Query,
};
use crate::{request::Request, status::Status, text::safe, words};

pub(super) async fn source(State(inbox): State<Inbox>, query: Query) -> Answer {
    let [provider, name]: [String; 2] = [query.parse("provider")?, query.parse("name")?];
    let Status { mut health, sources } = Status::read(&inbox).await?;
    let source = sources.iter().find(|it| it.stats.provider == provider && it.stats.source == name);
    let source = source.ok_or_else(|| InboxError::NoSource(name.clone()))?;
    health.problems.retain(|it| it.provider == provider && it.source == name);
    let has_checks = health
        .problems
        .iter()
        .any(|it| matches!(it.kind, ProblemKind::NeedsPerson | ProblemKind::CatchUpFailing));
    let form = |request: Request, label: &str, what: &str| -> Markup {
        html! {
            form.request method="post" action={ (source_url(&provider, &name)) "&request=" (request.name()) } {
                button.danger[request == Request::RotateLeaked] { (label) } span.quiet { (what) }
            }
        }
    };
    let title = words::source(&provider, &name);
    let content = html! {
        h1 { (safe(&title)) }
        @if let Some(done) = query.get("done").and_then(Request::named) { p.card.good role="status" { (done.outcome()) } }
        (problems(health.problems.iter(), &source_url(&provider, &name)))
        (source_table([source].into_iter()))
        h2 { "Actions" }
        div.card {
            @if source.is_paused {
                (form(Request::Resume, "Resume", "Handle its events again."))
            } @else {
                (form(Request::Pause, "Pause", "Stop handling its events. They are still received."))
            }
            (form(Request::CatchUp, "Catch up", "Look at the provider for what was missed."))
            @if has_checks { (form(Request::Dismiss, "Dismiss", "Clear what catching up left to a person.")) }
            @if source.is_managed {
                (form(Request::Rotate, "Rotate", "Replace its secret, with no event lost."))
                details {
                    summary { "Its secret has leaked" }
                    (form(Request::RotateLeaked, "Revoke now", "Deliveries are refused until the application has a new secret. It then catches up."))
                }
            }
        }
    };
    Ok(Page::new(title, content))
}

pub(super) async fn ask(State(inbox): State<Inbox>, query: Query) -> Result<Redirect, Refusal> {
    let [provider, name]: [String; 2] = [query.parse("provider")?, query.parse("name")?];
    let request = query.read("request", Request::named)?;
    let source = (&*provider, &*name).into();
    // On a task of its own, so that a browser which leaves does not cut it in half.
    let asked = tokio::spawn(async move { request.make(&inbox, source).await });
    asked.await.map_err(|_| InboxError::TaskEnded)??;
    Ok(Redirect::to(&format!("{}&done={}", source_url(&provider, &name), request.name())))
}
