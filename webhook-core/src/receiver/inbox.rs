use std::{fmt, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    Rejection, Reply,
    authenticate::{Authentic, authenticate},
};
use crate::{
    Provider,
    inbox::{Arrival, Feed, Inbox, InboxError, Stored},
    signature::{Headers, Verifier},
};

/// A status fetched from the provider's API, which can stand in for the webhook that reports it.
pub trait Polled<P> {
    /// The body that the webhook would have.
    fn to_webhook_body(&self) -> String;
}

/// Verifies a delivery, commits it to the inbox, and only then answers 200.
///
/// It is a tower service: mount it with axum's `post_service`, or serve it with hyper. Elsewhere,
/// call [`receive`](Self::receive). It is cheap to make, so multi-tenant code can make one for
/// each request.
pub struct Receiver<P> {
    pub(super) verifier: Verifier<P>,
    inbox: Inbox,
    source: Arc<str>,
    secret_id: Option<i64>,
}

impl<P: Provider> Receiver<P> {
    /// A receiver whose source is named after the provider.
    pub fn new(verifier: Verifier<P>, inbox: &Inbox) -> Self {
        Self { verifier, inbox: inbox.clone(), source: P::NAME.into(), secret_id: None }
    }

    /// Names the source, so that several accounts can share an inbox. Duplicates and order are
    /// judged within a source: keep its name through a rotation, and from one deploy to the next.
    #[must_use]
    pub fn with_source(self, name: &str) -> Self {
        Self { source: self.inbox.source_name(name), ..self }
    }

    /// For a sandbox: events that the provider marks as tests reach the handlers, like any other.
    #[must_use]
    pub fn accepting_test_events(self) -> Self {
        self.accepting(true)
    }

    /// The default: events that the provider marks as tests are acknowledged and held,
    /// and reach no handler. Only Nexiuz marks them.
    #[must_use]
    pub fn setting_aside_test_events(self) -> Self {
        self.accepting(false)
    }

    pub(crate) fn accepting(mut self, test_events: bool) -> Self {
        self.verifier.accepts_test_events = test_events;
        self
    }

    /// Records with each event that the stored secret `id` verified it.
    #[cfg(feature = "__client")]
    pub(crate) fn with_secret_id(self, id: i64) -> Self {
        Self { secret_id: Some(id), ..self }
    }

    /// The whole step as a function, for any framework. `body` is the raw bytes of the request.
    /// Answer with the reply's [`status`](Reply::status).
    pub async fn receive(&self, headers: &(impl Headers + ?Sized), body: &[u8]) -> Reply {
        let started = Instant::now();
        self.reply(self.store(headers, body, started + Self::time_to_answer()).await, started)
    }

    /// Stores a polled status under its webhook's identity, so that whichever comes second is a
    /// duplicate. Handlers see it with [`Origin::Polled`](crate::inbox::Origin::Polled).
    pub async fn store_polled(&self, status: &impl Polled<P>) -> Result<Stored, InboxError> {
        self.inbox.store_polled(&P::READER, &self.source, status.to_webhook_body().as_bytes()).await
    }

    /// A little less than the provider allows, to leave time for the answer to travel.
    pub(crate) fn time_to_answer() -> Duration {
        P::DEADLINE * 9 / 10
    }

    pub(super) fn reply(&self, result: Result<Stored, Rejection>, started: Instant) -> Reply {
        Reply::conclude_for(&self.inbox, result, P::NAME, &self.source, started)
    }

    pub(crate) async fn store(
        &self,
        headers: &(impl Headers + ?Sized),
        body: &[u8],
        deadline: Instant,
    ) -> Result<Stored, Rejection> {
        let Authentic { identity, signed_at, body } =
            authenticate(&self.verifier, headers, body, deadline).await?;
        let arrival = Arrival::delivered::<P>(
            &self.inbox,
            &self.source,
            &identity,
            signed_at,
            &body,
            !self.verifier.accepts_test_events,
        );
        let if_set_aside = match arrival.is_held_as_test() {
            true => {
                "a test event was set aside; a sandbox handles them with `accepting_test_events()`"
            }
            false => "an authentic event was set aside; the inbox has the reason",
        };
        let stored =
            timeout_at(deadline, self.inbox.commit(arrival.verified_by(self.secret_id))).await;
        let stored = stored.unwrap_or(Err(InboxError::TimedOut)).map_err(Rejection::Unavailable)?;
        if stored == Stored::SetAside {
            tracing::warn!(provider = P::NAME, source = &*self.source, "{if_set_aside}");
        }
        Ok(stored)
    }
}

impl<P> Clone for Receiver<P> {
    fn clone(&self) -> Self {
        Self {
            verifier: self.verifier.clone(),
            inbox: self.inbox.clone(),
            source: Arc::clone(&self.source),
            ..*self
        }
    }
}

impl<P: Provider> fmt::Debug for Receiver<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver")
            .field("provider", &P::NAME)
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}
