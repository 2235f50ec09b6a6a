//! Finding a payment's particulars in JSON by their paths.

use rust_decimal::Decimal;
use serde::Deserialize;

use super::{field, member, parse};

/// Where a provider's events keep a payment's particulars, each as a path like `data.object.id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Layout {
    pub(crate) provider: &'static str,
    event_type: Option<&'static str>,
    id: Option<&'static str>,
    /// The path that the provider's crate gave, before any user's.
    first_id: Option<&'static str>,
    reference: Option<&'static str>,
    amount: Option<&'static str>,
    locator: Option<&'static str>,
}

/// What a user may change of a [`Layout`], in the form in which it is stored.
#[cfg(feature = "__inbox")]
#[derive(Deserialize, serde::Serialize)]
pub(crate) struct Paths {
    id: Option<String>,
    reference: Option<String>,
    amount: Option<String>,
}

/// What a [`Layout`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Particulars {
    /// The event's type.
    pub event_type: Option<String>,
    /// The payment's id.
    pub id: Option<String>,
    /// The merchant's reference.
    pub reference: Option<String>,
    /// The amount, exactly as it was sent.
    pub amount: Option<Decimal>,
    /// What the provider needs besides the id to look the payment up.
    pub locator: Option<String>,
}

impl Layout {
    /// For provider crates: a layout with no paths yet.
    pub const fn of(provider: &'static str) -> Self {
        Self {
            provider,
            event_type: None,
            id: None,
            first_id: None,
            reference: None,
            amount: None,
            locator: None,
        }
    }

    /// Sets where the payment's id is.
    pub const fn id(self, path: &'static str) -> Self {
        let first_id = if self.first_id.is_none() { Some(path) } else { self.first_id };
        Self { id: Some(path), first_id, ..self }
    }

    /// Sets where your own reference is.
    pub const fn reference(self, path: &'static str) -> Self {
        Self { reference: Some(path), ..self }
    }

    /// Sets where the amount is.
    pub const fn amount(self, path: &'static str) -> Self {
        Self { amount: Some(path), ..self }
    }

    /// For provider crates: sets where the event's type is.
    pub const fn event_type(self, path: &'static str) -> Self {
        Self { event_type: Some(path), ..self }
    }

    /// For provider crates: sets where the rest of what a lookup needs is.
    pub const fn locator(self, path: &'static str) -> Self {
        Self { locator: Some(path), ..self }
    }

    /// Whether events are expected to have an amount.
    pub fn has_amount(&self) -> bool {
        self.amount.is_some()
    }

    /// Reads what it can, whatever the rest of `body` holds.
    pub fn read(&self, body: &[u8]) -> Particulars {
        self.read_at([self.id, self.reference, self.amount], body)
    }

    /// As [`read`](Self::read), by the user's `paths` if there are any.
    #[cfg(feature = "__inbox")]
    pub(crate) fn read_by(&self, paths: Option<&Paths>, body: &[u8]) -> Particulars {
        let Some(Paths { id, reference, amount }) = paths else { return self.read(body) };
        self.read_at([id, reference, amount].map(Option::as_deref), body)
    }

    /// Whether its id is elsewhere than in the user's `paths`, or in the provider's if there are none.
    #[cfg(feature = "__inbox")]
    pub(crate) fn moves_id(&self, paths: Option<&Paths>) -> bool {
        self.id != paths.map_or(self.first_id, |paths| paths.id.as_deref())
    }

    #[cfg(feature = "__inbox")]
    pub(crate) fn paths(&self) -> Paths {
        let [id, reference, amount] =
            [self.id, self.reference, self.amount].map(|path| path.map(String::from));
        Paths { id, reference, amount }
    }

    fn read_at(&self, [id, reference, amount]: [Option<&str>; 3], body: &[u8]) -> Particulars {
        #[derive(Deserialize)]
        struct Text(#[serde(deserialize_with = "field::optional_text")] Option<String>);
        #[derive(Deserialize)]
        struct Amount(#[serde(deserialize_with = "field::amount")] Option<Decimal>);

        let json = str::from_utf8(body).unwrap_or_default();
        let at = |path: Option<&str>| path?.split('.').try_fold(json, member);
        let text = |path| parse::<Text>(at(path)?).ok()?.0.filter(|text| !text.is_empty());
        Particulars {
            event_type: text(self.event_type),
            id: text(id),
            reference: text(reference),
            amount: at(amount).and_then(|amount| parse::<Amount>(amount).ok()?.0),
            locator: text(self.locator),
        }
    }
}
