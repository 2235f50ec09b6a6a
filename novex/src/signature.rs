//! Novex's scheme: `t=<timestamp>,v1=<hex>` over `<timestamp>.<raw body>`.

use webhook_core::provider::{
    Claim, Key, Scheme, Tag, after_prefix, http::HeaderName, sole_value, split,
};

use crate::Novex;

webhook_core::provider_api!(crate::Novex, mod signature);

static SIGNATURE: HeaderName = HeaderName::from_static("novex-signature");

impl Scheme for Novex {
    const SECRET_VARIABLE: &'static str = "NOVEX_WEBHOOK_SECRET";

    /// The key is the whole text, prefix included, although it looks like an encoded one.
    fn key(secret: &str) -> Result<Key, SecretError> {
        after_prefix(secret)?;
        Key::new(secret.into())
    }

    fn header_names() -> impl IntoIterator<Item = &'static HeaderName> {
        [&SIGNATURE]
    }

    fn read_headers<H: Headers + ?Sized>(headers: &H) -> Result<Claim<'_>, AuthError> {
        let name = SIGNATURE.as_str();
        let absent = || match headers.values(&SIGNATURE).next() {
            Some(_) => AuthError::MalformedHeader { name, problem: "has no `t=` timestamp" },
            None => AuthError::MissingHeader { name },
        };
        let timestamps = fields(headers, &SIGNATURE).filter_map(|field| field.strip_prefix(b"t="));
        Ok(Claim {
            id: None,
            timestamp: sole_value(timestamps, &SIGNATURE)?.ok_or_else(absent)?,
            timestamp_header: &SIGNATURE,
            signature_header: &SIGNATURE,
        })
    }

    fn signatures<H: Headers + ?Sized>(
        headers: &H,
        header: &'static HeaderName,
    ) -> impl Iterator<Item = Tag> {
        fields(headers, header).filter_map(|field| Tag::from_hex(field.strip_prefix(b"v1=")?))
    }

    fn write_headers(_id: &str, timestamp: &str, tags: &[Tag]) -> Vec<(HeaderName, String)> {
        let tags: Vec<_> = tags.iter().map(|tag| tag.to_hex()).collect();
        vec![(SIGNATURE.clone(), format!("t={timestamp},v1={}", tags.join(",v1=")))]
    }
}

fn fields<'a>(
    headers: &'a (impl Headers + ?Sized),
    header: &'static HeaderName,
) -> impl Iterator<Item = &'a [u8]> {
    headers.values(header).flat_map(|line| split(line, b','))
}
