//! Which URLs may be called, and with what kind of connection.

use std::{fmt::Write, time::Duration};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Host, Url};

use super::Error;
use crate::secret::unwrap_pasted;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ESCAPED_IN_SEGMENT: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Whether `url` names this machine, without asking DNS.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// Whether two spellings are one URL, as with a default port or a host in capitals.
pub fn same_url(a: &str, b: &str) -> bool {
    a == b || Url::parse(unwrap_pasted(a)).is_ok_and(|a| Url::parse(unwrap_pasted(b)) == Ok(a))
}

/// Reads a URL that is HTTPS, or HTTP to this machine. Errors call it `what` and do not quote it.
pub(super) fn secure_url(what: &str, text: &str) -> Result<Url, Error> {
    let url = Url::parse(unwrap_pasted(text)).map_err(|cause| {
        Error::config(format!("the {what} is not a URL like https://host/path: {cause}"))
    })?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => Err(Error::config(format!("the {what} must be HTTPS, unless it is on loopback"))),
    }
}

/// As [`secure_url`], for a URL that paths are appended to.
pub(crate) fn plain_url(what: &str, text: &str) -> Result<Url, Error> {
    let url = secure_url(what, text)?;
    if url.query().or(url.fragment()).or(url.password()).is_some() || !url.username().is_empty() {
        return Err(Error::config(format!("the {what} must have no query, fragment or user name")));
    }
    Ok(url)
}

pub(crate) fn escape_segment(segment: &str) -> impl std::fmt::Display {
    utf8_percent_encode(segment, ESCAPED_IN_SEGMENT)
}

/// Appends `segment` so that it stays one segment, whatever it holds.
pub(super) fn push_segment(path: &mut String, segment: &str) -> Result<(), Error> {
    // URL parsers drop these silently, even when escaped, and the call would hit another route.
    if matches!(segment, "" | "." | "..") {
        return Err(Error::config("an id or a path segment cannot be empty, `.` or `..`"));
    }
    write!(path, "/{}", escape_segment(segment)).expect("a String takes any text");
    Ok(())
}

/// A client for `url` that never redirects and never repeats a request by itself.
pub fn http_client(
    builder: Option<reqwest::ClientBuilder>,
    url: &Url,
) -> Result<reqwest::Client, Error> {
    let builder = builder.unwrap_or_else(|| {
        let user_agent = concat!("webhook-core/", env!("CARGO_PKG_VERSION"));
        reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).user_agent(user_agent)
    });
    let mut builder =
        builder.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never());
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    #[cfg(feature = "__tls")]
    if url.scheme() == "http" {
        // Loading the system's roots takes longer than many calls.
        builder = builder.tls_certs_only([]);
    }
    // reqwest panics if the process has no provider. This fails if it has one, which then stays.
    #[cfg(feature = "rustls-ring")]
    #[allow(deprecated, reason = "ring lacks post-quantum algorithms, but the user chose it")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    builder
        .build()
        .map_err(|cause| Error::config("the HTTP client cannot be built").with_source(cause))
}
