//! Where headers may come from, and how each fault in a request is told apart.

use std::collections::{BTreeMap, HashMap};

use fluxis::Fluxis;
use nexiuz::Nexiuz;
use webhook_core::signature::{AuthError, Signer};

use crate::fixture::*;

for_each_provider!(
    any_collection_in_any_case_will_do,
    a_missing_header_is_named,
    an_unreadable_timestamp_is_malformed,
    a_short_signature_is_malformed,
    a_header_may_repeat_only_with_the_same_timestamp,
    another_secret_is_a_mismatch,
);

fn any_collection_in_any_case_will_do<P: Fixture>() {
    let shouted = pairs(&sign::<P>(SECRET, NOW, P::BODY));
    let shouted: Pairs =
        shouted.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect();
    let borrowed: Vec<(&str, &[u8])> =
        shouted.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    let (verifier, body) = (verifier::<P>(), P::BODY.as_bytes());
    let expected = Ok(event_of::<P>(P::BODY));

    assert_eq!(verifier.verify(borrowed.as_slice(), body), expected);
    assert_eq!(verifier.verify(&HashMap::<_, _>::from_iter(shouted.clone()), body), expected);
    assert_eq!(verifier.verify(&BTreeMap::from_iter(shouted.clone()), body), expected);
}

fn a_missing_header_is_named<P: Fixture>() {
    let all = pairs(&sign::<P>(SECRET, NOW, P::BODY));
    for (dropped, _) in &all {
        let error =
            refusal::<P>(&all.iter().filter(|(name, _)| name != dropped).cloned().collect());
        assert!(matches!(error, AuthError::MissingHeader { name } if name == dropped), "{error}");
        assert_says(&error, &format!("`{dropped}` header is missing"));
        assert_eq!((error.reason(), error.status().as_u16()), ("missing_header", 400));
    }
}

#[track_caller]
fn assert_malformed(error: &AuthError, header: &str) {
    assert!(matches!(error, AuthError::MalformedHeader { name, .. } if *name == header), "{error}");
    assert_says(error, header);
    assert_eq!((error.reason(), error.status().as_u16()), ("malformed_header", 400));
}

fn an_unreadable_timestamp_is_malformed<P: Fixture>() {
    for text in ["", "soon", "1786124102.0", "+1786124102", "1e9", "99999999999999999999", "１７"]
    {
        let headers = edited::<P>(P::TIMESTAMP_HEADER, |old| old.replace(&NOW.to_string(), text));
        assert_malformed(&refusal::<P>(&headers), P::TIMESTAMP_HEADER);
    }
}

fn a_short_signature_is_malformed<P: Fixture>() {
    let cut = edited::<P>(P::SIGNATURE_HEADER, |value| value[..value.len() - 4].into());
    assert_malformed(&refusal::<P>(&cut), P::SIGNATURE_HEADER);
    let empty = edited::<P>(P::SIGNATURE_HEADER, |_| String::new());
    assert_malformed(&refusal::<P>(&empty), P::SIGNATURE_HEADER);
}

fn a_header_may_repeat_only_with_the_same_timestamp<P: Fixture>() {
    let signed_at = |at| pairs(&sign::<P>(SECRET, at, P::BODY));
    let same = [signed_at(NOW), signed_at(NOW)].concat();
    assert!(verifier::<P>().authenticate(&same, P::BODY.as_bytes()).is_ok());
    let different = [signed_at(NOW), signed_at(NOW + 1)].concat();
    assert_malformed(&refusal::<P>(&different), P::TIMESTAMP_HEADER);
}

fn another_secret_is_a_mismatch<P: Fixture>() {
    let error = outcome(&verifier::<P>(), SECOND_SECRET, NOW).unwrap_err();
    assert_eq!(error, AuthError::Mismatch);
    assert_says(&error, "does not match");
    assert_eq!((error.reason(), error.status().as_u16()), ("mismatch", 401));
}

#[test]
fn a_nexiuz_id_cannot_hide_a_timestamp() {
    for id in ["", "msg.1786124102", "msg.1786124102.x"] {
        let headers = edited::<Nexiuz>("webhook-id", |_| id.into());
        assert_malformed(&refusal::<Nexiuz>(&headers), "webhook-id");
    }
    let headers = Signer::<Nexiuz>::new(SECRET).unwrap().sign("evt.1.2", instant(NOW), b"{}");
    assert!(verifier::<Nexiuz>().authenticate(&headers.unwrap(), b"{}").is_ok());
}

#[test]
fn fluxis_reads_the_other_header_pair_only_without_the_documented_one() {
    let renamed = |secret| -> Pairs {
        let headers = pairs(&sign::<Fluxis>(secret, NOW, Fluxis::BODY)).into_iter();
        headers.map(|(name, value)| (name.replace("request", "fluxis"), value)).collect()
    };
    let from_gateway = vec![("X-Request-Timestamp".into(), "1".into())];
    let headers = [renamed(SECRET), from_gateway].concat();
    assert!(verifier::<Fluxis>().authenticate(&headers, Fluxis::BODY.as_bytes()).is_ok());

    let documented = pairs(&sign::<Fluxis>(SECOND_SECRET, NOW, Fluxis::BODY));
    assert_eq!(refusal::<Fluxis>(&[renamed(SECRET), documented].concat()), AuthError::Mismatch);
}
