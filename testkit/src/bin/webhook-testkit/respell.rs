//! The bodies from which a captured one could have come.

use std::fmt::Write;

use serde_json::Value;
use testkit::__private::in_order;

const LINE_END: &str = "a line end was added, removed or changed after signing, as editors and shells do. Capture and verify the bytes as they are";
const ENCODING: &str =
    "the body was saved in another encoding, or with a byte order mark. Keep the raw bytes";
const REPRINTED: &str =
    "the JSON was parsed and printed again after signing. Verify the raw body, before any parser";

/// Each with the mistake that would have turned it into `body`.
pub(crate) fn originals<'a>(
    body: &[u8],
    key_order: &'a [&str],
) -> impl Iterator<Item = (String, &'static str)> + use<'a> {
    let (text, ..) = encoding_rs::UTF_8.decode(body);
    let text = text.into_owned();
    let cause = if text.as_bytes() == body { LINE_END } else { ENCODING };
    let unix = text.replace("\r\n", "\n");
    let line_ends =
        [text.clone(), unix.replace('\n', "\r\n"), unix].into_iter().flat_map(move |text| {
            let bare = text.trim_end_matches(['\r', '\n']);
            [text.clone(), text.trim().into(), format!("{bare}\n"), format!("{bare}\r\n")]
                .map(|text| (text, cause))
        });

    let json = serde_json::from_str::<Value>(&text).ok();
    let orders = json
        .map(|json| [text, in_order(&json, key_order), in_order(&json, &[])])
        .into_iter()
        .flatten();
    let reprinted = orders.flat_map(|json| {
        let styles =
            LAYOUTS.iter().flat_map(|layout| ESCAPES.iter().map(move |escapes| (layout, escapes)));
        styles.map(move |(layout, escapes)| (reprint(&json, layout, *escapes), REPRINTED))
    });
    line_ends.chain(reprinted)
}

struct Fields {
    after_colon: &'static str,
    after_comma: &'static str,
    indent: &'static str,
}

/// Compact, Python's default, and the usual indents.
const LAYOUTS: &[Fields] = &[
    Fields { after_colon: "", after_comma: "", indent: "" },
    Fields { after_colon: " ", after_comma: " ", indent: "" },
    Fields { after_colon: " ", after_comma: "", indent: "  " },
    Fields { after_colon: " ", after_comma: "", indent: "    " },
];

/// Which characters get escapes that JSON does not need. `None` leaves strings as they are.
type Escapes = Option<fn(char) -> bool>;

/// As they are; then as JavaScript, Python, PHP and Go write them.
const ESCAPES: &[Escapes] = &[
    None,
    Some(|_| false),
    Some(|c| !c.is_ascii()),
    Some(|c| !c.is_ascii() || c == '/'),
    Some(|c| matches!(c, '&' | '<' | '>')),
];

/// Works on the text of valid JSON, so that its keys keep their order and its numbers their digits.
fn reprint(json: &str, layout: &Fields, escapes: Escapes) -> String {
    let (mut out, mut depth, mut rest) = (String::new(), 0, json.trim_start());
    let break_line = |out: &mut String, depth| {
        if !layout.indent.is_empty() {
            out.push('\n');
            out.push_str(&layout.indent.repeat(depth));
        }
    };
    while let Some(first) = rest.chars().next() {
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let string = (first == '"').then(|| strings.next()?.ok()).flatten();
        let (token, after) =
            rest.split_at(if string.is_some() { strings.byte_offset() } else { first.len_utf8() });
        rest = after.trim_start();
        if matches!(first, '}' | ']') && !out.ends_with(['{', '[']) {
            depth -= 1;
            break_line(&mut out, depth);
        }
        match string.zip(escapes) {
            Some((string, is_escaped)) => write_string(&mut out, string, is_escaped),
            None => out.push_str(token),
        }
        match first {
            ':' => out.push_str(layout.after_colon),
            ',' => {
                out.push_str(layout.after_comma);
                break_line(&mut out, depth);
            }
            '{' | '[' if !rest.starts_with(['}', ']']) => {
                depth += 1;
                break_line(&mut out, depth);
            }
            _ => {}
        }
    }
    out
}

fn write_string(out: &mut String, string: String, is_escaped: fn(char) -> bool) {
    for c in Value::String(string).to_string().chars() {
        match c {
            _ if !is_escaped(c) => out.push(c),
            '/' => out.push_str("\\/"),
            _ => {
                c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04x}"))
            }
        }
    }
}
