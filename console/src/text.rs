//! Making text from events and errors safe to show.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

/// Each alternative captures what introduces a secret, and goes on to match the secret.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    const NAME: &str = r"(?i-u:secret|password|token|api[_-]?key|authorization)[A-Za-z_]*";
    const TOKEN: &str = r"[A-Za-z0-9+/=._~-]";
    let pattern = [
        format!(r"(whsec_){TOKEN}+"),
        format!(r"((?i-u:bearer) +){TOKEN}{{8,}}"),
        r"(://[^/:@ ]*:)[^/ ]+(@)".into(),
        format!(r#"({NAME}"?[ \t\r\n]*[:=][ \t\r\n]*")(?:[^"\\]|\\.)+"#),
        format!(r#"({NAME}=)[^ &,;"]+"#),
        format!(r"({NAME}: *){TOKEN}{{16,}}"),
    ];
    Regex::new(&pattern.join("|")).expect("the pattern is valid")
});

/// The inbox's own secrets are never read. This is for one that an error or a body quotes.
pub(crate) fn without_secrets(text: &str) -> Cow<'_, str> {
    SECRET.replace_all(text, "${1}${2}${3}${5}${6}${7}[secret]${4}")
}

/// Whether it would steer a terminal, or reorder or hide the text around it.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// One line, with no secret and nothing unprintable.
pub(crate) fn safe(text: &str) -> String {
    let mut line = String::new();
    for c in without_secrets(text).chars() {
        if is_unprintable(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// As [`safe`], keeping the lines of a body.
pub(crate) fn safe_lines(text: &str) -> String {
    without_secrets(text).lines().map(safe).collect::<Vec<_>>().join("\n")
}

/// As [`safe`], and at most `max_chars` of it.
pub(crate) fn short(text: &str, max_chars: usize) -> String {
    let text = safe(text);
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_secrets_are_hidden() {
        for (text, shown) in [
            ("bad key whsec_AbC+/9=, sorry", "bad key whsec_[secret], sorry"),
            ("Authorization: Bearer eyJhbGciOi.J9", "Authorization: Bearer [secret]"),
            ("at postgres://shop:p@ss@db/shop", "at postgres://shop:[secret]@db/shop"),
            (r#"{"client_secret": "a \" b","id":1}"#, r#"{"client_secret": "[secret]","id":1}"#),
            ("GET /x?api_key=abc&page=2", "GET /x?api_key=[secret]&page=2"),
            ("bad token: 0123456789abcdef0123", "bad token: [secret]"),
        ] {
            assert_eq!(safe(text), shown);
            assert_eq!(safe(shown), shown);
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        for text in ["its secret: it leaked", "http://shop:8080/a@b", "João pagou R$ 5 ✓"] {
            assert_eq!(safe(text), text);
        }
    }
}
