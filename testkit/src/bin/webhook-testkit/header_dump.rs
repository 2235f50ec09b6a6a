//! Reads headers as people capture them.

use std::borrow::Cow;

use serde_json::Value;

/// Takes `name: value` lines, also from `curl -v` and "Copy as cURL"; a browser's table, with each
/// value after a tab or on the line below its name; and JSON, as a map or as `name`/`value` objects.
pub(crate) fn parse(bytes: &[u8]) -> Vec<(String, String)> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut headers = Vec::new();
    match serde_json::from_str(&text) {
        Ok(json) => from_json(&json, &mut headers),
        Err(_) => from_lines(&text, &mut headers),
    }
    headers
}

fn from_json(json: &Value, headers: &mut Vec<(String, String)>) {
    let mut add = |name: &str, value: &Value| match value {
        Value::String(text) => headers.push((name.into(), text.clone())),
        Value::Number(number) => headers.push((name.into(), number.to_string())),
        _ => {}
    };
    match (json, json["name"].as_str().or(json[0].as_str())) {
        (Value::Object(_), Some(name)) if json.get("value").is_some() => add(name, &json["value"]),
        (Value::Array(pair), Some(name)) if pair.len() == 2 => add(name, &pair[1]),
        (Value::Array(items), _) => items.iter().for_each(|item| from_json(item, headers)),
        (Value::Object(members), _) => {
            for (name, value) in members {
                match value {
                    Value::Array(values) => values.iter().for_each(|value| add(name, value)),
                    value => add(name, value),
                }
            }
            let nested = members
                .values()
                .filter(|value| value.is_object() || value[0].is_object() || value[0].is_array());
            nested.for_each(|value| from_json(value, headers));
        }
        _ => {}
    }
}

fn from_lines(text: &str, headers: &mut Vec<(String, String)>) {
    let pieces = text
        .split(['\n', '\r'])
        .flat_map(|line| line.split(" -H "))
        .flat_map(|piece| piece.split(" --header "));
    let mut lines = pieces.map(undecorate).filter(|line| !line.is_empty()).peekable();
    while let Some(line) = lines.next() {
        let (name, value) = line.split_once([':', '\t']).unwrap_or((&line, ""));
        let (name, value) = (name.trim(), value.trim());
        // The names that the schemes use all have a hyphen, which tells them from a lone value.
        if !name.contains('-') && value.is_empty() || http::HeaderName::try_from(name).is_err() {
            continue;
        }
        let below = || {
            lines.next_if(|next| {
                !next.contains(": ") && !next.ends_with(':') && !names_a_signed_header(next)
            })
        };
        let value = Some(Cow::from(value))
            .filter(|value| !value.is_empty())
            .or_else(below)
            .unwrap_or_default();
        headers.push((name.into(), value.into()));
    }
}

fn names_a_signed_header(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    line == "webhook-id" || line.ends_with("-signature") || line.ends_with("-timestamp")
}

/// Drops curl's `>` and `<`, and a shell's option and quotes.
fn undecorate(line: &str) -> Cow<'_, str> {
    let line = line.trim().trim_start_matches(['>', '<']).trim_start();
    let line = line.strip_prefix("-H ").unwrap_or(line).trim_start().trim_start_matches('^');
    let Some(quote @ ('\'' | '"')) = line.chars().next() else { return line.into() };
    match line[1..].split(quote).collect::<Vec<_>>()[..] {
        // A map as Node or Python prints it.
        [name, colon, value, ..] if colon.trim() == ":" => format!("{name}: {value}").into(),
        [quoted, ..] => quoted.trim_end_matches('^').into(),
        [] => line.into(),
    }
}
