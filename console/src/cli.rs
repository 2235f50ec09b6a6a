//! The commands and their arguments.

use clap::{Args, Parser, Subcommand, builder::NonEmptyStringValueParser};

use crate::selection::Selection;

/// Find a payment in the webhook inbox at DATABASE_URL, see why it is stuck, and mend it.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 if all is well; 1 if `status` shows a problem, nothing was found or a change was not confirmed; 2 on an error."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print one JSON document
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) json: bool,
    /// The inbox's PostgreSQL schema, if the search path does not lead to it
    #[arg(long, global = true, value_name = "NAME", help_heading = "Global options")]
    pub(crate) schema: Option<String>,
    /// Your name in the audit trail [default: user@host]
    #[arg(long = "as", global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new(), help_heading = "Global options")]
    pub(crate) actor: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show each source's counts and ages, then what needs a person
    Status {
        /// List every source and every problem, however many
        #[arg(long)]
        all: bool,
    },
    /// Tell the story of a payment
    Find {
        /// An order's reference, a payment's id or an event's key
        text: String,
        /// Also search every body that is kept, which reads the whole table
        #[arg(long)]
        everywhere: bool,
    },
    /// Show one event, with its body redacted
    Show {
        /// Its number in the inbox
        id: i64,
        /// Show the body with its personal data. This is recorded
        #[arg(long)]
        reveal: bool,
    },
    /// Group dead and held events by cause
    Failures(Limit),
    /// List events, newest first
    List {
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        selection: Selection,
    },
    /// Have dead or waiting events handled now, with all their attempts
    Replay {
        /// Run finished events too, whose effects may then happen twice
        #[arg(long, requires = "ids", conflicts_with = "filters")]
        force: bool,
        #[command(flatten)]
        events: Events,
    },
    /// Dismiss dead, held or waiting events
    Discard(Events),
    /// Have held events handled
    Release(Events),
    /// Stop handling a source's events. It goes on receiving
    Pause(Source),
    /// Handle a paused source's events again
    Resume(Source),
    /// Have the application replace a source's secret
    Rotate {
        #[command(flatten)]
        source: Source,
        /// Stop trusting the old secret at once
        #[arg(long)]
        leaked: bool,
    },
    /// Have the application look for what a source has missed
    CatchUp(Source),
    /// Clear what catching up left to a person, once that is dealt with
    Dismiss(Source),
    /// Show who changed or revealed what
    Audit {
        #[command(flatten)]
        limit: Limit,
        /// Only what was done to this source and its events
        #[arg(long, value_parser = NonEmptyStringValueParser::new())]
        source: Option<String>,
    },
    /// Serve all this as a page, on this machine only
    Ui {
        /// The port [default: any that is free]
        #[arg(long)]
        port: Option<u16>,
    },
}

#[derive(Args)]
pub(crate) struct Limit {
    /// Show at most this many
    #[arg(long, default_value_t = 50, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub(crate) limit: u32,
}

/// The events to change.
#[derive(Args)]
pub(crate) struct Events {
    /// Go on without asking
    #[arg(long, short)]
    pub(crate) yes: bool,
    #[command(flatten)]
    pub(crate) selection: Selection,
}

#[derive(Args)]
pub(crate) struct Source {
    /// The source's name, as `status` shows it
    #[arg(value_name = "SOURCE")]
    pub(crate) name: String,
    /// Its provider, if several have a source of that name
    #[arg(long)]
    pub(crate) provider: Option<String>,
}
