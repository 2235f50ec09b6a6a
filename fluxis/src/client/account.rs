//! Fluxis's part in catching up and in the care of endpoints.

use webhook_core::provider::{Account, Feed, Polled, Reader, Recovery};

use super::Client;
use crate::{Error, ErrorKind, Events, Fluxis, async_trait};

webhook_core::register_account!(Client, "FLUXIS_API_KEY");

impl Account for Client {
    type Provider = Fluxis;

    const ONLY_PEOPLE_DEACTIVATE: bool = true;

    fn takes_payments(events: &Events) -> bool {
        *events == Events::PaymentRequest
    }

    fn account(&self) -> Option<&str> {
        self.account.as_ref().map(|account| account.as_str())
    }

    fn of_account(&self, account: &str) -> Option<Self> {
        Some(self.for_account(account))
    }
}

#[async_trait]
impl Recovery for Client {
    fn reader(&self) -> Reader {
        Fluxis::READER
    }

    async fn look_up(
        &self,
        id: &str,
        point_of_sale: Option<&str>,
    ) -> Option<Result<Vec<String>, Error>> {
        let request = self.payment_request(&point_of_sale?.into(), &id.into()).await;
        Some(request.and_then(|request| match request.id.as_str() == id {
            true => Ok(vec![request.to_webhook_body()]),
            false => Err(Error::new(
                ErrorKind::Decode,
                "fluxis get payment request: the answer is about another",
            )),
        }))
    }
}
