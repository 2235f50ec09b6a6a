//! Properties over generated input, with a fixed seed.

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed, TestCaseResult, TestRunner},
};
use serde_json::Value;
use webhook_core::signature::{Signer, VerifyError};

use crate::fixture::*;

for_each_provider!(
    what_is_signed_verifies,
    no_change_to_the_body_verifies,
    no_change_to_a_header_verifies,
    noise_is_refused,
    a_damaged_event_fails_to_parse_or_reads_back_equal,
);

fn check<S: Strategy>(strategy: S, test: impl Fn(S::Value) -> TestCaseResult) {
    let config = Config {
        cases: 256,
        rng_seed: RngSeed::Fixed(20_260_807),
        failure_persistence: None,
        ..Config::default()
    };
    TestRunner::new(config).run(&strategy, test).unwrap();
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = || vec(any::<char>(), 0..6).prop_map(String::from_iter);
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn what_is_signed_verifies<P: Fixture>() {
    check((any_json(), "[a-zA-Z0-9_-]{1,40}", -300..=300i64), |(json, id, offset)| {
        let body = body_with::<P>(&format!("{json:#}"));
        let headers =
            Signer::<P>::new(SECRET)?.sign(&id, instant(NOW + offset), body.as_bytes())?;
        let event = verifier::<P>().verify(&headers, body.as_bytes())?;
        let usual = event_of::<P>(P::BODY);
        prop_assert_eq!(P::summarize(&event), P::summarize(&usual));
        Ok(())
    });
}

fn no_change_to_the_body_verifies<P: Fixture>() {
    let headers = sign::<P>(SECRET, NOW, P::BODY);
    // Whitespace is no part of canonical JSON.
    let byte = any::<u8>().prop_filter("whitespace", |byte| !byte.is_ascii_whitespace());
    check((any::<Index>(), 0..3usize, vec(byte, 0..3)), |(at, removed, inserted)| {
        let mut body = P::BODY.as_bytes().to_vec();
        let start = at.index(body.len() + 1);
        body.splice(start..body.len().min(start + removed), inserted);
        let is_accepted = verifier::<P>().authenticate(&headers, &body).is_ok();
        prop_assert_eq!(is_accepted, body == P::BODY.as_bytes());
        Ok(())
    });
}

fn no_change_to_a_header_verifies<P: Fixture>() {
    let signed = pairs(&sign::<P>(SECRET, NOW, P::BODY));
    check((any::<Index>(), any::<Index>(), "[0-9a-zA-Z]"), |(which, at, new)| {
        let mut headers = signed.clone();
        let (_, value) = which.get_mut(&mut headers);
        let at = at.index(value.len());
        // Hexadecimal is read in either case.
        prop_assume!(!value[at..=at].eq_ignore_ascii_case(&new));
        value.replace_range(at..=at, &new);
        prop_assert!(verifier::<P>().authenticate(&headers, P::BODY.as_bytes()).is_err());
        Ok(())
    });
}

fn noise_is_refused<P: Fixture>() {
    let signed = pairs(&sign::<P>(SECRET, NOW, P::BODY));
    let value = prop_oneof![
        vec(any::<u8>(), 0..80),
        "(t=|v1[,=]|[ ,.=-]|1786124102|[0-9a-f]{64}|[A-Z]{42}A=){0,6}".prop_map(String::into_bytes),
    ];
    let values = vec(proptest::option::of(value), signed.len());
    check((values, vec(any::<u8>(), 0..80)), |(values, body)| {
        let headers = signed.iter().zip(values);
        let headers: Vec<_> = headers
            .map(|((name, real), noise)| (name, noise.unwrap_or(real.clone().into())))
            .collect();
        prop_assert!(matches!(verifier::<P>().verify(&headers, &body), Err(VerifyError::Auth(_))));
        Ok(())
    });
}

fn a_damaged_event_fails_to_parse_or_reads_back_equal<P: Fixture>() {
    let keys: Vec<_> = P::BODY.match_indices("\":").map(|(at, _)| at + 2).collect();
    check((any::<Index>(), any_json()), |(key, json)| {
        let mut body = P::BODY.to_owned();
        body.insert_str(*key.get(&keys), &format!(r#"{json},"displaced":"#));
        match P::parse(&body) {
            Ok(event) => {
                let read_back: P::Event = serde_json::from_str(&serde_json::to_string(&event)?)?;
                prop_assert_eq!(read_back, event);
            }
            Err(error) => prop_assert!(error.to_string().starts_with("cannot read `"), "{}", error),
        }
        Ok(())
    });
}
