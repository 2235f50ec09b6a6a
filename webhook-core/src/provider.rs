//! All that a provider's crate implements, and all that it needs to do so.
//!
//! Implement these in order, on a marker type such as `enum Acme {}` or on your `Client`. A crate
//! can stop after any row.
//!
//! | Implement | On | It says | It gives |
//! | --- | --- | --- | --- |
//! | [`Scheme`] | the marker | how a secret becomes a key, and where the headers keep a signature | `Signer` |
//! | [`Provider`] | the marker | how an event is read, what tells it from others, and its [`Summary`] | `Verifier`, `Receiver`, `Worker` |
//! | `Api` | the marker | the management API's types and conventions | a `Transport` |
//! | `Endpoints` | the client | how to create, list and delete endpoints, and read their log | `ensure_endpoint` |
//! | `Recovery` | the client | how to find what webhooks did not tell | `CatchUp` |
//! | `Account` | the client | how a secret is rotated, and what limits an account has | `Webhooks` |
//!
//! The last four need a client feature, and the last two a database feature too. `Replace` is for
//! a provider that cannot rotate a secret, and `Feed` for rows to handle that are not webhooks.
//!
//! - **Signatures** must fit HMAC-SHA256 over `[<id>.]<timestamp>.<content>`.
//! - **Events** are read with [`json::parse_event`] and [`json::Lenient`] fields, so that an odd
//!   optional field fails nothing. Declare ids with [`id!`], and statuses with [`open_enum!`].
//! - **Payments** follow from stages: give each [`Stage`] its [`Fact`] with [`Stage::saying`], and
//!   list all in [`Provider::STAGES`]. Their names and steps are stored, so they never change.
//! - **The crate's names** come from [`provider_api!`], which also lets `on_payment` hear of the
//!   provider. Add a `watch` function on `Watch::of`, and call `register_account!` so that
//!   `Webhooks::from_env` finds the client.

#[cfg(feature = "__client")]
pub use crate::client::{
    Api, Attempt, Authenticator, Bearer, ClientBuilder, Created, Credential, Cursor, DeliveryInfo,
    EndpointInfo, Endpoints, Error, ErrorKind, Listing, Page, ProbeReport, Replace, Request,
    RetirementEvidence, Transport, Undecoded, async_trait, optional_variable, probe,
    required_variable, same_url,
};
pub use crate::{
    Provider, SecretError, Stage, Summary, http, id, jiff, json, open_enum,
    payment::Fact,
    provider_api,
    signature::{
        AuthError, Claim, Headers, Key, Scheme, Tag, after_prefix, required_header, sole_value,
        split,
    },
};
#[cfg(all(feature = "__client", feature = "__inbox"))]
pub use crate::{
    inbox::Note,
    register_account,
    source::{Account, Recovery, Round, SourceError},
};
#[cfg(feature = "__inbox")]
pub use crate::{
    inbox::{AnyEvent, Feed, InboxError, Job, Reader, Stored, Watch},
    receiver::Polled,
};
