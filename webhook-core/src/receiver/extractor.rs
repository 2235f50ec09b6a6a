use axum_core::extract::{FromRef, FromRequest, Request};
use tokio::time::Instant;

use super::{Rejection, authenticate::authenticate, body, observe, refusals};
use crate::{Identity, Provider, event::parse_bytes, signature::Verifier};

/// An axum extractor of a verified event. The router's state is the provider's `Verifier`, or
/// gives it through `FromRef`.
///
/// Nothing is stored: put the event in your own queue, under its identity, **before** you answer
/// 200. An authentic body that does not parse is refused with 422, so that it may be sent
/// again. So is a test event, unless the verifier is [accepting them](Verifier::accepting_test_events).
#[derive(Debug)]
#[non_exhaustive]
pub struct Verified<P: Provider> {
    /// The event.
    pub event: P::Event,
    /// The key by which to drop its duplicates.
    pub identity: Identity,
}

impl<P: Provider, S: Sync> FromRequest<S> for Verified<P>
where
    Verifier<P>: FromRef<S>,
{
    type Rejection = Rejection;

    async fn from_request(request: Request, state: &S) -> Result<Self, Rejection> {
        let started = Instant::now();
        Self::read(request, &Verifier::from_ref(state), started + P::DEADLINE)
            .await
            .inspect(|_| observe(P::NAME, "verified", started))
            .inspect_err(|rejection| refusals::record(P::NAME, P::NAME, rejection, started))
    }
}

impl<P: Provider> Verified<P> {
    async fn read(
        request: Request,
        verifier: &Verifier<P>,
        deadline: Instant,
    ) -> Result<Self, Rejection> {
        let (head, body) = request.into_parts();
        let body = body::read(body, verifier.max_body_bytes(), deadline).await?;
        let authentic = authenticate(verifier, &head.headers, &body.bytes, deadline).await?;
        let event = parse_bytes::<P>(&authentic.body)?;
        if P::summarize(&event).is_test && !verifier.accepts_test_events() {
            return Err(Rejection::TestEvent);
        }
        Ok(Self { event, identity: authentic.identity })
    }
}
