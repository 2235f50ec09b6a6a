//! Novex's scheme: `t=<timestamp>,v1=<hex>` over `<timestamp>.<raw body>`.

use webhook_core::{
    SecretError,
    http::HeaderName,
    signature::{AuthError, Claim, Headers, Key, Scheme, Tag, sole_value, split},
};

use crate::Novex;

static SIGNATURE: HeaderName = HeaderName::from_static("novex-signature");

impl Scheme for Novex {
    const SECRET_VARIABLE: &'static str = "NOVEX_WEBHOOK_SECRET";

    /// The key is the whole text, prefix included, although it looks like an encoded one.
    fn key(secret: &str) -> Result<Key, SecretError> {
        match secret {
            "whsec_" => Err(SecretError::Empty),
            _ if secret.matches("whsec_").count() > 1 => {
                Err(SecretError::Malformed("holds two secrets: separate them with a space"))
            }
            _ => Key::new(secret.into()),
        }
    }

    #[inline]
    fn read_headers<H: Headers + ?Sized>(
        headers: &H,
    ) -> Result<Claim<'_, impl Iterator<Item = Tag>>, AuthError> {
        let fields = |prefix: &'static [u8]| {
            let items = headers.values(&SIGNATURE).flat_map(|line| split(line, b','));
            items.filter_map(move |item| item.strip_prefix(prefix))
        };
        let timestamp = sole_value(fields(b"t="), &SIGNATURE)?.ok_or_else(|| {
            let name = SIGNATURE.as_str();
            match headers.values(&SIGNATURE).next() {
                Some(_) => AuthError::MalformedHeader { name, problem: "has no `t=` timestamp" },
                None => AuthError::MissingHeader { name },
            }
        })?;
        Ok(Claim {
            id: None,
            timestamp,
            timestamp_header: &SIGNATURE,
            tags: fields(b"v1=").filter_map(Tag::from_hex),
            signature_header: &SIGNATURE,
        })
    }

    fn write_headers(_id: &str, timestamp: &str, tags: &[Tag]) -> Vec<(HeaderName, String)> {
        let tags: Vec<_> = tags.iter().map(|tag| tag.to_hex()).collect();
        vec![(SIGNATURE.clone(), format!("t={timestamp},v1={}", tags.join(",v1=")))]
    }
}
