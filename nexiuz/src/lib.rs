#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "__client")]
pub mod client;
pub mod event;
pub mod signature;

#[cfg(feature = "__client")]
pub use client::{Client, Direction, EndpointId, Events, TransactionId, probe};
pub use event::{Envelope, Event, EventType, Status};

/// Nexiuz, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Nexiuz {}

webhook_core::provider_api!(Nexiuz);

/// A Pix that you have created, for `Inbox::watch`. Give its amount in the unit that events use.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub fn watch(pix: impl Into<event::ObjectId>) -> payment::Watch {
    payment::Watch::of(pix.into().as_str(), None)
}

/// Where events are inferred to keep a Pix's id and amount. Nexiuz does not publish that, so change
/// what differs, and give the result to `Inbox::set_layout`.
pub fn layout() -> event::Layout {
    <Nexiuz as webhook_core::Provider>::LAYOUT
}
