use std::fmt;

use sha2::{Digest, Sha256};

use crate::Provider;

/// What makes two deliveries the same event. Store it under a unique constraint to drop duplicates.
///
/// It is unique within one provider's account, and exists even for a body that does not parse.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    key: String,
    is_digest: bool,
}

impl Identity {
    pub(crate) fn of<P: Provider>(delivery_id: Option<&str>, body: &[u8]) -> Self {
        match P::event_key(delivery_id, body).filter(|key| !key.is_empty()) {
            Some(key) => Self { key, is_digest: false },
            None => Self { key: digest(body), is_digest: true },
        }
    }

    /// The key as text.
    pub fn as_str(&self) -> &str {
        &self.key
    }

    /// Whether the event has no id, so that the key is a digest of its body.
    ///
    /// Two distinct events could then share a key: treat a repeat as a *possible* duplicate.
    pub fn is_digest(&self) -> bool {
        self.is_digest
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)
    }
}

impl From<Identity> for String {
    fn from(identity: Identity) -> Self {
        identity.key
    }
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", const_hex::encode(Sha256::digest(bytes)))
}
