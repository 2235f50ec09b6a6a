#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "__client")]
pub mod client;
pub mod event;
mod fields;
mod metadata;
mod object;
pub mod signature;

#[cfg(feature = "__client")]
pub use client::{Client, EndpointId, Events, Undelivered, probe};
pub use event::{Centavos, Event, EventType};
#[cfg(feature = "__client")]
pub use webhook_core::provider::Replace;

/// Novex, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Novex {}

webhook_core::provider_api!(Novex);

/// A charge that you have created, for `Inbox::watch`.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub fn watch(charge: impl Into<event::ChargeId>) -> payment::Watch {
    payment::Watch::of(charge.into().as_str(), None)
}
