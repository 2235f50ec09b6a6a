//! What the `nexiuz`, `fluxis` and `novex` crates share. An application depends on one of those,
//! which re-exports all that it needs from here.
//!
//! Depend on this crate only to add a provider.
//!
//! | To | See |
//! | --- | --- |
//! | add a provider | [`provider`] |
//! | write code for any provider | [`generic`] |
//! | verify and sign | [`signature`] |
//! | read an event's JSON | [`json`], [`id!`], [`open_enum!`] |
//! | call a provider's API | `client` (feature `client`, `rustls-ring` or `native-tls`) |
//! | answer deliveries | `receiver` (features `axum`, `sqlite`, `postgres`) |
//! | store and handle events | `inbox` (features `sqlite`, `postgres`) |
//! | add up a payment's events | [`payment`] |
//! | catch up, and care for endpoints | `source` and `webhooks` (a client and an inbox) |
#![cfg_attr(docsrs, feature(doc_cfg))]

// Built without TLS, sqlx would silently talk to the database in plain text.
#[cfg(all(feature = "postgres", not(feature = "__tls")))]
compile_error!(
    "the feature `postgres` needs TLS: add `client` (rustls on aws-lc), `rustls-ring` or `native-tls`"
);

#[cfg(feature = "__client")]
#[cfg_attr(
    docsrs,
    doc(cfg(any(feature = "client", feature = "rustls-ring", feature = "native-tls")))
)]
pub mod client;
mod clock;
mod event;
pub mod generic;
mod identity;
#[cfg(feature = "__inbox")]
#[cfg_attr(docsrs, doc(cfg(any(feature = "sqlite", feature = "postgres"))))]
pub mod inbox;
pub mod json;
mod macros;
pub mod payment;
pub mod provider;
#[cfg(feature = "__receiver")]
#[cfg_attr(docsrs, doc(cfg(any(feature = "axum", feature = "sqlite", feature = "postgres"))))]
pub mod receiver;
mod secret;
pub mod signature;
#[cfg(all(feature = "__client", feature = "__inbox"))]
pub mod source;
mod stage;
#[cfg(any(feature = "__client", feature = "__inbox"))]
mod text;
#[cfg(all(feature = "__client", feature = "__inbox"))]
pub mod webhooks;

pub use clock::Clock;
pub use event::{Provider, Summary};
pub use identity::Identity;
#[cfg(feature = "__receiver")]
pub use metrics;
pub use secret::{Secret, SecretError};
pub use stage::Stage;
pub use {http, jiff, rust_decimal};

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "__inbox")]
    pub use inventory;
    pub use {serde, smol_str::SmolStr};
}
