//! What a provider supplies for the care of endpoints.

use std::sync::Arc;

use async_trait::async_trait;
use secrecy::zeroize::Zeroizing;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::Recovery;
use crate::{
    client::{Api, Created, DeliveryInfo, EndpointInfo, Endpoints, Error, ErrorKind},
    webhooks::{WebhooksBuilder, WebhooksError},
};

/// A client of one account at a provider, as `Webhooks` needs it. Each provider's `Client` is one.
#[async_trait]
pub trait Account: Endpoints<Self::Provider> + Recovery + Clone {
    /// The provider. An endpoint's events are stored, so that its replacement can take the same.
    type Provider: Api<Events: Serialize + DeserializeOwned>;

    /// Whether an endpoint can be given a new secret. If not, rotating replaces it.
    const ROTATES_IN_PLACE: bool = false;
    /// Whether an inactive endpoint is a person's doing, and so is not to be undone.
    const ONLY_PEOPLE_DEACTIVATE: bool = false;
    /// Whether a payment can be looked up. If not, a person must check a time with no endpoint.
    const HAS_LOOKUPS: bool = true;
    /// The most endpoints that an account may have, if that is known.
    const MAX_ENDPOINTS: Option<usize> = None;

    /// Whether an endpoint with these events hears that a payment was made.
    fn takes_payments(events: &<Self::Provider as Api>::Events) -> bool;

    /// The account that this client is for: `""` if its credentials alone decide that, and `None`
    /// if it has yet to be given one.
    fn account(&self) -> Option<&str> {
        Some("")
    }

    /// A client for another account, if one login serves several.
    fn of_account(&self, _account: &str) -> Option<Self> {
        None
    }

    /// Gives an endpoint a new secret. It is called only if [`ROTATES_IN_PLACE`](Self::ROTATES_IN_PLACE).
    async fn rotate(&self, _id: &EndpointId<Self>) -> Result<Created<Self::Provider>, Error> {
        Err(Error::new(ErrorKind::Config, "this provider cannot rotate a secret"))
    }

    /// Deletes `old` before the overlap has ended, if the provider's log shows that this can lose
    /// no event. True if it did.
    async fn retire_early(
        &self,
        _old: &EndpointId<Self>,
        _new: &EndpointId<Self>,
    ) -> Result<bool, Error> {
        Ok(false)
    }
}

type EndpointId<A> = <<A as Account>::Provider as Api>::EndpointId;

/// How `Webhooks::from_env` adds a provider whose variables are set. Its crate submits one.
#[derive(Debug)]
pub struct Registration(pub fn(WebhooksBuilder) -> Result<WebhooksBuilder, WebhooksError>);

inventory::collect!(Registration);

/// An endpoint as the provider lists it.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) url: String,
    pub(crate) is_active: bool,
    /// The events that it takes, if the provider said.
    pub(crate) events: Option<Value>,
    /// False only if its events are known to leave payments out.
    pub(crate) takes_payments: bool,
}

/// What differs between providers in the care of endpoints.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) rotates_in_place: bool,
    pub(crate) only_people_deactivate: bool,
    pub(crate) has_lookups: bool,
    pub(crate) max_endpoints: Option<usize>,
    /// How long a replaced endpoint is kept, in milliseconds.
    pub(crate) overlap: i64,
}

/// An [`Account`], with its types erased.
#[async_trait]
pub(crate) trait AnyAccount: Send + Sync {
    fn policy(&self) -> Policy;
    fn recovery(self: Arc<Self>) -> Arc<dyn Recovery>;
    /// A client for `account`, if this one's login serves it.
    fn serving(self: Arc<Self>, account: &str) -> Option<Arc<dyn AnyAccount>>;
    async fn list(&self) -> Result<Vec<Listed>, Error>;
    /// Gives the new endpoint's id and secret. With no `events`, it takes the provider's default.
    async fn create(
        &self,
        url: &str,
        events: Option<Value>,
    ) -> Result<(String, Zeroizing<String>), Error>;
    async fn rotate(&self, id: &str) -> Result<Zeroizing<String>, Error>;
    async fn delete(&self, id: &str) -> Result<(), Error>;
    async fn retire_early(&self, old: &str, new: &str) -> Result<bool, Error>;
    async fn has_delivered(&self, id: &str) -> Result<bool, Error>;
}

#[async_trait]
impl<A: Account> AnyAccount for A {
    fn policy(&self) -> Policy {
        Policy {
            rotates_in_place: A::ROTATES_IN_PLACE,
            only_people_deactivate: A::ONLY_PEOPLE_DEACTIVATE,
            has_lookups: A::HAS_LOOKUPS,
            max_endpoints: A::MAX_ENDPOINTS,
            overlap: A::Provider::LONGEST_RETRYING.as_millis().try_into().unwrap_or(i64::MAX),
        }
    }

    fn recovery(self: Arc<Self>) -> Arc<dyn Recovery> {
        self
    }

    fn serving(self: Arc<Self>, account: &str) -> Option<Arc<dyn AnyAccount>> {
        if self.account() == Some(account) {
            Some(self)
        } else {
            Some(Arc::new(self.of_account(account)?))
        }
    }

    async fn list(&self) -> Result<Vec<Listed>, Error> {
        let listed = |endpoint: <A::Provider as Api>::Endpoint| Listed {
            id: endpoint.id().to_string(),
            url: endpoint.url().into(),
            is_active: endpoint.is_active(),
            events: endpoint.events().and_then(|events| serde_json::to_value(events).ok()),
            takes_payments: endpoint.events().is_none_or(A::takes_payments),
        };
        Ok(self.endpoints().to_vec().await?.into_iter().map(listed).collect())
    }

    async fn create(
        &self,
        url: &str,
        events: Option<Value>,
    ) -> Result<(String, Zeroizing<String>), Error> {
        let events = events.map(|events| crate::json::parse(&events.to_string())).transpose();
        let events = events.map_err(|cause| {
            Error::new(
                ErrorKind::Decode,
                format!("the source's stored events cannot be read: {cause}"),
            )
        })?;
        let created = self.create_endpoint(url, events.unwrap_or_default()).await?;
        Ok((created.id.to_string(), Zeroizing::new(created.secret.expose().into())))
    }

    async fn rotate(&self, id: &str) -> Result<Zeroizing<String>, Error> {
        Ok(Zeroizing::new(Account::rotate(self, &id.into()).await?.secret.expose().into()))
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        match self.delete_endpoint(&id.into()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    async fn retire_early(&self, old: &str, new: &str) -> Result<bool, Error> {
        Account::retire_early(self, &old.into(), &new.into()).await
    }

    async fn has_delivered(&self, id: &str) -> Result<bool, Error> {
        Ok(self.deliveries(&id.into()).only(DeliveryInfo::is_delivered).try_next().await?.is_some())
    }
}
