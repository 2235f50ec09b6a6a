//! Develop a webhook endpoint in any language, with no tunnel and no account.

mod capture;
mod diagnose;
mod header_dump;
mod output;
mod respell;
mod send;
mod serve;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand, ValueEnum};
use testkit::Profile;
use webhook_core::{Secret, signature::Verifier};

/// Develop a webhook endpoint for Nexiuz, Fluxis or Novex, with no tunnel and no account.
///
/// Exits with 0 on success, 1 when a delivery or a check fails, and 2 when it could not be tried.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Send a signed event to your endpoint, or through a running `serve`
    Trigger(With<send::Trigger>),
    /// Check your endpoint with genuine, awkward and forged deliveries
    Audit(With<send::Audit>),
    /// Print the headers that sign a body
    Sign(With<capture::Sign>),
    /// Check a captured delivery, and explain why it fails
    Verify(With<capture::Verify>),
    /// Run a mock of the provider's API, which delivers events and retries them
    Serve(With<serve::Serve>),
}

#[derive(Args)]
struct With<A: Args> {
    /// The provider
    #[arg(ignore_case = true)]
    provider: ProviderName,
    #[command(flatten)]
    action: A,
    /// The endpoint's secret [default: $NEXIUZ_WEBHOOK_SECRET, $FLUXIS_WEBHOOK_SECRET or $NOVEX_WEBHOOK_SECRET]
    #[arg(long, allow_hyphen_values = true)]
    secret: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ProviderName {
    Nexiuz,
    Fluxis,
    Novex,
}

/// A subcommand, written once for every provider. It gives whether what it tried succeeded.
trait Action {
    async fn run<P: Profile>(self, secrets: Secrets) -> Result<bool>;
}

impl<A: Args + Action> With<A> {
    async fn run(self) -> Result<bool> {
        let secrets = Secrets(self.secret);
        match self.provider {
            ProviderName::Nexiuz => self.action.run::<nexiuz::Nexiuz>(secrets).await,
            ProviderName::Fluxis => self.action.run::<fluxis::Fluxis>(secrets).await,
            ProviderName::Novex => self.action.run::<novex::Novex>(secrets).await,
        }
    }
}

/// What `--secret` holds, with the environment behind it.
struct Secrets(Option<String>);

impl Secrets {
    /// Empty if none is set.
    fn unchecked<P: Profile>(&self) -> Vec<Secret<P>> {
        let variable = || {
            std::env::var_os(P::SECRET_VARIABLE).unwrap_or_default().to_string_lossy().into_owned()
        };
        Secret::list(&self.0.clone().unwrap_or_else(variable))
    }

    /// At least one, and all valid.
    fn all<P: Profile>(&self) -> Result<Vec<Secret<P>>> {
        let secrets = self.unchecked();
        secrets
            .first()
            .with_context(|| format!("no secret: give --secret, or set {}", P::SECRET_VARIABLE))?;
        Verifier::from_secrets(secrets.clone())?;
        Ok(secrets)
    }

    fn first<P: Profile>(&self) -> Result<Secret<P>> {
        Ok(self.all()?.swap_remove(0))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Trigger(command) => command.run().await,
        Command::Audit(command) => command.run().await,
        Command::Sign(command) => command.run().await,
        Command::Verify(command) => command.run().await,
        Command::Serve(command) => command.run().await,
    };
    match result {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            output::note(format!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}
