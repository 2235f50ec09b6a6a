//! Adding and removing sources.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{
    Webhooks, WebhooksError,
    directory::{Gate, MakeGate},
};
use crate::{
    Provider, Secret,
    client::{self, Api, ErrorKind},
    inbox::{InboxError, OurEndpoint, Phase, Record, SourceName, SourceRow},
    receiver::Receiver,
    signature::Verifier,
    source::AnyAccount,
};

/// How long adding a source waits for another instance that is making its endpoint.
const OTHER_INSTANCE: Duration = Duration::from_secs(10);
/// How long the application may take to give a client. Other sources' care waits meanwhile.
const CLIENT_WAIT: Duration = Duration::from_secs(30);

/// One account at one provider. Duplicates, order and payments are judged within a source.
#[must_use]
pub struct Source<P> {
    name: String,
    account: Option<String>,
    adopted: Option<(String, Secret<P>)>,
    provider: PhantomData<fn() -> P>,
}

/// A source that is to exist.
pub(super) struct Wanted {
    pub(super) provider: &'static str,
    pub(super) name: String,
    pub(super) account: Option<String>,
    pub(super) phase: Phase,
    /// Whether the application did not name it, but only gave a client or set a secret's variable.
    pub(super) is_implied: bool,
    pub(super) gate: Option<MakeGate>,
}

impl<P: Provider> Source<P> {
    /// A source with this name, which it keeps for good. Its account is that of the provider's
    /// client, unless it is given another.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().into(), account: None, adopted: None, provider: PhantomData }
    }

    /// Sets its account: a Fluxis account's id, or whatever your `clients` function knows it by.
    pub fn account(self, account: impl AsRef<str>) -> Self {
        Self { account: Some(account.as_ref().into()), ..self }
    }

    fn wanted(&self) -> Wanted {
        Wanted {
            name: self.name.clone(),
            account: self.account.clone(),
            is_implied: false,
            ..Wanted::default_of(P::NAME)
        }
    }

    pub(super) fn verified_by(self, verifier: Verifier<P>) -> Wanted {
        let name = self.name.clone();
        let gate: MakeGate = Box::new(move |inbox, accepts_tests| {
            let accepts_tests = accepts_tests || verifier.accepts_test_events();
            Arc::new(
                Receiver::new(verifier.clone(), inbox).with_source(&name).accepting(accepts_tests),
            ) as Arc<dyn Gate>
        });
        Wanted { phase: Phase::Manual, gate: Some(gate), ..self.wanted() }
    }
}

impl<P: Api> Source<P> {
    /// Takes over an endpoint that exists, with its secret. Give the source the name that its
    /// receiver had, and keep the endpoint's URL reaching the service.
    pub fn adopting(self, endpoint: &P::EndpointId, secret: Secret<P>) -> Self {
        Self { adopted: Some((endpoint.to_string(), secret)), ..self }
    }
}

impl<P> fmt::Debug for Source<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("name", &self.name)
            .field("account", &self.account)
            .finish_non_exhaustive()
    }
}

impl Wanted {
    pub(super) fn default_of(provider: &'static str) -> Self {
        Self {
            provider,
            name: provider.into(),
            account: None,
            phase: Phase::Managed,
            is_implied: true,
            gate: None,
        }
    }
}

impl Webhooks {
    /// Adds a source on every instance, and makes its endpoint. Adding it again is harmless.
    ///
    /// If the provider is down, the source is added all the same, its endpoint is made later, and
    /// health says so meanwhile. Only adopting needs the provider.
    pub async fn add_source<P: Provider>(&self, source: Source<P>) -> Result<(), WebhooksError> {
        let wanted = source.wanted();
        let row = self.new_row(&wanted)?;
        let client = self.client(P::NAME, &row.account).await?;
        let stored = self.0.inbox.store().source(P::NAME, &row.name).await?;
        let was_adopted = |id| {
            stored
                .as_ref()
                .is_some_and(|row| row.record.adopted.iter().any(|(adopted, _)| adopted == id))
        };
        // Adopting may stay in the code, and must not bring back an endpoint or a secret that was replaced.
        let adopted = match source.adopted.as_ref().filter(|(id, _)| !was_adopted(id)) {
            Some((id, secret)) => {
                Some(self.adoption(stored.as_ref().unwrap_or(&row), &*client, id, secret).await?)
            }
            None => None,
        };
        self.put(&wanted, &row, adopted).await?;
        self.care_now(&row).await?;
        Ok(())
    }

