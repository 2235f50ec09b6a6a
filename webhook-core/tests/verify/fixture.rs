//! What the generic tests need to know about each provider.

use fluxis::Fluxis;
use http::HeaderMap;
use jiff::Timestamp;
use nexiuz::Nexiuz;
use novex::Novex;
use serde::{Serialize, de::DeserializeOwned};
use webhook_core::{
    Clock, Provider,
    signature::{AuthError, Signer, Verifier},
};

pub(crate) const NOW: i64 = 1_786_124_102;
pub(crate) const MIB: usize = 1024 * 1024;

// Every provider can take a secret of this shape.
pub(crate) const SECRET: &str = "whsec_Zmlyc3QtbWFkZS11cC1zZWNyZXQtMDAx";
pub(crate) const SECOND_SECRET: &str = "whsec_c2Vjb25kLW1hZGUtdXAtc2VjcmV0LTAy";
pub(crate) const THIRD_SECRET: &str = "whsec_dGhpcmQtbWFkZS11cC1zZWNyZXQtMDAz";

pub(crate) type Pairs = Vec<(String, String)>;

pub(crate) trait Fixture: Provider<Event: PartialEq + Serialize + DeserializeOwned> {
    /// A payment event, compact and with sorted keys.
    const BODY: &str;
    const VARIABLE: &str;
    const SIGNATURE_HEADER: &str;
    const TIMESTAMP_HEADER: &str;
    const VECTORS: &str;
    const VECTOR_COUNT: usize;
}

impl Fixture for Nexiuz {
    const BODY: &str =
        r#"{"data":{"object":{"amount":59.9,"id":"pix_1"}},"id":"evt_1","type":"pix.settled"}"#;
    const VARIABLE: &str = "NEXIUZ_WEBHOOK_SECRET";
    const SIGNATURE_HEADER: &str = "webhook-signature";
    const TIMESTAMP_HEADER: &str = "webhook-timestamp";
    const VECTORS: &str = include_str!("../vectors/nexiuz.jsonl");
    const VECTOR_COUNT: usize = 36;
}

impl Fixture for Fluxis {
    const BODY: &str = r#"{"data":{"notification_type":"payment_request_status_update","payment_request_id":"pr_1","status":"completed"}}"#;
    const VARIABLE: &str = "FLUXIS_WEBHOOK_SECRET";
    const SIGNATURE_HEADER: &str = "x-request-signature";
    const TIMESTAMP_HEADER: &str = "x-request-timestamp";
    const VECTORS: &str = include_str!("../vectors/fluxis.jsonl");
    const VECTOR_COUNT: usize = 37;
}

impl Fixture for Novex {
    const BODY: &str = r#"{"created_at":"2026-08-07T14:35:02-03:00","data":{"amount":5990,"id":"ch_1","metadata":{"b":1.5,"c":"d"},"status":"paid"},"id":"evt_1","type":"charge.paid"}"#;
    const VARIABLE: &str = "NOVEX_WEBHOOK_SECRET";
    const SIGNATURE_HEADER: &str = "novex-signature";
    const TIMESTAMP_HEADER: &str = "novex-signature";
    const VECTORS: &str = include_str!("../vectors/novex.jsonl");
    const VECTOR_COUNT: usize = 32;
}

pub(crate) fn instant(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

pub(crate) fn stopped<P: Provider>(verifier: Verifier<P>) -> Verifier<P> {
    verifier.with_clock(Clock::fixed(instant(NOW)))
}

pub(crate) fn verifier<P: Provider>() -> Verifier<P> {
    stopped(Verifier::new(SECRET).unwrap())
}

pub(crate) fn sign<P: Provider>(secret: &str, at: i64, body: impl AsRef<[u8]>) -> HeaderMap {
    Signer::<P>::new(secret).unwrap().sign("msg_1", instant(at), body.as_ref()).unwrap()
}

/// What `verifier` says of the usual body, signed with `secret` at `at`.
pub(crate) fn outcome<P: Fixture>(
    verifier: &Verifier<P>,
    secret: &str,
    at: i64,
) -> Result<(), AuthError> {
    verifier.authenticate(&sign::<P>(secret, at, P::BODY), P::BODY.as_bytes()).map(drop)
}

pub(crate) fn event_of<P: Provider>(body: &str) -> P::Event {
    verifier::<P>().verify(&sign::<P>(SECRET, NOW, body), body.as_bytes()).unwrap()
}

/// The usual body, with `json` under a last key that no provider has.
pub(crate) fn body_with<P: Fixture>(json: &str) -> String {
    format!(r#"{},"x":{json}}}"#, P::BODY.strip_suffix('}').unwrap())
}

pub(crate) fn pairs(headers: &HeaderMap) -> Pairs {
    headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into())).collect()
}

/// The usual body's headers, with `edit` applied to the one called `name`.
pub(crate) fn edited<P: Fixture>(name: &str, edit: impl Fn(&str) -> String) -> Pairs {
    let mut headers = pairs(&sign::<P>(SECRET, NOW, P::BODY));
    let (_, value) = headers.iter_mut().find(|(key, _)| key == name).unwrap();
    *value = edit(value);
    headers
}

/// Why the usual body is refused with these headers.
pub(crate) fn refusal<P: Fixture>(headers: &Pairs) -> AuthError {
    verifier::<P>().authenticate(headers, P::BODY.as_bytes()).unwrap_err()
}

#[track_caller]
pub(crate) fn assert_says(error: &impl std::fmt::Display, words: &str) {
    assert!(error.to_string().contains(words), "`{error}` does not say `{words}`");
}
