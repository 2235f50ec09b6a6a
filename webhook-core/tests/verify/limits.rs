//! The size limit, the worst shapes below it, and what they cost in memory.

use allocation_counter::measure;
use fluxis::Fluxis;
use nexiuz::Nexiuz;
use novex::Novex;
use webhook_core::{
    Provider,
    signature::{AuthError, Headers, Signer, VerifyError},
};

use crate::fixture::*;

for_each_provider!(
    the_default_limit_is_one_mib,
    the_limit_can_be_set_and_comes_before_all_else,
    deep_nesting_with_unsorted_keys,
    a_hundred_thousand_keys,
    numbers_that_grow_when_printed,
    one_number_of_a_million_digits,
    thousands_of_signatures,
);

/// What is left of the limit once the event and the brackets around a shape have their room.
const FILLING: usize = MIB - 4096;

/// Canonical JSON can be six times its input, in a buffer that doubles and has room to sort.
const MEMORY_PER_BYTE: u64 = 32;

fn verify_in_bounded_memory<P: Provider>(
    headers: &impl Headers,
    body: &str,
) -> Result<P::Event, VerifyError> {
    let (verifier, mut result) = (verifier::<P>(), None);
    let peak = measure(|| result = Some(verifier.verify(headers, body.as_bytes()))).bytes_max;
    assert!(peak <= MEMORY_PER_BYTE * MIB as u64, "{peak} bytes at the peak");
    result.unwrap()
}

fn sign_content<P: Provider>(secret: &str, content: &str) -> http::HeaderMap {
    let signer = Signer::<P>::new(secret).unwrap();
    signer.sign_content("msg_1", instant(NOW), content.as_bytes()).unwrap()
}

/// Checks an event that carries `json`, whose canonical form is `canonical`.
fn assert_verifies<P: Fixture>(json: &str, canonical: &str) {
    let body = body_with::<P>(json);
    let signed = body_with::<P>(if P::NAME == Fluxis::NAME { canonical } else { json });
    let event = verify_in_bounded_memory::<P>(&sign_content::<P>(SECRET, &signed), &body).unwrap();
    assert!(serde_json::to_string(&event).unwrap() == signed);

    let forged = verify_in_bounded_memory::<P>(&sign_content::<P>(SECOND_SECRET, &signed), &body);
    assert_eq!(forged, Err(AuthError::Mismatch.into()));
}

fn the_default_limit_is_one_mib<P: Fixture>() {
    let mut body = P::BODY.to_owned() + &" ".repeat(MIB - P::BODY.len());
    let headers = sign::<P>(SECRET, NOW, &body);
    assert!(verifier::<P>().verify(&headers, body.as_bytes()).is_ok());

    body.push(' ');
    let error = verifier::<P>().authenticate(&headers, body.as_bytes()).unwrap_err();
    assert_eq!(error, AuthError::BodyTooLarge { limit: MIB });
    assert_says(&error, "1048576 bytes");
    assert_eq!((error.reason(), error.status().as_u16()), ("body_too_large", 413));

    let (roomy, headers) =
        (verifier::<P>().with_max_body_bytes(2 * MIB), sign::<P>(SECRET, NOW, &body));
    assert!(roomy.verify(&headers, body.as_bytes()).is_ok());
}

fn the_limit_can_be_set_and_comes_before_all_else<P: Fixture>() {
    let verifier = verifier::<P>().with_max_body_bytes(4);
    assert_eq!(verifier.max_body_bytes(), 4);
    let error = verifier.authenticate(&Pairs::new(), b"12345").unwrap_err();
    assert_eq!(error, AuthError::BodyTooLarge { limit: 4 });
}

