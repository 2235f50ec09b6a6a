//! Novex's part in catching up and in the care of endpoints.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use webhook_core::{
    Provider,
    inbox::{Feed, Reader},
    json::field,
    source::{Account, Recovery, Round, SourceError},
};

use super::{Client, EndpointId, Undelivered, log::last_disabling, unexpected_charge};
use crate::{
    ChargeStatus, EndpointInfo, Endpoints, Error, ErrorKind, Novex, RawJson, Replace, Timestamp,
    async_trait,
};

/// By Novex's table, an event is given up on after this long.
const RETRIES_LAST: Duration = Duration::from_secs(8 * 60 * 60);
/// How often paid charges are looked at again while an endpoint stays disabled.
const WHILE_DISABLED: Duration = Duration::from_secs(60 * 60);

const PARTIAL_LOG: &str =
    "the log has more than Novex lets us read, so a charge that is not watched may be missed";
const GAP: &str = "events were raised that the log may not show, as while an endpoint was disabled: \
    a charge of that time which is not watched cannot be found";

webhook_core::register_account!(Client, "NOVEX_API_KEY");

#[async_trait]
impl Account for Client {
    type Provider = Novex;

    const MAX_ENDPOINTS: Option<usize> = Some(10);

    async fn retire_early(&self, old: &EndpointId, new: &EndpointId) -> Result<bool, Error> {
        match self.retire_endpoint(old, new).await {
            Err(error) if error.kind() == ErrorKind::NotReady => Ok(false),
            retired => retired.map(|()| true),
        }
    }
}

#[async_trait]
impl Recovery for Client {
    fn reader(&self) -> Reader {
        Novex::READER
    }

    fn has_reversals(&self) -> bool {
        true
    }

    async fn survey(&self, round: &mut Round) -> Result<(), SourceError> {
        let mut log = self.delivery_log_page(&[]).await?;
        log.items.retain(|record| round.is_ours(&record.url));
        for event in Undelivered::find(&log, |_| true).events {
            let event_type = event.event_type.as_ref().map_or("an event", |it| it.as_str());
            let charge = event.object_id.as_deref().filter(|_| event_type.starts_with("charge."));
            // One that Novex will send again needs no person yet.
            if charge.is_some() || event.next_retry_at.is_none() {
                let what =
                    format!("{event_type} of {}", event.object_id.as_deref().unwrap_or("no id"));
                round.missed(event.event_id.as_str(), charge, &what).await?;
            }
        }

        // The log omits what is raised while no endpoint takes it, so any sign of such a time counts.
        let mut endpoints = self.endpoints().to_vec().await?;
        endpoints.retain(|endpoint| round.is_ours(&endpoint.url));
        let disabled: Vec<_> =
            endpoints.iter().filter(|it| !it.is_active()).map(|it| it.id.as_str()).collect();
        let disabling = last_disabling(&log.items).map(|record| record.event_id.as_str());
        let signs = format!("{} {}", disabled.join(","), disabling.unwrap_or_default());
        let has_gap = match round.note("signs of a gap").await? {
            Some(before) => {
                (before.text != signs
                    && (disabling.is_some()
                        || !before.text.starts_with(' ')
                        || !disabled.is_empty()))
                    || (!disabled.is_empty() && before.age >= WHILE_DISABLED)
            }
            None => !signs.trim().is_empty(),
        };
        let was_away =
            log.has_more && round.since_last_survey().is_some_and(|time| time >= RETRIES_LAST);
        if has_gap || was_away {
            round.found_gap().await?;
            round.set_note("signs of a gap", &signs).await?;
            if !round.has_watches().await? {
                round.needs_person(GAP).await?;
                return Ok(());
            }
        }
        if round.is_after_gap() || !signs.trim().is_empty() {
            round.could_not_check(None, GAP);
        } else if log.has_more {
            round.could_not_check(None, PARTIAL_LOG);
        }
        Ok(())
    }

    async fn look_up(&self, id: &str, _: Option<&str>) -> Option<Result<Vec<String>, Error>> {
        Some(self.charge_json(&id.into()).await.and_then(|charge| events_of(id, &charge)))
    }
}

/// The events that would have told where `charge` stands. Only the payment has a known time.
fn events_of(id: &str, charge: &RawJson) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct Standing {
        status: ChargeStatus,
        #[serde(default, deserialize_with = "field::inferred")]
        paid_at: Option<Timestamp>,
    }
    let Standing { status, paid_at } = charge.parse().map_err(unexpected_charge)?;
    let statuses = match status {
        // The money came, and is ours until the dispute is lost.
        ChargeStatus::Disputed => vec![ChargeStatus::Paid, status],
        _ => vec![status],
    };
    let event = |status: ChargeStatus| {
        let (event_id, event_type) =
            (json!(format!("lookup:{id}:{status}")), json!(format!("charge.{status}")));
        let created_at = json!(paid_at.filter(|_| status == ChargeStatus::Paid));
        let data = charge.as_str();
        let body = format!(
            r#"{{"id":{event_id},"object":"event","type":{event_type},"created_at":{created_at},"data":{data}}}"#
        );
        Novex::parse(&body).map(|_| body).map_err(unexpected_charge)
    };
    statuses.into_iter().map(event).collect()
}
