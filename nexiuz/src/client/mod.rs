//! The client of Nexiuz's management API.

#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod account;
mod model;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod statement;

use std::time::Duration;

pub use model::{
    AccountId, DeliveryId, DeliveryStatus, Direction, Endpoint, EndpointId, Events, LogEntry,
    Transaction, TransactionId,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use statement::{StatementJob, StatementRow, StatementRows};
pub use webhook_core::provider::ProbeReport;
use webhook_core::provider::{
    self, Api, Bearer, Credential, Transport,
    http::Method,
    json::{self, field},
    optional_variable, required_variable,
};

use crate::{
    Created, Cursor, Endpoints, Error, ErrorKind, Listing, Nexiuz, RawJson, Secret, async_trait,
};

webhook_core::provider_api!(crate::Nexiuz, mod client);

const STATEMENT_PAGE_SIZE: u32 = 50;

impl Api for Nexiuz {
    type EndpointId = EndpointId;
    type Events = Events;
    type Endpoint = Endpoint;
    type DeliveryRecord = LogEntry;

    // Assumed: Nexiuz publishes no schedule.
    const LONGEST_RETRYING: Duration = Duration::from_hours(30);

    const REFUSES_REPEATED_URL: bool = true;

    fn error_kind(code: &str) -> Option<ErrorKind> {
        (code == "ENDPOINT_ALREADY_EXISTS").then_some(ErrorKind::Conflict)
    }
}

/// Manages Nexiuz's endpoints and reads its statement. Clones share their connections.
///
/// Creating, listing, getting and deleting come from [`Endpoints`]. Their routes are **inferred**.
#[derive(Clone, Debug)]
pub struct Client {
    transport: Transport<Nexiuz>,
    account: Option<AccountId>,
}

impl Client {
    /// A client for `NEXIUZ_BASE_URL` and `NEXIUZ_API_TOKEN`, and `NEXIUZ_ACCOUNT_ID` if it is set.
    pub fn from_env() -> Result<Self, Error> {
        let (base_url, token) =
            (required_variable("NEXIUZ_BASE_URL")?, required_variable("NEXIUZ_API_TOKEN")?);
        let account = optional_variable("NEXIUZ_ACCOUNT_ID").map(|id| id.as_str().into());
        let builder = Self::builder(&base_url, &token).base_url_from("NEXIUZ_BASE_URL");
        Ok(Self { account, ..builder.build()? })
    }

    /// Starts setting up a client. Nexiuz publishes no base URL: give what precedes `/api/public/v1`.
    pub fn builder(base_url: &str, api_token: &str) -> ClientBuilder {
        let token = Credential::new("API token", api_token);
        ClientBuilder::new(Ok(base_url), move |transport| {
            Ok(Self { transport: transport.authenticated_by(Bearer::new(&token)?), account: None })
        })
    }

    /// The same client, reading the statement of `account`.
    #[must_use]
    pub fn for_account(&self, account: impl Into<AccountId>) -> Self {
        Self { transport: self.transport.clone(), account: Some(account.into()) }
    }

    /// One page of the endpoints. The route and its paging are **inferred**.
    pub async fn endpoints_page(&self, after: Option<Cursor>) -> Result<Page<Endpoint>, Error> {
        page(self.endpoints_route("list endpoints", Method::GET), after).await
    }

    /// Gives an endpoint a new secret. The old one keeps signing too for up to 24 hours: deploy
    /// the new one within that time. The route is **inferred**.
    pub async fn rotate_secret(&self, id: &EndpointId) -> Result<Created, Error> {
        let request =
            self.endpoints_route("rotate secret", Method::POST).segment(id).path("rotate-secret");
        let recovery = "The secret may have changed, with the new one-time secret lost and the old one good for \
            24 hours at most: rotate again and deploy that secret at once, then retry any failed deliveries.";
        request.once(recovery).send_for_secret(Some(id)).await
    }

    /// One page of an endpoint's deliveries. The route is documented; its paging is **inferred**.
    pub async fn deliveries_page(
        &self,
        id: &EndpointId,
        after: Option<Cursor>,
    ) -> Result<Page<LogEntry>, Error> {
        page(
            self.endpoints_route("list deliveries", Method::GET).segment(id).path("deliveries"),
            after,
        )
        .await
    }

    /// Has Nexiuz send a delivery again. The path before `/retry` is **inferred**.
    pub async fn retry_delivery(
        &self,
        id: &EndpointId,
        delivery: &DeliveryId,
    ) -> Result<(), Error> {
        let request =
            self.endpoints_route("retry delivery", Method::POST).segment(id).path("deliveries");
        let recovery = "The delivery may have been sent again: look at its status in the log before you retry it.";
        request.segment(delivery).path("retry").once(recovery).send_only().await
    }

    /// Retries each `FAILED` delivery of an endpoint, and gives the result for each: one refusal
    /// does not stop the others. It uses the **inferred** path of [`retry_delivery`](Self::retry_delivery).
    pub async fn retry_failed_deliveries(
        &self,
        id: &EndpointId,
    ) -> Result<Vec<(DeliveryId, Result<(), Error>)>, Error> {
        let mut results = Vec::new();
        for delivery in self.failed_deliveries(id).await? {
            let result = self.retry_delivery(id, &delivery).await;
            results.push((delivery, result));
        }
        Ok(results)
    }

    /// Listed in full, because retrying changes the list under its cursor.
    async fn failed_deliveries(&self, id: &EndpointId) -> Result<Vec<DeliveryId>, Error> {
        let is_failed = |record: &LogEntry| record.status == Some(DeliveryStatus::Failed);
        let failed = self.deliveries(id).only(is_failed).to_vec().await?;
        let mut seen = std::collections::HashSet::new();
        Ok(failed
            .into_iter()
            .map(|record| record.id)
            .filter(|id| seen.insert(id.clone()))
            .collect())
    }

    /// The account's statement, from a saved [`checkpoint`](Listing::checkpoint) or from its start.
    /// Resuming may repeat rows, so deduplicate them by id.
    pub fn statement(&self, checkpoint: Option<Cursor>) -> Listing<Transaction> {
        Listing::new(self, checkpoint, async |client, after| client.statement_page(after).await)
    }

    /// One page of the account's statement.
    pub async fn statement_page(&self, after: Option<Cursor>) -> Result<Page<Transaction>, Error> {
        self.statement_page_of(after).await
    }

    async fn statement_page_of<T: DeserializeOwned>(
        &self,
        after: Option<Cursor>,
    ) -> Result<Page<T>, Error> {
        let account = self.account.as_ref().ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                "the statement needs an account: set NEXIUZ_ACCOUNT_ID or call `for_account`",
            )
        })?;
        let request =
            self.transport.request("read statement", Method::GET).path("api/public/v1/accounts");
        page(
            request.segment(account).path("transactions").query("limit", STATEMENT_PAGE_SIZE),
            after,
        )
        .await
    }

    /// A request to a route that this client does not model, or inferred wrongly. `path` is
    /// relative to the base URL, as in `api/public/v1/pix`.
    pub fn request(&self, method: Method, path: &str) -> Request<'_> {
        self.transport.request("request", method).path(path)
    }

    fn endpoints_route(&self, operation: &'static str, method: Method) -> Request<'_> {
        self.transport.request(operation, method).path("api/public/v1/webhook-endpoints")
    }
}

