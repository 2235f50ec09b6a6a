#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
// The engine's helpers are for the profiles, and a build may leave any of those out.
#![cfg_attr(not(all(feature = "nexiuz", feature = "fluxis", feature = "novex")), allow(unused))]

mod audit;
#[cfg(feature = "inbox")]
mod check;
mod fixture;
mod json;
mod mock;
mod order;
pub mod profile;
mod profiles;
mod signed;
pub mod strategy;
mod target;

pub use audit::{Check, Report, audit};
#[cfg(feature = "inbox")]
pub use check::{CheckError, check_payments};
pub use fixture::{Fixture, FixtureError};
pub use mock::{DeliveryAttempt, Faults, Mock, Registered, Stall};
pub use order::Order;
pub use profile::Profile;
#[cfg(feature = "fluxis")]
pub use profiles::fluxis;
#[cfg(feature = "nexiuz")]
pub use profiles::nexiuz;
#[cfg(feature = "novex")]
pub use profiles::novex;
pub use signed::{Flaw, Signed};
pub use target::{Answer, Target, TargetError};
pub use {proptest, serde_json};

/// For the command line.
#[doc(hidden)]
pub mod __private {
    pub use crate::{
        json::{in_order, rank},
        mock::EMIT_PATH,
    };
}
