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
    serde_json::to_string(&Ordered { value, parent: "", order }).expect("a Value can be printed")
}

pub(crate) fn indented_in_order(value: &Value, order: &[&str]) -> String {
    serde_json::to_string_pretty(&Ordered { value, parent: "", order })
        .expect("a Value can be printed")
}

/// The place in `order` of `key`, in an object that is under the key `parent`.
pub fn rank(order: &[&str], parent: &str, key: &str) -> Option<usize> {
    let within_parent = order.iter().position(|name| name.split_once('.') == Some((parent, key)));
    within_parent.or_else(|| order.iter().position(|name| *name == key))
}

struct Ordered<'a> {
    value: &'a Value,
    /// The key that `value` is under.
    parent: &'a str,
    order: &'a [&'a str],
}

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nested = |parent, value| Ordered { value, parent, order: self.order };
        match self.value {
            Value::Array(items) => {
                serializer.collect_seq(items.iter().map(|item| nested("", item)))
            }
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().collect();
                members.sort_by_cached_key(|&(key, _)| {
                    (rank(self.order, self.parent, key).unwrap_or(usize::MAX), key)
                });
                serializer
                    .collect_map(members.into_iter().map(|(key, value)| (key, nested(key, value))))
            }
            other => other.serialize(serializer),
        }
    }
}
