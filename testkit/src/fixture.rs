use std::{fmt, marker::PhantomData};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;
use webhook_core::{Secret, signature::Signer};

use crate::{Flaw, Profile, Signed, json};

pub(crate) const UNKNOWN_TYPE: &str = "testkit.unknown";
/// Well outside any sensible tolerance.
const WRONG_TIME: SignedDuration = SignedDuration::from_hours(1);

/// An event as the provider would send it, with realistic defaults and fresh ids.
///
/// A clone is the same event, so signing it twice makes a duplicate delivery.
#[must_use]
pub struct Fixture<P> {
    /// The body.
    pub json: Value,
    pub(crate) delivery_id: String,
    /// Otherwise a mock stamps the event with its own clock.
    pub(crate) has_fixed_time: bool,
    provider: PhantomData<fn() -> P>,
}

/// Why a fixture cannot be made or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FixtureError {
    /// The provider documents no such event.
    #[error("there is no event {name:?}: choose from {}", known.join(", "))]
    UnknownEvent {
        /// What was asked for.
        name: String,
        /// What there is.
        known: &'static [&'static str],
    },
    /// The path has an empty part, or goes through a value that has no fields.
    #[error("{0:?} names no place in the event: write a path like `data.amount`")]
    BadPath(String),
}

impl<P: Profile> Fixture<P> {
    /// The documented event `name`, one of [`Profile::EVENTS`].
    pub fn named(name: &str) -> Result<Self, FixtureError> {
        if !P::EVENTS.contains(&name) {
            return Err(FixtureError::UnknownEvent { name: name.into(), known: P::EVENTS });
        }
        Ok(Self::random(name))
    }

    /// The event that says that a payment has arrived.
    pub fn paid() -> Self {
        Self::random(P::PAID)
    }

    /// An event of a type that no provider has.
    pub fn unknown() -> Self {
        Self::paid().set(P::FIELDS.event_type, UNKNOWN_TYPE)
    }

    pub(crate) fn random(name: &str) -> Self {
        Self::numbered(name, fastrand::u128(..)).stamped(Timestamp::now())
    }

    pub(crate) fn numbered(name: &str, serial: u128) -> Self {
        Self::from_json(P::sample(name, serial), serial)
    }

    /// An event with this body. `serial` makes its delivery's id.
    pub fn from_json(json: Value, serial: u128) -> Self {
        Self {
            json,
            delivery_id: format!("msg_{serial:032x}"),
            has_fixed_time: false,
            provider: PhantomData,
        }
    }

    /// Sets any field, by a dotted path such as `data.amount`.
    ///
    /// # Panics
    /// Where [`try_set`](Self::try_set) fails.
    #[track_caller]
    pub fn set(self, path: &str, value: impl Serialize) -> Self {
        let value = serde_json::to_value(value).expect("the value must be one that JSON can hold");
        self.try_set(path, value).unwrap_or_else(|error| panic!("{error}"))
    }

    /// As [`set`](Self::set), with an error for a path that names no place.
    pub fn try_set(mut self, path: &str, value: Value) -> Result<Self, FixtureError> {
        P::keep_consistent(&mut self.json, path, &value);
        *json::place(&mut self.json, path).ok_or_else(|| FixtureError::BadPath(path.into()))? =
            value;
        self.has_fixed_time |= P::FIELDS.time == Some(path);
        Ok(self)
    }

    /// Leaves a field out.
    ///
    /// # Panics
    /// If the event has no such field.
    #[track_caller]
    pub fn without(mut self, path: &str) -> Self {
        let (parent, key) = match path.rsplit_once('.') {
            Some((parent, key)) => (json::place(&mut self.json, parent), key),
            None => (Some(&mut self.json), path),
        };
        let removed = parent.and_then(|parent| parent.as_object_mut()?.remove(key));
        assert!(removed.is_some(), "the event has no field {path:?}");
        self
    }

    /// Sets the id of the payment or withdrawal, to tie several events to one.
    pub fn resource(self, id: &str) -> Self {
        self.set(P::FIELDS.resource, id)
    }

    /// Sets the merchant's reference. Nexiuz publishes no such field, so there it is the assumed
    /// `data.object.reference`.
    pub fn reference(self, reference: &str) -> Self {
        self.set(P::FIELDS.reference, reference)
    }

    /// Sets when the event happened, where the provider says.
    pub fn at(self, time: Timestamp) -> Self {
        Self { has_fixed_time: true, ..self.stamped(time) }
    }

    /// Sets the `webhook-id` header, by which Nexiuz's events are told apart.
    pub fn delivery_id(self, id: &str) -> Self {
        Self { delivery_id: id.into(), ..self }
    }

