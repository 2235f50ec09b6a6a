//! Runs the life of a provider's endpoints from the command line, set up from the environment.
//!
//! To try it with no account, export what `webhook-testkit serve <provider>` prints.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, Subcommand, ValueEnum};
use novex::{
    client::ProbeReport,
    generic::{Api, Created, DeliveryInfo, EndpointInfo, Endpoints, Replace, Secret},
};

/// Manage a provider's webhook endpoints. Credentials come from the environment.
#[derive(Parser)]
#[command(name = "endpoints")]
struct Cli {
    provider: Provider,
    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, ValueEnum)]
enum Provider {
    Nexiuz,
    Fluxis,
    Novex,
}

#[derive(Subcommand)]
enum Command {
    /// List the endpoints
    List,
    /// Register a URL for payment events, and print its one-time secret
    Create { url: String },
    /// Delete an endpoint
    Delete { id: String },
    /// Get a new secret. At Fluxis and Novex this creates a replacement: retire the old one later
    Rotate { id: String, new_url: Option<String> },
    /// Delete a replaced endpoint, if that can lose no event (Fluxis and Novex)
    Retire { id: String, replacement: String },
    /// Send a test delivery. Nexiuz and Novex are probed from here, with the *_WEBHOOK_SECRET
    Test { id: String },
    /// Show the delivery log of one endpoint, or of all
    Deliveries { id: Option<String> },
    /// Send one delivery again, or all the failed ones (Nexiuz)
    Retry { id: String, delivery: Option<String> },
}

#[tokio::main]
pub(crate) async fn main() -> ExitCode {
    let Cli { provider, command } = Cli::parse();
    let result = match provider {
        Provider::Nexiuz => at_nexiuz(command).await,
        Provider::Fluxis => at_fluxis(command).await,
        Provider::Novex => at_novex(command).await,
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn at_nexiuz(command: Command) -> Result<()> {
    let client = nexiuz::Client::from_env()?;
    match command {
        Command::Rotate { id, new_url: None } => {
            show_secret(&client.rotate_secret(&id.into()).await?);
            println!("The old secret also signs for up to 24 hours.");
        }
        Command::Rotate { .. } | Command::Retire { .. } => {
            bail!("Nexiuz rotates in place: run `rotate <id>` alone")
        }
        Command::Test { id } => conclude(
            nexiuz::probe(&client.endpoint(&id.into()).await?.url, &newest_secret()?).await?,
        )?,
        Command::Retry { id, delivery: Some(delivery) } => {
            client.retry_delivery(&id.into(), &delivery.into()).await?;
            println!("retried");
        }
        Command::Retry { id, delivery: None } => {
            let results = client.retry_failed_deliveries(&id.into()).await?;
            println!(
                "{} of {} failed deliveries retried",
                results.iter().filter(|(_, result)| result.is_ok()).count(),
                results.len()
            );
            for (delivery, result) in results {
                result.with_context(|| format!("delivery {}", plain(delivery)))?;
            }
        }
        command => anywhere(&client, command, |record| record.id.to_string()).await?,
    }
    Ok(())
}

async fn at_fluxis(command: Command) -> Result<()> {
    let client = fluxis::Client::from_env()?;
    let Command::Test { id } = command else {
        return by_replacement(&client, command, |record| record.id.to_string()).await;
    };
    client.test_endpoint(&id.into()).await?;
    println!(
        "Fluxis is sending a test, which may look like a payment. See `deliveries` for the result."
    );
    Ok(())
}

async fn at_novex(command: Command) -> Result<()> {
    let client = novex::Client::from_env()?;
    let Command::Test { id } = command else {
        return by_replacement(&client, command, |record| record.event_id.to_string()).await;
    };
    conclude(novex::probe(&client.endpoint(&id.into()).await?.url, &newest_secret()?).await?)
}

async fn by_replacement<P: Api>(
    client: &impl Replace<P>,
    command: Command,
    id_of: fn(&P::DeliveryRecord) -> String,
) -> Result<()> {
    match command {
        Command::Rotate { id, new_url } => {
            let old = client.endpoint(&id.as_str().into()).await?;
            let new =
                client.replace_endpoint(old.id(), new_url.as_deref().unwrap_or(old.url())).await?;
            show_secret(&new);
            println!(
                "Deploy it beside the old secret, then run `retire {} {}`.",
                plain(id),
                plain(new.id)
            );
        }
        Command::Retire { id, replacement } => {
            client.retire_endpoint(&id.as_str().into(), &replacement.as_str().into()).await?;
            println!("retired");
        }
        command => anywhere(client, command, id_of).await?,
    }
    Ok(())
}

/// What all three providers can do, written once against their shared trait.
async fn anywhere<P: Api>(
    client: &impl Endpoints<P>,
    command: Command,
    id_of: fn(&P::DeliveryRecord) -> String,
) -> Result<()> {
    match command {
        Command::List => {
            for endpoint in client.endpoints().to_vec().await? {
                let state = if endpoint.is_active() { "active" } else { "disabled" };
                println!("{}\t{state}\t{}", plain(endpoint.id()), plain(endpoint.url()));
            }
        }
        Command::Create { url } => {
            show_secret(&client.create_endpoint(&url, P::Events::default()).await?)
        }
        Command::Delete { id } => {
            client.delete_endpoint(&id.as_str().into()).await?;
            println!("deleted");
        }
        Command::Deliveries { id } => {
            let ids = match id {
                Some(id) => vec![id.as_str().into()],
                None => client
                    .endpoints()
                    .to_vec()
                    .await?
                    .iter()
                    .map(|endpoint| endpoint.id().clone())
                    .collect(),
            };
            for id in ids {
                let mut log = client.deliveries(&id);
                while let Some(record) = log.try_next().await? {
                    let columns = [
                        Some(id.to_string()),
                        Some(id_of(&record)),
                        record.created_at().map(|time| time.to_string()),
                        record.event_type().map(String::from),
                        record.response_status().map(|status| status.to_string()),
                        Some(
                            if record.is_delivered() { "delivered" } else { "not delivered" }
                                .into(),
                        ),
                    ];
                    println!(
                        "{}",
                        columns.map(|column| column.map_or("-".into(), plain)).join("\t")
                    );
                }
            }
        }
        _ => bail!("{} cannot send a delivery again: see the `marketplace` example", P::NAME),
    }
    Ok(())
}

fn show_secret<P: Api>(created: &Created<P>) {
    println!(
        "id: {}\n{}={}",
        plain(&created.id),
        P::SECRET_VARIABLE,
        plain(created.secret.expose())
    );
    println!("Store the secret now: it is never shown again.");
}

/// The last in the variable, which holds two during a rotation.
fn newest_secret<P: Api>() -> Result<Secret<P>> {
    let secrets = std::env::var(P::SECRET_VARIABLE).unwrap_or_default();
    Secret::list(&secrets).pop().with_context(|| format!("{} is not set", P::SECRET_VARIABLE))
}

fn conclude(report: ProbeReport) -> Result<()> {
    ensure!(report.is_delivered, "{report}");
    println!("{report}");
    Ok(())
}

/// Text from elsewhere must not drive the terminal.
fn plain(text: impl ToString) -> String {
    text.to_string().escape_debug().collect()
}
