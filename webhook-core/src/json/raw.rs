use std::{fmt, sync::Arc};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::{ParseError, members};

/// JSON exactly as the provider sent it, with the fields that this version does not know.
///
/// It serializes as that JSON, less the whitespace of its outermost object. It is equal to any
/// spelling of the same value, and is hidden from `Debug` because it can hold personal data.
///
/// serde_json reserves a key, and cannot read back JSON in which an object starts with it. Such
/// JSON serializes as a string of its text, which an event reads back too.
#[derive(Clone)]
pub struct RawJson(Arc<str>);

impl RawJson {
    /// Keeps text that has already been parsed as JSON.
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
        let Ok(whole) = serde_json::from_str::<&RawValue>(&self.0) else {
            return serializer.serialize_str(&self.0);
        };
        let decode =
            |(key, value)| serde_json::from_str(key).ok().zip(serde_json::from_str(value).ok());
        let members: Option<Vec<(String, &RawValue)>> =
            members(&self.0).and_then(|members| members.into_iter().map(decode).collect());
        match members {
            // Written in one piece, an object could not be flattened or given a tag.
            Some(members) => serializer.collect_map(members),
            None => whole.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::already_parsed(raw_value(deserializer)?.get()))
    }
}

/// The text of the next value, whatever its type.
pub(super) fn raw_value<'de, D: Deserializer<'de>>(json: D) -> Result<Box<RawValue>, D::Error> {
    Deserialize::deserialize(OrBuffered(json))
}

/// Lets a [`RawValue`] be read under `flatten` and tagged enums, as in a user's job type. There
/// serde has buffered the value and the text is gone, so it is printed again.
struct OrBuffered<D>(D);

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
            .map_err(de::Error::custom)
    }
}
