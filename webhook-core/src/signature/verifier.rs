use std::{
    fmt,
    marker::PhantomData,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use http::{HeaderName, header::CONTENT_ENCODING};
use secrecy::zeroize::Zeroizing;

use super::{AuthError, Delivery, Headers, Key, VerifyError, window};
use crate::{Clock, Provider, Secret, SecretError, secret::unwrap_pasted};

const DEFAULT_TOLERANCE: Duration = Duration::from_secs(300);
pub(crate) const DEFAULT_MAX_BODY_BYTES: usize = 1024 * 1024;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Checks that a request comes from the provider, and is recent.
///
/// Make one at start-up and clone it: clones share their secrets.
pub struct Verifier<P> {
    keys: Arc<RwLock<Vec<ExpiringKey>>>,
    tolerance: Duration,
    max_body_bytes: usize,
    clock: Clock,
    pub(crate) accepts_test_events: bool,
    provider: PhantomData<fn() -> P>,
}

struct ExpiringKey {
    key: Key,
    expires_at: i64,
}

impl<P: Provider> Verifier<P> {
    /// A verifier for one secret.
    pub fn new(secret: &str) -> Result<Self, SecretError> {
        Self::from_secrets([Secret::new(secret)])
    }

    /// A verifier for the secrets in `<PROVIDER>_WEBHOOK_SECRET`, separated by spaces.
    pub fn from_env() -> Result<Self, SecretError> {
        let name = P::SECRET_VARIABLE;
        let value = std::env::var_os(name).unwrap_or_default();
        let value = Zeroizing::new(value.to_string_lossy().into_owned());
        Self::from_secrets(Secret::list(&value)).map_err(|cause| match unwrap_pasted(&value) {
            "" => SecretError::MissingVariable(name),
            _ => SecretError::InVariable { name, cause: Box::new(cause) },
        })
    }

    /// A verifier that accepts any of several secrets, each until its expiry.
    pub fn from_secrets(secrets: impl IntoIterator<Item = Secret<P>>) -> Result<Self, SecretError> {
        Ok(Self {
            keys: Arc::new(RwLock::new(keys_of(secrets)?)),
            tolerance: DEFAULT_TOLERANCE,
            max_body_bytes: DEFAULT_MAX_BODY_BYTES,
            clock: Clock::default(),
            accepts_test_events: false,
            provider: PhantomData,
        })
    }

    /// Replaces the secrets of this verifier and of all its clones. On error they stay as they were.
    pub fn replace_secrets(
        &self,
        secrets: impl IntoIterator<Item = Secret<P>>,
    ) -> Result<(), SecretError> {
        let keys = keys_of(secrets)?;
        *self.keys.write().unwrap_or_else(PoisonError::into_inner) = keys;
        Ok(())
    }

    /// Sets how far a timestamp may be from now, in either direction. The default is 300 s.
    #[must_use]
    pub fn with_tolerance(self, tolerance: Duration) -> Self {
        Self { tolerance, ..self }
    }

    /// Sets the size of the largest body accepted. The default is 1 MiB.
    #[must_use]
    pub fn with_max_body_bytes(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }

    /// Sets the clock against which timestamps and expiries are checked.
    #[must_use]
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// For a sandbox: `Verified` and `Receiver` hand over the events that the provider marks as
    /// tests. [`verify`](Self::verify) tells only who signed an event, and gives them in any case.
    #[must_use]
    pub fn accepting_test_events(self) -> Self {
        Self { accepts_test_events: true, ..self }
    }

    /// Whether events from the provider's test environment are to be handled.
    pub fn accepts_test_events(&self) -> bool {
        self.accepts_test_events
    }

    /// The size of the largest body accepted, so that a server can stop reading there.
    pub fn max_body_bytes(&self) -> usize {
        self.max_body_bytes
    }

    /// Checks the signature, then reads the event. `body` is the raw bytes of the request.
    pub fn verify(
        &self,
        headers: &(impl Headers + ?Sized),
        body: &[u8],
    ) -> Result<P::Event, VerifyError> {
        Ok(self.authenticate(headers, body)?.parse()?)
    }

    /// Checks the signature alone. `body` is the raw bytes of the request.
    pub fn authenticate<'a>(
        &self,
        headers: &'a (impl Headers + ?Sized),
        body: &'a [u8],
    ) -> Result<Delivery<'a, P>, AuthError> {
        if body.len() > self.max_body_bytes {
            return Err(AuthError::BodyTooLarge { limit: self.max_body_bytes });
        }
        let claim = P::read_headers(headers)?;
        let now = self.clock.unix_seconds();
        let signed_at =
            window::check(claim.timestamp, claim.timestamp_header, now, self.tolerance)?;

        let keys = self.keys.read().unwrap_or_else(PoisonError::into_inner);
        let live_keys = || keys.iter().filter(|key| now < key.expires_at);
        if live_keys().next().is_none() {
            return Err(AuthError::SecretsExpired);
        }
        let signatures = || P::signatures(headers, claim.signature_header);
        let is_signed = |content: &[u8]| {
            live_keys().any(|live| {
                let expected = live.key.sign(claim.id, claim.timestamp, content);
                signatures().any(|signature| expected.matches(&signature))
            })
        };
        match P::signed_content(body, is_signed) {
            Ok(body) => Ok(Delivery { id: claim.id, signed_at, body, provider: PhantomData }),
            Err(AuthError::Mismatch) if signatures().next().is_none() => {
                Err(no_signature(headers, claim.signature_header))
            }
            Err(_) if body.is_empty() => Err(AuthError::EmptyBody),
            Err(_) if is_compressed(headers, body) => Err(AuthError::CompressedBody),
            Err(error) => Err(error),
        }
    }
}

fn no_signature(headers: &(impl Headers + ?Sized), header: &'static HeaderName) -> AuthError {
    let (name, problem) =
        (header.as_str(), "has no signature of the expected version, length and encoding");
    match headers.values(header).next() {
        Some(_) => AuthError::MalformedHeader { name, problem },
        None => AuthError::MissingHeader { name },
    }
}

/// The header alone is not enough: a proxy that decompressed the body may have left it.
fn is_compressed(headers: &(impl Headers + ?Sized), body: &[u8]) -> bool {
    body.starts_with(GZIP_MAGIC)
        || (headers.values(&CONTENT_ENCODING).next().is_some() && str::from_utf8(body).is_err())
}

fn keys_of<P: Provider>(
    secrets: impl IntoIterator<Item = Secret<P>>,
) -> Result<Vec<ExpiringKey>, SecretError> {
    let secrets: Vec<_> = secrets.into_iter().collect();
    if secrets.is_empty() {
        return Err(SecretError::Empty);
    }
    // Sized up front: growing would leave copies of keys in freed memory.
    let mut keys = Vec::with_capacity(secrets.len());
    for (secret, key) in secrets.iter().zip(Key::of_each(&secrets)) {
        let expires_at = secret.expires_at.map_or(i64::MAX, |instant| instant.as_second());
        keys.push(ExpiringKey { key: key?, expires_at });
    }
    Ok(keys)
}

impl<P> Clone for Verifier<P> {
    fn clone(&self) -> Self {
        Self { keys: Arc::clone(&self.keys), clock: self.clock.clone(), ..*self }
    }
}

impl<P: Provider> fmt::Debug for Verifier<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier")
            .field("provider", &P::NAME)
            .field("tolerance", &self.tolerance)
            .field("max_body_bytes", &self.max_body_bytes)
            .finish_non_exhaustive()
    }
}
