//! API calls and their replies, as a profile sees them.

use serde_json::Value;
use wiremock::Request;

/// A call to a mock's API.
pub struct Call<'a> {
    request: &'a Request,
    segments: Vec<String>,
    /// `null` if there is none, or if it is not sent as JSON.
    pub body: Value,
}

impl<'a> Call<'a> {
    pub(super) fn new(request: &'a Request) -> Self {
        let decode = |segment| {
            percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned()
        };
        let segments = request.url.path().split('/').skip(1).map(decode).collect();
        let mut call = Self { request, segments, body: Value::Null };
        if call.header("content-type").starts_with("application/json") {
            call.body = request.body_json().unwrap_or_default();
        }
        call
    }

    /// The HTTP method.
    pub fn method(&self) -> &str {
        self.request.method.as_str()
    }

    /// The path's segments, decoded.
    pub fn path(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The bearer token, or an empty one.
    pub fn bearer(&self) -> &str {
        self.header("authorization").strip_prefix("Bearer ").unwrap_or_default()
    }

    /// A query parameter.
    pub fn query(&self, name: &str) -> Option<String> {
        self.request
            .url
            .query_pairs()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    /// A query parameter that must be a positive number if it is there.
    pub fn count(&self, name: &str) -> Result<Option<usize>, Refusal> {
        match self.query(name).map(|text| text.parse()) {
            None => Ok(None),
            Some(Ok(count @ 1..)) => Ok(Some(count)),
            Some(_) => refuse(400, "INVALID_QUERY", "a count must be a positive number"),
        }
    }

    /// A string in the body, or an empty one.
    pub fn field(&self, name: &str) -> &str {
        self.body[name].as_str().unwrap_or_default()
    }
}

/// A status and a body. `null` is no body.
pub type Reply = Result<(u16, Value), Refusal>;

/// An error answer, which the profile's `error_body` writes.
pub struct Refusal {
    pub(super) status: u16,
    pub(super) code: &'static str,
    pub(super) message: &'static str,
}

/// Answers 200.
pub fn ok(body: Value) -> Reply {
    Ok((200, body))
}

/// Answers 201.
pub fn created(body: Value) -> Reply {
    Ok((201, body))
}

/// Answers with an error.
pub fn refuse<T>(status: u16, code: &'static str, message: &'static str) -> Result<T, Refusal> {
    Err(Refusal { status, code, message })
}
