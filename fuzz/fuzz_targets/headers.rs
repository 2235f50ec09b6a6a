//! Any headers, under all three schemes: no panic, and no way in without the true signature.
//!
//! The input is lines of `name:value`. An `@` stands for the true signature, which the fuzzer
//! could never find by itself.
#![no_main]

use libfuzzer_sys::fuzz_target;
use webhook_core::{
    Clock, Provider,
    http::{HeaderMap, HeaderName, HeaderValue},
    jiff::Timestamp,
    signature::{Signer, Verifier},
};

const SECRET: &str = "whsec_Zmlyc3QtbWFkZS11cC1zZWNyZXQtMDAx";
const NOW: Timestamp = Timestamp::constant(1_786_124_102, 0);
const BODY: &[u8] = b"{}";

fuzz_target!(|input: &[u8]| {
    check::<nexiuz::Nexiuz>(input, "webhook-signature", 44);
    check::<fluxis::Fluxis>(input, "x-request-signature", 64);
    check::<novex::Novex>(input, "novex-signature", 64);
});

fn check<P: Provider>(input: &[u8], signature_header: &str, signature_length: usize) {
    let signed = Signer::<P>::new(SECRET).unwrap().sign("msg_1", NOW, BODY).unwrap();
    let line = signed[signature_header].as_bytes();
    let signature = &line[line.len() - signature_length..];
    let input = input.split(|&byte| byte == b'@').collect::<Vec<_>>().join(signature);
    let pairs: Vec<_> = input.split(|&byte| byte == b'\n').filter_map(read_line).collect();

    let verifier = Verifier::<P>::new(SECRET).unwrap().with_clock(Clock::fixed(NOW));
    let outcome = verifier.authenticate(&pairs, BODY);
    if let Ok(delivery) = &outcome {
        // Base64 may lose its padding, and hexadecimal may change case.
        let digits = &signature[..signature_length - 1];
        assert!(input.windows(digits.len()).any(|part| part.eq_ignore_ascii_case(digits)));
        assert_eq!(delivery.signed_at(), NOW);
        assert_eq!(delivery.identity(), verifier.authenticate(&signed, BODY).unwrap().identity());
        assert!(verifier.authenticate(&pairs, b"[]").is_err());
    }

    let map = pairs.iter().map(|(name, value)| {
        Some((name.parse::<HeaderName>().ok()?, HeaderValue::from_bytes(value).ok()?))
    });
    if let Some(map) = map.collect::<Option<HeaderMap>>() {
        assert_eq!(verifier.authenticate(&map, BODY).map(drop), outcome.map(drop));
    }
}

fn read_line(line: &[u8]) -> Option<(&str, &[u8])> {
    let colon = line.iter().position(|&byte| byte == b':')?;
    Some((str::from_utf8(&line[..colon]).ok()?, &line[colon + 1..]))
}
