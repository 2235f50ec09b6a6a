//! What a provider's profile implements, and the parts of the mock that its routes work with.

use std::{borrow::Cow, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
use webhook_core::client::{Api, ClientBuilder, Endpoints};

use crate::Fixture;
pub use crate::{
    audit::Case,
    fixture::random_secret,
    mock::{
        Call, Endpoint, Outbox, Outgoing, Progress, Refusal, Reply, Resource, World, check_url,
        created, is_private, ok, refuse,
    },
};

/// What the testkit knows about one provider. Use it as a bound, for tests that cover several.
///
/// A profile writes its JSON from the provider's documentation and never from the SDK's types,
/// so that the two cannot be wrong together.
pub trait Profile: Api {
    /// The provider's client.
    type Client: Endpoints<Self> + Clone + 'static;

    /// A valid secret for tests.
    const SECRET: &'static str;
    /// The documented events, by the names that [`Fixture::named`] takes.
    const EVENTS: &'static [&'static str];
    /// The event that says that a payment has arrived.
    const PAID: &'static str;

    /// What its mock keeps besides endpoints and deliveries.
    type State: Default + Send;
    /// Where things are in an event's body.
    const FIELDS: Fields;
    /// The ways in which a payment can go, the simplest first.
    const STORIES: &'static [&'static [&'static str]];
    /// The events after which the money is the merchant's, if a story ends there.
    const HAPPY_ENDINGS: &'static [&'static str] = &[Self::PAID];
    /// The waits between a delivery's attempts.
    const RETRY_DELAYS: &'static [Duration];
    /// After how many failures in a row an endpoint is disabled.
    const FAILURES_TO_DISABLE: Option<u32> = None;
    /// The time within which the provider advises answering, if that is less than its deadline.
    const ADVISED_ANSWER_TIME: Option<Duration> = None;
    /// What the base URL has after the host.
    const BASE_PATH: &'static str;
    /// The variables, besides the base URL, that point a client at the mock.
    const CREDENTIALS: &'static [(&'static str, &'static str)];

    /// The body of the event `name`. `serial` makes its ids.
    fn sample(name: &str, serial: u128) -> Value;
    /// The name that `event` has in [`EVENTS`](Self::EVENTS).
    fn event_name(event: &Fixture<Self>) -> &str {
        event.event_type()
    }
    /// Changes the fields that follow from the one at `path`, which is about to become `value`.
    fn keep_consistent(_event: &mut Value, _path: &str, _value: &Value) {}
    /// A time, as the provider writes it.
    fn write_time(time: Timestamp) -> String {
        format!("{time:.0}")
    }
    /// A secret in the provider's form.
    fn make_secret(random: [u8; 24]) -> String;
    /// The headers that are not signed.
    fn extra_headers(_event: &Value, _attempt: u32) -> Vec<(&'static str, String)> {
        Vec::new()
    }
    /// The form of `body` that is signed.
    fn signed_form<'a>(_state: &Self::State, body: &'a str) -> Cow<'a, [u8]> {
        body.as_bytes().into()
    }
    /// Whether `endpoint` is sent `event`. Its filter is `null` if it takes all.
    fn receives(endpoint: &Endpoint, event: &Value) -> bool;
    /// Answers an API call.
    fn route(world: &mut World<Self>, call: &Call<'_>) -> Reply;
    /// The body of an error answer.
    fn error_body(code: &str, message: &str) -> Value;
    /// The provider's client, with the mock's credentials.
    fn client_builder(base_url: &str) -> ClientBuilder<Self, Self::Client>;
    /// Chooses the mock's account.
    fn finish_client(client: Self::Client) -> Self::Client {
        client
    }
    /// The audit's checks for this provider alone.
    fn audit_cases(_paid: &dyn Fn() -> Fixture<Self>, _secret: &str) -> Vec<Case> {
        Vec::new()
    }
}

/// Where things are in an event's body, as dotted paths.
pub struct Fields {
    /// The event's type.
    pub event_type: &'static str,
    /// The payment's id.
    pub resource: &'static str,
    /// The merchant's reference.
    pub reference: &'static str,
    /// The event's time, if it has one.
    pub time: Option<&'static str>,
    /// The order in which the provider writes keys. It is not alphabetical, and a receiver that
    /// verifies re-serialized JSON must fail here as it would in production. A name such as
    /// `data.id` places a key within that parent alone.
    pub key_order: &'static [&'static str],
}
