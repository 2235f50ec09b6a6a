//! `serve`: a mock whose clock follows the real one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;
use testkit::{Mock, Profile};

use crate::{Action, Secrets, output, send::Remote};

const TICK: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(crate) struct Serve {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Start with this endpoint registered, under your secret or else a test secret
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Action for Serve {
    async fn run<P: Profile>(self, secrets: Secrets) -> Result<bool> {
        let mock = Mock::<P>::start_on(self.port.unwrap_or(0))
            .await
            .context("cannot listen on that port")?;
        let mut variables = mock.variables();
        if self.remote.allow_remote {
            mock.allow_remote_deliveries();
        }
        if let Some(url) = &self.to {
            self.remote.target(url)?;
            ensure!(
                url.starts_with("https:") || testkit::Target::url(url).is_ok(),
                "an endpoint on another machine must be HTTPS"
            );
            if secrets.unchecked::<P>().is_empty() {
                mock.add_endpoint(url, P::SECRET);
                variables.push((P::SECRET_VARIABLE.into(), P::SECRET.into()));
            } else {
                mock.add_endpoint(url, secrets.first::<P>()?.expose());
            }
        }
        for (name, value) in variables {
            output::print(format!("export {name}={value}"))?;
        }
        output::note(format!(
            "Emit an event with: webhook-testkit trigger {} {} --via {}",
            P::NAME,
            P::PAID,
            mock.base_url()
        ));
        loop {
            let behind = Timestamp::now().duration_since(mock.now()).try_into().unwrap_or_default();
            for attempt in mock.advance(behind).await {
                output::note(attempt);
            }
            tokio::time::sleep(TICK).await;
        }
    }
}
