#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod event;
mod signature;

pub use event::{Envelope, Environment, Event, EventId, EventType, Object, ObjectId, Status};

/// Nexiuz, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Nexiuz {}

webhook_core::provider_api!(Nexiuz);
