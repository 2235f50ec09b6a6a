//! The receiver's defaults, under forgeries and test events.

mod flood;
mod log;
mod refusals;
mod test_events;
