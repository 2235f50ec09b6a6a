//! The Standard Webhooks scheme: `v1,<base64>` over `<id>.<timestamp>.<raw body>`.

use base64::{
    Engine, alphabet,
    engine::general_purpose::{
        GeneralPurpose, PAD_INDIFFERENT, STANDARD_PAD_INDIFFERENT as BASE64,
    },
};
use secrecy::zeroize::Zeroizing;
use webhook_core::provider::{
    Claim, Key, Scheme, Tag, after_prefix, http::HeaderName, required_header, split,
};

use crate::Nexiuz;

webhook_core::provider_api!(crate::Nexiuz, mod signature);

static ID: HeaderName = HeaderName::from_static("webhook-id");
static TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
static SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");

/// As lenient as Node's decoder, with which Nexiuz's sample reads a secret.
const SECRET_BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, PAD_INDIFFERENT.with_decode_allow_trailing_bits(true));

impl Scheme for Nexiuz {
    const SECRET_VARIABLE: &'static str = "NEXIUZ_WEBHOOK_SECRET";
    const SIGNS_ID: bool = true;

    fn key(secret: &str) -> Result<Key, SecretError> {
        let from_url_alphabet = |byte| match byte {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        };
        let encoded: Vec<_> = after_prefix(secret)?.bytes().map(from_url_alphabet).collect();
        Key::new(SECRET_BASE64.decode(Zeroizing::new(encoded)).map_err(|_| {
            SecretError::Malformed(
                "is not `whsec_` followed by base64: check that it was copied whole",
            )
        })?)
    }

    fn header_names() -> impl IntoIterator<Item = &'static HeaderName> {
        [&ID, &TIMESTAMP, &SIGNATURE]
    }

    fn read_headers<H: Headers + ?Sized>(headers: &H) -> Result<Claim<'_>, AuthError> {
        let id = read_id(required_header(headers, &ID)?).ok_or(AuthError::MalformedHeader {
            name: "webhook-id",
            problem: "is empty, is not text, or could be mistaken for an id and a timestamp",
        })?;
        Ok(Claim {
            id: Some(id),
            timestamp: required_header(headers, &TIMESTAMP)?,
            timestamp_header: &TIMESTAMP,
            signature_header: &SIGNATURE,
        })
    }

    fn signatures<H: Headers + ?Sized>(
        headers: &H,
        header: &'static HeaderName,
    ) -> impl Iterator<Item = Tag> {
        headers.values(header).flat_map(|line| split(line, b' ')).filter_map(read_tag)
    }

    fn write_headers(id: &str, timestamp: &str, tags: &[Tag]) -> Vec<(HeaderName, String)> {
        let tags: Vec<_> = tags.iter().map(|tag| format!("v1,{}", BASE64.encode(tag.0))).collect();
        vec![
            (ID.clone(), id.into()),
            (TIMESTAMP.clone(), timestamp.into()),
            (SIGNATURE.clone(), tags.join(" ")),
        ]
    }
}

/// The signed parts are joined by dots, so an id that holds `.<timestamp>` would let one signature
/// stand for a different id, time and body.
#[inline]
fn read_id(id: &[u8]) -> Option<&str> {
    let is_timestamp = |part: &[u8]| part.len() >= 10 && part.iter().all(u8::is_ascii_digit);
    if id.is_empty() || split(id, b'.').skip(1).any(is_timestamp) {
        return None;
    }
    str::from_utf8(id).ok()
}

#[inline]
fn read_tag(item: &[u8]) -> Option<Tag> {
    // A proxy that joins two header lines leaves a comma after the first.
    let encoded = item.strip_suffix(b",").unwrap_or(item).strip_prefix(b"v1,")?;
    let mut tag = [0; 32];
    (BASE64.decode_slice(encoded, &mut tag) == Ok(tag.len())).then_some(Tag(tag))
}
