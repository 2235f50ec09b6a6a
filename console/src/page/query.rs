//! Reading and writing the queries of URLs.

use std::{convert::Infallible, str::FromStr};

use axum::{extract::FromRequestParts, http::request::Parts};
use url::form_urlencoded;

use super::layout::Refusal;
use crate::selection::Selection;

pub(super) struct Query(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let query = parts.uri.query().unwrap_or_default();
        Ok(Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
    }
}

impl Query {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, Refusal> {
        self.get(name)
            .and_then(read)
            .ok_or_else(|| Refusal::bad_request(format!("the address lacks a valid `{name}`")))
    }

    pub(super) fn parse<T: FromStr>(&self, name: &str) -> Result<T, Refusal> {
        self.read(name, |value| value.parse().ok())
    }

    pub(super) fn without(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .filter(move |(given, _)| given != name)
            .map(|(name, value)| (&**name, &**value))
    }

    /// The events that all but the pair `name` stand for.
    pub(super) fn selection_without(&self, name: &str) -> Result<Selection, Refusal> {
        Selection::from_pairs(self.without(name)).map_err(Refusal::bad_request)
    }
}

pub(super) fn link<'a>(page: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    format!(
        "{page}?{}",
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    )
}
