//! Runs each command, and prints its answer.

mod screen;
mod status;
mod views;

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use webhook_core::inbox::{EntryId, Inbox, Preview, Repair, Story};

use self::screen::Screen;
use crate::{
    Ending,
    cli::{Command, Events, Limit, Source},
    json,
    page::Server,
    request::Request,
    status::Status,
    text::safe,
    words,
};

#[derive(Clone, Copy)]
pub(crate) struct Terminal {
    pub(crate) is_json: bool,
}

impl Terminal {
    pub(crate) async fn run(self, inbox: &Inbox, command: Command) -> Result<Ending> {
        match command {
            Command::Status { all } => {
                let status = Status::read(inbox).await?;
                self.print(json::status(&status), status::status(&status, all))?;
                return Ok(Ending::well_if(status.health.is_ok()));
            }
            Command::Find { text, everywhere } => return self.find(inbox, &text, everywhere).await,
            Command::Show { id, reveal } => self.show(inbox, EntryId(id), reveal).await?,
            Command::Failures(Limit { limit }) => {
                let failures = inbox.failures(limit).await?;
                self.print(
                    json!({ "failures": json::each(&failures, json::failure) }),
                    views::failures(&failures, limit),
                )?;
            }
            Command::List { selection, limit: Limit { limit } } => {
                let events = inbox.list(selection.filter().newest_first().limit(limit)).await?;
                self.print(
                    json!({ "events": json::each(&events, json::event) }),
                    views::list(&events, limit),
                )?;
            }
            Command::Audit { source, limit: Limit { limit } } => {
                let trail = match &source {
                    Some(source) => inbox.audit_trail_of(source, limit).await?,
                    None => inbox.audit_trail(limit).await?,
                };
                self.print(
                    json!({ "audit": json::each(&trail, json::audit) }),
                    views::audit(&trail, limit, source.is_some()),
                )?;
            }
            Command::Replay { events, force } => {
                return self
                    .repair(inbox, if force { Repair::ForceReplay } else { Repair::Replay }, events)
                    .await;
            }
            Command::Discard(events) => return self.repair(inbox, Repair::Discard, events).await,
            Command::Release(events) => return self.repair(inbox, Repair::Release, events).await,
            Command::Pause(source) => self.ask(inbox, Request::Pause, source).await?,
            Command::Resume(source) => self.ask(inbox, Request::Resume, source).await?,
            Command::Rotate { source, leaked } => {
                self.ask(
                    inbox,
                    if leaked { Request::RotateLeaked } else { Request::Rotate },
                    source,
                )
                .await?;
            }
            Command::CatchUp(source) => self.ask(inbox, Request::CatchUp, source).await?,
            Command::Dismiss(source) => self.ask(inbox, Request::Dismiss, source).await?,
            Command::Ui { port } => {
                let server = Server::listen(port.unwrap_or(0)).await?;
                self.print(json!({ "url": server.url() }), views::serving(server.url()))?;
                server.serve(inbox).await?;
            }
        }
        Ok(Ending::Well)
    }

    pub(crate) fn complain(self, error: &anyhow::Error) {
        let message = format!("{error:#}");
        _ = writeln!(io::stderr(), "error: {}", safe(&message));
        if self.is_json {
            _ = self.print(json!({ "error": message }), Screen::default());
        }
    }

    async fn find(self, inbox: &Inbox, text: &str, is_everywhere: bool) -> Result<Ending> {
        let matches = if is_everywhere {
            inbox.find_everywhere(text).await?
        } else {
            inbox.find(text).await?
        };
        let document = json!({ "stories": json::each(&matches.stories, json::story), "has_more": matches.has_more });
        self.print(document, views::matches(&matches, is_everywhere))?;
        Ok(Ending::well_if(!matches.stories.is_empty()))
    }

