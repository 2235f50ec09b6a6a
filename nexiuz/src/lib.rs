#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(any(feature = "client", feature = "native-tls"))]
mod client;
mod event;
mod signature;

#[cfg(any(feature = "client", feature = "native-tls"))]
pub use client::*;
pub use event::{Envelope, Environment, Event, EventId, EventType, Object, ObjectId, Status};
#[cfg(any(feature = "client", feature = "native-tls"))]
pub use webhook_core::client::ProbeReport;

/// Nexiuz, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Nexiuz {}

webhook_core::provider_api!(Nexiuz);
