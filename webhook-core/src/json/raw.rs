use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
    ser::SerializeStruct,
};
use serde_json::Value;

use super::ParseError;

/// JSON exactly as the provider sent it, with the fields that this version does not know.
///
/// It serializes as that JSON, less the whitespace of its outermost object. It is equal to any
/// spelling of the same value, and is hidden from `Debug` because it can hold personal data.
#[derive(Clone)]
pub struct RawJson(Box<str>);

impl RawJson {
    /// Keeps text that has already been parsed as JSON.
    #[doc(hidden)]
    #[inline]
    pub fn already_parsed(json: &str) -> Self {
        Self(json.into())
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads it as a type of your own, or as a `serde_json::Value`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, ParseError> {
        super::parse(&self.0)
    }

    /// An object's members in order, each value as it was written. `None` for any other JSON.
    fn members(&self) -> Option<Vec<(String, Self)>> {
        serde_json::Deserializer::from_str(&self.0).deserialize_map(Members).ok()
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, RawJson)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect()
    }
}

impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        if self.0 == other.0 {
            return true;
        }
        // A queue or a JSONB column may reorder keys and drop whitespace.
        if let (Ok(ours), Ok(theirs)) = (self.parse::<Value>(), other.parse::<Value>()) {
            return ours == theirs;
        }
        // A `Value` cannot hold all JSON, such as `1e999` or deep nesting. Serializing keeps that text.
        let printed = |json| serde_json::to_string(json).ok();
        printed(self).is_some_and(|ours| printed(other) == Some(ours))
    }
}

impl fmt::Debug for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RawJson({} bytes)", self.0.len())
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(members) = self.members() {
            // Written in one piece, an object could not be flattened or given a tag.
            return serializer
                .collect_map(members.iter().map(|(key, value)| (key, Verbatim(value))));
        }
        Verbatim(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_text(deserializer, Self::already_parsed)
    }
}

/// The name by which serde_json's `RawValue` asks for a value's text. We ask by it directly:
/// `RawValue` scans the text twice, and refuses an object that has this as its first key, which
/// a payer could put in a charge's metadata.
const RAW_TEXT: &str = "$serde_json::private::RawValue";

struct Verbatim<'a>(&'a RawJson);

impl Serialize for Verbatim<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut raw = serializer.serialize_struct(RAW_TEXT, 1)?;
        raw.serialize_field(RAW_TEXT, self.0.as_str().trim_ascii())?;
        raw.end()
    }
}

/// Gives `read` the text of the next value, whatever its type.
#[inline]
pub(super) fn with_text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    read: impl FnOnce(&str) -> T,
) -> Result<T, D::Error> {
    deserializer.deserialize_newtype_struct(RAW_TEXT, Text(read))
}

struct Text<F>(F);

impl<'de, T, F: FnOnce(&str) -> T> Visitor<'de> for Text<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut raw: A) -> Result<T, A::Error> {
        raw.next_key::<IgnoredAny>()?;
        raw.next_value_seed(self)
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(self.0(text))
    }

    /// Under `flatten` and tagged enums, as in a user's job type, serde has buffered the value and
    /// the text is gone, so it is printed again.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, buffered: D) -> Result<T, D::Error> {
        Ok(self.0(&Value::deserialize(buffered)?.to_string()))
    }
}

impl<'de, T, F: FnOnce(&str) -> T> DeserializeSeed<'de> for Text<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, text: D) -> Result<T, D::Error> {
        text.deserialize_str(self)
    }
}