    async fn adoption<P: Provider>(
        &self,
        row: &SourceRow,
        client: &dyn AnyAccount,
        id: &str,
        secret: &Secret<P>,
    ) -> Result<OurEndpoint, WebhooksError> {
        Verifier::from_secrets([secret.clone()])?;
        let all = client.list().await?;
        let Some(listed) = all.iter().find(|theirs| theirs.id == id).cloned() else {
            let missing = format!("the account has no endpoint {id:?} to adopt");
            return Err(client::Error::new(ErrorKind::NotFound, missing).into());
        };
        if !listed.takes_payments {
            return Err(WebhooksError::Config(format!(
                "the endpoint {id:?} takes no payments, and a source has only one: keep it on a `Receiver`"
            )));
        }
        // Only one of the two would be kept.
        if row.record.listed_events(&all).is_some_and(|ours| Some(ours) != listed.events.as_ref()) {
            return Err(WebhooksError::SourceConflict {
                provider: row.provider.clone(),
                existing: row.name.clone(),
                why: "it has an endpoint for other events already. Keep this one on a `Receiver`, or remove the source and adopt it then",
            });
        }
        let synced = timeout(OTHER_INSTANCE, self.0.directory.knows_as_of(Instant::now())).await;
        synced.map_err(|_| InboxError::TimedOut)?;
        let adopter = self.0.directory.adopter_of(&listed.url);
        if let Some(other) = adopter.filter(|it| (it.provider, &*it.source) != (P::NAME, &row.name))
        {
            return Err(WebhooksError::SourceConflict {
                provider: other.provider.into(),
                existing: other.source.to_string(),
                why: "it has adopted an endpoint at the same path. Add this source without adopting",
            });
        }
        Ok(OurEndpoint {
            url: listed.url,
            id: Some(listed.id),
            public_url: self.0.public_url.clone(),
            is_adopted: true,
            since: self.0.clock.now().as_millisecond(),
            secrets: vec![row.seal(&self.0.key, secret.expose())],
        })
    }

    /// Removes a source on every instance, and deletes its endpoints: now, or when the provider is
    /// back. Its events and payments stay, and those that are waiting are still handled.
    pub async fn remove_source(&self, source: impl Into<SourceName>) -> Result<(), WebhooksError> {
        let (provider, name) = self.0.inbox.resolve(source.into()).await?;
        let remove = |record: &mut Record| {
            if record.phase != Phase::Removed {
                record.phase =
                    if record.phase == Phase::Manual { Phase::Removed } else { Phase::Removing };
            }
        };
        let ((), row) = self.0.inbox.store().change_source(&provider, &name, remove).await?;
        Ok(self.care_now(&row).await?)
    }

    pub(super) async fn client(
        &self,
        provider: &str,
        account: &str,
    ) -> Result<Arc<dyn AnyAccount>, client::Error> {
        let clients = self.0.clients.get(provider);
        if let Some(client) = clients.and_then(|clients| clients.shared.clone()?.serving(account)) {
            return Ok(client);
        }
        match clients.and_then(|clients| clients.by_account.as_ref()) {
            Some(client) => {
                timeout(CLIENT_WAIT, client(account.into())).await.unwrap_or_else(|_| {
                    Err(client::Error::new(
                        ErrorKind::Config,
                        "the application gave no client in time",
                    ))
                })
            }
            None => Err(no_client(provider)),
        }
    }

    /// Cares for the source here, or waits a while for the instance that already does.
    async fn care_now(&self, row: &SourceRow) -> Result<(), InboxError> {
        let (store, source) = (self.0.inbox.store(), (&*row.provider, &*row.name));
        store.care_soon(source.0, source.1).await?;
        let deadline = Instant::now() + OTHER_INSTANCE;
        while Instant::now() < deadline {
            if let Some(lease) = self.take_for_care(Some(source)).await? {
                return self.care(lease).await;
            }
            let record =
                store.source(source.0, source.1).await?.map(|row| row.record).unwrap_or_default();
            if record.phase == Phase::Removed
                || (record.phase == Phase::Managed && record.is_receiving())
                || record.trouble.is_some()
            {
                break;
            }
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}

pub(super) fn no_client(provider: &str) -> client::Error {
    let advice = "set its variables, or give the builder one with `provider` or `clients`";
    client::Error::new(
        ErrorKind::Config,
        format!("no {provider} client serves this account: {advice}"),
    )
}
