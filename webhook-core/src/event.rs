use std::{fmt::Debug, time::Duration};

use rust_decimal::Decimal;

use crate::{
    Stage,
    json::{Layout, ParseError},
    signature::Scheme,
};

/// A payment provider. This one trait drives the verifier, the extractor and the inbox.
pub trait Provider: Scheme {
    /// The provider's events.
    type Event: Debug + Send + Sync + 'static;

    /// How it gives an amount.
    type Amount: Into<Decimal>;

    /// The name in lower case. The inbox stores it, so it never changes.
    const NAME: &'static str;

    /// How long the provider waits for an answer to a delivery.
    const DEADLINE: Duration;

    /// Every stage that [`summarize`](Self::summarize) gives, by which a stored one is known again.
    const STAGES: &'static [Stage];

    /// Where its events keep a payment's particulars, by which one that does not parse is found.
    const LAYOUT: Layout;

    /// Whether the provider takes an answer with this status as delivered.
    fn is_delivered(status: http::StatusCode) -> bool {
        status.is_success()
    }

    /// Reads an event from JSON that is already trusted.
    fn parse(json: &str) -> Result<Self::Event, ParseError>;

    /// What tells this event from others, from the signed delivery id or the signed body.
    ///
    /// It reads no more than it needs, so that an event which does not parse today has the key
    /// that it will have after an upgrade.
    fn event_key(delivery_id: Option<&str>, body: &[u8]) -> Option<String>;

    /// What code that knows no provider needs to know about an event.
    fn summarize(event: &Self::Event) -> Summary<'_>;
}

/// The facts that any provider's event has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary<'a> {
    /// The provider's name for the event's type.
    pub event_type: &'a str,
    /// The id of the payment or withdrawal that the event is about.
    pub resource: Option<&'a str>,
    /// The merchant's own reference, such as an order number.
    pub reference: Option<&'a str>,
    /// The exact amount, if the event gives one.
    pub amount: Option<Decimal>,
    /// How far along the resource is. `None` for an unknown type, which is never late.
    pub stage: Option<Stage>,
    /// Whether the provider marked the event as coming from its test environment.
    pub is_test: bool,
}

pub(crate) fn parse_bytes<P: Provider>(body: &[u8]) -> Result<P::Event, ParseError> {
    P::parse(str::from_utf8(body).map_err(|_| ParseError::NotUtf8)?)
}
