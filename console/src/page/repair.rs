//! Previewing a repair, making it, and watching it go.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    extract::State,
    http::{StatusCode, header::REFRESH},
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use tokio::{sync::watch, task::JoinSet};
use webhook_core::inbox::{Inbox, InboxError, Preview, Repair};

use super::{
    App,
    events::event_table,
    layout::{Answer, Page, Refusal, empty, source_link},
    query::Query,
};
use crate::{
    text::safe,
    words::{self, counted, number},
};

const MAX_RUNS: usize = 32;
const MAX_SHARES: usize = 20;
/// A small repair is over by then, and needs no page of progress.
const BRIEFLY: Duration = Duration::from_millis(100);

/// The latest previews, so that a confirmation changes exactly what was shown, and only once.
#[derive(Default)]
pub(super) struct Runs {
    by_number: Mutex<BTreeMap<u64, Arc<Run>>>,
    tasks: Mutex<JoinSet<()>>,
}

struct Run {
    preview: Preview,
    stage: watch::Sender<Stage>,
}

#[derive(Clone)]
enum Stage {
    Previewed,
    Running { seen: u64 },
    Ended(Result<u64, InboxError>),
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Runs {
    fn add(&self, preview: Preview) -> u64 {
        let mut runs = locked(&self.by_number);
        let number = runs.last_key_value().map_or(1, |(last, _)| last + 1);
        runs.retain(|old, run| {
            number - old < MAX_RUNS as u64 || matches!(*run.stage.borrow(), Stage::Running { .. })
        });
        runs.insert(number, Arc::new(Run { preview, stage: watch::Sender::new(Stage::Previewed) }));
        number
    }

    fn get(&self, number: u64) -> Result<Arc<Run>, Refusal> {
        let gone =
            || Refusal(StatusCode::GONE, "that preview is too old: go back, and reload it".into());
        locked(&self.by_number).get(&number).cloned().ok_or_else(gone)
    }

    /// It goes on if the browser leaves.
    fn start(&self, run: Arc<Run>, inbox: Inbox) {
        let mut tasks = locked(&self.tasks);
        if !matches!(*run.stage.borrow(), Stage::Previewed) {
            return;
        }
        run.stage.send_replace(Stage::Running { seen: 0 });
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            let progress = |seen| _ = run.stage.send_replace(Stage::Running { seen });
            let changed = inbox.apply(&run.preview, progress).await;
            run.stage.send_replace(Stage::Ended(changed));
        });
    }
}

pub(super) async fn preview(State(app): State<App>, query: Query) -> Answer {
    let repair = query.read("repair", Repair::named)?;
    let selection = query.selection_without("repair")?;
    if selection.is_empty() || repair == Repair::ForceReplay {
        return Err(Refusal::bad_request(
            "choose events to replay, release or discard, under Failures or Events".into(),
        ));
    }
    let preview = app.inbox.preview(repair, selection.filter()).await?;
    if preview.count() == 0 {
        let nothing = empty(
            &words::nothing_to(repair),
            "Someone may have dealt with them already: see Audit.",
        );
        return Ok(Page::new("Nothing to do", html! { h1 { "Nothing to do" } (nothing) }));
    }
    let action = format!("{} {}", words::verb(repair)[0], counted(preview.count(), "event"));
    let run = app.runs.add(preview.clone());
    let content = html! {
        h1 { (action) "?" }
        div.card {
            ul {
                @for it in preview.shares.iter().take(MAX_SHARES) {
                    li { strong { (number(it.count)) " " (it.state) } " at " (source_link(&it.provider, &it.source)) }
                }
                @if preview.shares.len() > MAX_SHARES {
                    li { (number(preview.shares[MAX_SHARES..].iter().map(|it| it.count).sum())) " more" }
                }
            }
            p { (words::consequence(repair)) }
            form.actions method="post" action={ "apply?run=" (run) } {
                button.(if repair == Repair::Discard { "danger" } else { "primary" }) { (action) }
                a href="failures" { "Cancel" }
            }
        }
        @if preview.count() > preview.sample.len() as u64 { h2 { "The first " (preview.sample.len()) } }
        (event_table(&preview.sample))
    };
    Ok(Page::new(action, content))
}

pub(super) async fn apply(State(app): State<App>, query: Query) -> Result<Redirect, Refusal> {
    let number = query.parse("run")?;
    let run = app.runs.get(number)?;
    let mut stage = run.stage.subscribe();
    app.runs.start(run, app.inbox);
    _ = tokio::time::timeout(BRIEFLY, stage.wait_for(|stage| matches!(stage, Stage::Ended(_))))
        .await;
    Ok(Redirect::to(&format!("progress?run={number}")))
}

pub(super) async fn progress(State(app): State<App>, query: Query) -> Result<Response, Refusal> {
    let run = app.runs.get(query.parse("run")?)?;
    let (preview, stage) = (&run.preview, run.stage.borrow().clone());
    let page = |title, content| Page::new(title, html! { h1 { (title) } (content) });
    Ok(match stage {
        Stage::Previewed => {
            Refusal::bad_request("that preview was never confirmed".into()).into_response()
        }
        Stage::Running { seen } => {
            let content = html! {
                div.card {
                    label { (number(seen)) " of " (counted(preview.count(), "event")) progress value=(seen) max=(preview.count()) {} }
                    p.quiet { "It goes on if you leave this page, for as long as the console runs." }
                }
            };
            ([(REFRESH, "1")], page("Under way", content)).into_response()
        }
        Stage::Ended(Ok(changed)) => {
            let content = html! {
                div.card.good role="status" {
                    p { strong { (words::repaired(preview, changed)) } }
                    p.actions {
                        @if let [event] = &preview.sample[..] { a.button href={ "event?id=" (event.id) } { "See the event" } }
                        a.button href="failures" { "Back to the failures" }
                    }
                }
            };
            page("Done", content).into_response()
        }
        Stage::Ended(Err(error)) => {
            let content = html! {
                div.card.bad role="alert" {
                    pre { (safe(&error.to_string())) }
                    p { "What was changed is under " a href="audit" { "Audit" } ". Preview it again for the rest." }
                }
            };
            (StatusCode::SERVICE_UNAVAILABLE, page("It stopped", content)).into_response()
        }
    })
}
