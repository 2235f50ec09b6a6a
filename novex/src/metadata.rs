//! What a merchant attaches to a charge.

use std::fmt;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use webhook_core::provider::json::{self, ParseError, RawJson};

/// What you attached to a charge. It is parsed on demand, and `Debug` hides it.
#[derive(Clone, Default)]
pub struct Metadata {
    /// Shared with the event, so that no content, however large or odd, is read unless asked for.
    document: Option<RawJson>,
    path: &'static [&'static str],
}

impl Metadata {
    pub(crate) fn within(document: &RawJson, path: &'static [&'static str]) -> Self {
        Self { document: Some(document.clone()), path }
    }

    /// The value under `key`: a string's text, or the JSON of anything else but `null`.
    pub fn get(&self, key: &str) -> Option<String> {
        let value = json::member(self.text()?, key)?;
        Some(json::parse(value).unwrap_or_else(|_| value.into()))
    }

    /// Reads it as a map or as a type of your own. Absent, `null` and `[]` all read as `{}`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ParseError> {
        json::parse(
            self.text().filter(|text| json::parse::<[(); 0]>(text).is_err()).unwrap_or("{}"),
        )
    }

    fn text(&self) -> Option<&str> {
        let document = self.document.as_ref()?.as_str();
        self.path.iter().try_fold(document, |object, key| json::member(object, key))
    }
}

impl PartialEq for Metadata {
    fn eq(&self, other: &Self) -> bool {
        self.text().map(RawJson::already_parsed) == other.text().map(RawJson::already_parsed)
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metadata").finish_non_exhaustive()
    }
}

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { document: Option::deserialize(deserializer)?, path: &[] })
    }
}
