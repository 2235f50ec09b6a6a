#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "__client")]
mod client;
mod event;
mod signature;

#[cfg(feature = "__client")]
pub use client::*;
pub use event::{Envelope, Environment, Event, EventId, EventType, Object, ObjectId, Status};
#[cfg(feature = "__client")]
pub use webhook_core::client::ProbeReport;

/// Nexiuz, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Nexiuz {}

webhook_core::provider_api!(Nexiuz);

/// A Pix that you have created, for `Inbox::watch`. Give its amount in the unit that events use.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub fn watch(pix: impl Into<ObjectId>) -> Watch {
    Watch::of(pix.into().as_str(), None)
}

/// Where events are inferred to keep a Pix's id and amount. Nexiuz does not publish that, so change
/// what differs, and give the result to `Inbox::set_layout`.
pub fn layout() -> webhook_core::json::Layout {
    <Nexiuz as webhook_core::Provider>::LAYOUT
}
