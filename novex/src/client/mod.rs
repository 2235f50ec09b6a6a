//! The client of Novex's management API.

#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod account;
mod log;
mod model;

use std::time::Duration;

pub use log::{Undelivered, UndeliveredEvent};
pub use model::{Endpoint, EndpointId, Events, LogEntry};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
pub use webhook_core::provider::ProbeReport;
use webhook_core::provider::{
    self, Api, Bearer, Credential, RetirementEvidence, Transport, http::Method, json::field,
    required_variable, same_url,
};

use crate::{
    Created, Endpoints, Error, ErrorKind, Listing, Novex, RawJson, Replace, Secret, async_trait,
    event::{Charge, ChargeId},
};

webhook_core::provider_api!(crate::Novex, mod client);

const BASE_URL: &str = "https://novexfinance.com.br/api/v1";

impl Api for Novex {
    type EndpointId = EndpointId;
    type Events = Events;
    type Endpoint = Endpoint;
    type DeliveryRecord = LogEntry;

    // Its text says about 30 hours, and its table about 8.6.
    const LONGEST_RETRYING: Duration = Duration::from_hours(30);

    const REFUSES_REPEATED_URL: bool = true;
}

/// Manages Novex's endpoints and reads its delivery log. Clones share their connections.
///
/// Creating, listing and deleting come from [`Endpoints`], and changing a secret from [`Replace`].
#[derive(Clone, Debug)]
pub struct Client {
    transport: Transport<Novex>,
}

impl Client {
    /// A client for `NOVEX_API_KEY`, and `NOVEX_BASE_URL` if it is set.
    pub fn from_env() -> Result<Self, Error> {
        Self::builder(&required_variable("NOVEX_API_KEY")?).base_url_from("NOVEX_BASE_URL").build()
    }

    /// Starts setting up a client. A base URL of your own ends in `/api/v1`.
    pub fn builder(api_key: &str) -> ClientBuilder {
        let key = Credential::new("API key", api_key);
        ClientBuilder::new(Ok(BASE_URL), move |transport| {
            Ok(Self { transport: transport.authenticated_by(Bearer::new(&key)?) })
        })
    }

    /// The endpoints as one page. The list's shape is **inferred** from the delivery log's.
    pub async fn endpoints_page(&self) -> Result<Page<Endpoint>, Error> {
        page(self.transport.request("list endpoints", Method::GET).path("webhooks")).await
    }

    /// The account's delivery log, an entry for each attempt. Check `has_more`: Novex publishes no
    /// paging parameter, so `query` is for any that you learn of.
    pub async fn delivery_log_page(&self, query: &[(&str, &str)]) -> Result<Page<LogEntry>, Error> {
        let request =
            self.transport.request("list deliveries", Method::GET).path("webhook-deliveries");
        page(query.iter().fold(request, |request, (name, value)| request.query(name, value))).await
    }

    /// Gets a charge. The route is **inferred**, so an answer is trusted only if it is this charge.
    pub async fn charge(&self, id: &ChargeId) -> Result<Charge, Error> {
        self.charge_json(id).await?.parse().map_err(unexpected_charge)
    }

    async fn charge_json(&self, id: &ChargeId) -> Result<RawJson, Error> {
        #[derive(Deserialize)]
        struct Identity {
            object: String,
            id: ChargeId,
        }
        let json: RawJson = self
            .transport
            .request("get charge", Method::GET)
            .path("charges")
            .segment(id)
            .send()
            .await?;
        match json.parse() {
            Ok(Identity { object, id: answered }) if object == "charge" && answered == *id => {
                Ok(json)
            }
            _ => Err(unexpected_charge("it is not the charge that was asked for")),
        }
    }

    /// The events in the log that reached no endpoint. Novex cannot send them again, and the log
    /// has no payloads: look each charge up, and check your open orders too.
    pub async fn undelivered_events(&self) -> Result<Undelivered, Error> {
        Ok(Undelivered::find(&self.delivery_log_page(&[]).await?, |_| true))
    }

    /// As [`undelivered_events`](Self::undelivered_events), counting only deliveries to `urls`:
    /// for an account whose endpoints belong to several applications.
    pub async fn undelivered_events_at(&self, urls: &[&str]) -> Result<Undelivered, Error> {
        let is_ours = |record: &LogEntry| urls.iter().any(|url| same_url(url, &record.url));
        Ok(Undelivered::find(&self.delivery_log_page(&[]).await?, is_ours))
    }

