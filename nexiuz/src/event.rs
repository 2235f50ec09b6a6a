//! Nexiuz's events.

use std::time::Duration;

use serde::{Deserialize, de::DeserializeOwned};
use webhook_core::provider::{
    Fact, Provider, id,
    json::{self, RawJson, field},
    open_enum,
};

use crate::{Decimal, Nexiuz, Timestamp};

webhook_core::provider_api!(crate::Nexiuz, mod event);

id! {
    /// The id of an event, from its body.
    EventId;
    /// The id of the Pix or other resource that an event is about.
    ObjectId;
}

open_enum! {
    /// An event's type. Nexiuz has more than the two that it publishes.
    EventType {
        PixSettled = "pix.settled",
        PixExpired = "pix.expired",
    }
}

open_enum! {
    /// Where an event comes from. Nexiuz does not publish its name for production.
    Environment {
        Test = "TEST",
    }
}

open_enum! {
    /// The status of a Pix or of a statement row. `EXPIRED` is inferred.
    Status {
        Settled = "SETTLED",
        Expired = "EXPIRED",
    }
}

/// An event from Nexiuz.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// `pix.settled`: the money has arrived.
    PixSettled(Envelope),
    /// `pix.expired`: the Pix was not paid in time. It can arrive after `pix.settled`, and then
    /// means nothing.
    PixExpired(Envelope),
    /// A type that this version does not know.
    Unknown(Envelope),
}

/// What every Nexiuz event holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    /// The event's id. Deduplicate by [`Delivery::identity`](crate::Delivery::identity) instead,
    /// which is the `webhook-id` header.
    pub id: EventId,
    /// The event's type.
    pub event_type: EventType,
    /// The version of the payload's schema.
    pub schema_version: Option<u32>,
    /// When the event happened. The format is inferred to be RFC 3339; any other is `None`.
    pub timestamp: Option<Timestamp>,
    /// Where the event comes from.
    pub environment: Option<Environment>,
    /// The inferred fields of `data.object`. For the others, see [`object_as`](Self::object_as).
    pub object: Object,
    json: RawJson,
}

/// The fields of `data.object`, all inferred. One that is absent or has another type is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, expecting = "an object")]
#[non_exhaustive]
pub struct Object {
    /// The resource's id.
    #[serde(deserialize_with = "field::inferred")]
    pub id: Option<ObjectId>,
    /// The resource's status.
    #[serde(deserialize_with = "field::inferred")]
    pub status: Option<Status>,
    /// The amount exactly as it was sent. Its unit is not published.
    #[serde(deserialize_with = "field::inferred_amount")]
    pub amount: Option<Decimal>,
}

impl Event {
    /// The envelope, whatever the type.
    pub fn envelope(&self) -> &Envelope {
        let (Self::PixSettled(envelope) | Self::PixExpired(envelope) | Self::Unknown(envelope)) =
            self;
        envelope
    }

    /// The JSON that was authenticated.
    pub fn json(&self) -> &RawJson {
        &self.envelope().json
    }
}

impl Envelope {
    /// Reads `data.object` as a type of your own, or as [`RawJson`].
    pub fn object_as<T: DeserializeOwned>(&self) -> Result<T, ParseError> {
        #[derive(Deserialize)]
        struct Body<T> {
            data: Data<T>,
        }
        Ok(self.json.parse::<Body<T>>()?.data.object)
    }
}

#[derive(Deserialize)]
struct Wire<D> {
    id: EventId,
    #[serde(rename = "type")]
    event_type: EventType,
    #[serde(default, deserialize_with = "field::inferred")]
    schema_version: Option<u32>,
    #[serde(default, deserialize_with = "field::inferred")]
    timestamp: Option<Timestamp>,
    #[serde(default, deserialize_with = "field::inferred")]
    environment: Option<Environment>,
    data: Option<D>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Data<T> {
    object: T,
}

impl<D> Wire<D> {
    fn into_event(self, json: &str, object: impl FnOnce(D) -> Option<Object>) -> Event {
        let variant = match self.event_type {
            EventType::PixSettled => Event::PixSettled,
            EventType::PixExpired => Event::PixExpired,
            EventType::Other(_) => Event::Unknown,
        };
        variant(Envelope {
            id: self.id,
            event_type: self.event_type,
            schema_version: self.schema_version,
            timestamp: self.timestamp,
            environment: self.environment,
            object: self.data.and_then(object).unwrap_or_default(),
            json: RawJson::already_parsed(json),
        })
    }
}

const EXPIRED: Stage = Stage::status("expired", 1).saying(Fact::Ended);
const SETTLED: Stage = Stage::movement("settled", 2).saying(Fact::Paid);

impl Provider for Nexiuz {
    type Event = Event;
    type Amount = Decimal;

    const NAME: &'static str = "nexiuz";
    const DEADLINE: Duration = Duration::from_secs(10);
    const STAGES: &'static [Stage] = &[EXPIRED, SETTLED];
    const LAYOUT: Layout =
        Layout::of(Self::NAME).event_type("type").id("data.object.id").amount("data.object.amount");

    fn parse(json: &str) -> Result<Event, ParseError> {
        let error = match json::parse_event::<Wire<Data<Option<Object>>>>(json) {
            Ok(wire) => return Ok(wire.into_event(json, |data| data.object)),
            Err(error) => error,
        };
        // The data of an unknown type may have any shape.
        match json::parse_event::<Wire<serde::de::IgnoredAny>>(json)?.into_event(json, |_| None) {
            unknown @ Event::Unknown(_) => Ok(unknown),
            _ => Err(error),
        }
    }

    fn event_key(delivery_id: Option<&str>, _body: &[u8]) -> Option<String> {
        delivery_id.map(String::from)
    }

    fn summarize(event: &Event) -> Summary<'_> {
        let envelope = event.envelope();
        Summary {
            event_type: envelope.event_type.as_str(),
            resource: envelope.object.id.as_ref().map(ObjectId::as_str).filter(|id| !id.is_empty()),
            reference: None,
            amount: envelope.object.amount,
            stage: match event {
                Event::PixExpired(_) => Some(EXPIRED),
                Event::PixSettled(_) => Some(SETTLED),
                Event::Unknown(_) => None,
            },
            is_test: envelope.environment.as_ref().is_some_and(|environment| {
                environment.as_str().eq_ignore_ascii_case(Environment::Test.as_str())
            }),
        }
    }
}
