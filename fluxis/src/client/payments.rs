//! The routes by which to catch up: payment requests and transactions.

use std::fmt;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Deserializer};
use webhook_core::provider::{http::Method, id, json::field, open_enum};

use super::{Client, envelope};
use crate::{
    Cursor, Decimal, Error, Listing, Timestamp,
    client::Page,
    event::{PaymentRequestId, PaymentStatus, PointOfSaleId},
};

id! {
    /// The id of a transaction.
    TransactionId;
}

open_enum! {
    /// The kind of a transaction.
    TransactionType {
        Deposit = "deposit",
        Withdraw = "withdraw",
        Refund = "refund",
        Adjustment = "adjustment",
        Swap = "swap",
        PaymentIn = "payment_in",
        PaymentOut = "payment_out",
        DryRun = "dry_run",
    }
}

open_enum! {
    /// A transaction's status.
    TransactionStatus {
        Preview = "preview",
        Pending = "pending",
        Created = "created",
        Processing = "processing",
        Error = "error",
        Expired = "expired",
        Failed = "failed",
        Completed = "completed",
    }
}

open_enum! {
    /// The time by which transactions are sorted.
    TransactionSort {
        CreatedAt = "created_at",
        UpdatedAt = "updated_at",
    }
}

/// A payment request as it is now. Its fields are from Fluxis's official SDKs. `Debug` hides the token.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct PaymentRequest {
    /// The request's id.
    pub id: PaymentRequestId,
    /// Its status.
    pub status: PaymentStatus,
    /// The token with which it is paid.
    pub token: Option<String>,
    /// Your own reference, such as an order number.
    #[serde(default, deserialize_with = "field::optional_text")]
    pub reference_id: Option<String>,
    /// When it expires.
    #[serde(default, deserialize_with = "unix_seconds")]
    pub expiration: Option<Timestamp>,
}

/// A movement of money. Its fields are from Fluxis's official SDKs, and none links it to a payment
/// request. `Debug` hides the parties.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Transaction {
    /// The transaction's id.
    pub id: TransactionId,
    /// Its kind.
    #[serde(rename = "type")]
    pub transaction_type: Option<TransactionType>,
    /// Its status.
    pub status: Option<TransactionStatus>,
    /// The currency of the amounts.
    pub currency: Option<String>,
    /// The network that it ran on.
    pub network: Option<String>,
    /// The asset that was moved.
    pub unique_asset_id: Option<String>,
    /// The amount before fees.
    #[serde(default, deserialize_with = "field::amount")]
    pub gross_amount: Option<Decimal>,
    /// The amount after fees.
    #[serde(default, deserialize_with = "field::amount")]
    pub net_amount: Option<Decimal>,
    /// The amount that was asked for.
    #[serde(default, deserialize_with = "field::amount")]
    pub expected_amount: Option<Decimal>,
    /// Who sent it.
    pub from: Option<String>,
    /// What kind of party that is.
    pub from_type: Option<String>,
    /// Who received it.
    pub to: Option<String>,
    /// What kind of party that is.
    pub to_type: Option<String>,
    /// Its hash on the network.
    pub transaction_hash: Option<String>,
    /// The financial provider behind it.
    pub financial_provider: Option<String>,
    /// Your own id of the account.
    pub account_external_id: Option<String>,
    /// When it was created.
    #[serde(default, deserialize_with = "field::inferred")]
    pub created_at: Option<Timestamp>,
    /// When it was last changed.
    #[serde(default, deserialize_with = "field::inferred")]
    pub updated_at: Option<Timestamp>,
}

/// Which transactions to list, and in what order. The default is all, newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TransactionQuery {
    /// Only those with this status.
    pub status: Option<TransactionStatus>,
    /// The time to sort by.
    pub sort: Option<TransactionSort>,
    /// Oldest first, so that new transactions do not shift the pages while they are read.
    pub ascending: bool,
}

impl Client {
    /// Gets a payment request. This is the only way to learn that it `expired` or `failed`.
    pub async fn payment_request(
        &self,
        point_of_sale: &PointOfSaleId,
        id: &PaymentRequestId,
    ) -> Result<PaymentRequest, Error> {
        let request = self
            .transport
            .request("get payment request", Method::GET)
            .path("pos")
            .segment(point_of_sale);
        request.path("payment-request").segment(id).send().await
    }

    /// Gets many payment requests, at most `concurrency` at a time, and gives each one's result in
    /// the order asked: one failure does not stop the others.
    pub async fn poll_payment_requests(
        &self,
        requests: impl IntoIterator<Item = (PointOfSaleId, PaymentRequestId)>,
        concurrency: usize,
    ) -> Vec<(PaymentRequestId, Result<PaymentRequest, Error>)> {
        // Holding the caller's iterator across an await would keep this future from being spawned.
        let requests: Vec<_> = requests.into_iter().collect();
        let polls =
            stream::iter(requests).enumerate().map(|(index, (point_of_sale, id))| async move {
                let result = self.payment_request(&point_of_sale, &id).await;
                (index, (id, result))
            });
        // Unordered, so that a slow request does not hold the others' places.
        let mut results: Vec<_> = polls.buffer_unordered(concurrency.max(1)).collect().await;
        results.sort_unstable_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Lists the transactions of this client's account, or of the whole organisation if it has none.
    pub fn transactions(&self, query: TransactionQuery) -> Listing<Transaction> {
        Listing::new(&(self.clone(), query), None, async |(client, query), page| {
            client.transactions_page(&query, page).await
        })
    }

    /// One page of the transactions. The cursor is the page's number, from 1.
    pub async fn transactions_page(
        &self,
        query: &TransactionQuery,
        page: Option<Cursor>,
    ) -> Result<Page<Transaction>, Error> {
        let request = self.transport.request("list transactions", Method::GET).path("transactions");
        let request = request
            .optional_query("accountID", self.account.as_ref())
            .optional_query("status", query.status.as_ref())
            .optional_query("sort", query.sort.as_ref())
            .optional_query("order", query.ascending.then_some("asc"));
        envelope::page(request, page).await
    }
}

fn unix_seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    // Go writes 0 for a time that is not set.
    let seconds = Option::<i64>::deserialize(deserializer)?.filter(|&seconds| seconds != 0);
    Ok(seconds.and_then(|seconds| Timestamp::from_second(seconds).ok()))
}

impl fmt::Debug for PaymentRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PaymentRequest")
            .field("id", &self.id)
            .field("status", &self.status)
            .field("reference_id", &self.reference_id)
            .field("expiration", &self.expiration)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("id", &self.id)
            .field("transaction_type", &self.transaction_type)
            .field("status", &self.status)
            .field("currency", &self.currency)
            .field("gross_amount", &self.gross_amount)
            .field("net_amount", &self.net_amount)
            .field("created_at", &self.created_at)
            .finish_non_exhaustive()
    }
}

#[cfg(any(feature = "sqlite", feature = "postgres"))]
impl webhook_core::provider::Polled<crate::Fluxis> for PaymentRequest {
    fn to_webhook_body(&self) -> String {
        let data = serde_json::json!({
            "notification_type": crate::event::PAYMENT_UPDATE,
            "payment_request_id": self.id,
            "external_reference_id": self.reference_id.as_ref().filter(|reference| !reference.is_empty()),
            "status": self.status,
        });
        serde_json::json!({ "data": data }).to_string()
    }
}
