//! What the inbox keeps of each source that `Webhooks` looks after, and what can be asked of one.
//!
//! None of this needs a provider's credentials or the store key: a request is written down, and
//! whichever instance next cares for the source carries it out.

use serde::{Deserialize, Serialize};

use super::{Inbox, InboxError};

/// How long after a leak's commit every instance has read of it.
pub(crate) const SECRETS_FRESH_FOR: std::time::Duration = std::time::Duration::from_secs(1);

/// A source's row.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SourceRow {
    pub(crate) provider: String,
    pub(crate) name: String,
    /// Which of the provider's accounts it is. Empty for the one that the client's credentials decide.
    pub(crate) account: String,
    /// Rises with each change to any source.
    pub(crate) revision: i64,
    pub(crate) record: Record,
}

/// A source's endpoints and what is to become of them. It is stored as JSON, with times in Unix
/// milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// The part of its endpoints' URLs that says whose they are.
    pub(crate) token: String,
    pub(crate) phase: Phase,
    /// When it was added, or last lost its secrets.
    pub(crate) asked_at: i64,
    /// Oldest first. The last is the one to keep, and any other is being retired.
    pub(crate) endpoints: Vec<OurEndpoint>,
    /// The id and URL of each endpoint that was ever adopted.
    pub(crate) adopted: Vec<(String, String)>,
    /// The events that its endpoint was last seen to take, and so those of its next one.
    pub(crate) events: Option<serde_json::Value>,
    /// When a rotation was asked for that has yet to give a new secret.
    pub(crate) rotate_since: Option<i64>,
    /// Whether the provider's answer with a new endpoint's secret is on its way.
    pub(crate) awaits_secret: bool,
    /// Whether events may have been lost, to be caught up on once an endpoint works.
    pub(crate) has_gap: bool,
    /// How often in a row an endpoint had to be brought back, and when it last was.
    pub(crate) revivals: u32,
    pub(crate) revived_at: i64,
    /// How often in a row its care has failed.
    pub(crate) failures: u32,
    pub(crate) trouble: Option<Trouble>,
}

impl Record {
    /// What the URL of each endpoint that was made for it contains.
    #[cfg(feature = "__client")]
    pub(crate) fn marker(&self) -> String {
        format!("/{}/", self.token)
    }

    /// Care then replaces them at once, and catches up.
    fn drop_secrets(&mut self) {
        self.endpoints.iter_mut().for_each(|endpoint| endpoint.secrets.clear());
        (self.has_gap, self.revivals) = (true, 0);
        self.asked_at = jiff::Timestamp::now().as_millisecond();
    }

