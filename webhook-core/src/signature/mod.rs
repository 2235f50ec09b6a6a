//! Verifying and making signatures.
//!
//! Every scheme here is HMAC-SHA256 over `[<id>.]<timestamp>.<content>`. A provider's [`Scheme`]
//! says where those parts are and how its secret becomes a key; the rest is shared.

mod delivery;
mod error;
mod headers;
mod key;
mod scheme;
mod signer;
mod verifier;
mod window;

pub use delivery::Delivery;
pub use error::{AuthError, VerifyError};
pub use headers::{Headers, required_header, sole_value, split};
pub use key::{Key, Tag};
pub use scheme::{Claim, Scheme};
pub use signer::Signer;
pub use verifier::Verifier;

pub use crate::secret::after_prefix;
#[cfg(all(feature = "__client", feature = "__inbox"))]
pub(crate) use verifier::DEFAULT_MAX_BODY_BYTES;
