//! Novex's part in catching up and in the care of endpoints.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use webhook_core::provider::{
    Account, Feed, Provider, Reader, Recovery, Round, SourceError, json::field,
};

use super::{
    Client, Endpoint, EndpointId, Events, LogEntry, Undelivered, log::last_disabling,
    unexpected_charge,
};
use crate::{
    Endpoints, Error, ErrorKind, Novex, RawJson, Replace, Timestamp, async_trait,
    client::{EndpointInfo, Page},
    event::ChargeStatus,
};

/// By Novex's table, an event is given up on after this long.
const RETRIES_LAST: Duration = Duration::from_secs(8 * 60 * 60);
/// How often paid charges are looked at again while no working endpoint takes their events.
const WHILE_DISABLED: Duration = Duration::from_secs(60 * 60);

/// The note that names the newest entry which has been read.
const READ_UP_TO: &str = "log read up to";

const PARTIAL_LOG: &str = "the log has more than Novex lets us read, and its page does not reach back \
    to an earlier reading, so a charge that is not watched may be missed";
const GAP: &str = "the log may lack events, as it does after an outage or a disabled endpoint: \
    a charge of that time which is not watched cannot be found";

webhook_core::register_account!(Client, "NOVEX_API_KEY");

#[async_trait]
impl Account for Client {
    type Provider = Novex;

    const MAX_ENDPOINTS: Option<usize> = Some(10);

    fn takes_payments(events: &Events) -> bool {
        *events != Events::Withdrawal
    }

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

    fn reversible_events(&self) -> &'static [&'static str] {
        &["charge.paid", "charge.disputed"]
    }

    async fn survey(&self, round: &mut Round) -> Result<(), SourceError> {
        let mut log = self.delivery_log_page(&[]).await?;
        let read_up_to = round.note(READ_UP_TO).await?.map(|note| note.text);
        let has_unread = log.has_more && !reaches_back(&log.items, read_up_to.as_deref());
        let newest = log.items.first().map(mark_of);
        log.items.retain(|record| round.is_ours(&record.url));
        note_undelivered(round, &log).await?;

        let mut endpoints = self.endpoints().to_vec().await?;
        endpoints.retain(|endpoint| round.is_ours(&endpoint.url));
        let signs = SignsOfGap::find(&endpoints, &log);
        // A delivery may have failed for good, and left the one page that we can read, unseen.
        let was_away =
            has_unread && round.since_last_survey().is_some_and(|time| time >= RETRIES_LAST);
        let is_new_gap = was_away || signs.are_new(round).await?;
        if is_new_gap {
            round.found_gap().await?;
            signs.note(round).await?;
        }

        if is_new_gap && !round.has_watches().await? {
            round.needs_person(GAP).await?;
        } else if round.is_after_gap() || signs.is_open || signs.last_disabling.is_some() {
            round.could_not_check(None, GAP);
        } else if has_unread {
            round.could_not_check(None, PARTIAL_LOG);
        }
        if let Some(newest) = newest.filter(|newest| Some(newest) != read_up_to.as_ref()) {
            round.set_note(READ_UP_TO, &newest).await?;
        }
        Ok(())
    }

    async fn look_up(&self, id: &str, _: Option<&str>) -> Option<Result<Vec<String>, Error>> {
        Some(self.charge_json(&id.into()).await.and_then(|charge| events_of(id, &charge)))
    }
}

/// Whether `page` holds every entry that was made after the one at `mark`. The log's order is not
/// published, so the page itself must show that the newest come first.
fn reaches_back(page: &[LogEntry], mark: Option<&str>) -> bool {
    page.is_sorted_by(|newer, older| {
        older.created_at.is_some() && newer.created_at >= older.created_at
    }) && page.iter().any(|entry| Some(&*mark_of(entry)) == mark)
}

/// An entry has no id, and its URL may hold another application's token.
fn mark_of(entry: &LogEntry) -> String {
    json!([entry.event_id, entry.attempt, entry.created_at]).to_string()
}

/// The log omits what is raised while an endpoint is disabled. These show that one is, or was.
struct SignsOfGap {
    /// The ids of the endpoints that are disabled now.
    disabled: String,
    /// The event whose delivery last disabled one, if the log still shows that.
    last_disabling: Option<String>,
    /// Whether charge events are being lost right now.
    is_open: bool,
}

impl SignsOfGap {
    const DISABLED: &str = "disabled endpoints";
    const LAST_DISABLING: &str = "last disabling";

    fn find(endpoints: &[Endpoint], log: &Page<LogEntry>) -> Self {
        let (active, disabled): (Vec<_>, Vec<_>) = endpoints.iter().partition(|it| it.is_active());
        let mut ids: Vec<_> = disabled.iter().map(|endpoint| endpoint.id.as_str()).collect();
        ids.sort_unstable();
        let takes_charges = active.iter().any(|endpoint| endpoint.events != Events::Withdrawal);
        Self {
            disabled: ids.join(" "),
            last_disabling: last_disabling(&log.items).map(|record| record.event_id.to_string()),
            is_open: !disabled.is_empty() && !takes_charges,
        }
    }

    /// Whether events may have been lost since the signs were last noted.
    async fn are_new(&self, round: &Round) -> Result<bool, SourceError> {
        let (disabled, disabling) =
            (round.note(Self::DISABLED).await?, round.note(Self::LAST_DISABLING).await?);
        let has_opened_or_closed = self.disabled != disabled.as_ref().map_or("", |note| &note.text);
        let has_stayed_open =
            self.is_open && disabled.is_some_and(|note| note.age >= WHILE_DISABLED);
        let has_come_and_gone =
            self.last_disabling.is_some() && self.last_disabling != disabling.map(|note| note.text);
        Ok(has_opened_or_closed || has_stayed_open || has_come_and_gone)
    }

    async fn note(&self, round: &Round) -> Result<(), SourceError> {
        round.set_note(Self::DISABLED, &self.disabled).await?;
        if let Some(event) = &self.last_disabling {
            round.set_note(Self::LAST_DISABLING, event).await?;
        }
        Ok(())
    }
}

async fn note_undelivered(round: &mut Round, log: &Page<LogEntry>) -> Result<(), SourceError> {
    for event in Undelivered::find(log, |_| true).events {
        let event_type = event.event_type.as_ref().map_or("an event", |it| it.as_str());
        let charge = event.object_id.as_deref().filter(|_| event_type.starts_with("charge."));
        // One that Novex will send again needs no person yet.
        if charge.is_some() || event.next_retry_at.is_none() {
            let what = format!("{event_type} of {}", event.object_id.as_deref().unwrap_or("no id"));
            round.missed(event.event_id.as_str(), charge, &what).await?;
        }
    }
    Ok(())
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
