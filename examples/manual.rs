//! Compiles the Rust snippets of the manual, and runs those that need no account.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../docs/clients.md")]
mod clients {}

#[cfg(doctest)]
#[doc = include_str!("../docs/inbox.md")]
mod inbox {}

#[cfg(doctest)]
#[doc = include_str!("../docs/going-live.md")]
mod going_live {}

#[cfg(doctest)]
#[doc = include_str!("../docs/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../docs/payments.md")]
mod payments {}
