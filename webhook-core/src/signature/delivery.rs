use std::{borrow::Cow, fmt, marker::PhantomData};

use jiff::Timestamp;

use crate::{Identity, Provider, event::parse_bytes, json::ParseError};

/// A request whose signature was checked. Only a [`Verifier`](super::Verifier) can make one.
pub struct Delivery<'a, P> {
    pub(super) id: Option<&'a str>,
    pub(super) signed_at: i64,
    pub(crate) body: Cow<'a, [u8]>,
    pub(super) provider: PhantomData<fn() -> P>,
}

impl<P: Provider> Delivery<'_, P> {
    /// Reads the event. A failure here is not a forgery: keep the [`body`](Self::body).
    pub fn parse(&self) -> Result<P::Event, ParseError> {
        parse_bytes::<P>(&self.body)
    }

    /// The bytes that were signed. Where a scheme signs canonical JSON, this is that form.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The key by which to recognise another delivery of the same event.
    pub fn identity(&self) -> Identity {
        Identity::of::<P>(self.id, &self.body)
    }

    /// When this attempt was signed.
    pub fn signed_at(&self) -> Timestamp {
        Timestamp::from_second(self.signed_at).unwrap_or(Timestamp::MAX)
    }
}

impl<P: Provider> fmt::Debug for Delivery<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("provider", &P::NAME)
            .field("signed_at", &self.signed_at())
            .field("body_bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}