    pub(crate) fn stamped(self, time: Timestamp) -> Self {
        let (Some(path), has_fixed_time) = (P::FIELDS.time, self.has_fixed_time) else {
            return self;
        };
        Self { has_fixed_time, ..self.set(path, P::write_time(time)) }
    }

    /// The value at a dotted path, or `null`.
    pub fn get(&self, path: &str) -> &Value {
        json::get(&self.json, path)
    }

    /// The id of the payment or withdrawal.
    pub fn resource_id(&self) -> &str {
        json::text(&self.json, P::FIELDS.resource)
    }

    /// The provider's name for its type.
    pub fn event_type(&self) -> &str {
        json::text(&self.json, P::FIELDS.event_type)
    }

    /// The body, with its keys in the provider's order.
    pub fn body(&self) -> String {
        json::in_order(&self.json, P::FIELDS.key_order)
    }

    /// The body of the request that makes this event happen at a mock in another process.
    #[doc(hidden)]
    pub fn emit_request(&self) -> String {
        let Self { json, delivery_id, has_fixed_time, .. } = self;
        serde_json::json!({
            "provider": P::NAME, "event": json, "delivery_id": delivery_id, "has_fixed_time": has_fixed_time,
        })
        .to_string()
    }

    /// The typed event, for testing a handler by itself.
    ///
    /// # Panics
    /// If your changes made it unparsable.
    #[track_caller]
    pub fn event(&self) -> P::Event {
        P::parse(&self.body())
            .unwrap_or_else(|error| panic!("the fixture is not an event: {error}"))
    }

    /// A genuine delivery, signed now.
    ///
    /// # Panics
    /// If `secret` is not valid for the provider.
    #[track_caller]
    pub fn signed(&self, secret: &str) -> Signed {
        self.signed_at(secret, Timestamp::now())
    }

    /// As [`signed`](Self::signed), at another time.
    #[track_caller]
    pub fn signed_at(&self, secret: &str, time: Timestamp) -> Signed {
        self.sign(&[secret], time, self.body())
    }

    /// A delivery that must be refused. Panics as [`signed`](Self::signed) does.
    #[track_caller]
    pub fn broken(&self, secret: &str, flaw: Flaw) -> Signed {
        let mut signed = match flaw {
            Flaw::WrongSecret => self.signed(&random_secret::<P>()),
            Flaw::Stale => self.signed_at(secret, Timestamp::now() - WRONG_TIME),
            Flaw::Future => self.signed_at(secret, Timestamp::now() + WRONG_TIME),
            Flaw::Tampered | Flaw::MissingHeader => self.signed(secret),
        };
        match flaw {
            Flaw::Tampered => {
                signed.body = self.clone().resource(&format!("{}0", self.resource_id())).body()
            }
            Flaw::MissingHeader => {
                let header = P::read_headers(&signed.headers).map(|claim| claim.signature_header);
                signed.headers.remove(header.expect("the headers were just signed"));
            }
            _ => {}
        }
        signed
    }

    /// Signs `body`, which is this event in any spelling.
    #[track_caller]
    pub fn sign(&self, secrets: &[&str], time: Timestamp, body: String) -> Signed {
        self.sign_attempt(&signer(secrets), &P::State::default(), time, body, 1)
    }

    #[track_caller]
    pub(crate) fn sign_attempt(
        &self,
        signer: &Signer<P>,
        state: &P::State,
        time: Timestamp,
        body: String,
        attempt: u32,
    ) -> Signed {
        let headers = signer.sign_content(&self.delivery_id, time, &P::signed_form(state, &body));
        let mut headers =
            headers.unwrap_or_else(|error| panic!("the fixture cannot be signed: {error}"));
        let extra = [("content-type", "application/json".into())]
            .into_iter()
            .chain(P::extra_headers(&self.json, attempt));
        // A test may set a field to text that no header can hold.
        headers.extend(extra.filter_map(|(name, value)| {
            Some((http::HeaderName::from_static(name), value.try_into().ok()?))
        }));
        Signed { headers, body }
    }
}

#[track_caller]
pub(crate) fn signer<P: Profile>(secrets: &[&str]) -> Signer<P> {
    Signer::from_secrets(secrets.iter().map(|secret| Secret::new(secret)))
        .unwrap_or_else(|error| panic!("{error}"))
}

/// A new valid secret.
pub fn random_secret<P: Profile>() -> String {
    P::make_secret(std::array::from_fn(|_| fastrand::u8(..)))
}

impl<P> Clone for Fixture<P> {
    fn clone(&self) -> Self {
        Self { json: self.json.clone(), delivery_id: self.delivery_id.clone(), ..*self }
    }
}

/// Shows the body, which is made up.
impl<P: Profile> fmt::Debug for Fixture<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fixture({})", self.body())
    }
}
