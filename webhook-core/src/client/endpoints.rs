use std::fmt;

use async_trait::async_trait;
use secrecy::zeroize::Zeroizing;
use serde::Deserialize;

use super::{Api, EndpointInfo, Ensured, Error, ErrorKind, Listing, ensure::ensure};
use crate::{
    Secret,
    json::{ParseError, RawJson, field},
};

/// What every provider's client can do. Code written against it serves all of them.
#[async_trait]
pub trait Endpoints<P: Api>: Send + Sync {
    /// Registers `url`, which must be HTTPS. The answer holds the secret, which is shown only once.
    ///
    /// If the request may have arrived and no usable answer came, it is not repeated: the error
    /// is [`OutcomeUnknown`](ErrorKind::OutcomeUnknown).
    async fn create_endpoint(&self, url: &str, events: P::Events) -> Result<Created<P>, Error>;

    /// Lists the endpoints, without their secrets.
    fn endpoints(&self) -> Listing<P::Endpoint>;

    /// Deletes an endpoint. Deliveries that it has not received yet may be lost.
    async fn delete_endpoint(&self, id: &P::EndpointId) -> Result<(), Error>;

    /// Lists what the provider's log holds about deliveries to one endpoint.
    fn deliveries(&self, id: &P::EndpointId) -> Listing<P::DeliveryRecord>;

    /// Gets one endpoint.
    async fn endpoint(&self, id: &P::EndpointId) -> Result<P::Endpoint, Error> {
        let mut endpoints = self.endpoints();
        while let Some(endpoint) = endpoints.try_next().await? {
            if endpoint.id() == id {
                return Ok(endpoint);
            }
        }
        Err(Error::new(
            ErrorKind::NotFound,
            format!("{} has no endpoint {:?}", P::NAME, id.to_string()),
        ))
    }

    /// Creates the endpoint if `url` has none, and otherwise reports the one that it has. It can
    /// run at every deploy, from several instances at once, and leaves what it finds as it is.
    ///
    /// A replacement at the same URL with a later `v` in its query, such as `?v=2`, counts.
    async fn ensure_endpoint(&self, url: &str, events: P::Events) -> Result<Ensured<P>, Error> {
        ensure(self, url, &events).await
    }
}

/// An endpoint's id and its new secret, which the provider never shows again.
#[must_use = "the secret is shown only here"]
#[non_exhaustive]
pub struct Created<P: Api> {
    /// The endpoint's id.
    pub id: P::EndpointId,
    /// The secret that signs its deliveries.
    pub secret: Secret<P>,
    /// The rest of the answer, unless it had a shape that this version does not expect.
    pub endpoint: Option<P::Endpoint>,
}

impl<P: Api> Created<P> {
    /// Asks as little as it can of `answer`, which may be bare or inside `data`: failing here
    /// loses the secret for good.
    pub(super) fn read(
        answer: &RawJson,
        known_id: Option<&P::EndpointId>,
    ) -> Result<Self, ParseError> {
        #[derive(Deserialize)]
        #[serde(bound = "Id: serde::de::DeserializeOwned")]
        struct Essentials<Id> {
            #[serde(default = "Option::default", deserialize_with = "field::inferred")]
            id: Option<Id>,
            #[serde(default, deserialize_with = "field::inferred")]
            secret: Option<String>,
            data: Option<RawJson>,
        }

        let outer: Essentials<P::EndpointId> = answer.parse()?;
        let inner = outer.data.as_ref().and_then(|data| Some((data.parse().ok()?, data)));
        // An id beside the secret is the endpoint's; another may be the request's.
        let (id, secret, object) = match inner {
            Some((Essentials { id, secret: Some(secret), .. }, data)) if outer.secret.is_none() => {
                (id.or(outer.id), Some(secret), data)
            }
            Some((Essentials { id, .. }, data)) if outer.id.is_none() => (id, outer.secret, data),
            _ => (outer.id, outer.secret, answer),
        };
        let missing =
            |path: &str| ParseError::Field { path: path.into(), problem: "it is missing".into() };
        let secret = secret.filter(|secret| !secret.is_empty()).map(Zeroizing::new);
        Ok(Self {
            secret: Secret::new(&secret.ok_or_else(|| missing("secret"))?),
            id: known_id.cloned().or(id).ok_or_else(|| missing("id"))?,
            endpoint: object.parse().ok(),
        })
    }
}

impl<P: Api> fmt::Debug for Created<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Created")
            .field("id", &self.id)
            .field("endpoint", &self.endpoint)
            .finish_non_exhaustive()
    }
}
