//! Explains a refusal by trying the usual mistakes until one makes the signature match.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};
use fluxis::{Fluxis, signature::CanonicalForm};
use nexiuz::Nexiuz;
use novex::Novex;
use testkit::{__private::rank, Profile};
use webhook_core::{
    Secret, json,
    signature::{AuthError, Key, Tag, Verifier},
};

use crate::respell;

const UNEXPLAINED: &str = "none of the usual mistakes explains it. \
    The secret is probably another endpoint's, or the body was changed.";
const BAD_HEADERS: &str = "the headers are not as the provider sends them. \
    Check that the capture is whole, and is of the request.";

pub(crate) struct Capture<'a> {
    pub(crate) headers: &'a [(String, String)],
    pub(crate) body: &'a [u8],
    pub(crate) secrets: &'a [&'a str],
}

pub(crate) fn explain<P: Profile>(capture: &Capture<'_>) -> String {
    let others = || {
        other_provider::<P, Nexiuz>(capture)
            .or_else(|| other_provider::<P, Fluxis>(capture))
            .or_else(|| other_provider::<P, Novex>(capture))
    };
    let cause = wrong_time::<P>(capture)
        .or_else(others)
        .or_else(|| signed_otherwise::<P>(capture))
        .or_else(|| unusable_body::<P>(capture))
        .or_else(|| changed_body::<P>(capture));
    let has_signature = P::read_headers(capture.headers)
        .is_ok_and(|claim| P::signatures(capture.headers, claim.signature_header).count() > 0);
    cause.unwrap_or_else(|| match has_signature {
        true => reordered_keys::<P>(capture).unwrap_or_else(|| UNEXPLAINED.into()),
        false => BAD_HEADERS.into(),
    })
}

fn at_any_time<P: Profile>(capture: &Capture<'_>) -> Option<Verifier<P>> {
    let verifier =
        Verifier::from_secrets(capture.secrets.iter().map(|secret| Secret::new(secret))).ok()?;
    Some(verifier.with_tolerance(Duration::MAX).with_max_body_bytes(usize::MAX))
}

fn wrong_time<P: Profile>(capture: &Capture<'_>) -> Option<String> {
    let verifier = at_any_time::<P>(capture)?;
    let signed_at = verifier.authenticate(capture.headers, capture.body).ok()?.signed_at();
    let digits = P::read_headers(capture.headers).ok()?.timestamp.len();
    Some(if capture.body.len() > Verifier::<P>::new(P::SECRET).ok()?.max_body_bytes() {
        "the signature is right, and the body is too large. Raise the verifier's limit.".into()
    } else if digits >= 13 {
        "the signature is right, and the timestamp is in milliseconds. The sender must use seconds."
            .into()
    } else {
        format!(
            "the signature is right, and only the time is off: it was signed at {signed_at}. If it was refused on arrival, \
            that is clock skew. For an old capture, give the time of arrival with --now."
        )
    })
}

fn other_provider<P: Profile, Other: Profile>(capture: &Capture<'_>) -> Option<String> {
    if P::read_headers(capture.headers).is_ok() || Other::read_headers(capture.headers).is_err() {
        return None;
    }
    let matches = at_any_time::<Other>(capture)
        .is_some_and(|verifier| verifier.authenticate(capture.headers, capture.body).is_ok());
    let verdict =
        if matches { "and its signature is right under that scheme" } else { "by its headers" };
    Some(format!("this is a {0} delivery, {verdict}. Verify it as {0}.", Other::NAME))
}

fn unusable_body<P: Profile>(capture: &Capture<'_>) -> Option<String> {
    Some(match at_any_time::<P>(capture)?.authenticate(capture.headers, capture.body).err()? {
        AuthError::EmptyBody => {
            "the body is empty. Give its file with --body, and capture it before any parser reads it."
        }
        AuthError::CompressedBody => "the body is compressed. Decompress it, and verify that.",
        _ => return None,
    }.into())
}

/// For when the original order cannot be found again, as with the keys of metadata.
fn reordered_keys<P: Profile>(capture: &Capture<'_>) -> Option<String> {
    let body = str::from_utf8(capture.body).ok()?;
    json::parse_object::<serde::de::IgnoredAny>(body).ok()?;
    let is_in_order = |parent, object| {
        let keys = json::members(object).into_iter().flatten();
        keys.filter_map(|(key, _)| rank(P::FIELDS.key_order, parent, key.trim_matches('"')))
            .is_sorted()
    };
    let data = json::member(body, "data").unwrap_or_default();
    let is_as_sent = P::PARSES_BODY || (is_in_order("", body) && is_in_order("data", data));
    (!is_as_sent).then(|| {
        format!(
            "the keys are not in the order that {} documents, so the JSON was probably parsed and printed \
            again. Verify the raw body, before any parser. If this is the raw body, check the secret.",
            P::NAME
        )
    })
}

fn changed_body<P: Profile>(capture: &Capture<'_>) -> Option<String> {
    let verifier = at_any_time::<P>(capture)?;
    let mut originals = respell::originals(capture.body, P::FIELDS.key_order);
    let (_, mistake) = originals
        .find(|(body, _)| verifier.authenticate(capture.headers, body.as_bytes()).is_ok())?;
    Some(format!("{mistake}."))
}

/// Finds a sender that made its key, or chose what to sign, as another provider does.
fn signed_otherwise<P: Profile>(capture: &Capture<'_>) -> Option<String> {
    let claim = P::read_headers(capture.headers).ok()?;
    let (timestamp, claimed): (_, Vec<Tag>) =
        (claim.timestamp, P::signatures(capture.headers, claim.signature_header).collect());
    let canonical = CanonicalForm::Node.canonicalize(capture.body).unwrap_or_default();
    let in_milliseconds = [timestamp, b"000"].concat();
    let contents = [
        ("the id, the timestamp and the raw body", claim.id, timestamp, capture.body),
        ("the timestamp and the raw body", None, timestamp, capture.body),
        ("the timestamp and canonical JSON", None, timestamp, &canonical),
        (
            "the timestamp in milliseconds and the raw body",
            claim.id,
            &in_milliseconds,
            capture.body,
        ),
    ];
    let mut keys = capture.secrets.iter().flat_map(|secret| {
        let bare = secret.strip_prefix("whsec_").unwrap_or(secret);
        let keys = [
            ("the secret's whole text, as at Novex and Fluxis", Some(secret.as_bytes().into())),
            ("the secret decoded from base64, as at Nexiuz", BASE64.decode(bare).ok()),
            ("the secret decoded from hexadecimal", const_hex::decode(bare).ok()),
            ("the secret without `whsec_`", Some(bare.into())),
            (
                "the secret with `whsec_` in front, which yours lacks",
                Some(format!("whsec_{secret}").into()),
            ),
            ("the secret with a line end after it", Some(format!("{secret}\n").into())),
        ];
        keys.into_iter().filter_map(|(name, bytes)| Some((name, Key::new(bytes?).ok()?)))
    });
    keys.find_map(|(key_name, key)| {
        let (content_name, ..) = contents.iter().filter(|(name, id, ..)| id.is_some() || !name.starts_with("the id")).find(|(_, id, time, content)| {
            let tag = key.sign(*id, time, content);
            claimed.iter().any(|claimed| tag.matches(claimed))
        })?;
        Some(format!("it was not signed as {} signs. The sender's key was {key_name}, and it signed {content_name}.", P::NAME))
    })
}
