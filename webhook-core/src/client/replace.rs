use async_trait::async_trait;
use jiff::Timestamp;

use super::{Api, Created, EndpointInfo, Endpoints, Error, ErrorKind};

/// What a provider's log shows about a replacement and the endpoint that it replaces.
#[derive(Clone, Copy, Debug)]
pub struct RetirementEvidence {
    /// Whether the replacement has taken a delivery, which shows that its secret is deployed.
    pub replacement_has_delivered: bool,
    /// Whether a complete log shows no retry to come for the old endpoint.
    pub old_is_drained: bool,
    /// The time, by the client's clock.
    pub now: Timestamp,
}

/// Changing the secret at a provider that cannot rotate one, without losing an event.
///
/// 1. [`replace_endpoint`](Self::replace_endpoint), and store the new secret.
/// 2. Deploy a verifier with both secrets. Each event now comes twice, under one identity.
/// 3. [`retire_endpoint`](Self::retire_endpoint), until it no longer says to wait.
/// 4. Drop the old secret.
#[async_trait]
pub trait Replace<P: Api>: Endpoints<P> {
    /// Creates an endpoint at `url` for the same events as `old`, and leaves `old` as it is.
    ///
    /// Where a repeated URL is refused, add `?v=2`, then `?v=3` and so on. That reaches the same
    /// route, and [`ensure_endpoint`](Endpoints::ensure_endpoint) takes it for the same endpoint.
    async fn replace_endpoint(&self, old: &P::EndpointId, url: &str) -> Result<Created<P>, Error>;

    /// Reads the log for [`retire_endpoint`](Self::retire_endpoint).
    async fn retirement_evidence(
        &self,
        old: &P::Endpoint,
        replacement: &P::Endpoint,
    ) -> Result<RetirementEvidence, Error>;

    /// Deletes `old` if that can lose no event, and otherwise fails as
    /// [`NotReady`](ErrorKind::NotReady) with the reason.
    ///
    /// The replacement must be active, take the same events and have had a successful delivery.
    /// It must also be older than [`Api::LONGEST_RETRYING`], unless a complete log shows nothing
    /// pending for `old`.
    async fn retire_endpoint(
        &self,
        old: &P::EndpointId,
        replacement: &P::EndpointId,
    ) -> Result<(), Error> {
        let (old_endpoint, new) = pair(self, old, replacement).await?;
        let wait = |reason: &str| {
            Err(Error::new(ErrorKind::NotReady, format!("the old endpoint was kept: {reason}")))
        };
        if !new.is_active() {
            return wait(
                "the replacement is disabled. Register or activate it again, and deploy its secret",
            );
        }
        if new.events() != old_endpoint.events() {
            return wait("the replacement takes other events");
        }
        let evidence = self.retirement_evidence(&old_endpoint, &new).await?;
        if !evidence.replacement_has_delivered {
            return wait(
                "the log shows no successful delivery to the replacement. Deploy its secret and wait for one",
            );
        }
        match new.created_at().and_then(|created| created.checked_add(P::LONGEST_RETRYING).ok()) {
            _ if evidence.old_is_drained => self.delete_endpoint(old).await,
            Some(end) if end <= evidence.now => self.delete_endpoint(old).await,
            Some(end) => wait(&format!("retries may still be due to it. Try again after {end}")),
            None => wait(&format!(
                "retries may still be due to it, and the replacement's age is unknown. Force it after {} hours",
                P::LONGEST_RETRYING.as_secs().div_ceil(60 * 60)
            )),
        }
    }

    /// Deletes `old` provided only that the replacement exists, as when its secret has leaked.
    /// Events that were still to be retried to it are lost: reconcile afterwards.
    async fn force_retire_endpoint(
        &self,
        old: &P::EndpointId,
        replacement: &P::EndpointId,
    ) -> Result<(), Error> {
        pair(self, old, replacement).await?;
        self.delete_endpoint(old).await
    }
}

async fn pair<P: Api>(
    client: &(impl Endpoints<P> + ?Sized),
    old: &P::EndpointId,
    replacement: &P::EndpointId,
) -> Result<(P::Endpoint, P::Endpoint), Error> {
    if old == replacement {
        return Err(Error::config("an endpoint cannot be its own replacement"));
    }
    Ok((client.endpoint(old).await?, client.endpoint(replacement).await?))
}
