//! Tells a secret from what ends up in its place by mistake.
//!
//! A wrong key that an outsider can guess lets anyone sign a payment, so each of these is refused.
//! No rule may match more than a negligible share of random hexadecimal, base64 or UUIDs.

use std::collections::BTreeSet;

use secrecy::zeroize::Zeroizing;

use super::{SecretError, pasting_flaw};

/// Standard Webhooks' prefix. It is public, so it counts towards no provider's secret's strength.
const PREFIX: &str = "whsec_";
/// After the prefix.
const MIN_LENGTH: usize = 16;
const MIN_DISTINCT_CHARACTERS: usize = 4;
/// The manual's secret for trying an endpoint on your own machine.
const LOCAL_SECRET: &str = "whsec_anything";

const PLACEHOLDER: &str =
    "looks like a placeholder, not random text: use the one returned when the endpoint was created";
/// In lower case and without separators. Each is too long to turn up in random text.
const PLACEHOLDER_PHRASES: [&str; 12] = [
    "changeme",
    "changethis",
    "example",
    "goeshere",
    "password",
    "placeholder",
    "redacted",
    "replaceme",
    "replacewith",
    "secrethere",
    "yoursecret",
    "yourwebhook",
];

/// What follows `whsec_`, for a provider whose secrets all start with that.
pub fn after_prefix(secret: &str) -> Result<&str, SecretError> {
    secret.strip_prefix(PREFIX).ok_or(SecretError::Malformed(
        "does not start with `whsec_`: check that it is this provider's, and was copied whole",
    ))
}

pub(super) fn check(secret: &str) -> Result<(), SecretError> {
    match secret.strip_prefix(PREFIX).unwrap_or(secret) {
        "" => Err(SecretError::Empty),
        _ if secret == LOCAL_SECRET => Ok(()),
        text => flaw(text).map_or(Ok(()), |flaw| Err(SecretError::Malformed(flaw))),
    }
}

/// The more telling causes come first.
fn flaw(text: &str) -> Option<&'static str> {
    Some(if text.starts_with('#') {
        "is only a comment: put the secret before the `#`"
    } else if is_template(text) {
        "is a variable or a template that was not expanded: give its value"
    } else if let Some(flaw) = pasting_flaw(text) {
        flaw
    } else if text.contains([',', ';', '|']) || text.contains(PREFIX) {
        "holds two secrets: separate them with a space, not a comma"
    } else if is_location(text) {
        "is a file's path or a reference to a secret store: give what that holds"
    } else if text.contains('#') {
        "has a `#` in it: put a space before a comment"
    } else if is_placeholder(text) {
        PLACEHOLDER
    } else if text.len() < MIN_LENGTH {
        "is too short to be safe: it needs 16 characters, not counting a `whsec_` prefix"
    } else if lacks_variety(text) {
        PLACEHOLDER
    } else {
        return None;
    })
}

fn is_template(text: &str) -> bool {
    text.starts_with(['$', '%', '{', '@'])
        || ["${", "$(", "{{", "#{", "%("].iter().any(|opening| text.contains(opening))
}

fn is_location(text: &str) -> bool {
    (text.contains('/') && !could_be_base64(text))
        || text.contains('\\')
        || text.starts_with("arn:")
        || [".txt", ".key", ".pem", ".env", ".json", ".secret"].iter().any(|it| text.ends_with(it))
}

/// Base64 has slashes too, but four in ten of its characters are capitals, and few of a path's.
fn could_be_base64(text: &str) -> bool {
    let characters_per_capital = if text.starts_with('/') { 8 } else { 16 };
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && text.bytes().filter(u8::is_ascii_uppercase).count() * characters_per_capital
            >= text.len()
}

fn is_placeholder(text: &str) -> bool {
    let mut letters = Zeroizing::new(text.to_ascii_lowercase());
    let is_yours = letters.starts_with("your-") || letters.starts_with("your_");
    letters.retain(|c| c.is_ascii_alphanumeric());
    is_yours
        || text.starts_with(['<', '[', '('])
        || ["...", "***"].iter().any(|mask| text.contains(mask))
        || PLACEHOLDER_PHRASES.iter().any(|phrase| letters.contains(phrase))
}

/// Plain words, a variable's name, a number, or a few characters repeated.
fn lacks_variety(text: &str) -> bool {
    let characters: BTreeSet<_> = text.bytes().filter(u8::is_ascii_alphanumeric).collect();
    let kinds = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    characters.len() < MIN_DISTINCT_CHARACTERS
        || kinds.iter().any(|is_kind| characters.iter().all(is_kind))
}
