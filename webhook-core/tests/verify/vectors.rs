//! Cases whose signatures were computed outside this project.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderMap;
use serde::Deserialize;
use webhook_core::{
    Clock,
    signature::{Headers, Signer, Verifier, VerifyError},
};

use crate::fixture::{Fixture, Pairs, instant};

for_each_provider!(every_case_holds, the_signer_reproduces_the_genuine_case);

#[derive(Deserialize)]
struct Case {
    name: String,
    expect: String,
    secret: String,
    headers: Pairs,
    body: Option<String>,
    body_base64: Option<String>,
    now: i64,
}

impl Case {
    fn all<P: Fixture>() -> Vec<Self> {
        P::VECTORS.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn body(&self) -> Vec<u8> {
        match &self.body_base64 {
            Some(encoded) => STANDARD.decode(encoded).unwrap(),
            None => self.body.clone().unwrap().into(),
        }
    }

    fn header_map(&self) -> HeaderMap {
        let pairs = self.headers.iter();
        pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    fn outcome<P: Fixture>(&self, headers: &impl Headers) -> &'static str {
        let Ok(verifier) = Verifier::<P>::new(&self.secret) else { return "bad_secret" };
        match verifier.with_clock(Clock::fixed(instant(self.now))).verify(headers, &self.body()) {
            Ok(_) => "event",
            Err(VerifyError::Parse(_)) => "authentic",
            Err(VerifyError::Auth(_)) => "reject",
        }
    }
}

fn every_case_holds<P: Fixture>() {
    let cases = Case::all::<P>();
    assert_eq!(cases.len(), P::VECTOR_COUNT);
    for case in cases {
        assert_eq!(case.outcome::<P>(&case.headers), case.expect, "{}, as pairs", case.name);
        assert_eq!(case.outcome::<P>(&case.header_map()), case.expect, "{}, as a map", case.name);
    }
}

fn the_signer_reproduces_the_genuine_case<P: Fixture>() {
    let case = Case::all::<P>().into_iter().find(|case| case.name == "genuine").unwrap();
    let signer = Signer::<P>::new(&case.secret).unwrap();
    assert_eq!(signer.sign("msg_1", instant(case.now), &case.body()), Ok(case.header_map()));
}
