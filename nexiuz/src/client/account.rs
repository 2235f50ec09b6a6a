//! Nexiuz's part in catching up and in the care of endpoints.

use webhook_core::provider::{Account, Feed, Reader, Recovery, Round, SourceError};

use super::{Client, EndpointId, Events};
use crate::{
    Created, Endpoints, Error, ErrorKind, EventType, Nexiuz, async_trait, client::EndpointInfo,
};

webhook_core::register_account!(Client, "NEXIUZ_API_TOKEN");

#[async_trait]
impl Account for Client {
    type Provider = Nexiuz;

    const ROTATES_IN_PLACE: bool = true;
    const HAS_LOOKUPS: bool = false;
    const MAX_ENDPOINTS: Option<usize> = Some(10);

    /// What an empty list means is not published.
    fn takes_payments(Events(types): &Events) -> bool {
        types.is_empty() || types.contains(&EventType::PixSettled)
    }

    async fn rotate(&self, id: &EndpointId) -> Result<Created, Error> {
        self.rotate_secret(id).await
    }
}

/// Nexiuz has no route to look a Pix up, and sends a failed delivery again when asked.
#[async_trait]
impl Recovery for Client {
    fn reader(&self) -> Reader {
        Nexiuz::READER
    }

    async fn survey(&self, round: &mut Round) -> Result<(), SourceError> {
        let mut endpoints = self.endpoints().to_vec().await?;
        endpoints.retain(|endpoint| endpoint.is_active() && round.is_ours(&endpoint.url));
        let mut first_failure = None;
        for endpoint in endpoints {
            for delivery in self.failed_deliveries(&endpoint.id).await? {
                let Err(error) = self.retry_delivery(&endpoint.id, &delivery).await else {
                    round.retried();
                    continue;
                };
                if error.kind() == ErrorKind::RateLimit || error.retry_after().is_some() {
                    return Err(error.into());
                }
                first_failure
                    .get_or_insert(error.context(&format!("delivery {:?}", delivery.as_str())));
            }
        }
        first_failure.map_or(Ok(()), |error| Err(error.into()))
    }
}
