//! `Webhooks` on the mocks. Time passes by its clock and theirs, so no test waits for a schedule.
//! The suite runs on the same back ends as the inbox's.

#[macro_use]
#[path = "../inbox/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the inbox's suite uses the rest")]
mod support;
#[macro_use]
mod shop;

mod adopting;
mod care;
mod faults;
mod health;
mod moving;
mod naming;
mod restoring;
mod rotation;
mod running;
mod secrets;
mod sources;
mod telemetry;
