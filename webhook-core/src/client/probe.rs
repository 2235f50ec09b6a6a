use std::{fmt, time::Duration};

use http::{StatusCode, header::CONTENT_TYPE};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{Error, target};
use crate::{Provider, Secret, signature::Signer};

/// No provider uses this type, and it cannot be taken for a payment.
const EVENT_TYPE: &str = "webhook_sdk.probe";

/// How an endpoint answered a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProbeReport {
    /// The status, or `None` if the deadline passed first.
    pub status: Option<StatusCode>,
    /// How long the answer took.
    pub elapsed: Duration,
    /// How long the provider waits.
    pub deadline: Duration,
    /// Whether the provider would count this as delivered.
    pub is_delivered: bool,
}

impl fmt::Display for ProbeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.is_delivered { "delivered" } else { "not delivered" };
        let answer = self.status.map_or("no answer".into(), |status| format!("HTTP {status}"));
        write!(
            f,
            "{verdict}: {answer} in {} ms, of the {:?} allowed",
            self.elapsed.as_millis(),
            self.deadline
        )
    }
}

/// Signs the event that `body` makes from an id, a type and a time, and posts it to `url`.
///
/// It uses a connection of its own, so that no API credential or default header can go along.
pub async fn probe<P: Provider>(
    url: &str,
    secret: &Secret<P>,
    body: impl FnOnce(&str, &str, Timestamp) -> serde_json::Value,
) -> Result<ProbeReport, Error> {
    let url = target::secure_url("endpoint's URL", url)?;
    let now = Timestamp::now();
    let id = format!("probe_{}", now.as_nanosecond());
    let body = body(&id, EVENT_TYPE, now).to_string();
    let signer =
        Signer::from_secrets([secret.clone()]).map_err(|cause| Error::config(cause.to_string()))?;
    let headers =
        signer.sign(&id, now, body.as_bytes()).map_err(|cause| Error::config(cause.to_string()))?;
    let request = target::http_client(None, &url)?.post(url).timeout(P::DEADLINE);

    let started = Instant::now();
    let status = match request
        .headers(headers)
        .header(CONTENT_TYPE, "application/json")
        .body(body)
        .send()
        .await
    {
        Ok(response) => Some(response.status()),
        Err(error) if error.is_timeout() && !error.is_connect() => None,
        Err(error) => return Err(Error::network(error, "the URL").context("probe")),
    };
    let is_delivered = status.is_some_and(P::is_delivered);
    Ok(ProbeReport { status, elapsed: started.elapsed(), deadline: P::DEADLINE, is_delivered })
}
