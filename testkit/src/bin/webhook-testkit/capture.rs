//! `sign` and `verify`, which work on files.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;
use testkit::Profile;
use webhook_core::{
    Clock,
    signature::{Signer, Verifier},
};

use crate::{Action, Secrets, diagnose, header_dump, output};

/// Room for a body at the verifier's limit that an editor has saved as UTF-16.
const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;

#[derive(Args)]
pub(crate) struct Sign {
    /// The file with the body, or - for standard input
    #[arg(long, default_value = "-", value_name = "FILE")]
    body: PathBuf,
    /// The time of signing, in Unix seconds or RFC 3339 [default: now]
    #[arg(long, value_parser = read_time)]
    timestamp: Option<Timestamp>,
    /// Nexiuz's webhook-id [default: a random one]
    #[arg(long)]
    id: Option<String>,
}

impl Action for Sign {
    async fn run<P: Profile>(self, secrets: Secrets) -> Result<bool> {
        let signer = Signer::<P>::from_secrets(secrets.all()?)?;
        let id = self.id.unwrap_or_else(|| format!("msg_{:032x}", fastrand::u128(..)));
        for (name, value) in
            &signer.sign(&id, self.timestamp.unwrap_or_else(Timestamp::now), &read(&self.body)?)?
        {
            output::print(format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())))?;
        }
        output::print("content-type: application/json")?;
        Ok(true)
    }
}

#[derive(Args)]
pub(crate) struct Verify {
    /// The file with the body, or - for standard input
    #[arg(long, default_value = "-", value_name = "FILE")]
    body: PathBuf,
    /// The file with the headers, as curl, a browser or a log shows them
    #[arg(long, value_name = "FILE")]
    headers: PathBuf,
    /// When the delivery was received, in Unix seconds or RFC 3339 [default: now]
    #[arg(long, value_parser = read_time)]
    now: Option<Timestamp>,
}

impl Action for Verify {
    async fn run<P: Profile>(self, secrets: Secrets) -> Result<bool> {
        let headers = header_dump::parse(&read(&self.headers)?);
        ensure!(
            !headers.is_empty(),
            "{:?} has no headers: each line should look like `name: value`",
            self.headers
        );
        let body = read(&self.body)?;
        let clock = self.now.map_or_else(Clock::default, Clock::fixed);
        // A secret that is not valid here may be another provider's, which the diagnosis finds.
        let unchecked = secrets.unchecked::<P>();
        let verifier = secrets
            .all::<P>()
            .and_then(|secrets| Ok(Verifier::from_secrets(secrets)?.with_clock(clock)));
        let failure = match verifier {
            Err(error) if unchecked.is_empty() => return Err(error),
            Err(error) => error.to_string(),
            Ok(verifier) => match verifier.authenticate(&headers, &body) {
                Ok(delivery) => {
                    match delivery.parse() {
                        Ok(event) => output::print(format!(
                            "authentic: {:?}, key {:?}",
                            P::summarize(&event).event_type,
                            delivery.identity().as_str()
                        ))?,
                        Err(error) => output::print(format!(
                            "authentic, but not an event that this version can read: {error}"
                        ))?,
                    }
                    return Ok(true);
                }
                Err(error) => error.to_string(),
            },
        };
        output::print(format!("refused: {failure}"))?;
        let secrets: Vec<_> = unchecked.iter().map(|secret| secret.expose()).collect();
        output::print(format!(
            "cause: {}",
            diagnose::explain::<P>(&diagnose::Capture {
                headers: &headers,
                body: &body,
                secrets: &secrets
            })
        ))?;
        Ok(false)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read_all =
        |source: &mut dyn Read| source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    match path.to_str() {
        Some("-") => read_all(&mut std::io::stdin()),
        _ => File::open(path).and_then(|mut file| read_all(&mut file)),
    }
    .with_context(|| format!("cannot read {path:?}"))?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{path:?} is over the limit of 4 MiB");
    Ok(bytes)
}

fn read_time(text: &str) -> Result<Timestamp> {
    Ok(text.parse().map_or_else(|_| text.parse(), Timestamp::from_second)?)
}
