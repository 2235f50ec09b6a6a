use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use secrecy::zeroize::Zeroizing;
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::Scheme;
use crate::{Secret, SecretError};

/// An HMAC-SHA256 state, keyed once and wiped on drop.
pub struct Key(Hmac<Sha256>);

impl Key {
    /// Keys the HMAC with `bytes`, then wipes them.
    pub fn new(bytes: Vec<u8>) -> Result<Self, SecretError> {
        let bytes = Zeroizing::new(bytes);
        if bytes.is_empty() {
            return Err(SecretError::Empty);
        }
        Ok(Self(Hmac::new_from_slice(&bytes).expect("HMAC takes a key of any length")))
    }

    /// The key of each of `secrets`. Among several, an error says which it is about.
    pub(super) fn of_each<S: Scheme>(
        secrets: &[Secret<S>],
    ) -> impl Iterator<Item = Result<Self, SecretError>> {
        secrets.iter().zip(1..).map(|(secret, position)| {
            secret.checked().and_then(S::key).map_err(|cause| match secrets.len() {
                1 => cause,
                count => SecretError::InList { position, count, cause: Box::new(cause) },
            })
        })
    }

    /// The HMAC of `[<id>.]<timestamp>.<content>`, fed in parts so that nothing is copied.
    #[inline]
    pub fn sign(&self, id: Option<&str>, timestamp: &[u8], content: &[u8]) -> Tag {
        let mut mac = self.0.clone();
        if let Some(id) = id {
            mac.update(id.as_bytes());
            mac.update(b".");
        }
        mac.update(timestamp);
        mac.update(b".");
        mac.update(content);
        Tag(mac.finalize().into_bytes().into())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}

/// One signature. It can be compared only in constant time.
#[derive(Clone, Copy)]
pub struct Tag(pub [u8; 32]);

impl Tag {
    /// Reads 64 hexadecimal digits, in either case.
    #[inline]
    pub fn from_hex(digits: &[u8]) -> Option<Self> {
        // The length also rules out the `0x` prefix that the decoder would accept.
        let digits: &[u8; 64] = digits.try_into().ok()?;
        const_hex::decode_to_array(digits).ok().map(Self)
    }

    /// Writes lower-case hexadecimal.
    pub fn to_hex(self) -> String {
        const_hex::encode(self.0)
    }

    /// Compares in constant time.
    #[inline]
    pub fn matches(&self, other: &Self) -> bool {
        // `subtle` pays for an optimisation barrier per element, so compare two words, not 32 bytes.
        let word = |tag: &Self, index: usize| u128::from_ne_bytes(tag.0.as_chunks().0[index]);
        (word(self, 0).ct_eq(&word(other, 0)) & word(self, 1).ct_eq(&word(other, 1))).into()
    }
}

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tag").finish_non_exhaustive()
    }
}
