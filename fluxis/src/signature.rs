//! Fluxis's scheme: hexadecimal over `<timestamp>.<canonical JSON>`.

use std::borrow::Cow;

use webhook_core::provider::{Claim, Key, Scheme, Tag, http::HeaderName, required_header, split};

use crate::Fluxis;
pub use crate::canonical::CanonicalForm;

webhook_core::provider_api!(crate::Fluxis, mod signature);

struct HeaderNames {
    timestamp: HeaderName,
    signature: HeaderName,
}

static DOCUMENTED: HeaderNames = HeaderNames {
    timestamp: HeaderName::from_static("x-request-timestamp"),
    signature: HeaderName::from_static("x-request-signature"),
};

/// Fluxis's own SDKs read the same scheme from these.
static IN_SDKS: HeaderNames = HeaderNames {
    timestamp: HeaderName::from_static("x-fluxis-timestamp"),
    signature: HeaderName::from_static("x-fluxis-signature"),
};

impl Scheme for Fluxis {
    const SECRET_VARIABLE: &'static str = "FLUXIS_WEBHOOK_SECRET";
    const PARSES_BODY: bool = true;

    fn key(secret: &str) -> Result<Key, SecretError> {
        Key::new(secret.into())
    }

    fn header_names() -> impl IntoIterator<Item = &'static HeaderName> {
        [&DOCUMENTED.timestamp, &DOCUMENTED.signature, &IN_SDKS.timestamp, &IN_SDKS.signature]
    }

    fn read_headers<H: Headers + ?Sized>(headers: &H) -> Result<Claim<'_>, AuthError> {
        // The signature picks the pair: a gateway may add an `X-Request-Timestamp` of its own.
        let names = [&DOCUMENTED, &IN_SDKS]
            .into_iter()
            .find(|names| headers.values(&names.signature).next().is_some())
            .ok_or(AuthError::MissingHeader { name: "x-request-signature" })?;
        Ok(Claim {
            id: None,
            timestamp: required_header(headers, &names.timestamp)?,
            timestamp_header: &names.timestamp,
            signature_header: &names.signature,
        })
    }

    fn signatures<H: Headers + ?Sized>(
        headers: &H,
        header: &'static HeaderName,
    ) -> impl Iterator<Item = Tag> {
        headers.values(header).flat_map(|line| split(line, b',')).filter_map(Tag::from_hex)
    }

    fn write_headers(_id: &str, timestamp: &str, tags: &[Tag]) -> Vec<(HeaderName, String)> {
        let signatures = tags.iter().map(|tag| (DOCUMENTED.signature.clone(), tag.to_hex()));
        [(DOCUMENTED.timestamp.clone(), timestamp.into())].into_iter().chain(signatures).collect()
    }

    fn signed_content(
        body: &[u8],
        is_signed: impl Fn(&[u8]) -> bool,
    ) -> Result<Cow<'_, [u8]>, AuthError> {
        let node = CanonicalForm::Node.write(body)?;
        if is_signed(&node.json) {
            return Ok(Cow::Owned(node.json));
        }
        node.into_different_go_form(body)?
            .filter(|go| is_signed(go))
            .map(Cow::Owned)
            .ok_or(AuthError::Mismatch)
    }
}
