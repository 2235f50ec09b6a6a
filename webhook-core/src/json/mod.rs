//! Reading providers' JSON: errors that never quote a value, exact amounts, and the original text.

mod error;
pub mod field;
mod layout;
mod lenient;
mod members;
mod raw;

pub use error::ParseError;
#[cfg(feature = "__inbox")]
pub(crate) use layout::Paths;
pub use layout::{Layout, Particulars};
pub use lenient::{Lenient, parse_event};
pub use members::{member, members};
pub use raw::RawJson;
use serde::Deserialize;

/// Reads `json` as a `T`. An error names the field and what was expected, never the value.
#[inline]
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ParseError> {
    serde_json::from_str(json).map_err(|error| ParseError::explain::<T>(json, &error))
}

/// As [`parse`], for a document that must be an object. (Serde would fill a struct from an array.)
#[inline]
pub fn parse_object<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ParseError> {
    if json.trim_ascii_start().starts_with('{') {
        return parse(json);
    }
    parse::<serde::de::IgnoredAny>(json)?;
    Err(ParseError::Field { path: ".".into(), problem: "expected an object".into() })
}
