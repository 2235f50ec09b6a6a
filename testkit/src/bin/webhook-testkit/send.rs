//! `trigger` and `audit`, which send correctly signed fake payments.

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use serde_json::Value;
use testkit::{__private::EMIT_PATH, Fixture, Profile, Signed, Target, TargetError};

use crate::{Action, Secrets, output};

#[derive(Args)]
pub(crate) struct Remote {
    /// Allow a URL that is not on this machine. It will take the fake payments for real
    #[arg(long)]
    pub(crate) allow_remote: bool,
}

impl Remote {
    pub(crate) fn target(&self, url: &str) -> Result<Target> {
        match if self.allow_remote { Target::remote_url(url) } else { Target::url(url) } {
            Err(error @ TargetError::NotLoopback) => {
                bail!("{error}. If that is safe, add --allow-remote")
            }
            result => Ok(result?),
        }
    }
}

#[derive(Args)]
pub(crate) struct Trigger {
    /// The event, such as pix.settled, completed or charge.paid. A wrong name lists them all
    event: String,
    /// Your endpoint's URL
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// In place of --to: the base URL of a running `serve` [default: the provider's *_BASE_URL]
    #[arg(long, value_name = "URL", conflicts_with = "to")]
    via: Option<String>,
    /// Your reference for the payment, such as an order number
    #[arg(long, value_name = "TEXT")]
    reference: Option<String>,
    /// The id of the payment or withdrawal, to send several events of one [default: a new id]
    #[arg(long, value_name = "ID")]
    resource: Option<String>,
    /// Send the same event twice
    #[arg(long)]
    duplicate: bool,
    /// Change a field, as in data.amount=5990. The value is text if the field is, and otherwise
    /// JSON if it reads as that; path:=JSON is always JSON
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Action for Trigger {
    async fn run<P: Profile>(self, secrets: Secrets) -> Result<bool> {
        let event = Fixture::<P>::named(&self.event)?;
        let event = self.reference.as_deref().into_iter().fold(event, Fixture::reference);
        let event = self.resource.as_deref().into_iter().fold(event, Fixture::resource);
        let event = self.set.iter().try_fold(event, |event, change| apply(event, change))?;
        let mut is_delivered = self.send(&event, &secrets).await?;
        if self.duplicate {
            is_delivered &= self.send(&event, &secrets).await?;
        }
        Ok(is_delivered)
    }
}

impl Trigger {
    async fn send<P: Profile>(&self, event: &Fixture<P>, secrets: &Secrets) -> Result<bool> {
        let Some(url) = &self.to else {
            ensure!(
                secrets.0.is_none(),
                "--secret needs --to: a mock signs with each endpoint's own secret"
            );
            return emit_through_mock(event, self.via.clone()).await;
        };
        let target = self.remote.target(url)?;
        let answer = target.send(&event.signed(secrets.first::<P>()?.expose()), P::DEADLINE).await;
        let is_delivered = answer.status.is_some_and(P::is_delivered);
        let verdict = if is_delivered { "delivered" } else { "NOT delivered" };
        output::print(format!(
            "{} {} {verdict}: {answer}",
            self.event,
            event.resource_id().escape_debug()
        ))?;
        Ok(is_delivered)
    }
}

fn apply<P: Profile>(event: Fixture<P>, change: &str) -> Result<Fixture<P>> {
    let (path, text) = change
        .split_once('=')
        .with_context(|| format!("--set {change:?} must look like data.amount=5990"))?;
    let json = serde_json::from_str::<Value>(text);
    let (path, value) = match path.strip_suffix(':') {
        Some(path) => (path, json.with_context(|| format!("the value of {path:?} is not JSON"))?),
        // `reference=48219` must stay text, and `amount=5990` a number.
        None => match json {
            Ok(value) if !event.get(path).is_string() || value.is_string() || value.is_null() => {
                (path, value)
            }
            _ => (path, text.into()),
        },
    };
    if event.get(path).is_null() {
        output::note(format!("note: the event had no value at {path:?}, so one was added"));
    }
    Ok(event.try_set(path, value)?)
}

async fn emit_through_mock<P: Profile>(
    event: &Fixture<P>,
    base_url: Option<String>,
) -> Result<bool> {
    let variable = format!("{}_BASE_URL", P::NAME.to_uppercase());
    let base_url = base_url.or_else(|| std::env::var(&variable).ok());
    let base_url = base_url.with_context(|| {
        format!("give --to <url>, or --via or {variable} with the URL of a running `serve`")
    })?;
    let url = url::Url::parse(&base_url)
        .and_then(|url| url.join(EMIT_PATH))
        .context("the mock's URL is not valid")?;
    let mock = Target::url(url.as_str())
        .map_err(|_| anyhow!("the mock's URL must be on loopback: `serve` prints it"))?;

    let headers =
        [(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/json"))]
            .into_iter()
            .collect();
    let answer = mock.send(&Signed { headers, body: event.emit_request() }, P::DEADLINE).await;
    let endpoints = serde_json::from_str::<Value>(&answer.text)
        .ok()
        .and_then(|body| body["endpoints"].as_u64());
    let endpoints =
        endpoints.with_context(|| format!("is `serve {}` running there? {answer}", P::NAME))?;
    let id = event.resource_id().escape_debug();
    match endpoints {
        0 => output::print(format!(
            "{id} is recorded, and was sent nowhere: no active endpoint takes this event, or the provider never sends it"
        ))?,
        _ => output::print(format!(
            "{id} is on its way to {endpoints} endpoint(s); `serve` prints each attempt"
        ))?,
    }
    Ok(true)
}

#[derive(Args)]
pub(crate) struct Audit {
    /// Your endpoint's URL
    #[arg(long)]
    url: String,
    #[command(flatten)]
    remote: Remote,
}

impl Action for Audit {
    async fn run<P: Profile>(self, secrets: Secrets) -> Result<bool> {
        let target = self.remote.target(&self.url)?;
        let report = testkit::audit::<P>(secrets.first::<P>()?.expose(), target).await;
        output::print(&report)?;
        Ok(report.passed())
    }
}
