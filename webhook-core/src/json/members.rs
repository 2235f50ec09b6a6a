//! An object's members as they were written.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

/// The text of each key and value, in order. `json` is valid JSON; `None` if it is no object.
pub fn members(json: &str) -> Option<Vec<(&str, &str)>> {
    let mut rest = json.trim_ascii_start().strip_prefix('{')?;
    let mut members = Vec::new();
    while let Some((key, after_key)) = split_value(rest) {
        let (value, after_value) = split_value(after_key.strip_prefix(':')?)?;
        members.push((key, value));
        rest = after_value.strip_prefix(',').unwrap_or(after_value);
    }
    Some(members)
}

/// The text of the value under `key`, unless that is `null` or the key has two different values.
pub fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    by_key(json)?.remove(key).filter(|value| *value != "null")
}

/// A key that is not valid text is left out, and one with two different values has `null`.
pub(super) fn by_key(json: &str) -> Option<BTreeMap<String, &str>> {
    let mut values = BTreeMap::new();
    for (key, value) in members(json)? {
        let Ok(key) = serde_json::from_str(key) else { continue };
        let kept = values.entry(key).or_insert(value);
        if *kept != value {
            *kept = "null";
        }
    }
    Some(values)
}

/// The value with which `text` starts, and what follows it.
fn split_value(text: &str) -> Option<(&str, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, rest) = text.split_at(values.byte_offset());
    Some((value.trim_ascii_start(), rest.trim_ascii_start()))
}