#[async_trait]
impl Endpoints<Nexiuz> for Client {
    async fn create_endpoint(&self, url: &str, events: Events) -> Result<Created, Error> {
        let request = self.endpoints_route("create endpoint", Method::POST);
        request.create(url, |url| json!({ "url": url, "events": events })).await
    }

    fn endpoints(&self) -> Listing<Endpoint> {
        Listing::new(self, None, async |client, after| client.endpoints_page(after).await)
    }

    async fn endpoint(&self, id: &EndpointId) -> Result<Endpoint, Error> {
        #[derive(Deserialize)]
        struct Wrapper {
            data: Option<RawJson>,
        }
        let request = self.endpoints_route("get endpoint", Method::GET).segment(id);
        let bare_or_wrapped = |body: &str| match json::parse::<Wrapper>(body)?.data {
            Some(inner) => Ok(inner.parse()?),
            None => Ok(json::parse(body)?),
        };
        request.send_with(bare_or_wrapped).await
    }

    async fn delete_endpoint(&self, id: &EndpointId) -> Result<(), Error> {
        self.endpoints_route("delete endpoint", Method::DELETE).segment(id).send_only().await
    }

    fn deliveries(&self, id: &EndpointId) -> Listing<LogEntry> {
        let context = (self.clone(), id.clone());
        Listing::new(&context, None, async |(client, id), after| {
            client.deliveries_page(&id, after).await
        })
    }
}

async fn page<T: DeserializeOwned>(
    request: Request<'_>,
    after: Option<Cursor>,
) -> Result<Page<T>, Error> {
    #[derive(Deserialize)]
    #[serde(bound = "T: DeserializeOwned")]
    struct Wire<T> {
        #[serde(deserialize_with = "field::or_default")]
        data: Vec<T>,
        paging: Option<Paging>,
    }
    #[derive(Deserialize)]
    struct Paging {
        after: Option<Cursor>,
    }
    let after = after.filter(|cursor| !cursor.as_str().is_empty());
    let wire: Wire<T> = request.optional_query("after", after).send().await?;
    Ok(Page::new(wire.data, wire.paging.and_then(|paging| paging.after)))
}

/// Tests your endpoint from this machine, since Nexiuz has no test delivery: posts a signed event
/// of the type `webhook_sdk.probe`, which handlers see as [`Event::Unknown`](crate::Event::Unknown).
pub async fn probe(url: &str, secret: &Secret) -> Result<ProbeReport, Error> {
    provider::probe(url, secret, |id, event_type, now| {
        json!({ "id": id, "type": event_type, "schema_version": 1, "timestamp": now, "data": { "object": {} } })
    })
    .await
}
