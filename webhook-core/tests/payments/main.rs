//! Once per payment: the handler, watching and catching up. It runs where the inbox's suite does.

#[macro_use]
#[path = "../inbox/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the inbox's suite uses the rest")]
mod support;

mod charges;
mod checking;
mod handler;
mod layout;
mod lookups;
mod once;
mod outage;
mod shop;
mod statement;
mod watching;
