//! Values as they come from editors, terminals and `.env` files.

use secrecy::zeroize::Zeroizing;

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

/// As [`unwrap_pasted`] for one value or several, and without comments, which Docker and systemd
/// leave in a variable. Text that is only a comment stays, so that its refusal can say so.
pub(super) fn uncommented(text: &str) -> Zeroizing<String> {
    let text = unwrap_list(text);
    let lines: Vec<_> = text.split(['\n', '\r']).map(before_comment).collect();
    let kept = Zeroizing::new(lines.join("\n"));
    Zeroizing::new(match unwrap_list(&kept) {
        "" => text.into(),
        values => values.into(),
    })
}

/// One variable's value, with no comment and no quotes.
#[cfg(any(feature = "__client", feature = "__inbox"))]
pub(crate) fn plain_value(text: &str) -> Zeroizing<String> {
    Zeroizing::new(unwrap_pasted(&uncommented(text)).into())
}

fn unwrap_list(text: &str) -> &str {
    let unwrapped = unwrap_pasted(text);
    // In `"a" "b"` the outer quotes are not a pair.
    let each_is_quoted = QUOTES.iter().any(|&(_, close)| unwrapped.contains(close));
    if each_is_quoted { text.trim_matches(is_padding) } else { unwrapped }
}

/// As in a shell, a comment starts at a `#` that starts a word.
fn before_comment(line: &str) -> &str {
    let mut candidates = line.match_indices('#').map(|(index, _)| &line[..index]);
    candidates.find(|before| before.chars().next_back().is_none_or(is_padding)).unwrap_or(line)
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
