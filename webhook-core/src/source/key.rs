//! The key under which webhook secrets are stored.

use std::{fmt, str::FromStr, sync::Arc};

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305, XNonce,
    aead::{Aead, Payload},
};
use secrecy::zeroize::Zeroizing;

use crate::secret::plain_value;

const VARIABLE: &str = "WEBHOOK_STORE_KEY";
const NONCE_BYTES: usize = 24;

/// One or more keys of 64 hexadecimal digits. The first encrypts, and any of them decrypts.
#[derive(Clone)]
pub struct StoreKey(Arc<[XChaCha20Poly1305]>);

/// Why a store key cannot be used. It never holds the key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreKeyError {
    /// There is none.
    #[error(
        "{VARIABLE} is not set: make one with `openssl rand -hex 32`, and keep it with your other secrets"
    )]
    Missing,
    /// It is not 64 hexadecimal digits.
    #[error(
        "{VARIABLE} must be 64 hexadecimal digits, or several such keys separated by spaces, and key {0} is not"
    )]
    Malformed(usize),
    /// The stored secrets were encrypted under another.
    #[error(
        "{VARIABLE} does not open the stored secrets: give the key that they were stored under. \
        To change keys, give both, with the new one first. If it is lost, call `Inbox::forget_store_key`"
    )]
    Wrong,
}

/// A text that was opened.
pub(crate) struct Opened {
    pub(crate) text: Zeroizing<String>,
    /// Whether it is under another key than the first.
    pub(crate) is_stale: bool,
}

impl StoreKey {
    pub(crate) const VARIABLE: &str = VARIABLE;

    /// The keys in `WEBHOOK_STORE_KEY`.
    pub fn from_env() -> Result<Self, StoreKeyError> {
        Zeroizing::new(
            std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned(),
        )
        .parse()
    }

    /// For tests: a key that nobody knows, and that is gone with the process.
    pub fn random() -> Self {
        Self([XChaCha20Poly1305::new(&random_bytes::<32>().into())].into())
    }

    /// Encrypts `text` so that it opens only as `owner`'s. The result is hexadecimal.
    pub(crate) fn seal(&self, owner: &str, text: &str) -> String {
        let nonce = XNonce::from(random_bytes::<NONCE_BYTES>());
        let sealed =
            self.0[0].encrypt(&nonce, Payload { msg: text.as_bytes(), aad: owner.as_bytes() });
        const_hex::encode(
            [&nonce[..], &sealed.expect("a secret is far below the cipher's limit")].concat(),
        )
    }

    pub(crate) fn open(&self, owner: &str, sealed: &str) -> Result<Opened, StoreKeyError> {
        let sealed = const_hex::decode(sealed).map_err(|_| StoreKeyError::Wrong)?;
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>().ok_or(StoreKeyError::Wrong)?;
        let opened = self.0.iter().zip(0..).find_map(|(key, index)| {
            let bytes =
                key.decrypt(&XNonce::from(*nonce), Payload { msg, aad: owner.as_bytes() }).ok()?;
            Some(Opened {
                text: Zeroizing::new(String::from_utf8(bytes).ok()?),
                is_stale: index > 0,
            })
        });
        opened.ok_or(StoreKeyError::Wrong)
    }
}

impl FromStr for StoreKey {
    type Err = StoreKeyError;

    /// Keys may be separated by spaces or commas, quoted, and followed by a `#` comment.
    fn from_str(text: &str) -> Result<Self, StoreKeyError> {
        let text = plain_value(text);
        let words = text.split(|c: char| c.is_whitespace() || matches!(c, ',' | '"' | '\''));
        let keys = words.filter(|word| !word.is_empty()).zip(1..).map(|(word, number)| {
            let bytes = const_hex::decode_to_array::<_, 32>(word)
                .map_err(|_| StoreKeyError::Malformed(number))?;
            Ok(XChaCha20Poly1305::new((&*Zeroizing::new(bytes)).into()))
        });
        let keys = keys.collect::<Result<Arc<[_]>, _>>()?;
        if keys.is_empty() { Err(StoreKeyError::Missing) } else { Ok(Self(keys)) }
    }
}

impl fmt::Debug for StoreKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreKey").field("keys", &self.0.len()).finish_non_exhaustive()
    }
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
