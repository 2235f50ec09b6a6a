#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod canonical;
#[cfg(feature = "__client")]
pub mod client;
pub mod event;
pub mod signature;

#[cfg(feature = "__client")]
pub use client::{Client, EndpointId, Events};
pub use event::Event;
#[cfg(feature = "__client")]
pub use webhook_core::provider::Replace;

/// Fluxis, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Fluxis {}

webhook_core::provider_api!(Fluxis);

/// A payment request that you have created, for `Inbox::watch`. Fluxis itself compares the amount.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub fn watch(
    point_of_sale: impl Into<event::PointOfSaleId>,
    request: impl Into<event::PaymentRequestId>,
) -> payment::Watch {
    payment::Watch::of(request.into().as_str(), Some(point_of_sale.into().as_str()))
}
