//! Readers for single fields, for `#[serde(default, deserialize_with = "...")]`.

use std::{fmt, marker::PhantomData};

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeOwned, Error, IntoDeserializer, MapAccess, SeqAccess, Unexpected, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use serde_json::Value;

use super::{RawJson, raw::with_text};

/// Ample for the 29 digits of a [`Decimal`], with a sign, a point and an exponent.
const MAX_AMOUNT_BYTES: usize = 64;

/// Gives `make` a string, or the digits of an integer: ids come as either.
#[doc(hidden)]
#[inline]
pub fn text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    make: impl FnOnce(&str) -> T,
) -> Result<T, D::Error> {
    struct Text<F>(F);

    impl<T, F: FnOnce(&str) -> T> Visitor<'_> for Text<F> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E>(self, text: &str) -> Result<T, E> {
            Ok(self.0(text))
        }

        fn visit_u64<E>(self, number: u64) -> Result<T, E> {
            Ok(self.0(&number.to_string()))
        }
    }

    if deserializer.is_human_readable() {
        deserializer.deserialize_any(Text(make))
    } else {
        deserializer.deserialize_str(Text(make))
    }
}

/// An optional reference: a string, or an integer read as its digits.
pub fn reference<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    struct Reference(String);

    impl<'de> Deserialize<'de> for Reference {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            text(deserializer, |text| Self(text.into()))
        }
    }

    Ok(Option::<Reference>::deserialize(deserializer)?.map(|reference| reference.0))
}

/// An RFC 3339 time with an offset.
pub fn instant<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    // Jiff's own message would quote the value.
    Timestamp::deserialize(deserializer).map_err(|_| {
        D::Error::invalid_value(Unexpected::Other("value"), &"an RFC 3339 time with an offset")
    })
}

/// As [`instant`], or `null`.
pub fn optional_instant<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Timestamp>, D::Error> {
    #[derive(Deserialize)]
    struct Instant(#[serde(deserialize_with = "instant")] Timestamp);

    Ok(Option::<Instant>::deserialize(deserializer)?.map(|instant| instant.0))
}

/// An exact amount, from a number or a numeric string. `null` and `""` are `None`.
///
/// One that a [`Decimal`] cannot hold without rounding is an error.
pub fn amount<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Decimal>, D::Error> {
    match RawJson::deserialize(deserializer)?.as_str() {
        "null" | "\"\"" => Ok(None),
        json => exact_decimal(json).map(Some).ok_or_else(|| {
            D::Error::invalid_value(Unexpected::Other("value"), &"a decimal of at most 28 digits")
        }),
    }
}

/// As [`amount`] for a field whose type is inferred: anything else is `None`.
pub fn inferred_amount<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Decimal>, D::Error> {
    with_text(deserializer, exact_decimal)
}

/// A field whose type is inferred: if the guess is wrong it is `None`, and the rest is still read.
#[inline]
pub fn inferred<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    deserializer.deserialize_any(Inferred(PhantomData))
}

/// As [`inferred`] for an object that may be large, or that a `Value` could not hold.
pub fn inferred_object<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    with_text(deserializer, |json| serde_json::from_str(json).unwrap_or(None))
}

/// Offers a `T` whatever value is there, and has consumed it even if `T` refuses.
struct Inferred<T>(PhantomData<T>);

macro_rules! offer_scalars {
    ($($visit:ident($type:ty),)+) => {$(
        #[inline]
        fn $visit<E: Error>(self, value: $type) -> Result<Option<T>, E> {
            Ok(T::deserialize(IntoDeserializer::<E>::into_deserializer(value)).ok())
        }
    )+};
}

impl<'de, T: DeserializeOwned> Visitor<'de> for Inferred<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    offer_scalars! { visit_str(&str), visit_bool(bool), visit_u64(u64), visit_i64(i64), visit_f64(f64), }

    fn visit_unit<E>(self) -> Result<Option<T>, E> {
        Ok(None)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Option<T>, A::Error> {
        Ok(T::deserialize(Value::deserialize(SeqAccessDeserializer::new(items))?).ok())
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Option<T>, A::Error> {
        Ok(T::deserialize(Value::deserialize(MapAccessDeserializer::new(members))?).ok())
    }
}

/// A value for which `null` means the default, such as an empty list.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Works from the text, because serde would pass the number through `f64`.
fn exact_decimal(json: &str) -> Option<Decimal> {
    let digits = json.trim_matches('"');
    // `Decimal`'s parser skips underscores, and recurses on each leading zero.
    if digits.len() > MAX_AMOUNT_BYTES || digits.contains('_') {
        return None;
    }
    match digits.split_once(['e', 'E']) {
        None => Decimal::from_str_exact(digits).ok().or_else(|| {
            // Padding to a token's 18 decimals can pass 28 digits without adding any value.
            let unpadded = digits.contains('.').then(|| digits.trim_end_matches('0'))?;
            Decimal::from_str_exact(unpadded).ok()
        }),
        // `from_scientific` rounds a long mantissa, so check that part first.
        Some((mantissa, _)) => {
            Decimal::from_str_exact(mantissa).and(Decimal::from_scientific(digits)).ok()
        }
    }
}
