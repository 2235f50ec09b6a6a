//! The HTTP transport that every provider's client runs on, and the operations that they share.

mod api;
mod auth;
mod builder;
mod endpoints;
mod ensure;
mod error;
mod listing;
mod page;
mod probe;
mod refusal;
mod replace;
mod request;
mod retry;
mod target;
mod transport;

pub use api::{Api, DeliveryInfo, EndpointInfo};
pub use async_trait::async_trait;
pub use auth::{Attempt, Authenticator, Bearer, Credential};
pub use builder::{ClientBuilder, optional_variable, required_variable};
pub use endpoints::{Created, Endpoints};
pub use ensure::Ensured;
pub use error::{Error, ErrorKind};
pub use listing::Listing;
pub use page::{Cursor, Page};
pub use probe::{ProbeReport, probe};
pub use refusal::Undecoded;
pub use replace::{Replace, RetirementEvidence};
pub use request::Request;
pub use reqwest;
pub use retry::Retry;
#[cfg(feature = "__inbox")]
pub(crate) use target::{escape_segment, plain_url};
pub use target::{http_client, is_loopback, same_url};
pub use transport::Transport;
