//! The inbox from a terminal or a browser. All that it does is public API of
//! [`webhook_core::inbox`]: this crate only asks and shows.

mod cli;
mod json;
mod page;
mod request;
mod selection;
mod status;
mod terminal;
mod text;
mod words;

use std::{env, process::ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use webhook_core::inbox::Inbox;

use crate::{cli::Cli, terminal::Terminal};

/// How a command that could do its work ended.
#[derive(Clone, Copy)]
enum Ending {
    Well,
    /// There is a problem, nothing was found, or a change was not confirmed.
    Amiss,
}

impl Ending {
    fn well_if(is_well: bool) -> Self {
        if is_well { Self::Well } else { Self::Amiss }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let terminal = Terminal { is_json: cli.json };
    match run(cli, terminal).await {
        Ok(Ending::Well) => ExitCode::SUCCESS,
        Ok(Ending::Amiss) => ExitCode::from(1),
        Err(error) => {
            terminal.complain(&error);
            ExitCode::from(2)
        }
    }
}

async fn run(cli: Cli, terminal: Terminal) -> Result<Ending> {
    let url = env::var("DATABASE_URL").ok().filter(|url| !url.trim().is_empty()).context(
        "DATABASE_URL is not set: give it the application's, like postgres://user@host/shop or sqlite://shop.db",
    )?;
    let mut options = Inbox::options().existing();
    if let Some(schema) = &cli.schema {
        options = options.schema(schema);
    }
    let inbox = options.open(&url).await.context("cannot open DATABASE_URL")?;
    let inbox = inbox.acting_as(&cli.actor.unwrap_or_else(this_user));
    let ending = terminal.run(&inbox, cli.command).await;
    let closed = inbox.close().await;
    ending.and_then(|ending| Ok(closed.map(|()| ending)?))
}

fn this_user() -> String {
    let user = env::var("SUDO_USER").ok().or_else(|| whoami::username().ok());
    let [user, host] =
        [user, whoami::hostname().ok()].map(|name| name.unwrap_or_else(|| "unknown".into()));
    format!("{user}@{host}")
}
