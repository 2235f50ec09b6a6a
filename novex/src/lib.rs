#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod event;
mod object;
mod signature;

pub use event::{ChargeEvent, Event, EventId, EventType, UnknownEvent, WithdrawalEvent};
pub use object::{
    Centavos, Charge, ChargeId, ChargeStatus, Currency, Customer, Metadata, PaymentMethod,
    Withdrawal, WithdrawalId, WithdrawalStatus,
};

/// Novex, as the type parameter of code that is generic over providers.
#[derive(Clone, Copy, Debug)]
pub enum Novex {}

webhook_core::provider_api!(Novex);
