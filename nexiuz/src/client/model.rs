//! What Nexiuz's management API returns.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use webhook_core::provider::{id, json::field, open_enum};

use crate::{
    Decimal, EventType, Nexiuz, Status, Timestamp,
    client::{DeliveryInfo, EndpointInfo},
    event::EventId,
};

id! {
    /// The id of a webhook endpoint.
    EndpointId;
    /// The id of one event's delivery to one endpoint.
    DeliveryId;
    /// The id of an account.
    AccountId;
    /// The id of a statement row.
    TransactionId;
}

open_enum! {
    /// Where a delivery stands. Only `FAILED` is documented; the others are inferred.
    DeliveryStatus {
        Pending = "PENDING",
        Delivered = "DELIVERED",
        /// All 8 attempts failed. Only a manual retry sends it again.
        Failed = "FAILED",
    }
}

open_enum! {
    /// Which way a statement row moves money.
    Direction {
        Credit = "CREDIT",
        Debit = "DEBIT",
    }
}

/// The events that an endpoint receives. The default is `pix.settled` and `pix.expired`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Events(pub BTreeSet<EventType>);

impl Default for Events {
    fn default() -> Self {
        [EventType::PixSettled, EventType::PixExpired].into()
    }
}

impl<const N: usize> From<[EventType; N]> for Events {
    fn from(types: [EventType; N]) -> Self {
        Self(types.into())
    }
}

/// A registered endpoint. Its fields are inferred; an optional one of another type is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Endpoint {
    /// The endpoint's id.
    pub id: EndpointId,
    /// Where deliveries go.
    pub url: String,
    /// The events that it receives.
    #[serde(default, deserialize_with = "field::inferred_list")]
    pub events: Option<Events>,
    /// Whether it receives them.
    #[serde(default, deserialize_with = "field::inferred")]
    pub active: Option<bool>,
    /// When it was registered.
    #[serde(default, deserialize_with = "field::inferred")]
    pub created_at: Option<Timestamp>,
}

/// One event's delivery to one endpoint. Its fields are inferred; an optional one of another type
/// is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// The delivery's id, by which it is retried.
    pub id: DeliveryId,
    /// The event's id.
    #[serde(default, deserialize_with = "field::inferred")]
    pub event_id: Option<EventId>,
    /// The event's type.
    #[serde(default, deserialize_with = "field::inferred")]
    pub event_type: Option<EventType>,
    /// Where the delivery stands.
    #[serde(default, deserialize_with = "field::inferred")]
    pub status: Option<DeliveryStatus>,
    /// How many attempts were made.
    #[serde(default, deserialize_with = "field::inferred")]
    pub attempts: Option<u32>,
    /// The HTTP status that the last attempt got.
    #[serde(default, deserialize_with = "field::inferred")]
    pub response_status: Option<u16>,
    /// When the delivery was created.
    #[serde(default, deserialize_with = "field::inferred")]
    pub created_at: Option<Timestamp>,
}

/// A row of the account's statement.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Transaction {
    /// The row's id.
    pub id: TransactionId,
    /// The row's code, whose meaning is not published.
    #[serde(default, deserialize_with = "field::optional_text")]
    pub code: Option<String>,
    /// The amount exactly as it was sent. Its unit is not published.
    #[serde(default, deserialize_with = "field::amount")]
    pub amount: Option<Decimal>,
    /// Which way the money moves.
    pub direction: Option<Direction>,
    /// The row's status. Its values are inferred to be those of a Pix.
    pub status: Option<Status>,
}

impl EndpointInfo<Nexiuz> for Endpoint {
    fn id(&self) -> &EndpointId {
        &self.id
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn events(&self) -> Option<&Events> {
        self.events.as_ref()
    }

    fn is_active(&self) -> bool {
        self.active != Some(false)
    }

    fn created_at(&self) -> Option<Timestamp> {
        self.created_at
    }
}

impl DeliveryInfo for LogEntry {
    fn event_type(&self) -> Option<&str> {
        self.event_type.as_ref().map(EventType::as_str)
    }

    fn response_status(&self) -> Option<u16> {
        self.response_status
    }

    fn is_delivered(&self) -> bool {
        self.status == Some(DeliveryStatus::Delivered)
            || matches!(self.response_status, Some(200..300))
    }

    fn created_at(&self) -> Option<Timestamp> {
        self.created_at
    }
}
