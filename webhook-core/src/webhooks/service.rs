//! The one service that receives for every source.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Method, Request, Response, request::Parts};
use http_body::Body;
use http_body_util::Full;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Webhooks, directory::Entrance};
use crate::{
    inbox::{InboxError, SECRETS_FRESH_FOR, Stored},
    receiver::{Rejection, Reply, body},
    signature::{AuthError, DEFAULT_MAX_BODY_BYTES},
};

/// How long a delivery waits for secrets that may be out of date. If the database is away, it is
/// better verified by the old ones than lost.
const STALE_WAIT: Duration = Duration::from_millis(300);
/// How long a request waits to learn whether its source is new.
const UNKNOWN_WAIT: Duration = Duration::from_millis(1500);

/// Receives for every source of a [`Webhooks`]. It is a tower service.
#[derive(Clone, Debug)]
pub struct WebhooksService(pub(super) Webhooks);

impl<B: Body<Data: Send> + Send + 'static> tower_service::Service<Request<B>> for WebhooksService {
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let webhooks = self.0.clone();
        Box::pin(async move { Ok(webhooks.receive(request).await.to_response()) })
    }
}

impl Webhooks {
    /// What the [`service`](Self::service) does, as a function, for any framework. The request
    /// needs its path, its headers and its raw body. Answer with the reply's `status`.
    pub async fn receive(&self, request: Request<impl Body>) -> Reply {
        let _is_awaited = self.0.requests.token();
        let (started, (head, body)) = (Instant::now(), request.into_parts());
        let entrance = match self.entrance(&head, started).await {
            Ok(entrance) => entrance,
            Err(rejection) => {
                return Reply::conclude(Err(rejection), "unknown", "unknown", started);
            }
        };
        let deadline = started + entrance.time_to_answer;
        let stored = match body::read(body, DEFAULT_MAX_BODY_BYTES, deadline).await {
            Ok(body) => self.admit(Arc::clone(&entrance), &head, &body.bytes, started).await,
            Err(rejection) => Err(rejection),
        };
        Reply::conclude_for(&self.0.inbox, stored, entrance.provider, &entrance.source, started)
    }

    async fn entrance(&self, head: &Parts, started: Instant) -> Result<Arc<Entrance>, Rejection> {
        let directory = &self.0.directory;
        if head.method != Method::POST {
            return Err(Rejection::NotPost);
        }
        if let Some(recently) = started.checked_sub(SECRETS_FRESH_FOR) {
            _ = timeout(STALE_WAIT, directory.knows_as_of(recently)).await;
        }
        if let Some(entrance) = directory.find(&head.uri) {
            return Ok(entrance);
        }
        let synced = timeout(UNKNOWN_WAIT, directory.knows_as_of(started)).await;
        synced.map_err(|_| Rejection::Unavailable(InboxError::TimedOut))?;
        directory.find(&head.uri).ok_or(Rejection::UnknownSource)
    }

    /// A signature that matches no secret may match one that another instance has just stored.
    async fn admit(
        &self,
        mut entrance: Arc<Entrance>,
        head: &Parts,
        body: &[u8],
        started: Instant,
    ) -> Result<Stored, Rejection> {
        let (deadline, mut tried, mut as_of) =
            (started + entrance.time_to_answer, Vec::new(), None);
        loop {
            for (id, gate) in &entrance.gates {
                if !tried.contains(id) {
                    match gate.admit(&head.headers, body, deadline).await {
                        Err(Rejection::Auth(AuthError::Mismatch)) => tried.push(*id),
                        result => return result,
                    }
                }
            }
            if entrance.is_manual || (as_of.is_some() && !entrance.awaits_secret) {
                return Err(AuthError::Mismatch.into());
            }
            let instant = *as_of.insert(if as_of.is_none() { started } else { Instant::now() });
            let synced = timeout_at(deadline, self.0.directory.knows_as_of(instant)).await;
            synced.map_err(|_| Rejection::Unavailable(InboxError::TimedOut))?;
            entrance = self.0.directory.find(&head.uri).ok_or(Rejection::UnknownSource)?;
        }
    }
}
