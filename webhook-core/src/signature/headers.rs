use std::collections::{BTreeMap, HashMap};

use http::{HeaderMap, HeaderName};

use super::AuthError;

/// A request's headers: an [`http::HeaderMap`], or name/value pairs in any letter case, in a
/// slice, an array, a `Vec`, a `HashMap` or a `BTreeMap`.
pub trait Headers {
    /// Every value sent under `name`, in order.
    fn values<'a>(&'a self, name: &'a HeaderName) -> impl Iterator<Item = &'a [u8]>;
}

impl Headers for HeaderMap {
    #[inline]
    fn values<'a>(&'a self, name: &'a HeaderName) -> impl Iterator<Item = &'a [u8]> {
        self.get_all(name).into_iter().map(http::HeaderValue::as_bytes)
    }
}

impl<H: Headers + ?Sized> Headers for &H {
    fn values<'a>(&'a self, name: &'a HeaderName) -> impl Iterator<Item = &'a [u8]> {
        (**self).values(name)
    }
}

macro_rules! headers_from_pairs {
    ($([$($generics:tt)*] $pairs:ty;)*) => {$(
        impl<K: AsRef<str>, V: AsRef<[u8]>, $($generics)*> Headers for $pairs {
            fn values<'a>(&'a self, name: &'a HeaderName) -> impl Iterator<Item = &'a [u8]> {
                self.iter()
                    .filter(|(key, _)| key.as_ref().eq_ignore_ascii_case(name.as_str()))
                    .map(|(_, value)| value.as_ref())
            }
        }
    )*};
}

headers_from_pairs! {
    [] [(K, V)];
    [const N: usize] [(K, V); N];
    [] Vec<(K, V)>;
    [S] HashMap<K, V, S>;
    [] BTreeMap<K, V>;
}

/// The value of a header that must be there, and may repeat only with the same value.
#[inline]
pub fn required_header<'a>(
    headers: &'a (impl Headers + ?Sized),
    name: &'static HeaderName,
) -> Result<&'a [u8], AuthError> {
    sole_value(headers.values(name), name)?
        .ok_or_else(|| AuthError::MissingHeader { name: name.as_str() })
}

/// The one value among `values`, trimmed. Two that differ are refused: which of them was signed
/// must not depend on who reads the request.
#[inline]
pub fn sole_value<'a>(
    values: impl Iterator<Item = &'a [u8]>,
    header: &'static HeaderName,
) -> Result<Option<&'a [u8]>, AuthError> {
    let mut values = values.map(<[u8]>::trim_ascii);
    let Some(first) = values.next() else { return Ok(None) };
    if values.any(|other| other != first) {
        return Err(AuthError::MalformedHeader {
            name: header.as_str(),
            problem: "gives two different values where one is expected",
        });
    }
    Ok(Some(first))
}

/// The items of a header's value, trimmed.
#[inline]
pub fn split(value: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(value);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = memchr::memchr(separator, text);
        rest = end.map(|end| &text[end + 1..]);
        Some(text[..end.unwrap_or(text.len())].trim_ascii())
    })
}
