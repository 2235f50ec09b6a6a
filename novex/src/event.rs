//! Novex's events.

use std::time::Duration;

use serde::Deserialize;
use webhook_core::provider::{
    Fact, Provider, id,
    json::{self, Lenient, RawJson, field},
    open_enum,
};

use crate::{Novex, Timestamp, fields::Fields};
pub use crate::{
    metadata::Metadata,
    object::{
        Centavos, Charge, ChargeId, ChargeStatus, Currency, Customer, PaymentMethod, Withdrawal,
        WithdrawalId, WithdrawalStatus,
    },
};

webhook_core::provider_api!(crate::Novex, mod event);

id! {
    /// The id of an event, such as `evt_ac41f9b26d80375e1c4a`. Every delivery of it has the same.
    EventId;
}

/// Lists each event once, with its type's name and its stage.
macro_rules! events {
    (
        charge { $($(#[$charge_doc:meta])* $charge:ident = $charge_type:literal => $charge_stage:expr,)+ }
        withdrawal { $($(#[$out_doc:meta])* $out:ident = $out_type:literal => $out_stage:expr,)+ }
    ) => {
        open_enum! {
            /// An event's type.
            EventType { $($charge = $charge_type,)+ $($out = $out_type,)+ }
        }

        /// An event from Novex.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Event {
            $(#[doc = concat!("`", $charge_type, "`:")] $(#[$charge_doc])* $charge(ChargeEvent),)+
            $(#[doc = concat!("`", $out_type, "`:")] $(#[$out_doc])* $out(WithdrawalEvent),)+
            /// A type that this version does not know.
            Unknown(UnknownEvent),
        }

        impl Event {
            fn view(&self) -> (&str, View<'_>) {
                match self {
                    $(Self::$charge(event) => ($charge_type, View::Charge(event, $charge_stage)),)+
                    $(Self::$out(event) => ($out_type, View::Withdrawal(event, $out_stage)),)+
                    Self::Unknown(event) => (&event.event_type, View::Unknown(event)),
                }
            }
        }

        const STAGES: &[Stage] = &[$($charge_stage,)+ $($out_stage,)+];

        impl EventType {
            fn variant(&self) -> Variant {
                match self {
                    $(Self::$charge => Variant::Charge(Event::$charge),)+
                    $(Self::$out => Variant::Withdrawal(Event::$out),)+
                    Self::Other(_) => Variant::Unknown,
                }
            }
        }
    };
}

events! {
    charge {
        /// the payment is under way.
        ChargeProcessing = "charge.processing" => Stage::status("processing", 1),
        /// the card was authorised, and no money is captured yet.
        ChargeAuthorized = "charge.authorized" => Stage::status("authorized", 2),
        /// the issuer declined the card.
        ChargeRefused = "charge.refused" => Stage::status("refused", 3).saying(Fact::Ended),
        /// the charge could not be completed.
        ChargeFailed = "charge.failed" => Stage::status("failed", 3).saying(Fact::Ended),
        /// the money has arrived. Nothing says that it comes only once, so fulfil once per charge.
        ChargePaid = "charge.paid" => Stage::movement("paid", 4).saying(Fact::Paid).in_second_phase(),
        /// the cardholder disputes the charge. Novex has no event for a dispute that was won.
        ChargeDisputed = "charge.disputed" => Stage::status("disputed", 5).saying(Fact::Disputed).in_second_phase(),
        /// the money went back to the payer.
        ChargeRefunded = "charge.refunded" => Stage::movement("refunded", 6).saying(Fact::Reversed).in_second_phase(),
        /// a dispute was lost, and the money left your balance.
        ChargeChargeback = "charge.chargeback" => Stage::movement("chargeback", 6).saying(Fact::Reversed).in_second_phase(),
    }
    withdrawal {
        /// the money reached the destination account.
        WithdrawalPaid = "withdrawal.paid" => Stage::movement("paid", 1),
        /// the transfer failed, and the money is back in your balance.
        WithdrawalFailed = "withdrawal.failed" => Stage::movement("failed", 1),
        /// the withdrawal was refused.
        WithdrawalRejected = "withdrawal.rejected" => Stage::movement("rejected", 1),
    }
}

enum Variant {
    Charge(fn(ChargeEvent) -> Event),
    Withdrawal(fn(WithdrawalEvent) -> Event),
    Unknown,
}

enum View<'a> {
    Charge(&'a ChargeEvent, Stage),
    Withdrawal(&'a WithdrawalEvent, Stage),
    Unknown(&'a UnknownEvent),
}

/// An event about a charge.
#[derive(Clone, Debug, PartialEq)]
pub struct ChargeEvent {
    /// The event's id.
    pub id: EventId,
    /// When the event happened, if it says so in RFC 3339 with an offset.
    pub created_at: Option<Timestamp>,
    /// The charge as it then was.
    pub charge: Charge,
    json: RawJson,
}

/// An event about a withdrawal.
#[derive(Clone, Debug, PartialEq)]
pub struct WithdrawalEvent {
    /// The event's id.
    pub id: EventId,
    /// When the event happened, if it says so in RFC 3339 with an offset.
    pub created_at: Option<Timestamp>,
    /// The withdrawal as it then was.
    pub withdrawal: Withdrawal,
    json: RawJson,
}

/// An event of a type that this version does not know. Its data are in [`Event::json`].
#[derive(Clone, Debug, PartialEq)]
pub struct UnknownEvent {
    /// The event's id.
    pub id: EventId,
    /// The event's type.
    pub event_type: String,
    /// When the event happened, if it says so as the known ones do.
    pub created_at: Option<Timestamp>,
    resource: Option<crate::event::ChargeId>,
    json: RawJson,
}

impl Event {
    /// The event's id, by which to drop duplicates.
    pub fn id(&self) -> &EventId {
        self.id_and_json().0
    }

    /// The JSON that was authenticated.
    pub fn json(&self) -> &RawJson {
        self.id_and_json().1
    }

    /// The charge, if this is any of the charge events.
    pub fn charge(&self) -> Option<&Charge> {
        let View::Charge(event, _) = self.view().1 else { return None };
        Some(&event.charge)
    }

    /// The withdrawal, if this is any of the withdrawal events.
    pub fn withdrawal(&self) -> Option<&Withdrawal> {
        let View::Withdrawal(event, _) = self.view().1 else { return None };
        Some(&event.withdrawal)
    }

    fn id_and_json(&self) -> (&EventId, &RawJson) {
        match self.view().1 {
            View::Charge(ChargeEvent { id, json, .. }, _)
            | View::Withdrawal(WithdrawalEvent { id, json, .. }, _)
            | View::Unknown(UnknownEvent { id, json, .. }) => (id, json),
        }
    }
}

#[derive(Deserialize)]
struct Wire {
    id: EventId,
    #[serde(rename = "type")]
    event_type: EventType,
    #[serde(default, deserialize_with = "field::inferred")]
    created_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "field::object")]
    data: Lenient<Fields>,
}

#[derive(Deserialize)]
struct Identified {
    id: EventId,
}

impl Provider for Novex {
    type Event = Event;
    type Amount = crate::Centavos;

    const NAME: &'static str = "novex";
    const DEADLINE: Duration = Duration::from_secs(8);
    const STAGES: &'static [Stage] = STAGES;
    const LAYOUT: Layout =
        Layout::of(Self::NAME).event_type("type").id("data.id").reference("data.reference");

    fn parse(json: &str) -> Result<Event, ParseError> {
        let Wire { id, event_type, created_at, data } = json::parse_event(json)?;
        let json = RawJson::already_parsed(json);
        Ok(match event_type.variant() {
            Variant::Charge(variant) => {
                let metadata = Metadata::within(&json, &["data", "metadata"]);
                let charge = data.required("data", "a charge")?.into_charge(metadata);
                let charge = charge.map_err(|error| error.inside("data"))?;
                variant(ChargeEvent { id, created_at, charge, json })
            }
            Variant::Withdrawal(variant) => {
                let withdrawal = data.optional().unwrap_or_default().into_withdrawal();
                variant(WithdrawalEvent { id, created_at, withdrawal, json })
            }
            Variant::Unknown => Event::Unknown(UnknownEvent {
                id,
                event_type: event_type.to_string(),
                created_at,
                resource: data.optional().and_then(|data| data.id.optional()),
                json,
            }),
        })
    }

    /// From the body: the `Novex-Event-Id` header is not signed.
    fn event_key(_delivery_id: Option<&str>, body: &[u8]) -> Option<String> {
        let event: Identified = json::parse_object(str::from_utf8(body).ok()?).ok()?;
        Some(event.id.as_str().into())
    }

    fn summarize(event: &Event) -> Summary<'_> {
        let (event_type, view) = event.view();
        // Without a time, an event goes where it can hide no outcome and be hidden by none.
        let undated = match event {
            Event::ChargeProcessing(_) | Event::ChargeAuthorized(_) | Event::ChargePaid(_) => {
                Timestamp::MIN
            }
            _ => Timestamp::MAX,
        };
        let (resource, reference, stage) = match view {
            View::Charge(ChargeEvent { charge, created_at, .. }, stage) => (
                Some(charge.id.as_str()),
                charge.reference.as_deref(),
                Some(stage.at(created_at.unwrap_or(undated))),
            ),
            View::Withdrawal(WithdrawalEvent { withdrawal: out, created_at, .. }, stage) => (
                out.id.as_ref().map(|id| id.as_str()),
                out.reference.as_deref(),
                Some(stage.at(created_at.unwrap_or(undated))),
            ),
            View::Unknown(event) => (event.resource.as_ref().map(|id| id.as_str()), None, None),
        };
        let resource = resource.filter(|id| !id.is_empty());
        let amount = event
            .charge()
            .map(|charge| charge.amount)
            .or_else(|| event.withdrawal()?.amount)
            .map(Into::into);
        Summary { event_type, resource, reference, amount, stage, is_test: false }
    }
}