fn deep_nesting_with_unsorted_keys<P: Fixture>() {
    // With the event around them, 127 levels.
    let (depth, core) = (126, format!("\"{}\"", "a".repeat(FILLING)));
    assert_verifies::<P>(
        &[r#"{"b":"#.repeat(depth), core.clone(), r#","a":0}"#.repeat(depth)].concat(),
        &[r#"{"a":0,"b":"#.repeat(depth), core, "}".repeat(depth)].concat(),
    );
}

fn a_hundred_thousand_keys<P: Fixture>() {
    let mut members: Vec<_> = (0..100_000).map(|key| format!("\"{key}\":0")).collect();
    let sorted = format!("{{{}}}", members.join(","));
    members.reverse();
    assert_verifies::<P>(&format!("{{{}}}", members.join(",")), &sorted);
}

fn numbers_that_grow_when_printed<P: Fixture>() {
    let count = FILLING / "1e20,".len();
    assert_verifies::<P>(
        &format!(r#"{{"b":[{}-0],"a":"&"}}"#, "1e20,".repeat(count)),
        &format!(r#"{{"a":"&","b":[{}0]}}"#, "100000000000000000000,".repeat(count)),
    );
}

fn one_number_of_a_million_digits<P: Fixture>() {
    assert_verifies::<P>(&format!("0.{}", "3".repeat(FILLING)), "0.3333333333333333");
}

fn thousands_of_signatures<P: Fixture>() {
    let signatures = |secret| {
        let headers = sign::<P>(secret, NOW, P::BODY);
        headers[P::SIGNATURE_HEADER].to_str().unwrap().to_owned() + ", "
    };
    let wrong = signatures(SECOND_SECRET).repeat(10_000);
    let ours_last = edited::<P>(P::SIGNATURE_HEADER, |ours| wrong.clone() + ours);
    assert!(verify_in_bounded_memory::<P>(&ours_last, P::BODY).is_ok());
    let none_ours = edited::<P>(P::SIGNATURE_HEADER, |_| wrong.clone());
    assert_eq!(verify_in_bounded_memory::<P>(&none_ours, P::BODY), Err(AuthError::Mismatch.into()));
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn fluxis_says_why_a_body_has_no_canonical_form() {
    for (json, problem) in [
        (nested(127), "nested more than 127 levels"),
        (nested(FILLING / 2), "nested more than 127 levels"),
        ("9".repeat(FILLING), "number too large"),
        ("1e999".into(), "number too large"),
        (format!("{{{}\"\":0}}", "\"\":0,".repeat(FILLING / 5)), "repeats a key"),
        ("nul".into(), "not valid JSON"),
    ] {
        let body = body_with::<Fluxis>(&json);
        let result =
            verify_in_bounded_memory::<Fluxis>(&sign_content::<Fluxis>(SECRET, &body), &body);
        let Err(VerifyError::Auth(error)) = result else { panic!("{problem}: {result:?}") };
        assert_says(&error, problem);
        assert_eq!((error.reason(), error.status().as_u16()), ("malformed_body", 401));
    }
}

#[test]
fn fluxis_escapes_a_body_of_ampersands() {
    let signed = format!("\"{}\"", r"\u0026".repeat(FILLING));
    assert_verifies::<Fluxis>(&format!("\"{}\"", "&".repeat(FILLING)), &signed);
}

#[test]
fn raw_schemes_take_any_nesting_and_any_number() {
    for json in [nested(FILLING / 2), "9".repeat(FILLING)] {
        assert_verifies::<Nexiuz>(&json, &json);
        assert_verifies::<Novex>(&json, &json);
    }
}

#[test]
fn a_huge_amount_is_not_read() {
    let zeros = "0".repeat(FILLING);
    for amount in [format!("1{zeros}"), format!("0.{zeros}1"), format!("\"{zeros}x\"")] {
        let body = Nexiuz::BODY.replace("59.9", &amount);
        let event = verify_in_bounded_memory::<Nexiuz>(&sign::<Nexiuz>(SECRET, NOW, &body), &body);
        assert_eq!(event.unwrap().envelope().object.amount, None);

        let body = Novex::BODY.replace("5990", &amount);
        let error = verify_in_bounded_memory::<Novex>(&sign::<Novex>(SECRET, NOW, &body), &body);
        assert_says(&error.unwrap_err(), "`data.amount`");
    }
}

#[test]
fn raw_schemes_authenticate_without_allocating() {
    fn check<P: Fixture>() {
        let verifier = verifier::<P>();
        let secrets = [THIRD_SECRET, SECRET].map(webhook_core::Secret::new);
        verifier.replace_secrets(secrets).unwrap();
        let signer =
            Signer::<P>::from_secrets([SECOND_SECRET, SECRET].map(webhook_core::Secret::new));
        let map = signer.unwrap().sign("msg_1", instant(NOW), b"not JSON").unwrap();
        let pairs = pairs(&map);
        let allocations = measure(|| {
            assert!(verifier.authenticate(&map, b"not JSON").is_ok());
            assert!(verifier.authenticate(&pairs, b"not JSON").is_ok());
            assert!(verifier.authenticate(&map, b"forged").is_err());
        });
        assert_eq!(allocations.count_total, 0, "{}", P::NAME);
    }
    check::<Nexiuz>();
    check::<Novex>();
}
