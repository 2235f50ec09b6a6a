/// Makes outside text fit for a log line or a terminal: at most `max_chars` of it, with control
/// characters escaped.
pub(crate) fn excerpt(text: &str, max_chars: usize) -> String {
    let mut rest = text.trim().chars();
    let mut excerpt = String::new();
    for c in rest.by_ref().take(max_chars) {
        match c {
            '"' | '\'' | '\\' => excerpt.push(c),
            _ => excerpt.extend(c.escape_debug()),
        }
    }
    if rest.next().is_some() {
        excerpt.push('…');
    }
    excerpt
}
