//! Novex's scheme: `t=<timestamp>,v1=<hex>` over `<timestamp>.<raw body>`.

use webhook_core::{
    SecretError,
    http::HeaderName,
    signature::{AuthError, Claim, Headers, Key, Scheme, Tag, after_prefix, sole_value, split},
};

use crate::Novex;

static SIGNATURE: HeaderName = HeaderName::from_static("novex-signature");

impl Scheme for Novex {
    const SECRET_VARIABLE: &'static str = "NOVEX_WEBHOOK_SECRET";

    /// The key is the whole text, prefix included, although it looks like an encoded one.
    fn key(secret: &str) -> Result<Key, SecretError> {
        after_prefix(secret)?;
        Key::new(secret.into())
    }

    #[inline]
    fn read_headers<H: Headers + ?Sized>(
        headers: &H,
    ) -> Result<Claim<'_, impl Iterator<Item = Tag>>, AuthError> {
        let name = SIGNATURE.as_str();
        let fields = || headers.values(&SIGNATURE).flat_map(|line| split(line, b','));
        // One pass finds the timestamp and the signature, of which there is nearly always one.
        let (mut first_signature, mut has_more) = (None, false);
        let timestamps = fields().filter_map(|field| {
            if let Some(digits) = field.strip_prefix(b"v1=") {
                has_more = first_signature.is_some();
                first_signature.get_or_insert(digits);
            }
            field.strip_prefix(b"t=")
        });
        let timestamp =
            sole_value(timestamps, &SIGNATURE)?.ok_or_else(|| match fields().next() {
                Some(_) => AuthError::MalformedHeader { name, problem: "has no `t=` timestamp" },
                None => AuthError::MissingHeader { name },
            })?;
        let all = has_more.then(fields).into_iter().flatten();
        let further = all.filter_map(|field| field.strip_prefix(b"v1=")).skip(1);
        Ok(Claim {
            id: None,
            timestamp,
            timestamp_header: &SIGNATURE,
            tags: first_signature.into_iter().chain(further).filter_map(Tag::from_hex),
            signature_header: &SIGNATURE,
        })
    }

    fn write_headers(_id: &str, timestamp: &str, tags: &[Tag]) -> Vec<(HeaderName, String)> {
        let tags: Vec<_> = tags.iter().map(|tag| tag.to_hex()).collect();
        vec![(SIGNATURE.clone(), format!("t={timestamp},v1={}", tags.join(",v1=")))]
    }
}
