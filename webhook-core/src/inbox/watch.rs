//! Telling the inbox of a payment that the application has created.

use std::{any::Any, marker::PhantomData, time::Duration};

use rust_decimal::Decimal;

use super::{Inbox, InboxError, store::NewWatch};
use crate::Provider;

/// How long a payment is looked up, unless its watch says otherwise.
pub(crate) const WATCH_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// How long a webhook has to come before the first lookup.
pub(crate) const FIRST_LOOKUP: Duration = Duration::from_secs(60);

/// A `sqlx` connection to the inbox's database, usually in a transaction.
pub trait SqlConnection: Any + Send {}

#[cfg(feature = "postgres")]
impl SqlConnection for sqlx::PgConnection {}
#[cfg(feature = "sqlite")]
impl SqlConnection for sqlx::SqliteConnection {}

/// A payment that you expect. Make one with the provider's `watch` function.
#[derive(Debug)]
#[must_use]
pub struct Watch<P>(AnyWatch, PhantomData<fn() -> P>);

/// A [`Watch`] of any provider, for code that chooses one as it runs. Make it with `into`.
#[derive(Debug)]
#[must_use]
pub struct AnyWatch {
    provider: &'static str,
    id: String,
    locator: Option<String>,
    source: Option<String>,
    reference: Option<String>,
    amount: Option<Decimal>,
    life: Duration,
}

impl<P: Provider> Watch<P> {
    /// For provider crates. `locator` is what a lookup needs besides the id.
    pub fn of(id: &str, locator: Option<&str>) -> Self {
        let watch = AnyWatch {
            provider: P::NAME,
            id: id.into(),
            locator: locator.map(String::from),
            source: None,
            reference: None,
            amount: None,
            life: WATCH_LIFE,
        };
        Self(watch, PhantomData)
    }

    /// Sets the source that the payment belongs to. The default is the provider's name.
    pub fn source(mut self, source: impl AsRef<str>) -> Self {
        self.0.source = Some(source.as_ref().into());
        self
    }

    /// Sets your own reference, such as an order number. The handler gets it in place of the event's.
    pub fn reference(mut self, reference: impl Into<String>) -> Self {
        self.0.reference = Some(reference.into());
        self
    }

    /// Sets the amount due. A payment of less is `Underpaid`, and never `Paid`.
    pub fn amount(mut self, due: P::Amount) -> Self {
        self.0.amount = Some(due.into());
        self
    }

    /// Sets for how long the payment is looked up while it is open. The default is 7 days.
    pub fn expires_in(mut self, life: Duration) -> Self {
        self.0.life = life;
        self
    }
}

impl<P> From<Watch<P>> for AnyWatch {
    fn from(watch: Watch<P>) -> Self {
        watch.0
    }
}

impl AnyWatch {
    fn into_row(self, inbox: &Inbox) -> Result<NewWatch, InboxError> {
        let store = &inbox.0.store;
        let texts = [Some(&self.id), self.reference.as_ref(), self.locator.as_ref()];
        if self.id.is_empty()
            || texts.into_iter().flatten().any(|text| store.storable(text) != **text)
        {
            return Err(InboxError::Unsupported(
                "a watch needs an id, and its id and reference must be at most 512 bytes that the database can store",
            ));
        }
        Ok(NewWatch {
            provider: self.provider,
            source: inbox.source_name(self.source.as_deref().unwrap_or(self.provider)),
            id: self.id,
            reference: self.reference,
            amount: self.amount,
            locator: self.locator,
            first_lookup: FIRST_LOOKUP,
            life: self.life,
        })
    }
}

/// A payment whose last lookup failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedLookup {
    /// The provider's name.
    pub provider: String,
    /// The source's name.
    pub source: String,
    /// The payment's id.
    pub payment: String,
    /// What the failure said.
    pub why: String,
}

impl Inbox {
    /// Watches a payment. Then a short amount is `Underpaid`, an event that was waiting for its
    /// order runs at once, and catching up looks it up if no webhook comes. Watching it again
    /// replaces what was said.
    pub async fn watch(&self, watch: impl Into<AnyWatch>) -> Result<(), InboxError> {
        self.0.store.watch(None, &watch.into().into_row(self)?).await
    }

    /// As [`watch`](Self::watch), in the transaction that saves your order: `&mut *transaction`.
    pub async fn watch_in(
        &self,
        transaction: &mut impl SqlConnection,
        watch: impl Into<AnyWatch>,
    ) -> Result<(), InboxError> {
        self.0.store.watch(Some(transaction), &watch.into().into_row(self)?).await
    }

    /// Every payment that catching up could not look up, of which health names only one. Check
    /// them at the provider, and [`report`](Self::report) what you find.
    pub async fn failed_lookups(&self) -> Result<Vec<FailedLookup>, InboxError> {
        self.0.store.failed_lookups().await
    }
}
