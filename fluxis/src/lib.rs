#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod canonical;
#[cfg(feature = "__client")]
mod client;
mod event;
mod signature;

pub use canonical::CanonicalForm;
#[cfg(feature = "__client")]
pub use client::*;
pub use event::{
    AccountId, Event, PaymentRequestId, PaymentRequestType, PaymentStatus, PaymentUpdate,
    PointOfSaleId, UnknownEvent,
};
#[cfg(feature = "__client")]
pub use webhook_core::client::Replace;

/// Fluxis, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Fluxis {}

webhook_core::provider_api!(Fluxis);
