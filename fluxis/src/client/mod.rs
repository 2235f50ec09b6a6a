//! The client of Fluxis's management API.

#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod account;
mod envelope;
mod login;
mod payments;
mod webhooks;

use std::time::Duration;

pub use payments::{
    PaymentRequest, Transaction, TransactionId, TransactionQuery, TransactionSort,
    TransactionStatus, TransactionType,
};
use serde::de::DeserializeOwned;
use webhook_core::provider::{
    Api, Credential, Transport, Undecoded, http::Method, optional_variable, required_variable,
};
pub use webhooks::{DeliveryId, Endpoint, EndpointId, Events, LogEntry};

use crate::{Error, ErrorKind, Fluxis, event::AccountId};

webhook_core::provider_api!(crate::Fluxis, mod client);

impl Api for Fluxis {
    type EndpointId = EndpointId;
    type Events = Events;
    type Endpoint = Endpoint;
    type DeliveryRecord = LogEntry;

    // Assumed: Fluxis publishes no schedule.
    const LONGEST_RETRYING: Duration = Duration::from_hours(30);

    const ENDPOINT_PER_EVENT_KIND: bool = true;

    fn decode<T: DeserializeOwned>(body: &str) -> Result<T, Undecoded> {
        envelope::open(body)
    }

    fn error_kind(code: &str) -> Option<ErrorKind> {
        (code == "AK0001").then_some(ErrorKind::Authentication)
    }
}

/// Manages one account's Fluxis endpoints, and reads its payments. It logs in by itself.
/// Clones, and clients for other accounts, share that login and their connections.
///
/// Creating, listing and deleting come from [`Endpoints`](crate::Endpoints), and changing a secret
/// from [`Replace`](crate::Replace).
#[derive(Clone, Debug)]
pub struct Client {
    transport: Transport<Fluxis>,
    account: Option<AccountId>,
}

impl Client {
    /// A client for `FLUXIS_API_KEY` and `FLUXIS_API_SECRET`, and for `FLUXIS_ACCOUNT_ID` and
    /// `FLUXIS_BASE_URL` if they are set.
    pub fn from_env() -> Result<Self, Error> {
        let (key, secret) =
            (required_variable("FLUXIS_API_KEY")?, required_variable("FLUXIS_API_SECRET")?);
        let account = optional_variable("FLUXIS_ACCOUNT_ID").map(|id| id.as_str().into());
        Ok(Self {
            account,
            ..Self::builder(&key, &secret).base_url_from("FLUXIS_BASE_URL").build()?
        })
    }

    /// Starts setting up a client; then choose an account with [`for_account`](Self::for_account).
    /// The key's prefix picks production or staging. A base URL of your own ends in `/v1`.
    pub fn builder(api_key: &str, api_secret: &str) -> ClientBuilder {
        let (key, secret) =
            (Credential::new("API key", api_key), Credential::new("API secret", api_secret));
        let base_url = key.check().and_then(|()| match key.expose() {
            key if key.starts_with("fxs.prd.") => Ok("https://api.fluxis.us/v1"),
            key if key.starts_with("fxs.stg.") => Ok("https://api.stgfluxis.us/v1"),
            _ => Err(Error::new(
                ErrorKind::Config,
                "the API key starts with neither `fxs.prd.` nor `fxs.stg.`: check it, or set the base URL (FLUXIS_BASE_URL)",
            )),
        });
        ClientBuilder::new(base_url, move |transport| {
            let login = login::Login::new(transport.clone(), key, secret)?;
            Ok(Self { transport: transport.authenticated_by(login), account: None })
        })
    }

    /// A client for another account of the same organisation.
    #[must_use]
    pub fn for_account(&self, account: impl Into<AccountId>) -> Self {
        Self { transport: self.transport.clone(), account: Some(account.into()) }
    }

    /// A request to a route that this client does not model. `path` is relative to the base URL,
    /// as in `transactions`, and the answer is what the envelope's `data` holds.
    pub fn request(&self, method: Method, path: &str) -> Request<'_> {
        self.transport.request("request", method).path(path)
    }
}
