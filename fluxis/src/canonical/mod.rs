//! Canonical JSON: compact, with sorted keys, and numbers as ECMAScript prints doubles.

mod writer;

use std::cmp::Ordering;

use webhook_core::provider::AuthError;

/// The two readings of Fluxis's "canonical JSON". They agree on ordinary payloads, and Fluxis does
/// not say which its server signs, so a verifier accepts both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CanonicalForm {
    /// As the Node sample in Fluxis's documentation: array-index keys first and by value, then
    /// the others in UTF-16 order, and `-0` as `0`.
    #[default]
    Node,
    /// As Go's `encoding/json`: keys in UTF-8 order, `-0` kept, and `&`, `<`, `>`, U+2028 and
    /// U+2029 escaped.
    Go,
}

pub(crate) struct Written {
    pub(crate) json: Vec<u8>,
    /// Whether a key or a number was met that the two forms may treat differently.
    depends_on_form: bool,
}

impl CanonicalForm {
    /// Writes `body` in this form. Invalid JSON, a repeated key and 128 levels of nesting are refused.
    pub fn canonicalize(self, body: &[u8]) -> Result<Vec<u8>, AuthError> {
        let json = self.write(body)?.json;
        Ok(match self {
            Self::Node => json,
            Self::Go => escape_as_go(&json).unwrap_or(json),
        })
    }

    /// All of the form but Go's extra escapes.
    pub(crate) fn write(self, body: &[u8]) -> Result<Written, AuthError> {
        writer::write(self, body).map_err(|problem| AuthError::MalformedBody { problem })
    }
}

impl Written {
    /// Given the Node form of `body`, its Go form if that may differ. Parses again only if it must.
    pub(crate) fn into_different_go_form(self, body: &[u8]) -> Result<Option<Vec<u8>>, AuthError> {
        if !self.depends_on_form {
            return Ok(escape_as_go(&self.json));
        }
        // Anyone can send a body that gets here, so never hold both forms at once.
        drop(self);
        CanonicalForm::Go.canonicalize(body).map(Some)
    }
}

/// Whether both forms sort this key by its bytes.
#[inline]
fn sorts_by_bytes(key: &str) -> bool {
    key.is_ascii() && !key.as_bytes().first().is_some_and(u8::is_ascii_digit)
}

fn compare_as_node(a: &str, b: &str) -> Ordering {
    match (array_index(a), array_index(b)) {
        (Some(a), Some(b)) => a.cmp(&b),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => in_utf16_order(a).cmp(in_utf16_order(b)),
    }
}

/// The value of a key that JavaScript takes for an array index.
fn array_index(key: &str) -> Option<u32> {
    let is_plain = key == "0" || key.starts_with(|c| matches!(c, '1'..='9'));
    key.parse().ok().filter(|&index| is_plain && index != u32::MAX)
}

/// UTF-16 differs from UTF-8 in one way: U+E000 to U+FFFF sort after the supplementary planes.
fn in_utf16_order(key: &str) -> impl Iterator<Item = u8> {
    key.bytes().map(|byte| if matches!(byte, 0xEE | 0xEF) { byte + 0x10 } else { byte })
}

/// `None` if there is nothing to escape. These characters occur in JSON only inside strings.
fn escape_as_go(json: &[u8]) -> Option<Vec<u8>> {
    memchr::memchr3(b'&', b'<', b'>', json).or_else(|| memchr::memchr(0xE2, json))?;
    let mut escaped = Vec::with_capacity(json.len() + 32);
    let mut rest = json;
    loop {
        let (written, after): (&[u8], _) = match rest {
            [] => return (escaped.len() != json.len()).then_some(escaped),
            [b'&', after @ ..] => (br"\u0026", after),
            [b'<', after @ ..] => (br"\u003c", after),
            [b'>', after @ ..] => (br"\u003e", after),
            [0xE2, 0x80, 0xA8, after @ ..] => (br"\u2028", after),
            [0xE2, 0x80, 0xA9, after @ ..] => (br"\u2029", after),
            [_, after @ ..] => {
                let plain =
                    after.iter().take_while(|byte| !matches!(byte, b'&' | b'<' | b'>' | 0xE2));
                rest.split_at(1 + plain.count())
            }
        };
        escaped.extend_from_slice(written);
        rest = after;
    }
}
