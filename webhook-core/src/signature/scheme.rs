use std::borrow::Cow;

use http::HeaderName;

use super::{AuthError, Headers, Key, Tag};
use crate::SecretError;

/// How one provider signs its deliveries.
pub trait Scheme: Sized + std::fmt::Debug + Send + Sync + 'static {
    /// The environment variable that holds the secret.
    const SECRET_VARIABLE: &'static str;

    /// Whether the delivery's id is the first part of what is signed.
    const SIGNS_ID: bool = false;

    /// Whether the body must be parsed before it can be authenticated, which costs far more than
    /// a MAC.
    const PARSES_BODY: bool = false;

    /// Turns a secret, already trimmed and found not to be guessable, into a key.
    fn key(secret: &str) -> Result<Key, SecretError>;

    /// Every header that the scheme reads.
    fn header_names() -> impl IntoIterator<Item = &'static HeaderName>;

    /// Reads what the headers claim.
    fn read_headers<H: Headers + ?Sized>(headers: &H) -> Result<Claim<'_>, AuthError>;

    /// The well-formed signatures in `header`, which a [`Claim`] names.
    fn signatures<H: Headers + ?Sized>(
        headers: &H,
        header: &'static HeaderName,
    ) -> impl Iterator<Item = Tag>;

    /// The headers that carry these signatures, as [`read_headers`](Self::read_headers) reads them.
    fn write_headers(id: &str, timestamp: &str, tags: &[Tag]) -> Vec<(HeaderName, String)>;

    /// The form of `body` for which `is_signed` holds, trying the usual form first.
    /// By default the only form is the bytes as they are.
    #[inline]
    fn signed_content(
        body: &[u8],
        is_signed: impl Fn(&[u8]) -> bool,
    ) -> Result<Cow<'_, [u8]>, AuthError> {
        is_signed(body).then_some(Cow::Borrowed(body)).ok_or(AuthError::Mismatch)
    }
}

/// What a request's headers claim, before any of it is checked.
#[derive(Debug)]
pub struct Claim<'a> {
    /// The delivery's id, if the scheme signs one.
    pub id: Option<&'a str>,
    /// The Unix time in seconds, as it was written.
    pub timestamp: &'a [u8],
    /// The header that held the timestamp.
    pub timestamp_header: &'static HeaderName,
    /// The header that holds the signatures.
    pub signature_header: &'static HeaderName,
}
