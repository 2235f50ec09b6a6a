use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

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
    fn members(&self) -> Option<Vec<(String, &RawValue)>> {
        serde_json::Deserializer::from_str(&self.0).deserialize_map(Members).ok()
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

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
        match self.members() {
            // Written as one `RawValue`, an object could not be flattened or given a tag.
            Some(members) => serializer.collect_map(members),
            None => {
                self.parse::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
            }
        }
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(OrBuffered(deserializer)).map(|raw| Self(raw.into()))
    }
}

/// Lets a `RawValue` be read under `flatten` and tagged enums, as in a user's job type.
/// There serde has buffered the value and the text is gone, so it is printed again.
struct OrBuffered<T>(T);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for OrBuffered<D> {
    type Error = D::Error;

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_newtype_struct(name, Reprinting { name, visitor })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct Reprinting<V> {
    name: &'static str,
    visitor: V,
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Reprinting<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.visitor.expecting(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, text: A) -> Result<V::Value, A::Error> {
        self.visitor.visit_map(text)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, buffered: D) -> Result<V::Value, D::Error> {
        Value::deserialize(buffered)?
            .deserialize_newtype_struct(self.name, self.visitor)
            .map_err(serde::de::Error::custom)
    }
}
