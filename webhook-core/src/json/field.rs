//! Readers for single fields, for `#[serde(default, deserialize_with = "...")]`.

use std::fmt;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, Unexpected, Visitor},
};

use super::{
    Lenient,
    lenient::{Reader, Shape},
    raw::raw_value,
};

/// Ample for the 29 digits of a [`Decimal`], with a sign, a point and an exponent.
const MAX_AMOUNT_BYTES: usize = 64;

/// Gives `make` a string, or the digits of an integer: ids come as either.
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

/// A string, or an integer read as its digits. Anything else is `None`.
pub fn optional_text<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    struct Text(String);

    impl<'de> Deserialize<'de> for Text {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            text(deserializer, |text| Self(text.into()))
        }
    }

    Ok(inferred(deserializer)?.map(|Text(text)| text))
}

/// An RFC 3339 time with an offset, or `null`.
pub fn optional_instant<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Timestamp>, D::Error> {
    // Jiff's own message would quote the value.
    Option::deserialize(deserializer).map_err(|_| {
        D::Error::invalid_value(Unexpected::Other("value"), &"an RFC 3339 time with an offset")
    })
}

/// An exact amount, from a number or a numeric string. `null` and `""` are `None`.
///
/// One that a [`Decimal`] cannot hold without rounding is an error.
pub fn amount<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Decimal>, D::Error> {
    match raw_value(deserializer)?.get() {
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
    Ok(exact_decimal(raw_value(deserializer)?.get()))
}

/// A string, number or boolean that nothing depends on: if it is not a `T` it is `None`, and the
/// rest is still read.
pub fn inferred<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Lenient::deserialize(deserializer).map(Lenient::optional)
}

/// As [`inferred`], for a list.
pub fn inferred_list<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_str(raw_value(deserializer)?.get()).ok())
}

/// An object, whose own fields should all be lenient.
pub fn object<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Lenient<T>, D::Error> {
    deserializer.deserialize_any(Reader::new(Shape::Object))
}

/// A value for which `null` means the default, such as an empty list.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Reads the text of a number or a numeric string, because serde would pass it through `f64`.
pub fn exact_decimal(json: &str) -> Option<Decimal> {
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
