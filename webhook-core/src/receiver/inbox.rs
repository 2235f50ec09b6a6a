use std::{fmt, sync::Arc};

use tokio::time::{Instant, timeout_at};

use super::{
    Rejection, Reply,
    authenticate::{Authentic, authenticate},
};
use crate::{
    Identity, Provider,
    inbox::{Arrival, Inbox, InboxError, Stored},
    provider::parse_bytes,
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
    pub(super) source: Arc<str>,
    sets_aside_tests: bool,
}

impl<P: Provider> Receiver<P> {
    /// A receiver whose source is named after the provider.
    pub fn new(verifier: Verifier<P>, inbox: &Inbox) -> Self {
        Self { verifier, inbox: inbox.clone(), source: P::NAME.into(), sets_aside_tests: true }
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
        Self { sets_aside_tests: false, ..self }
    }

    /// The default: events that the provider marks as tests are acknowledged and stored as dead,
    /// and reach no handler. Only Nexiuz marks them.
    #[must_use]
    pub fn setting_aside_test_events(self) -> Self {
        Self { sets_aside_tests: true, ..self }
    }

    /// The whole step as a function, for any framework. `body` is the raw bytes of the request.
    /// Answer with the reply's [`status`](Reply::status).
    pub async fn receive(&self, headers: &(impl Headers + ?Sized), body: &[u8]) -> Reply {
        let started = Instant::now();
        Reply::conclude(
            self.store(headers, body, Self::deadline(started)).await,
            P::NAME,
            &self.source,
            started,
        )
    }

    /// Stores a polled status under its webhook's identity, so that whichever comes second is a
    /// duplicate. Handlers see it with [`Origin::Polled`](crate::inbox::Origin::Polled).
    pub async fn store_polled(&self, status: &impl Polled<P>) -> Result<Stored, InboxError> {
        let body = status.to_webhook_body().into_bytes();
        let arrival =
            Arrival::new::<P>(&self.inbox, &self.source, &Identity::of::<P>(None, &body), None, &body, false);
        self.inbox.commit(arrival).await
    }

    /// A little before the provider's, to leave time for the answer to travel.
    pub(super) fn deadline(started: Instant) -> Instant {
        started + P::DEADLINE * 9 / 10
    }

    pub(super) async fn store(
        &self,
        headers: &(impl Headers + ?Sized),
        body: &[u8],
        deadline: Instant,
    ) -> Result<Stored, Rejection> {
        let Authentic { identity, signed_at, body } =
            authenticate(&self.verifier, headers, body, deadline).await?;
        let arrival = Arrival::new::<P>(
            &self.inbox,
            &self.source,
            &identity,
            Some(signed_at),
            &body,
            self.sets_aside_tests,
        );
        let stored = timeout_at(deadline, self.inbox.commit(arrival)).await;
        let stored = stored.unwrap_or(Err(InboxError::TimedOut)).map_err(Rejection::Unavailable)?;
        if stored == Stored::SetAside {
            self.log_set_aside(&body);
        }
        Ok(stored)
    }

    fn log_set_aside(&self, body: &[u8]) {
        let is_test = parse_bytes::<P>(body).is_ok_and(|event| P::summarize(&event).is_test);
        let message = if is_test && self.sets_aside_tests {
            "a test event was set aside; a sandbox handles them with `Receiver::accepting_test_events()`"
        } else {
            "an authentic event was set aside; the inbox has the reason"
        };
        tracing::warn!(provider = P::NAME, source = &*self.source, "{message}");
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