    pub(crate) fn is_receiving(&self) -> bool {
        self.endpoints.iter().any(|endpoint| !endpoint.secrets.is_empty())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    #[default]
    Managed,
    /// Its endpoint was made by hand, and its secrets are the application's.
    Manual,
    /// Its endpoints are to be deleted.
    Removing,
    Removed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OurEndpoint {
    pub(crate) url: String,
    /// `None` from before it is created until the provider's answer is stored.
    pub(crate) id: Option<String>,
    /// The application's public URL when it was made or adopted.
    pub(crate) public_url: String,
    pub(crate) is_adopted: bool,
    pub(crate) since: i64,
    /// Newest first.
    pub(crate) secrets: Vec<SealedSecret>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SealedSecret {
    pub(crate) id: i64,
    pub(crate) sealed: String,
    pub(crate) expires_at: Option<i64>,
}

/// What keeps a source from having exactly one working endpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trouble {
    pub(crate) kind: TroubleKind,
    pub(crate) since: i64,
    pub(crate) detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TroubleKind {
    NoEndpoint,
    Deactivated,
    RotationStalled,
    CareFailing,
}

/// Names a webhook secret without giving it away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SecretId(pub i64);

/// Which source is meant: `"seller-7"`, or `("fluxis", "seller-7")` where providers share a name.
#[derive(Clone, Debug)]
pub struct SourceName {
    provider: Option<String>,
    name: String,
}

impl From<&str> for SourceName {
    fn from(name: &str) -> Self {
        Self { provider: None, name: name.into() }
    }
}

impl From<&String> for SourceName {
    fn from(name: &String) -> Self {
        name.as_str().into()
    }
}

impl From<(&str, &str)> for SourceName {
    fn from((provider, name): (&str, &str)) -> Self {
        Self { provider: Some(provider.into()), name: name.into() }
    }
}

/// A source, as [`Inbox::sources`] lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceInfo {
    /// The provider's name.
    pub provider: String,
    /// The source's name.
    pub name: String,
    /// Which of the provider's accounts it is, unless the client's credentials decide that.
    pub account: Option<String>,
    /// Whether its endpoint was made by hand, and so is not ours to look after.
    pub is_manual: bool,
    /// Whether a rotation is under way.
    pub is_rotating: bool,
    /// The URLs of its endpoints, oldest first.
    pub urls: Vec<String>,
}

impl Inbox {
    /// The sources that `Webhooks` looks after. [`stats`](Self::stats) has those that have events.
    pub async fn sources(&self) -> Result<Vec<SourceInfo>, InboxError> {
        let rows = self.0.store.sources_since(0).await?.into_iter();
        let info = |SourceRow { provider, name, account, record, .. }| SourceInfo {
            provider,
            name,
            account: Some(account).filter(|account: &String| !account.is_empty()),
            is_manual: record.phase == Phase::Manual,
            is_rotating: record.rotate_since.is_some() || record.endpoints.len() > 1,
            urls: record.endpoints.into_iter().map(|endpoint| endpoint.url).collect(),
        };
        let mut sources: Vec<_> =
            rows.filter(|row| row.record.phase != Phase::Removed).map(info).collect();
        sources.sort_by(|a, b| (&a.provider, &a.name).cmp(&(&b.provider, &b.name)));
        Ok(sources)
    }

    /// Has a source's secret replaced, with no event lost. It finishes by itself, across restarts.
    pub async fn rotate(&self, source: impl Into<SourceName>) -> Result<(), InboxError> {
        let now = jiff::Timestamp::now().as_millisecond();
        let (provider, name) = self.resolve(source.into()).await?;
        self.ask_of_managed(&provider, &name, |record| _ = record.rotate_since.get_or_insert(now))
            .await?;
        self.audit_action("rotate", Some((&provider, &name)), None).await
    }

    /// For a leak. When this returns no instance trusts the source's secrets any more; one then
    /// replaces them and catches up. To list what they verified, give each to `Filter::verified_by`.
    pub async fn rotate_leaked(
        &self,
        source: impl Into<SourceName>,
    ) -> Result<Vec<SecretId>, InboxError> {
        let (provider, name) = self.resolve(source.into()).await?;
        let before = self.ask_of_managed(&provider, &name, Record::drop_secrets);
        let secrets = before.await?.endpoints.into_iter().flat_map(|endpoint| endpoint.secrets);
        let leaked: Vec<_> = secrets.map(|secret| SecretId(secret.id)).collect();
        self.0.store.note_leak(&provider, &name, &leaked).await?;
        let ids: Vec<_> = leaked.iter().map(|secret| secret.0).collect();
        self.audit_action(
            "rotate_leaked",
            Some((&provider, &name)),
            Some(&format!("secret ids {ids:?}")),
        )
        .await?;
        tokio::time::sleep(SECRETS_FRESH_FOR).await;
        Ok(leaked)
    }

    /// For a store key that is lost for good. Stop every instance first. This drops every stored
    /// secret, so that the next start takes any key, replaces the secrets and catches up.
    pub async fn forget_store_key(&self) -> Result<(), InboxError> {
        let store = &self.0.store;
        for row in store.sources_since(0).await?.iter().filter(|row| row.record.is_receiving()) {
            store.change_source(&row.provider, &row.name, Record::drop_secrets).await?;
        }
        store.forget_key_check().await?;
        self.audit_action("forget_store_key", None, None).await
    }

    /// Has a source caught up on as after a gap, by `Webhooks` or a running `CatchUp`.
    pub async fn request_catch_up(&self, source: impl Into<SourceName>) -> Result<(), InboxError> {
        self.ask("catch_up", source.into(), async |source| source.note_gap().await).await
    }

    /// Stops handling a source's events, on every instance within a few seconds. It goes on receiving.
    pub async fn pause(&self, source: impl Into<SourceName>) -> Result<(), InboxError> {
        self.ask("pause", source.into(), async |source| source.set_paused(true).await).await
    }

    /// Handles a paused source's events again.
    pub async fn resume(&self, source: impl Into<SourceName>) -> Result<(), InboxError> {
        self.ask("resume", source.into(), async |source| source.set_paused(false).await).await?;
        self.0.has_work.send_replace(());
        Ok(())
    }

    /// Clears from health what catching up left to a person, once that is dealt with.
    pub async fn dismiss_unchecked(&self, source: impl Into<SourceName>) -> Result<(), InboxError> {
        self.ask("dismiss", source.into(), async |source| source.dismiss().await).await
    }

    /// Makes a change to a source's notes, and audits it as `action`.
    async fn ask<F: Future<Output = Result<(), InboxError>>>(
        &self,
        action: &str,
        source: SourceName,
        change: impl FnOnce(super::store::Lookups) -> F,
    ) -> Result<(), InboxError> {
        let (provider, name) = self.resolve(source).await?;
        change(self.lookups(&provider, &name, 0)).await?;
        self.audit_action(action, Some((&provider, &name)), None).await
    }

    /// The source's provider, and its name as it is stored.
    pub(crate) async fn resolve(
        &self,
        source: SourceName,
    ) -> Result<(String, std::sync::Arc<str>), InboxError> {
        let name = self.source_name(&source.name);
        let mut providers = self.0.store.providers_of(&name).await?;
        providers
            .retain(|provider| source.provider.as_ref().is_none_or(|wanted| wanted == provider));
        // A feed such as `nexiuz-statement` belongs to its provider's source.
        let plain = providers
            .iter()
            .filter(|provider| !provider.contains('-'))
            .cloned()
            .collect::<Vec<_>>();
        match if plain.is_empty() { &providers[..] } else { &plain[..] } {
            [provider] => Ok((provider.clone(), name)),
            [] => Err(InboxError::NoSource(source.name)),
            _ => Err(InboxError::Unsupported(
                "several providers have a source of this name: say which",
            )),
        }
    }

    /// Gives the record as it was before.
    async fn ask_of_managed(
        &self,
        provider: &str,
        name: &str,
        ask: impl Fn(&mut Record),
    ) -> Result<Record, InboxError> {
        let store = &self.0.store;
        let asked = store.change_source(provider, name, |record| {
            let before = record.clone();
            if record.phase == Phase::Managed {
                ask(record);
            }
            before
        });
        match asked.await?.0 {
            before if before.phase == Phase::Managed => {
                store.care_soon(provider, name).await.map(|()| before)
            }
            Record { phase: Phase::Manual, .. } => Err(InboxError::Unsupported(
                "this source's endpoint was made by hand: adopt it, or change its secret at the provider and in your environment",
            )),
            _ => Err(InboxError::NoSource(name.into())),
        }
    }
}
