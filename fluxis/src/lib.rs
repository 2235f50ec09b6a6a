#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod canonical;
mod event;
mod signature;

pub use canonical::CanonicalForm;
pub use event::{
    AccountId, Event, PaymentRequestId, PaymentRequestType, PaymentStatus, PaymentUpdate,
    PointOfSaleId, UnknownEvent,
};

/// Fluxis, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Fluxis {}

webhook_core::provider_api!(Fluxis);
