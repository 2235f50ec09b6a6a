//! What a payment handler gets.

use std::{fmt, sync::Arc};

use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::{Transaction, transaction::JobTransaction};
use crate::{
    inbox::{EntryId, InboxError, Origin},
    json::{ParseError, RawJson},
    payment::Change,
};

/// A change to a payment, at any provider.
///
/// Each change comes at most once for a payment, whatever events arrive and however, so the
/// handler needs no guard of its own. What it writes in the transaction happens exactly once.
/// Anything else happens **at least** once: give other services the
/// [`idempotency_key`](Self::idempotency_key).
#[non_exhaustive]
pub struct Payment {
    /// What happened.
    pub change: Change,
    /// The provider's name, in lower case.
    pub provider: &'static str,
    /// The source that it belongs to.
    pub source: String,
    /// The provider's id of the charge, payment request or Pix.
    pub id: String,
    /// Your own reference, from the watch or else from the event.
    pub reference: Option<String>,
    /// The exact amount that the event gives: in reais at Novex, and as it was sent at Nexiuz.
    /// Fluxis gives none.
    pub amount: Option<Decimal>,
    /// The amount due, from the watch.
    pub amount_due: Option<Decimal>,
    /// Whether a dispute was opened, by this change or an earlier one.
    pub is_disputed: bool,
    /// Whether you watch it.
    pub is_watched: bool,
    /// The inbox's number of the event behind the change.
    pub event_id: EntryId,
    /// How that event came.
    pub origin: Origin,
    /// Which attempt this is, from 1.
    pub attempt: u32,
    pub(super) json: RawJson,
    pub(super) transaction: Arc<JobTransaction>,
}

impl Payment {
    /// 32 hexadecimal digits that stand for this change to this payment, whichever event caused it.
    pub fn idempotency_key(&self) -> String {
        let mut hash = Sha256::new();
        for part in [self.provider, &self.source, &self.id, self.change.as_str()] {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        const_hex::encode(&hash.finalize()[..16])
    }

    /// The event behind the change, as in `payment.event::<novex::Event>()`, or as `RawJson`.
    /// One that you [reported](Origin::Reported) is not in the provider's format.
    pub fn event<E: DeserializeOwned>(&self) -> Result<E, ParseError> {
        self.json.parse()
    }

    /// The transaction in which the change is recorded. It commits if the handler returns `Ok`.
    /// See [`Job::sqlite`](super::Job::sqlite) for what holding it costs.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite(&self) -> Result<Transaction<'_, sqlx::SqliteConnection>, InboxError> {
        self.transaction.lend().await
    }

    /// The transaction in which the change is recorded. It commits if the handler returns `Ok`.
    #[cfg(feature = "postgres")]
    pub async fn postgres(&self) -> Result<Transaction<'_, sqlx::PgConnection>, InboxError> {
        self.transaction.lend().await
    }
}

impl fmt::Debug for Payment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payment")
            .field("change", &self.change)
            .field("provider", &self.provider)
            .field("source", &self.source)
            .field("id", &self.id)
            .field("reference", &self.reference)
            .field("amount", &self.amount)
            .finish_non_exhaustive()
    }
}
