//! For code that serves any provider: the types of a provider's crate, with the provider as a
//! parameter. `novex::Verifier` is `Verifier<novex::Novex>`.
//!
//! Every provider's crate has this same module, so take it from any of them. What has no
//! parameter, such as `Inbox`, `Payment` or `Error`, is one type in all of them.

#[cfg(feature = "__client")]
pub use crate::client::{
    Api, ClientBuilder, Created, DeliveryInfo, EndpointInfo, Endpoints, Ensured, Replace, Request,
};
#[cfg(feature = "axum")]
pub use crate::receiver::Verified;
pub use crate::{
    Provider, Secret,
    signature::{Delivery, Scheme, Signer, Verifier},
};
#[cfg(feature = "__inbox")]
pub use crate::{
    inbox::{Job, Report, Watch},
    receiver::Receiver,
};
#[cfg(all(feature = "__client", feature = "__inbox"))]
pub use crate::{source::Account, webhooks::Source};
