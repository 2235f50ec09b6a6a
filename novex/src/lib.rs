#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "__client")]
mod client;
mod event;
mod fields;
mod metadata;
mod object;
mod signature;

#[cfg(feature = "__client")]
pub use client::*;
pub use event::{ChargeEvent, Event, EventId, EventType, UnknownEvent, WithdrawalEvent};
pub use metadata::Metadata;
pub use object::{
    Centavos, Charge, ChargeId, ChargeStatus, Currency, Customer, PaymentMethod, Withdrawal,
    WithdrawalId, WithdrawalStatus,
};
#[cfg(feature = "__client")]
pub use webhook_core::client::{ProbeReport, Replace};

/// Novex, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Novex {}

webhook_core::provider_api!(Novex);

/// A charge that you have created, for `Inbox::watch`.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub fn watch(charge: impl Into<ChargeId>) -> Watch {
    Watch::of(charge.into().as_str(), None)
}
