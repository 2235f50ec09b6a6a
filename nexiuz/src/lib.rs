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