    async fn show(self, inbox: &Inbox, id: EntryId, is_revealed: bool) -> Result<()> {
        let event = inbox.get(id).await?;
        let body = match is_revealed {
            true => inbox.reveal(id).await?.map(|body| String::from_utf8_lossy(&body).into_owned()),
            false => inbox.redacted_body(id).await?,
        };
        let mut audit = inbox.story(id).await?.audit;
        audit.retain(|done| done.event == Some(id));
        let document = json!({
            "event": json::event(&event), "body": body, "is_redacted": !is_revealed, "audit": json::each(&audit, json::audit),
        });
        self.print(document, views::event(&event, &audit, body.as_deref(), is_revealed))
    }

    async fn repair(
        self,
        inbox: &Inbox,
        repair: Repair,
        Events { selection, yes }: Events,
    ) -> Result<Ending> {
        ensure!(
            !selection.is_empty(),
            "say which events: give their ids, or a filter such as --dead or --held"
        );
        let preview = inbox.preview(repair, selection.filter()).await?;
        if preview.count() == 0 {
            self.print(json::repair(&preview, None), Screen::of(words::nothing_to(repair)))?;
            return Ok(Ending::Well);
        }
        let is_sweeping = selection.ids.is_empty() || repair == Repair::ForceReplay;
        if is_sweeping && !self.is_json {
            self.print(Value::Null, views::preview(&preview))?;
        }
        if is_sweeping && !yes && (self.is_json || !is_confirmed(&preview).await?) {
            self.print(
                json::repair(&preview, None),
                Screen::of("Nothing was changed. Confirm, or add --yes."),
            )?;
            return Ok(Ending::Amiss);
        }
        let style =
            ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} events, {eta} left")?;
        let bar = ProgressBar::new(preview.count()).with_style(style);
        let changed = inbox.apply(&preview, |seen| bar.set_position(seen)).await;
        bar.finish_and_clear();
        let changed = changed.with_context(|| {
            format!(
                "stopped after {} of {}, so run it again for the rest",
                bar.position(),
                preview.count()
            )
        })?;
        let mut stories = Vec::<Story>::new();
        // Only the text tells what is still stuck.
        for &id in selection.ids.iter().filter(|_| !self.is_json) {
            if !stories.iter().flat_map(|story| &story.events).any(|event| event.id.0 == id) {
                stories.push(inbox.story(EntryId(id)).await?);
            }
        }
        self.print(
            json::repair(&preview, Some(changed)),
            views::repaired(&preview, changed, &stories),
        )?;
        Ok(Ending::Well)
    }

    async fn ask(
        self,
        inbox: &Inbox,
        request: Request,
        Source { name, provider }: Source,
    ) -> Result<()> {
        let source = provider.map_or(name.as_str().into(), |provider| (&*provider, &*name).into());
        let leaked = request.make(inbox, source).await?;
        let mut screen = Screen::of(format!("{name}: {}", request.outcome()));
        for secret in &leaked {
            screen.line(format!(
                "To see what was verified: webhook-console list --verified-by {}",
                secret.0
            ));
        }
        // As texts, since they are too long for the numbers of many JSON readers.
        let ids = json::each(&leaked, |secret| secret.0.to_string().into());
        self.print(
            json!({ "action": request.name(), "source": name, "leaked_secret_ids": ids }),
            screen,
        )
    }

    /// A reader that has gone, such as `head`, is no error.
    fn print(self, document: Value, screen: Screen) -> Result<()> {
        let text = if self.is_json { json::safe(document) + "\n" } else { screen.into_text() };
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

async fn is_confirmed(preview: &Preview) -> Result<bool> {
    write!(
        io::stderr(),
        "{} {}? [y/N] ",
        words::verb(preview.repair)[0],
        words::counted(preview.count(), "event")
    )?;
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?;
    if answer.is_none() {
        writeln!(io::stderr())?;
    }
    Ok(matches!(
        answer.transpose()?.unwrap_or_default().trim().to_lowercase().as_str(),
        "y" | "yes"
    ))
}
