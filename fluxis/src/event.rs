//! Fluxis's events.

use std::time::Duration;

use serde::Deserialize;
use webhook_core::{
    Provider, Stage, Summary,
    http::StatusCode,
    id,
    json::{self, ParseError, RawJson, field},
    open_enum,
};

use crate::Fluxis;

pub(crate) const PAYMENT_UPDATE: &str = "payment_request_status_update";

id! {
    /// The id of a payment request.
    PaymentRequestId;
    /// The id of a point of sale.
    PointOfSaleId;
    /// The id of one of your organisation's accounts.
    AccountId;
}

open_enum! {
    /// A payment request's status. Webhooks bring only `processing`, `completed`, `underpaid` and
    /// `overpaid`; the others are seen by polling.
    PaymentStatus {
        Pending = "pending",
        Created = "created",
        /// A payment was detected, and is not confirmed yet.
        Processing = "processing",
        Confirmed = "confirmed",
        /// Paid in full.
        Completed = "completed",
        /// More than the amount was paid.
        Overpaid = "overpaid",
        /// Less than the amount was paid.
        Underpaid = "underpaid",
        Expired = "expired",
        Failed = "failed",
    }
}

open_enum! {
    /// The kind of a payment request.
    PaymentRequestType {
        Fixed = "fixed",
        Dynamic = "dynamic",
        PreLoaded = "pre_loaded",
        Open = "open",
    }
}

impl PaymentStatus {
    /// Whether the request has ended, so that there is no need to poll it again.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Overpaid | Self::Underpaid | Self::Expired | Self::Failed
        )
    }

    /// Whether at least the full amount was paid.
    pub fn is_paid(&self) -> bool {
        matches!(self, Self::Completed | Self::Overpaid)
    }

    /// The statuses seen only by polling have their place too, so that none can undo a payment.
    fn stage(&self) -> Option<Stage> {
        Some(match self {
            Self::Pending => Stage::status("pending", 1),
            Self::Created => Stage::status("created", 1),
            Self::Processing => Stage::status("processing", 2),
            Self::Confirmed => Stage::status("confirmed", 3),
            Self::Expired => Stage::status("expired", 4),
            Self::Failed => Stage::status("failed", 4),
            Self::Underpaid => Stage::status("underpaid", 5),
            Self::Completed => Stage::movement("completed", 6),
            Self::Overpaid => Stage::movement("overpaid", 6),
            Self::Other(_) => return None,
        })
    }
}

/// An event from Fluxis.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A payment request has a new status.
    PaymentUpdate(PaymentUpdate),
    /// Anything else, such as a refund or an incoming transfer, whose payloads are not published.
    Unknown(UnknownEvent),
}

/// A payment request's new status. It carries no amount, no time and no id of its own.
///
/// A test delivery is signed like a real one and may look like this: act only on a
/// `payment_request_id` that you created.
#[derive(Clone, Debug, PartialEq)]
pub struct PaymentUpdate {
    /// The payment request.
    pub payment_request_id: PaymentRequestId,
    /// Its new status.
    pub status: PaymentStatus,
    /// Its kind.
    pub payment_request_type: Option<PaymentRequestType>,
    /// Your own reference, such as an order number.
    pub external_reference_id: Option<String>,
    /// The point of sale that it belongs to.
    pub point_of_sale_id: Option<PointOfSaleId>,
    /// The account that it belongs to.
    pub account_id: Option<AccountId>,
    json: RawJson,
}

/// An event that this version does not know. Its data are in [`Event::json`].
#[derive(Clone, Debug, PartialEq)]
pub struct UnknownEvent {
    /// `data.notification_type`, if there is one.
    pub notification_type: Option<String>,
    json: RawJson,
}

impl Event {
    /// The JSON that was authenticated: the canonical form, not the bytes that were sent.
    pub fn json(&self) -> &RawJson {
        let (Self::PaymentUpdate(PaymentUpdate { json, .. })
        | Self::Unknown(UnknownEvent { json, .. })) = self;
        json
    }
}

#[derive(Deserialize)]
struct Wire<T> {
    data: T,
}

#[derive(Deserialize)]
struct UpdateFields {
    notification_type: NotificationType,
    payment_request_id: PaymentRequestId,
    status: PaymentStatus,
    payment_request_type: Option<PaymentRequestType>,
    #[serde(default, deserialize_with = "field::reference")]
    external_reference_id: Option<String>,
    point_of_sale_id: Option<PointOfSaleId>,
    account_id: Option<AccountId>,
}

#[derive(Deserialize)]
struct KeyFields {
    notification_type: NotificationType,
    payment_request_id: PaymentRequestId,
    status: PaymentStatus,
}

#[derive(PartialEq, Deserialize)]
enum NotificationType {
    #[serde(rename = "payment_request_status_update")]
    PaymentUpdate,
    #[serde(other)]
    Other,
}

/// The little that is asked of an event of any type.
#[derive(Deserialize)]
struct Head {
    #[serde(default, deserialize_with = "field::inferred_object")]
    data: Option<HeadFields>,
}

#[derive(Deserialize)]
struct HeadFields {
    notification_type: String,
}

impl Provider for Fluxis {
    type Event = Event;

    const NAME: &'static str = "fluxis";
    const DEADLINE: Duration = Duration::from_secs(2);

    fn is_delivered(status: StatusCode) -> bool {
        status == StatusCode::OK
    }

    fn parse(json: &str) -> Result<Event, ParseError> {
        let error = match json::parse_object::<Wire<UpdateFields>>(json) {
            Ok(Wire { data }) if data.notification_type == NotificationType::PaymentUpdate => {
                return Ok(Event::PaymentUpdate(PaymentUpdate {
                    payment_request_id: data.payment_request_id,
                    status: data.status,
                    payment_request_type: data.payment_request_type,
                    external_reference_id: data.external_reference_id,
                    point_of_sale_id: data.point_of_sale_id,
                    account_id: data.account_id,
                    json: RawJson::already_parsed(json),
                }));
            }
            other => other.err(),
        };
        let notification_type =
            json::parse_object::<Head>(json)?.data.map(|data| data.notification_type);
        match error {
            Some(error) if notification_type.as_deref() == Some(PAYMENT_UPDATE) => Err(error),
            _ => Ok(Event::Unknown(UnknownEvent {
                notification_type,
                json: RawJson::already_parsed(json),
            })),
        }
    }

    fn event_key(_delivery_id: Option<&str>, body: &[u8]) -> Option<String> {
        let Wire::<KeyFields> { data } = json::parse_object(str::from_utf8(body).ok()?).ok()?;
        let id = data.payment_request_id.as_str();
        (data.notification_type == NotificationType::PaymentUpdate && !id.is_empty())
            .then(|| [id, data.status.as_str()].join(":"))
    }

    /// A payment update's type is its status, since that is what tells one update from another.
    fn summarize(event: &Event) -> Summary<'_> {
        match event {
            Event::PaymentUpdate(update) => Summary {
                event_type: update.status.as_str(),
                resource: Some(update.payment_request_id.as_str()).filter(|id| !id.is_empty()),
                reference: update.external_reference_id.as_deref(),
                stage: update.status.stage(),
                is_test: false,
            },
            Event::Unknown(event) => Summary {
                event_type: event.notification_type.as_deref().unwrap_or("unknown"),
                ..Summary::default()
            },
        }
    }
}
