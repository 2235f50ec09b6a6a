//! Answering deliveries over HTTP.

mod authenticate;
pub(crate) mod body;
#[cfg(feature = "axum")]
mod extractor;
#[cfg(feature = "__inbox")]
mod inbox;
mod refusals;
mod rejection;
#[cfg(feature = "__inbox")]
mod reply;
#[cfg(feature = "__inbox")]
mod service;

#[cfg(feature = "axum")]
pub use extractor::Verified;
#[cfg(feature = "__inbox")]
pub use inbox::{Polled, Receiver};
pub use rejection::Rejection;
#[cfg(feature = "__inbox")]
pub use reply::Reply;

/// Counts and times one request's answer.
fn observe(provider: &'static str, outcome: &'static str, started: tokio::time::Instant) {
    metrics::counter!("webhook_deliveries_total", "provider" => provider, "outcome" => outcome)
        .increment(1);
    metrics::histogram!("webhook_delivery_seconds", "provider" => provider)
        .record(started.elapsed());
}
