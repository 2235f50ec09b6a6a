//! Turns an answer that is not a success into an [`Error`].

use std::time::Duration;

use http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use serde_json::Value;

use super::{Api, Error, ErrorKind, error::Answer};
use crate::{json::ParseError, text::excerpt};

const MAX_QUOTED_CHARS: usize = 300;

/// Why the body of a 2xx answer gave no value.
#[derive(Debug, thiserror::Error)]
pub enum Undecoded {
    /// The body reports an error, whatever the status says.
    #[error("the body reports an error")]
    ErrorBody,
    /// The body is not what was expected.
    #[error(transparent)]
    Parse(#[from] ParseError),
}

/// `credentials` are struck from what is quoted, in case the server echoes them.
pub(super) fn to_error<P: Api>(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    credentials: &[&str],
    url_name: &str,
) -> Error {
    let quote = |text: &str| {
        let text = credentials
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
        Some(excerpt(&text, MAX_QUOTED_CHARS)).filter(|text| !text.is_empty())
    };
    // Few providers publish their error body; these are the usual shapes.
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let find = |pointers: &[&str]| {
        pointers.iter().find_map(|pointer| match json.pointer(pointer)? {
            Value::String(text) => quote(text),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        })
    };
    let code = find(&["/code", "/error/code", "/error/type"]);
    let message = find(&["/message", "/error/message", "/error", "/detail"]);
    let may_quote_body = message.is_none() && code.is_none() && status.as_u16() >= 400;
    let excerpt = may_quote_body.then(|| quote(&String::from_utf8_lossy(body))).flatten();

    let kind = code.as_deref().and_then(P::error_kind).unwrap_or(match status.as_u16() {
        401 => ErrorKind::Authentication,
        403 => ErrorKind::Permission,
        404 | 410 => ErrorKind::NotFound,
        409 => ErrorKind::Conflict,
        429 => ErrorKind::RateLimit,
        200..300 | 400..500 => ErrorKind::Validation,
        _ => ErrorKind::Server,
    });
    let description: &str = match kind {
        ErrorKind::Authentication => {
            &format!("the credentials were refused: check them and {url_name}")
        }
        ErrorKind::Permission => "the credentials lack a permission or scope for this",
        ErrorKind::NotFound => &format!("not found: check the id and {url_name}"),
        ErrorKind::Conflict => "it conflicts with what exists already",
        ErrorKind::RateLimit => "too many requests: try again later",
        ErrorKind::Validation => "the request was refused",
        _ if status.is_redirection() => &format!("redirects are not followed: check {url_name}"),
        _ => "the provider failed: try again later",
    };
    let answer =
        Answer { status: Some(status), code, message, excerpt, retry_after: retry_after(headers) };
    Error::new(kind, description).with_answer(answer)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let instant = DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(instant.duration_since(Timestamp::now()).try_into().unwrap_or_default())
    })
}
