//! Signing secrets.

mod check;
mod pasted;

use std::{fmt, marker::PhantomData};

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

pub use self::check::after_prefix;
#[cfg(any(feature = "__client", feature = "__inbox"))]
pub(crate) use self::pasted::plain_value;
use self::pasted::uncommented;
pub(crate) use self::pasted::{pasting_flaw, unwrap_pasted};

/// An endpoint's signing secret. It is hidden from `Debug` and wiped on drop.
pub struct Secret<P> {
    text: SecretString,
    pub(crate) expires_at: Option<Timestamp>,
    provider: PhantomData<fn() -> P>,
}

impl<P> Secret<P> {
    /// Wraps a secret, without the whitespace, quotes, byte order mark or `# comment` around it.
    /// It is checked when a verifier or a signer is made from it.
    pub fn new(secret: &str) -> Self {
        Self { text: uncommented(secret).as_str().into(), expires_at: None, provider: PhantomData }
    }

    /// Splits secrets that are separated by spaces, as in the environment variable.
    /// A `# comment` runs to the end of its line, and none of its words is a secret.
    pub fn list(secrets: &str) -> Vec<Self> {
        match uncommented(secrets).as_str() {
            comment if comment.starts_with('#') => vec![Self::new(comment)],
            secrets => secrets.split_whitespace().map(Self::new).collect(),
        }
    }

    /// Makes verifiers stop accepting this secret at `instant`, as at the end of a rotation.
    #[must_use]
    pub fn expires_at(self, instant: Timestamp) -> Self {
        Self { expires_at: Some(instant), ..self }
    }

    /// The secret itself, to be put in a secret store.
    pub fn expose(&self) -> &str {
        self.text.expose_secret()
    }

    /// The secret, if it is fit to be a key.
    pub(crate) fn checked(&self) -> Result<&str, SecretError> {
        check::check(self.expose()).map(|()| self.expose())
    }
}

impl<P> Clone for Secret<P> {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), ..*self }
    }
}

impl<P> fmt::Debug for Secret<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}

/// Why a secret cannot be used. It never holds the secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SecretError {
    /// There is no secret, or nothing after its prefix.
    #[error("the webhook secret is empty: use the one returned when the endpoint was created")]
    Empty,
    /// The text is not a secret of this provider, or could be guessed.
    #[error("the webhook secret {0}")]
    Malformed(&'static str),
    /// One of several secrets cannot be used.
    #[error("secret {position} of {count}: {cause}")]
    InList {
        /// Which it is, from 1.
        position: usize,
        /// How many there are.
        count: usize,
        /// What is wrong with it.
        cause: Box<SecretError>,
    },
    /// The environment variable is not set, or is blank.
    #[error("{0} is not set: give it the secret returned when the endpoint was created")]
    MissingVariable(&'static str),
    /// The environment variable holds something that is not a secret.
    #[error("{name}: {cause}")]
    InVariable {
        /// The variable.
        name: &'static str,
        /// What is wrong with its value.
        cause: Box<SecretError>,
    },
}
