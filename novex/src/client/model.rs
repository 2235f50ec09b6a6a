//! What Novex's management API returns.

use serde::Deserialize;
use webhook_core::provider::{id, json::field, open_enum, same_url};

use crate::{
    EventType, Novex, Timestamp,
    client::{DeliveryInfo, EndpointInfo},
    event::EventId,
};

pub(super) const FAILURES_THAT_DISABLE: u32 = 20;

id! {
    /// The id of a webhook endpoint, such as `whe_12`.
    EndpointId;
}

open_enum! {
    /// The events that an endpoint receives.
    #[derive(Default)]
    Events {
        #[default]
        All = "all",
        /// Charges only.
        Transaction = "transaction",
        /// Withdrawals only.
        Withdrawal = "withdrawal",
    }
}

/// A registered endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Endpoint {
    /// The endpoint's id.
    pub id: EndpointId,
    /// Where deliveries go.
    pub url: String,
    /// The events that it receives.
    #[serde(default, deserialize_with = "field::or_default")]
    pub events: Events,
    /// False once Novex has disabled it, after 20 failures in a row.
    pub active: Option<bool>,
    /// How many attempts have failed since the last success. Only the list gives it.
    pub consecutive_failures: Option<u32>,
    /// The HTTP status that the last attempt got. Only the list gives it.
    pub last_status_code: Option<u16>,
    /// When it was registered.
    #[serde(default, deserialize_with = "field::optional_instant")]
    pub created_at: Option<Timestamp>,
}

/// One attempt to deliver one event to one URL.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// The event's id.
    pub event_id: EventId,
    /// The event's type.
    pub event: Option<EventType>,
    /// What the event is about, such as `charge`.
    pub object_type: Option<String>,
    /// The id of that charge or withdrawal.
    pub object_id: Option<String>,
    /// Where the attempt went.
    pub url: String,
    /// Which attempt it was, from 1.
    pub attempt: Option<u32>,
    /// The HTTP status that it got, if any.
    pub response_code: Option<u16>,
    /// Whether it succeeded.
    pub delivered: bool,
    /// When the next attempt was set for.
    #[serde(default, deserialize_with = "field::optional_instant")]
    pub next_retry_at: Option<Timestamp>,
    /// When it was made.
    #[serde(default, deserialize_with = "field::optional_instant")]
    pub created_at: Option<Timestamp>,
}

impl LogEntry {
    /// The log names only a URL, which an earlier endpoint with another secret may have had.
    pub(super) fn is_for(&self, endpoint: &Endpoint) -> bool {
        let is_older = self
            .created_at
            .zip(endpoint.created_at)
            .is_some_and(|(made, registered)| made < registered);
        !is_older && same_url(&self.url, &endpoint.url)
    }
}

impl EndpointInfo<Novex> for Endpoint {
    fn id(&self) -> &EndpointId {
        &self.id
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn events(&self) -> Option<&Events> {
        Some(&self.events)
    }

    fn is_active(&self) -> bool {
        // That the list has `active` is inferred, while the count is documented.
        self.active.unwrap_or(self.consecutive_failures < Some(FAILURES_THAT_DISABLE))
    }

    fn created_at(&self) -> Option<Timestamp> {
        self.created_at
    }
}

impl DeliveryInfo for LogEntry {
    fn event_type(&self) -> Option<&str> {
        self.event.as_ref().map(EventType::as_str)
    }

    fn response_status(&self) -> Option<u16> {
        self.response_code
    }

    fn is_delivered(&self) -> bool {
        self.delivered
    }

    fn created_at(&self) -> Option<Timestamp> {
        self.created_at
    }
}
