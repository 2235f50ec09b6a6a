use std::{fmt, marker::PhantomData};

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

/// An endpoint's signing secret. It is hidden from `Debug` and wiped on drop.
pub struct Secret<P> {
    text: SecretString,
    pub(crate) expires_at: Option<Timestamp>,
    provider: PhantomData<fn() -> P>,
}

impl<P> Secret<P> {
    /// Wraps a secret, without the whitespace, quotes or byte order mark around it.
    /// It is checked when a verifier or a signer is made from it.
    pub fn new(secret: &str) -> Self {
        Self { text: unwrap_pasted(secret).into(), expires_at: None, provider: PhantomData }
    }

    /// Splits secrets that are separated by spaces, as in the environment variable.
    pub fn list(secrets: &str) -> Vec<Self> {
        let (trimmed, unwrapped) = (secrets.trim_matches(is_padding), unwrap_pasted(secrets));
        // In `"a" "b"` the outer quotes are not a pair.
        let each_is_quoted = QUOTES.iter().any(|&(_, close)| unwrapped.contains(close));
        let list = if each_is_quoted { trimmed } else { unwrapped };
        list.split_whitespace().map(Self::new).collect()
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
    /// The text is not a secret of this provider.
    #[error("the webhook secret {0}")]
    Malformed(&'static str),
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

const QUOTES: [(char, char); 5] = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];

fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

/// Drops what editors, terminals and `.env` files put around a pasted value.
pub(crate) fn unwrap_pasted(text: &str) -> &str {
    let text = text.trim_matches(is_padding);
    QUOTES
        .iter()
        .find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close))
        .map_or(text, |inner| inner.trim_matches(is_padding))
}

/// Names the flaw of a pasted credential, which would otherwise show only as a refusal.
pub(crate) fn pasting_flaw(text: &str) -> Option<&'static str> {
    let is_variable = |name: &str| {
        ["_SECRET", "_KEY", "_TOKEN"].iter().any(|suffix| name.ends_with(suffix))
            && name
                .trim_start_matches("export ")
                .bytes()
                .all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    };
    if text.split_once('=').is_some_and(|(name, _)| is_variable(name)) {
        Some("starts with a variable's name: give only what follows the `=`")
    } else if text.contains(['\0', '\u{fffd}']) {
        Some("is not plain text: if it comes from a file, save that as UTF-8")
    } else if text.contains(char::is_whitespace) {
        Some("has a space or a line break inside it: give one value, on one line")
    } else if text.contains(['"', '\'']) || text.ends_with([',', ';']) || text.ends_with("\\n") {
        Some("has a stray quote, comma, semicolon or `\\n`: copy the value alone")
    } else if text.contains(|c: char| !c.is_ascii_graphic()) {
        Some("has an invisible or non-ASCII character: copy it again as plain text")
    } else {
        None
    }
}
