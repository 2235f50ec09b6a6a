//! Compiles the Rust snippets of the manual, and runs those that need no account.

// `build.rs` joins the program and the test of "../README.md".
#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/README.md"))]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../docs/getting-started.md")]
mod getting_started {}

#[cfg(doctest)]
#[doc = include_str!("../docs/payments.md")]
mod payments {}

#[cfg(doctest)]
#[doc = include_str!("../docs/sources.md")]
mod sources {}

#[cfg(doctest)]
#[doc = include_str!("../docs/on-call.md")]
mod on_call {}

#[cfg(doctest)]
#[doc = include_str!("../docs/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../docs/frameworks.md")]
mod frameworks {}

#[cfg(doctest)]
#[doc = include_str!("../docs/inbox.md")]
mod inbox {}

#[cfg(doctest)]
#[doc = include_str!("../docs/verifying.md")]
mod verifying {}

#[cfg(doctest)]
#[doc = include_str!("../docs/clients.md")]
mod clients {}
