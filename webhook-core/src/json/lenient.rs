//! Reading an event so that one odd field spoils no other.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeOwned, Error, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::MapAccessDeserializer,
    },
};
use serde_json::Value;

use super::{ParseError, members::by_key, parse_object};

/// How deep an event's typed fields lie, as in `data.customer.name`.
const FIELD_DEPTH: usize = 3;

/// A field that reads whatever is there, so that the event's type can decide whether it matters.
///
/// By itself it reads a string, a number or a boolean. For an object, see
/// [`field::object`](super::field::object).
#[derive(Debug, Default)]
pub enum Lenient<T> {
    /// It is absent or `null`.
    #[default]
    Missing,
    /// It is not a `T`.
    Odd,
    /// It is a `T`.
    Read(T),
}

impl<T> Lenient<T> {
    /// The value, if there is one.
    pub fn optional(self) -> Option<T> {
        let Self::Read(value) = self else { return None };
        Some(value)
    }

    /// The value, or an error that names `path` and what was `expected`.
    pub fn required(self, path: &str, expected: &str) -> Result<T, ParseError> {
        let problem = match self {
            Self::Read(value) => return Ok(value),
            Self::Missing => "it is missing".into(),
            Self::Odd => format!("expected {expected}"),
        };
        Err(ParseError::Field { path: path.into(), problem })
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader::new(Shape::Scalar))
    }
}

pub(super) enum Shape {
    Scalar,
    Object,
}

/// Offers a `T` a value of its shape, and skips any other.
pub(super) struct Reader<T>(Shape, PhantomData<T>);

impl<T> Reader<T> {
    pub(super) fn new(shape: Shape) -> Self {
        Self(shape, PhantomData)
    }
}

macro_rules! offer_scalars {
    ($($visit:ident($type:ty),)+) => {$(
        fn $visit<E: Error>(self, value: $type) -> Result<Lenient<T>, E> {
            let value = IntoDeserializer::<E>::into_deserializer(value);
            Ok(T::deserialize(value).map_or(Lenient::Odd, Lenient::Read))
        }
    )+};
}

impl<'de, T: DeserializeOwned> Visitor<'de> for Reader<T> {
    type Value = Lenient<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    offer_scalars! { visit_str(&str), visit_bool(bool), visit_u64(u64), visit_i64(i64), visit_f64(f64), }

    fn visit_unit<E>(self) -> Result<Lenient<T>, E> {
        Ok(Lenient::Missing)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Lenient<T>, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Lenient::Odd)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Lenient<T>, A::Error> {
        match self.0 {
            Shape::Object => T::deserialize(MapAccessDeserializer::new(members)).map(Lenient::Read),
            Shape::Scalar => IgnoredAny.visit_map(members).map(|_| Lenient::Odd),
        }
    }
}

/// As [`parse_object`], for an event.
///
/// Some valid JSON stops serde before any field can be lenient about it: `1e999`, a string cut in
/// the middle of an emoji, a repeated key. Such a field reads as `null`.
pub fn parse_event<T: DeserializeOwned>(json: &str) -> Result<T, ParseError> {
    match parse_object(json) {
        Err(ParseError::Field { .. }) => parse_object(&readable(json.trim_ascii(), FIELD_DEPTH)),
        result => result,
    }
}

fn readable(json: &str, depth: usize) -> String {
    match json.as_bytes().first() {
        Some(b'{') if depth > 0 => {
            // No typed field starts with `$`, and the key that serde_json reserves does.
            let members =
                by_key(json).into_iter().flatten().filter(|(key, _)| !key.starts_with('$'));
            let members: Vec<_> = members
                .map(|(key, value)| format!("{}:{}", Value::from(key), readable(value, depth - 1)))
                .collect();
            format!("{{{}}}", members.join(","))
        }
        Some(b'{') => "{}".into(),
        Some(b'[') => "[]".into(),
        _ if serde_json::from_str::<Value>(json).is_ok() => json.into(),
        _ => "null".into(),
    }
}
