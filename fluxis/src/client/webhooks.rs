//! The routes under `account/{id}/webhook`.

use std::fmt;

use serde::Deserialize;
use serde_json::json;
use webhook_core::provider::{RetirementEvidence, http::Method, id, json::field, open_enum};

use super::{Client, envelope};
use crate::{
    Created, Cursor, Endpoints, Error, ErrorKind, Fluxis, Listing, RawJson, Replace, Timestamp,
    async_trait,
    client::{DeliveryInfo, EndpointInfo, Page, Request},
    event::AccountId,
};

id! {
    /// The id of a webhook endpoint.
    EndpointId;
    /// The id of an entry of the delivery log.
    DeliveryId;
}

open_enum! {
    /// The one kind of event that an endpoint receives.
    #[derive(Default)]
    Events {
        #[default]
        PaymentRequest = "payment_request",
        /// Reserved by Fluxis for future use.
        IncomingTransfer = "incoming_transfer",
        Refund = "refund",
    }
}

/// A registered endpoint. Its fields are from Fluxis's official SDKs.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Endpoint {
    /// The endpoint's id.
    pub id: EndpointId,
    /// The account that it belongs to.
    pub account_id: Option<AccountId>,
    /// The kind of event that it receives.
    pub event_type: Events,
    /// Where deliveries go.
    pub url: String,
    /// Your description of it.
    pub description: Option<String>,
    /// Whether it receives events. Absent is read as false, which Go servers often leave out.
    #[serde(default, deserialize_with = "field::or_default")]
    pub enabled: bool,
    /// When it was registered.
    #[serde(default, deserialize_with = "field::inferred")]
    pub created_at: Option<Timestamp>,
    /// When it was last changed.
    #[serde(default, deserialize_with = "field::inferred")]
    pub updated_at: Option<Timestamp>,
}

/// One delivery attempt. Its fields are from Fluxis's official SDKs. `Debug` hides the bodies.
#[derive(Clone, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// The entry's id.
    pub id: DeliveryId,
    /// The endpoint that it went to.
    pub webhook_id: Option<EndpointId>,
    /// The account that it belongs to.
    pub account_id: Option<AccountId>,
    /// The kind of event.
    pub event_type: Option<Events>,
    /// The HTTP status that it got, if any.
    pub response_status: Option<u16>,
    /// What the endpoint answered.
    pub response_body: Option<String>,
    /// How long that took.
    pub duration_ms: Option<u64>,
    /// Why it failed.
    pub error: Option<String>,
    /// When it was made.
    #[serde(default, deserialize_with = "field::inferred")]
    pub created_at: Option<Timestamp>,
    /// What was sent, if Fluxis includes it. Its type is not published.
    pub payload: Option<RawJson>,
}

impl Client {
    /// As [`create_endpoint`](Endpoints::create_endpoint), with a description.
    pub async fn create_described_endpoint(
        &self,
        url: &str,
        events: Events,
        description: &str,
    ) -> Result<Created, Error> {
        let request = self.webhook_route("create endpoint", Method::POST)?;
        request
            .create(
                url,
                |url| json!({ "url": url, "event_type": events, "description": description }),
            )
            .await
    }

    /// The endpoints as one page, which is all of them.
    pub async fn endpoints_page(&self) -> Result<Page<Endpoint>, Error> {
        let endpoints: Option<_> =
            self.webhook_route("list endpoints", Method::GET)?.path("list").send().await?;
        Ok(Page::new(endpoints.unwrap_or_default(), None))
    }

    /// Moves an endpoint to `url`. Its secret stays.
    pub async fn update_endpoint_url(&self, id: &EndpointId, url: &str) -> Result<Endpoint, Error> {
        let request = self.webhook_route("update URL", Method::PUT)?.segment(id).path("url");
        match request.json(&json!({ "url": Request::endpoint_url(url)? })).send().await? {
            Some(endpoint) => Ok(endpoint),
            // An empty answer is a success too.
            None => self.endpoint(id).await,
        }
    }

    /// Has an endpoint receive events again.
    pub async fn activate_endpoint(&self, id: &EndpointId) -> Result<(), Error> {
        self.webhook_route("activate", Method::PATCH)?
            .segment(id)
            .path("activate")
            .repeatable()
            .send_only()
            .await
    }

