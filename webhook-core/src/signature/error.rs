use std::time::Duration;

use crate::json::ParseError;

/// Why a request is not an authentic delivery. It never holds a secret, a signature or a payload.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AuthError {
    /// A header that the scheme needs is absent.
    #[error("the `{name}` header is missing: check that no proxy drops it")]
    MissingHeader {
        /// The header.
        name: &'static str,
    },
    /// A header is there but cannot be read.
    #[error("the `{name}` header {problem}")]
    MalformedHeader {
        /// The header.
        name: &'static str,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The timestamp is too old.
    #[error(
        "the timestamp is {} s old and the tolerance is {} s: this is a replay, or a clock is wrong",
        age.as_secs(), tolerance.as_secs()
    )]
    Stale {
        /// How long ago the timestamp is.
        age: Duration,
        /// How far off it may be.
        tolerance: Duration,
    },
    /// The timestamp is too far ahead.
    #[error(
        "the timestamp is {} s in the future and the tolerance is {} s: {}",
        ahead.as_secs(), tolerance.as_secs(),
        if *looks_like_milliseconds { "it looks like milliseconds, and must be seconds" } else { "a clock is wrong" }
    )]
    Future {
        /// How far ahead the timestamp is.
        ahead: Duration,
        /// How far off it may be.
        tolerance: Duration,
        /// Whether it would be near the present if it counted milliseconds.
        looks_like_milliseconds: bool,
    },
    /// No signature matches under any secret.
    #[error(
        "the signature does not match: check that the secret is this endpoint's, and that the body is the raw bytes received"
    )]
    Mismatch,
    /// The verifier has no secret left to check with.
    #[error("every secret of this verifier has expired: give it the current one")]
    SecretsExpired,
    /// The body is larger than the verifier accepts.
    #[error("the body is over the limit of {limit} bytes")]
    BodyTooLarge {
        /// The verifier's limit, in bytes.
        limit: usize,
    },
    /// The body is empty, and that is not what was signed.
    #[error("the body is empty: check that nothing read it before the verifier")]
    EmptyBody,
    /// The body is compressed, and that is not what was signed.
    #[error("the body is compressed: decompress it before it is verified")]
    CompressedBody,
    /// The scheme signs parsed JSON, and this body has no single reading.
    #[error("the body {problem}, so its signature cannot be checked")]
    MalformedBody {
        /// What is wrong with it.
        problem: &'static str,
    },
}

impl AuthError {
    /// The status with which to refuse the request.
    pub fn status(&self) -> http::StatusCode {
        match self {
            Self::Mismatch
            | Self::SecretsExpired
            | Self::EmptyBody
            | Self::CompressedBody
            | Self::MalformedBody { .. } => http::StatusCode::UNAUTHORIZED,
            Self::BodyTooLarge { .. } => http::StatusCode::PAYLOAD_TOO_LARGE,
            _ => http::StatusCode::BAD_REQUEST,
        }
    }

    /// A short fixed label, for metrics and logs.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::MissingHeader { .. } => "missing_header",
            Self::MalformedHeader { .. } => "malformed_header",
            Self::Stale { .. } => "stale",
            Self::Future { .. } => "future",
            Self::Mismatch => "mismatch",
            Self::SecretsExpired => "secrets_expired",
            Self::BodyTooLarge { .. } => "body_too_large",
            Self::EmptyBody => "empty_body",
            Self::CompressedBody => "compressed_body",
            Self::MalformedBody { .. } => "malformed_body",
        }
    }
}

/// Why a request did not yield an event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    /// The request is not from the provider. Refuse it.
    #[error(transparent)]
    Auth(#[from] AuthError),
    /// The request is from the provider, but is not an event that this version can read. Keep it.
    #[error(transparent)]
    Parse(#[from] ParseError),
}
