use std::{fmt, marker::PhantomData, sync::Arc};

use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;

use super::{AuthError, Key};
use crate::{Provider, Secret, SecretError};

/// Signs deliveries as the provider does, for tests and probes.
pub struct Signer<P> {
    keys: Arc<[Key]>,
    provider: PhantomData<fn() -> P>,
}

impl<P: Provider> Signer<P> {
    /// A signer for one secret.
    pub fn new(secret: &str) -> Result<Self, SecretError> {
        Self::from_secrets([Secret::new(secret)])
    }

    /// A signer that gives one signature for each secret, in order, as during a rotation.
    pub fn from_secrets(secrets: impl IntoIterator<Item = Secret<P>>) -> Result<Self, SecretError> {
        let secrets = Vec::from_iter(secrets);
        let keys = Key::of_each(&secrets).collect::<Result<Arc<[_]>, _>>()?;
        if keys.is_empty() {
            return Err(SecretError::Empty);
        }
        Ok(Self { keys, provider: PhantomData })
    }

    /// The headers that authenticate `body`. Only a scheme that signs a delivery id uses `id`.
    ///
    /// Fails if `id` cannot go in a header, or if the scheme signs JSON and `body` is not that.
    pub fn sign(&self, id: &str, at: Timestamp, body: &[u8]) -> Result<HeaderMap, AuthError> {
        self.sign_content(id, at, &P::signed_content(body, |_| true)?)
    }

    /// As [`sign`](Self::sign), over exactly `content`: a canonical form chosen by the caller.
    pub fn sign_content(
        &self,
        id: &str,
        at: Timestamp,
        content: &[u8],
    ) -> Result<HeaderMap, AuthError> {
        let timestamp = at.as_second().to_string();
        let sign = |key: &Key| key.sign(P::SIGNS_ID.then_some(id), timestamp.as_bytes(), content);
        let tags: Vec<_> = self.keys.iter().map(sign).collect();
        let mut headers = HeaderMap::new();
        for (name, value) in P::write_headers(id, &timestamp, &tags) {
            let value = HeaderValue::try_from(value).map_err(|_| AuthError::MalformedHeader {
                name: "delivery id",
                problem: "has a control character",
            })?;
            headers.append(name, value);
        }
        Ok(headers)
    }
}

impl<P> Clone for Signer<P> {
    fn clone(&self) -> Self {
        Self { keys: Arc::clone(&self.keys), provider: PhantomData }
    }
}

impl<P: Provider> fmt::Debug for Signer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signer").field("provider", &P::NAME).finish_non_exhaustive()
    }
}
