//! Setting `Webhooks` up.

use std::{collections::HashMap, fmt, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{
    Shared, Source, Webhooks, WebhooksError,
    directory::{Directory, Kit},
    sources::Wanted,
};
use crate::{
    Clock, Provider, client,
    inbox::{Inbox, Installation, Phase, Retention},
    signature::Verifier,
    source::{Account, AnyAccount, CatchUp, Pursuit, Recovery, StoreKey},
};

type Connecting = BoxFuture<'static, Result<Arc<dyn AnyAccount>, client::Error>>;

/// How to reach one provider's accounts.
#[derive(Default)]
pub(super) struct Clients {
    pub(super) shared: Option<Arc<dyn AnyAccount>>,
    /// The account that `shared` is for.
    pub(super) account: Option<String>,
    pub(super) by_account: Option<Box<dyn Fn(String) -> Connecting + Send + Sync>>,
}

/// Sets up [`Webhooks`].
#[must_use]
pub struct WebhooksBuilder {
    inbox: Inbox,
    public_url: String,
    key: StoreKey,
    clock: Clock,
    clients: HashMap<&'static str, Clients>,
    kits: HashMap<&'static str, Kit>,
    manual: Vec<Wanted>,
    pursuits: Vec<Pursuit>,
    accepts_tests: bool,
    retention: Retention,
    moving: Option<(String, String)>,
    /// Those that `from_env` looked for.
    pub(super) credential_variables: Vec<&'static str>,
}

impl WebhooksBuilder {
    pub(super) fn new(inbox: &Inbox, public_url: &str, key: StoreKey) -> Self {
        Self {
            inbox: inbox.clone(),
            public_url: public_url.into(),
            key,
            clock: Clock::default(),
            clients: HashMap::new(),
            kits: HashMap::new(),
            manual: Vec::new(),
            pursuits: Vec::new(),
            accepts_tests: false,
            retention: Retention::default(),
            moving: None,
            credential_variables: Vec::new(),
        }
    }

    /// Serves a provider through `client`. Its account becomes the source that is named after the
    /// provider, unless another source has it. A Fluxis client also serves every other account of
    /// its login, and needs none of its own.
    pub fn provider<A: Account>(mut self, client: A) -> Self {
        let clients = self.clients_of::<A::Provider>();
        clients.account = client.account().map(String::from);
        clients.shared = Some(Arc::new(client));
        self
    }

    /// Serves a provider whose accounts each have their own credentials. `client` is given a
    /// source's [`account`](Source::account), each time that one is needed.
    pub fn clients<A, F, E>(mut self, client: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        A: Account,
        F: Future<Output = Result<A, E>> + Send + 'static,
        E: fmt::Display,
    {
        let refused = |error: E| {
            client::Error::new(
                client::ErrorKind::Config,
                format!("the application gave no client: {error}"),
            )
        };
        self.clients_of::<A::Provider>().by_account = Some(Box::new(move |account| {
            client(account)
                .map(move |made| made.map(|client| Arc::new(client) as _).map_err(refused))
                .boxed()
        }));
        self
    }

    /// Receives for an endpoint that you made by hand, at `<public URL>/<provider>/<source>`, or at
    /// `<public URL>/<provider>` if the source is named after the provider. The endpoint is left
    /// alone. With a client for its account, the source is still caught up on.
    pub fn manual_source<P: Provider>(mut self, source: Source<P>, verifier: Verifier<P>) -> Self {
        self.clients_of::<P>();
        self.manual.push(source.verified_by(verifier));
        self
    }

    /// A manual source that is named after the provider, for want of another name.
    pub(super) fn implied_manual_source<P: Provider>(mut self, verifier: Verifier<P>) -> Self {
        self.clients_of::<P>();
        let mut source = Source::new(P::NAME).verified_by(verifier);
        source.is_implied = true;
        self.manual.push(source);
        self
    }

    /// Also catches up on `what` for `source`, as with `nexiuz::Client::statement_rows`.
    pub fn catching_up(mut self, source: &str, what: impl Recovery) -> Self {
        self.pursuits.push(Pursuit {
            source: self.inbox.source_name(source),
            recovery: Arc::new(what),
            urls: None,
        });
        self
    }

    /// For a sandbox: events that the provider marks as tests reach the handlers, like any other.
    pub fn accepting_test_events(self) -> Self {
        Self { accepts_tests: true, ..self }
    }

    /// Sets how long finished events are kept.
    pub fn retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// Allows the endpoints to move from one public URL to another. Keep the old one reaching the
    /// service until they have: each is replaced as in a rotation.
    pub fn moving(self, from: &str, to: &str) -> Self {
        Self { moving: Some((from.into(), to.into())), ..self }
    }

    /// For tests: a clock that is ahead makes lookups, care and the end of a rotation come sooner.
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Checks the public URL, the key and the manual sources against the database, and loads the
    /// secrets. It calls no provider.
    pub async fn build(self) -> Result<Webhooks, WebhooksError> {
        if self.clients.is_empty() {
            return Err(self.no_provider());
        }
        let public_url = base_of(&self.public_url)?;
        self.claim_database(&public_url).await?;
        let Self {
            inbox,
            key,
            clock,
            clients,
            kits,
            manual,
            pursuits,
            accepts_tests,
            retention,
            ..
        } = self;

        let is_free = |name: &str| manual.iter().all(|it| (it.provider, &*it.name) != (name, name));
        let defaults = clients.iter().filter(|(name, it)| it.account.is_some() && is_free(name));
        let defaults: Vec<_> = defaults.map(|(name, _)| Wanted::default_of(name)).collect();
        let mut own_sources: Vec<_> = manual.into_iter().chain(defaults).collect();
        // Those that the application named come first, and decide what becomes of the others.
        own_sources.sort_by_key(|source| source.is_implied);
        let directory = Arc::new(Directory::new(&inbox, &key, &public_url, kits, accepts_tests));
        own_sources
            .iter()
            .filter(|source| source.phase == Phase::Manual)
            .for_each(|source| directory.add_manual(source));
        directory.sync().await??;
        let webhooks = Webhooks(Arc::new(Shared {
            catch_up: CatchUp::new(&inbox).with_clock(clock.clone()),
            _syncing: AbortOnDropHandle::new(tokio::spawn(Arc::clone(&directory).keep_in_sync())),
            inbox,
            public_url,
            key,
            clock,
            clients,
            own_sources,
            pursuits,
            directory,
            retention,
            stopping: CancellationToken::new(),
            requests: TaskTracker::new(),
        }));
        webhooks.check_manual_sources().await?;
        Ok(webhooks)
    }

    fn no_provider(&self) -> WebhooksError {
        let mut variables = self.credential_variables.clone();
        variables.sort_unstable();
        let advice = match &variables[..] {
            [] => "give the builder a client, with `provider`".into(),
            _ => format!("set {}", variables.join(" or ")),
        };
        WebhooksError::Config(format!("no provider is set up: {advice}"))
    }

    async fn claim_database(&self, public_url: &str) -> Result<(), WebhooksError> {
        const KEY_CHECK: &str = "key check";
        let moving = self
            .moving
            .as_ref()
            .map(|(from, to)| Ok::<_, WebhooksError>((base_of(from)?, base_of(to)?)))
            .transpose()?;
        let decide = |stored: Option<Installation>| {
            if let Some(Installation { public_url: stored, key_check }) = stored {
                key_check.map(|sealed| self.key.open(KEY_CHECK, &sealed)).transpose()?;
                if stored != public_url && moving != Some((stored.clone(), public_url.into())) {
                    return Err(WebhooksError::OtherUrl { stored, given: public_url.into() });
                }
            }
            Ok(Installation {
                public_url: public_url.into(),
                key_check: Some(self.key.seal(KEY_CHECK, "")),
            })
        };
        self.inbox.store().install(decide).await
    }

    fn clients_of<P: Provider>(&mut self) -> &mut Clients {
        self.kits.insert(P::NAME, Kit::of::<P>());
        self.clients.entry(P::NAME).or_default()
    }
}

/// A public URL in its one spelling, with no slash at its end.
pub(super) fn base_of(url: &str) -> Result<String, client::Error> {
    Ok(client::plain_url("public URL", url)?.as_str().trim_end_matches('/').into())
}

impl fmt::Debug for WebhooksBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhooksBuilder")
            .field("providers", &self.clients.keys())
            .finish_non_exhaustive()
    }
}