    /// Stops deliveries to an endpoint. Fluxis cannot send the events of that time later.
    pub async fn deactivate_endpoint(&self, id: &EndpointId) -> Result<(), Error> {
        self.webhook_route("deactivate", Method::PATCH)?
            .segment(id)
            .path("deactivate")
            .repeatable()
            .send_only()
            .await
    }

    /// Has Fluxis send a test delivery, whose result shows in the log. It is signed like a real
    /// one and **may look like a payment**.
    pub async fn test_endpoint(&self, id: &EndpointId) -> Result<(), Error> {
        let recovery =
            "The test may have been delivered: look in the delivery log before you send another.";
        self.webhook_route("test endpoint", Method::POST)?
            .segment(id)
            .path("test")
            .once(recovery)
            .send_only()
            .await
    }

    /// The delivery log of all the account's endpoints.
    pub fn delivery_log(&self) -> Listing<LogEntry> {
        Listing::new(self, None, async |client, page| client.delivery_log_page(page).await)
    }

    /// One page of the delivery log. The cursor is the page's number, from 1.
    pub async fn delivery_log_page(&self, page: Option<Cursor>) -> Result<Page<LogEntry>, Error> {
        envelope::page(self.webhook_route("list deliveries", Method::GET)?.path("logs"), page).await
    }

    fn webhook_route(&self, operation: &'static str, method: Method) -> Result<Request<'_>, Error> {
        let account = self.account.as_ref().ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                "endpoints belong to an account: set FLUXIS_ACCOUNT_ID or call `for_account`",
            )
        })?;
        Ok(self
            .transport
            .request(operation, method)
            .path("account")
            .segment(account)
            .path("webhook"))
    }
}

#[async_trait]
impl Endpoints<Fluxis> for Client {
    async fn create_endpoint(&self, url: &str, events: Events) -> Result<Created, Error> {
        let description = format!("{events} events");
        self.create_described_endpoint(url, events, &description).await
    }

    fn endpoints(&self) -> Listing<Endpoint> {
        Listing::new(self, None, async |client, _| client.endpoints_page().await)
    }

    async fn delete_endpoint(&self, id: &EndpointId) -> Result<(), Error> {
        self.webhook_route("delete endpoint", Method::DELETE)?
            .segment(id)
            .path("delete")
            .send_only()
            .await
    }

    fn deliveries(&self, id: &EndpointId) -> Listing<LogEntry> {
        let id = Some(id.clone());
        self.delivery_log().only(move |record| record.webhook_id == id)
    }
}

#[async_trait]
impl Replace<Fluxis> for Client {
    async fn replace_endpoint(&self, old: &EndpointId, url: &str) -> Result<Created, Error> {
        let old = self.endpoint(old).await?;
        self.create_described_endpoint(url, old.event_type, &old.description.unwrap_or_default())
            .await
    }

    async fn retirement_evidence(
        &self,
        _old: &Endpoint,
        replacement: &Endpoint,
    ) -> Result<RetirementEvidence, Error> {
        let id = Some(replacement.id.clone());
        let mut successes = self
            .delivery_log()
            .only(move |record| record.webhook_id == id && record.is_delivered());
        Ok(RetirementEvidence {
            replacement_has_delivered: successes.try_next().await?.is_some(),
            // The log does not show what is still to be retried.
            old_is_drained: false,
            now: self.transport.clock().now(),
        })
    }
}

impl EndpointInfo<Fluxis> for Endpoint {
    fn id(&self) -> &EndpointId {
        &self.id
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn events(&self) -> Option<&Events> {
        Some(&self.event_type)
    }

    fn is_active(&self) -> bool {
        self.enabled
    }

    fn created_at(&self) -> Option<Timestamp> {
        self.created_at
    }
}

impl DeliveryInfo for LogEntry {
    fn event_type(&self) -> Option<&str> {
        self.event_type.as_ref().map(Events::as_str)
    }

    fn response_status(&self) -> Option<u16> {
        self.response_status
    }

    fn is_delivered(&self) -> bool {
        self.response_status == Some(200)
    }

    fn created_at(&self) -> Option<Timestamp> {
        self.created_at
    }
}

impl fmt::Debug for LogEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogEntry")
            .field("id", &self.id)
            .field("webhook_id", &self.webhook_id)
            .field("response_status", &self.response_status)
            .field("error", &self.error)
            .field("created_at", &self.created_at)
            .finish_non_exhaustive()
    }
}
