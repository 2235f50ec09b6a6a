//! Every source's secrets, in memory and in step with the database.
//!
//! One task reads the changes, a few times a second at most, however many requests ask it to.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
    time::Duration,
};

use async_trait::async_trait;
use http::{HeaderMap, Uri};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use super::{WebhooksError, sources::Wanted};
use crate::{
    Provider, SecretError,
    client::escape_segment,
    inbox::{Inbox, InboxError, Phase, SECRETS_FRESH_FOR, SourceRow, Stored},
    receiver::{Receiver, Rejection},
    signature::Verifier,
    source::StoreKey,
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

/// A receiver for one secret, with its provider's type erased.
#[async_trait]
pub(super) trait Gate: Send + Sync {
    async fn admit(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        deadline: Instant,
    ) -> Result<Stored, Rejection>;
}

#[async_trait]
impl<P: Provider> Gate for Receiver<P> {
    async fn admit(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        deadline: Instant,
    ) -> Result<Stored, Rejection> {
        self.store(headers, body, deadline).await
    }
}

/// Makes a manual source's gate, which accepts test events or does not.
pub(super) type MakeGate = Box<dyn Fn(&Inbox, bool) -> Arc<dyn Gate> + Send + Sync>;

/// Makes a gate from a source's name, a stored secret and that secret's id.
type GateOfSecret = fn(&Directory, &str, &str, i64) -> Result<Arc<dyn Gate>, SecretError>;

/// What it takes to receive for one provider.
#[derive(Clone, Copy)]
pub(super) struct Kit {
    name: &'static str,
    time_to_answer: Duration,
    gate: GateOfSecret,
}

impl Kit {
    pub(super) fn of<P: Provider>() -> Self {
        Self {
            name: P::NAME,
            time_to_answer: Receiver::<P>::time_to_answer(),
            gate: |directory, source, secret, id| {
                let receiver = Receiver::<P>::new(Verifier::new(secret)?, &directory.inbox)
                    .with_source(source);
                Ok(Arc::new(receiver.accepting(directory.accepts_tests).with_secret_id(id)))
            },
        }
    }
}

/// Where one source's deliveries come in.
pub(super) struct Entrance {
    pub(super) provider: &'static str,
    pub(super) source: Arc<str>,
    pub(super) time_to_answer: Duration,
    /// Each with its secret's id, newest first.
    pub(super) gates: Vec<(i64, Arc<dyn Gate>)>,
    pub(super) is_manual: bool,
    /// Whether an endpoint is being made, whose secret is about to be stored.
    pub(super) awaits_secret: bool,
}

pub(super) struct Directory {
    inbox: Inbox,
    key: StoreKey,
    public_path: String,
    kits: HashMap<&'static str, Kit>,
    accepts_tests: bool,
    known: RwLock<Known>,
    /// When the last successful read of the database began.
    synced_at: watch::Sender<Instant>,
    is_wanted: Notify,
}

#[derive(Default)]
struct Known {
    revision: i64,
    by_token: HashMap<String, Arc<Entrance>>,
    /// The tokens of adopted endpoints, by their paths with and without the query.
    adopted: HashMap<String, String>,
    manual: HashMap<String, Arc<Entrance>>,
    /// The names of the sources that are not removed, by provider.
    sources: BTreeMap<String, BTreeSet<String>>,
}

impl Directory {
    pub(super) fn new(
        inbox: &Inbox,
        key: &StoreKey,
        public_url: &str,
        kits: HashMap<&'static str, Kit>,
        accepts_tests: bool,
    ) -> Self {
        Self {
            inbox: inbox.clone(),
            key: key.clone(),
            public_path: public_url
                .parse::<Uri>()
                .map(|url| url.path().trim_end_matches('/').into())
                .unwrap_or_default(),
            kits,
            accepts_tests,
            known: RwLock::default(),
            synced_at: watch::Sender::new(Instant::now()),
            is_wanted: Notify::new(),
        }
    }

    pub(super) fn add_manual(&self, source: &Wanted) {
        let (Some(kit), Some(gate)) = (self.kits.get(source.provider), &source.gate) else {
            return;
        };
        let mut path = format!("{}/{}", self.public_path, kit.name);
        if source.name != kit.name {
            path = format!("{path}/{}", escape_segment(&source.name));
        }
        let entrance = Entrance {
            provider: kit.name,
            source: self.inbox.source_name(&source.name),
            time_to_answer: kit.time_to_answer,
            gates: vec![(0, gate(&self.inbox, self.accepts_tests))],
            is_manual: true,
            awaits_secret: false,
        };
        self.known
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .manual
            .insert(path, Arc::new(entrance));
    }

    /// A router may or may not have taken the public URL's path off `uri`.
    pub(super) fn find(&self, uri: &Uri) -> Option<Arc<Entrance>> {
        let (known, path) = (self.known(), uri.path().trim_end_matches('/'));
        if let Some(entrance) = path.rsplit('/').nth(1).and_then(|token| known.by_token.get(token))
        {
            return Some(Arc::clone(entrance));
        }
        let whole_paths = [format!("{}{path}", self.public_path), path.into()];
        let found = whole_paths.iter().find_map(|path| {
            let with_query =
                uri.query().and_then(|query| known.adopted.get(&format!("{path}?{query}")));
            let adopted = with_query
                .or_else(|| known.adopted.get(path))
                .and_then(|token| known.by_token.get(token));
            adopted.or_else(|| known.manual.get(path))
        });
        found.cloned()
    }

    /// The provider and name of each source.
    pub(super) fn sources(&self) -> Vec<(String, String)> {
        let known = self.known();
        let sources = known.sources.iter().flat_map(|(provider, names)| {
            names.iter().map(|name| (provider.clone(), name.clone()))
        });
        sources.collect()
    }

    pub(super) fn source_count(&self, provider: Option<&str>) -> usize {
        let known = self.known();
        let wanted = known.sources.iter().filter(|(its, _)| provider.is_none_or(|it| it == *its));
        wanted.map(|(_, names)| names.len()).sum()
    }

    /// Where the deliveries to an adopted endpoint at `url` already go.
    pub(super) fn adopter_of(&self, url: &str) -> Option<Arc<Entrance>> {
        let known = self.known();
        known.by_token.get(known.adopted.get(&route_of(url)?)?).cloned()
    }

    /// Completes once all is known that was committed by `instant`.
    pub(super) async fn knows_as_of(&self, instant: Instant) {
        if *self.synced_at.borrow() < instant {
            self.is_wanted.notify_one();
            _ = self.synced_at.subscribe().wait_for(|synced_at| *synced_at >= instant).await;
        }
    }

    pub(super) async fn keep_in_sync(self: Arc<Self>) {
        let syncing = async {
            loop {
                sleep(SHORTEST_PAUSE).await;
                _ = timeout(SECRETS_FRESH_FOR / 2, self.is_wanted.notified()).await;
                match self.sync().await {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => tracing::error!(%error, "a source's secret cannot be opened"),
                    Err(error) => tracing::debug!(%error, "the sources could not be read"),
                }
            }
        };
        tokio::select! { () = syncing => {}, () = self.inbox.closing() => {} }
    }

    /// Reads what has changed. The inner error says that a secret could not be opened.
    pub(super) async fn sync(&self) -> Result<Result<(), WebhooksError>, InboxError> {
        let (began_at, revision) = (Instant::now(), self.known().revision);
        let mut opened = Ok(());
        metrics::counter!("webhook_source_reads_total").increment(1);
        for row in self.inbox.store().sources_since(revision).await? {
            opened = opened.and(self.learn(&row));
        }
        self.synced_at.send_replace(began_at);
        Ok(opened)
    }

    fn learn(&self, row: &SourceRow) -> Result<(), WebhooksError> {
        let SourceRow { provider, name, record, .. } = row;
        let old = self.known().by_token.get(&record.token).cloned();
        let kit = self.kits.get(provider.as_str()).filter(|_| record.phase != Phase::Removed);
        let (mut gates, mut opened) = (Vec::new(), Ok(()));
        for secret in record.endpoints.iter().rev().flat_map(|endpoint| &endpoint.secrets) {
            let Some(kit) = kit else { break };
            // One that we have stays usable, even if an instance with a newer key has sealed it anew.
            if let Some(gate) =
                old.iter().flat_map(|old| &old.gates).find(|(id, _)| *id == secret.id)
            {
                gates.push(gate.clone());
                continue;
            }
            match self
                .key
                .open(&row.owner(), &secret.sealed)
                .map(|it| (kit.gate)(self, name, &it.text, secret.id))
            {
                Ok(Ok(gate)) => gates.push((secret.id, gate)),
                Ok(Err(error)) => {
                    tracing::error!(provider, source = ?name, %error, "the provider gave a secret that cannot be used")
                }
                Err(_) => {
                    let (provider, name) = (provider.clone(), name.clone());
                    opened = Err(WebhooksError::UnreadableSecret { provider, name });
                }
            }
        }

        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        known.revision = row.revision;
        let Some(kit) = kit else {
            known.by_token.remove(&record.token);
            known.sources.entry(provider.clone()).or_default().remove(name);
            return Ok(());
        };
        let entrance = Entrance {
            provider: kit.name,
            source: name.as_str().into(),
            time_to_answer: kit.time_to_answer,
            gates,
            is_manual: false,
            awaits_secret: record.awaits_secret,
        };
        known.by_token.insert(record.token.clone(), Arc::new(entrance));
        known.sources.entry(provider.clone()).or_default().insert(name.clone());
        // Its secret may still be in the environment, where no rotation would end the trust in it.
        if !record.adopted.is_empty() {
            known.manual.retain(|_, it| (it.provider, &*it.source) != (provider, name));
        }
        for route in record.adopted.iter().filter_map(|(_, url)| route_of(url)) {
            known.adopted.insert(route, record.token.clone());
        }
        opened
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The part of `url` that a request shows.
fn route_of(url: &str) -> Option<String> {
    let url = url.parse::<Uri>().ok()?;
    let path = url.path().trim_end_matches('/');
    Some(url.query().map_or(path.into(), |query| format!("{path}?{query}")))
}
