//! The one entry point, which runs and stops everything else.

mod builder;
mod chores;
mod directory;
mod environment;
mod error;
mod naming;
mod run;
mod service;
mod sources;

use std::{collections::HashMap, fmt, sync::Arc};

pub use builder::WebhooksBuilder;
pub use error::WebhooksError;
pub use service::WebhooksService;
pub use sources::Source;

use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use self::{builder::Clients, directory::Directory};
use crate::{
    Clock,
    inbox::{Health, Inbox, InboxError, Retention, Worker},
    source::{CatchUp, Pursuit, StoreKey},
};

/// Registers your endpoints, keeps their secrets, receives and stores events, catches up on those
/// that were missed, and runs your handlers.
///
/// Mount its [`service`](Self::service) where the public URL leads, and [`run`](Self::run) it.
/// Clones share everything, and any number of instances may share a PostgreSQL database.
#[derive(Clone)]
pub struct Webhooks(Arc<Shared>);

struct Shared {
    inbox: Inbox,
    /// With no slash at its end.
    public_url: String,
    key: StoreKey,
    clock: Clock,
    clients: HashMap<&'static str, Clients>,
    /// The sources that the builder's clients and verifiers stand for.
    own_sources: Vec<sources::Wanted>,
    /// What is caught up on besides the sources, such as a statement.
    pursuits: Vec<Pursuit>,
    catch_up: CatchUp,
    directory: Arc<Directory>,
    retention: Retention,
    stopping: CancellationToken,
    /// The requests being received, which a shutdown waits for.
    requests: TaskTracker,
    _syncing: AbortOnDropHandle<()>,
}

impl Webhooks {
    /// Reads `DATABASE_URL`, `WEBHOOK_PUBLIC_URL` and `WEBHOOK_STORE_KEY`, and serves each provider
    /// in your program whose client variables are set. One whose `*_WEBHOOK_SECRET` is set has an
    /// endpoint that you made by hand, at `<public URL>/<provider>`.
    ///
    /// A sandbox sets `WEBHOOK_ACCEPT_TEST_EVENTS=true`, to have test events handled like any other.
    ///
    /// It calls no provider, so their outages cannot stop it.
    pub async fn from_env() -> Result<Self, WebhooksError> {
        WebhooksBuilder::from_env().await?.build().await
    }

    /// Starts setting one up. `public_url` is where providers reach the mounted service.
    pub fn builder(inbox: &Inbox, public_url: &str, key: StoreKey) -> WebhooksBuilder {
        WebhooksBuilder::new(inbox, public_url, key)
    }

    /// The tower service that receives for every source: `nest_service("/webhooks", service)`.
    pub fn service(&self) -> WebhooksService {
        WebhooksService(self.clone())
    }

    /// A worker on this inbox, to be given its handlers and then to [`run`](Self::run).
    pub fn worker(&self) -> Worker {
        Worker::new(&self.0.inbox)
    }

    /// The inbox, for watching payments, rotating secrets and mending events.
    pub fn inbox(&self) -> &Inbox {
        &self.0.inbox
    }

    /// What needs a person. See [`Inbox::health`].
    pub async fn health(&self) -> Result<Health, InboxError> {
        self.0.inbox.health().await
    }

    /// Whether this instance should get traffic: it can store an event, and is not shutting down.
    /// Nothing in [`health`](Self::health) bears on it.
    pub async fn is_ready(&self) -> bool {
        !self.0.stopping.is_cancelled() && self.0.inbox.is_ready().await
    }

    /// Completes when a run begins to shut down, for your server's graceful shutdown.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.stopping.clone().cancelled_owned()
    }
}

impl fmt::Debug for Webhooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhooks")
            .field("public_url", &self.0.public_url)
            .field("providers", &self.0.clients.keys())
            .finish_non_exhaustive()
    }
}