    /// Brings back an endpoint that Novex disabled, by deleting it and registering the same URL
    /// and events. It gets a new id and a **new secret**: deploy that before 20 deliveries fail.
    pub async fn reregister_endpoint(&self, id: &EndpointId) -> Result<Created, Error> {
        let old = self.endpoint(id).await?;
        if old.is_active() {
            return Err(Error::new(
                ErrorKind::NotReady,
                "the endpoint is active, so it was left as it is",
            ));
        }
        let url = Request::endpoint_url(&old.url)?;
        self.delete_endpoint(id).await?;
        let context = format!(
            "the disabled endpoint (events {:?}) is deleted, and has yet to be created again",
            old.events.as_str()
        );
        self.create_endpoint(url, old.events).await.map_err(|error| error.context(&context))
    }

    /// A request to a route that this client does not model. `path` is relative to the base URL,
    /// as in `webhooks`.
    pub fn request(&self, method: Method, path: &str) -> Request<'_> {
        self.transport.request("request", method).path(path)
    }
}

#[async_trait]
impl Endpoints<Novex> for Client {
    async fn create_endpoint(&self, url: &str, events: Events) -> Result<Created, Error> {
        let request = self.transport.request("create endpoint", Method::POST).path("webhooks");
        request.create(url, |url| json!({ "url": url, "events": events })).await
    }

    fn endpoints(&self) -> Listing<Endpoint> {
        Listing::new(self, None, async |client, _| client.endpoints_page().await)
    }

    async fn delete_endpoint(&self, id: &EndpointId) -> Result<(), Error> {
        self.transport
            .request("delete endpoint", Method::DELETE)
            .path("webhooks")
            .segment(id)
            .send_only()
            .await
    }

    /// Ends with an [`Incomplete`](ErrorKind::Incomplete) error if the log has more than one page.
    fn deliveries(&self, id: &EndpointId) -> Listing<LogEntry> {
        Listing::new(&(self.clone(), id.clone()), None, async |(client, id), _| {
            let endpoint = client.endpoint(&id).await?;
            let mut page = client.delivery_log_page(&[]).await?;
            page.items.retain(|record| record.is_for(&endpoint));
            Ok(page)
        })
    }
}

#[async_trait]
impl Replace<Novex> for Client {
    async fn replace_endpoint(&self, old: &EndpointId, url: &str) -> Result<Created, Error> {
        let old = self.endpoint(old).await?;
        if same_url(&old.url, url) {
            let advice = "Novex refuses a repeated URL: give the replacement another, such as the same with `?v=2`";
            return Err(Error::new(ErrorKind::Config, advice));
        }
        self.create_endpoint(url, old.events).await
    }

    async fn retirement_evidence(
        &self,
        old: &Endpoint,
        replacement: &Endpoint,
    ) -> Result<RetirementEvidence, Error> {
        let log = self.delivery_log_page(&[]).await?;
        let owed_to_old = Undelivered::find(&log, |record| record.is_for(old));
        Ok(RetirementEvidence {
            replacement_has_delivered: matches!(replacement.last_status_code, Some(200..300))
                || log.items.iter().any(|record| record.delivered && record.is_for(replacement)),
            old_is_drained: !log.has_more
                && owed_to_old.events.iter().all(|event| event.next_retry_at.is_none()),
            now: self.transport.clock().now(),
        })
    }
}

fn unexpected_charge(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Decode, format!("novex get charge: unexpected answer: {cause}"))
}

async fn page<T: DeserializeOwned>(request: Request<'_>) -> Result<Page<T>, Error> {
    #[derive(Deserialize)]
    #[serde(bound = "T: DeserializeOwned")]
    struct Wire<T> {
        #[serde(deserialize_with = "field::or_default")]
        data: Vec<T>,
        #[serde(default, deserialize_with = "field::or_default")]
        has_more: bool,
    }
    let Wire { data: items, has_more } = request.send().await?;
    Ok(Page { items, next: None, has_more })
}

/// Tests your endpoint from this machine, since Novex has no test delivery: posts a signed event
/// of the type `webhook_sdk.probe`, which handlers see as [`Event::Unknown`](crate::Event::Unknown).
pub async fn probe(url: &str, secret: &Secret) -> Result<ProbeReport, Error> {
    provider::probe(url, secret, |id, event_type, now| {
        json!({ "id": id, "object": "event", "type": event_type, "created_at": now, "data": {} })
    })
    .await
}
