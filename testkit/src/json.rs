//! Dotted paths into JSON, and printing with keys in a given order.

use serde::{Serialize, Serializer};
use serde_json::Value;

pub(crate) fn get<'a>(root: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(root, |value, key| &value[key])
}

pub(crate) fn text<'a>(root: &'a Value, path: &str) -> &'a str {
    get(root, path).as_str().unwrap_or_default()
}

/// The place that `path` names, with the objects on the way made if they are absent or null.
pub(crate) fn place<'a>(root: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    path.split('.').try_fold(root, |value, key| match value {
        _ if key.is_empty() => None,
        Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
        Value::Object(_) | Value::Null => Some(&mut value[key]),
        _ => None,
    })
}

/// Compact JSON with the keys of `order` first and in that order, and the others sorted.
pub fn in_order(value: &Value, order: &[&str]) -> String {
    serde_json::to_string(&Ordered { value, order }).expect("a Value can be printed")
}

pub(crate) fn indented_in_order(value: &Value, order: &[&str]) -> String {
    serde_json::to_string_pretty(&Ordered { value, order }).expect("a Value can be printed")
}

struct Ordered<'a> {
    value: &'a Value,
    order: &'a [&'a str],
}

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nested = |value| Ordered { value, order: self.order };
        match self.value {
            Value::Array(items) => serializer.collect_seq(items.iter().map(nested)),
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().collect();
                let rank = |key: &str| {
                    self.order.iter().position(|known| *known == key).unwrap_or(usize::MAX)
                };
                members.sort_by_cached_key(|&(key, _)| (rank(key), key));
                serializer.collect_map(members.into_iter().map(|(key, value)| (key, nested(value))))
            }
            other => other.serialize(serializer),
        }
    }
}
