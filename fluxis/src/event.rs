//! Fluxis's events.

use std::time::Duration;

use serde::Deserialize;
use webhook_core::provider::{
    Fact, Provider,
    http::StatusCode,
    id,
    json::{self, Lenient, RawJson, field},
    open_enum,
};

use crate::Fluxis;

webhook_core::provider_api!(crate::Fluxis, mod event);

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

    fn stage(&self) -> Option<Stage> {
        STAGES.iter().copied().find(|stage| stage.name() == self.as_str())
    }
}

/// The statuses seen only by polling have their place too, so that none can undo a payment.
const STAGES: &[Stage] = &[
    Stage::status("pending", 1),
    Stage::status("created", 1),
    Stage::status("processing", 2),
    Stage::status("confirmed", 3),
    Stage::status("expired", 4).saying(Fact::Ended),
    Stage::status("failed", 4).saying(Fact::Ended),
    Stage::status("underpaid", 5).saying(Fact::Underpaid),
    Stage::movement("completed", 6).saying(Fact::Paid),
    Stage::movement("overpaid", 6).saying(Fact::Paid),
];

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
/// A test delivery is signed like a real one and may look like this, so watch your requests, or
/// check the `payment_request_id`. An optional field that has an odd value is `None`.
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

/// Asks nothing of an event, since only a payment update's shape is known.
#[derive(Deserialize)]
struct Wire {
    #[serde(default, deserialize_with = "field::object")]
    data: Lenient<Fields>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    notification_type: Lenient<String>,
    payment_request_id: Lenient<PaymentRequestId>,
    status: Lenient<PaymentStatus>,
    payment_request_type: Lenient<PaymentRequestType>,
    #[serde(deserialize_with = "field::optional_text")]
    external_reference_id: Option<String>,
    point_of_sale_id: Lenient<PointOfSaleId>,
    account_id: Lenient<AccountId>,
}

#[derive(Deserialize)]
struct KeyWire {
    data: KeyFields,
}

#[derive(Deserialize)]
struct KeyFields {
    notification_type: String,
    payment_request_id: PaymentRequestId,
    status: PaymentStatus,
}

impl Provider for Fluxis {
    type Event = Event;
    type Amount = crate::Decimal;

    const NAME: &'static str = "fluxis";
    const DEADLINE: Duration = Duration::from_secs(2);
    const STAGES: &'static [Stage] = STAGES;
    const LAYOUT: Layout = Layout::of(Self::NAME)
        .event_type("data.status")
        .id("data.payment_request_id")
        .reference("data.external_reference_id")
        .locator("data.point_of_sale_id");

    fn is_delivered(status: StatusCode) -> bool {
        status == StatusCode::OK
    }

    fn parse(json: &str) -> Result<Event, ParseError> {
        let data = json::parse_event::<Wire>(json)?.data.optional().unwrap_or_default();
        let (notification_type, json) =
            (data.notification_type.optional(), RawJson::already_parsed(json));
        if notification_type.as_deref() != Some(PAYMENT_UPDATE) {
            return Ok(Event::Unknown(UnknownEvent { notification_type, json }));
        }
        Ok(Event::PaymentUpdate(PaymentUpdate {
            payment_request_id: data
                .payment_request_id
                .required("data.payment_request_id", "a string")?,
            status: data.status.required("data.status", "a string")?,
            payment_request_type: data.payment_request_type.optional(),
            external_reference_id: data.external_reference_id,
            point_of_sale_id: data.point_of_sale_id.optional(),
            account_id: data.account_id.optional(),
            json,
        }))
    }

    fn event_key(_delivery_id: Option<&str>, body: &[u8]) -> Option<String> {
        let KeyWire { data } = json::parse_object(str::from_utf8(body).ok()?).ok()?;
        let id = data.payment_request_id.as_str();
        (data.notification_type == PAYMENT_UPDATE && !id.is_empty())
            .then(|| [id, data.status.as_str()].join(":"))
    }

    /// A payment update's type is its status, since that is what tells one update from another.
    fn summarize(event: &Event) -> Summary<'_> {
        match event {
            Event::PaymentUpdate(update) => Summary {
                event_type: update.status.as_str(),
                resource: Some(update.payment_request_id.as_str()).filter(|id| !id.is_empty()),
                reference: update.external_reference_id.as_deref(),
                amount: None,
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
