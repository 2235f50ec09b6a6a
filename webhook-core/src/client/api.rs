use std::{
    fmt::{Debug, Display},
    time::Duration,
};

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::{ErrorKind, Undecoded};
use crate::{Provider, json};

/// The types and conventions of a provider's management API.
pub trait Api: Provider {
    /// An endpoint's id.
    type EndpointId: Clone
        + Debug
        + Display
        + PartialEq
        + for<'a> From<&'a str>
        + DeserializeOwned
        + Send
        + Sync;
    /// The events that an endpoint receives. The default is the provider's payment events.
    type Events: Clone + Debug + Default + PartialEq + Send + Sync;
    /// A registered endpoint.
    type Endpoint: EndpointInfo<Self> + Clone + Debug + DeserializeOwned + Send + Sync + 'static;
    /// An entry of the delivery log.
    type DeliveryRecord: DeliveryInfo + Debug + Send + 'static;

    /// The longest that the provider may go on retrying a delivery. An endpoint that is replaced
    /// is kept for this long.
    const LONGEST_RETRYING: Duration;

    /// Whether an endpoint takes one kind of event, so that a URL has one endpoint for each kind.
    const ENDPOINT_PER_EVENT_KIND: bool = false;

    /// Whether the provider is known to refuse a second endpoint at one URL.
    const REFUSES_REPEATED_URL: bool = false;

    /// Reads the body of a 2xx answer. An empty body is given as `null`.
    fn decode<T: DeserializeOwned>(body: &str) -> Result<T, Undecoded> {
        Ok(json::parse(body)?)
    }

    /// What one of the provider's error codes means, where the status does not say.
    fn error_kind(_code: &str) -> Option<ErrorKind> {
        None
    }
}

/// What every provider tells about an endpoint.
pub trait EndpointInfo<P: Api> {
    /// The endpoint's id.
    fn id(&self) -> &P::EndpointId;
    /// Where deliveries go.
    fn url(&self) -> &str;
    /// The events that it receives, if the provider said.
    fn events(&self) -> Option<&P::Events>;
    /// False if the provider says that it is disabled.
    fn is_active(&self) -> bool;
    /// When it was registered.
    fn created_at(&self) -> Option<Timestamp>;
}

/// What every provider tells about an entry of its delivery log.
pub trait DeliveryInfo {
    /// The type of the event that was sent.
    fn event_type(&self) -> Option<&str>;
    /// The HTTP status that the endpoint answered, if it did.
    fn response_status(&self) -> Option<u16>;
    /// Whether the provider counts it as delivered.
    fn is_delivered(&self) -> bool;
    /// When the entry was made.
    fn created_at(&self) -> Option<Timestamp>;
}
