//! What errors and `Debug` must never show.

use webhook_core::{
    Secret,
    signature::{Signer, VerifyError},
};

use crate::fixture::*;

for_each_provider!(
    debug_hides_secrets,
    debug_hides_the_payload,
    a_refusal_quotes_nothing_of_the_request,
    a_parse_error_quotes_nothing_of_the_body,
);

const PERSONAL: &str = "Maria Oliveira";

/// Looks for `private` as text and as the list of bytes that a derived `Debug` would print.
#[track_caller]
fn assert_hides(shown: &str, private: &str) {
    let bytes = format!("{:?}", private.as_bytes());
    assert!(!shown.contains(private) && !shown.contains(bytes.trim_matches(['[', ']'])), "{shown}");
}

fn debug_hides_secrets<P: Fixture>() {
    let holders =
        (Secret::<P>::new(SECRET), verifier::<P>(), Signer::<P>::new(SECRET), P::key(SECRET));
    for private in [&SECRET[6..14], "first-made-up"] {
        assert_hides(&format!("{holders:?}"), private);
    }
}

fn debug_hides_the_payload<P: Fixture>() {
    let body = body_with::<P>(&format!("{PERSONAL:?}"));
    let headers = sign::<P>(SECRET, NOW, &body);
    let delivery = verifier::<P>().authenticate(&headers, body.as_bytes()).unwrap();
    assert_hides(&format!("{delivery:?} {:?}", delivery.parse().unwrap()), PERSONAL);
}

fn a_refusal_quotes_nothing_of_the_request<P: Fixture>() {
    let body = body_with::<P>(&format!("{PERSONAL:?}"));
    let expected = sign::<P>(SECRET, NOW, &body);
    let expected = expected[P::SIGNATURE_HEADER].to_str().unwrap();
    let wrong = pairs(&sign::<P>(SECOND_SECRET, NOW, &body));
    let bad_timestamp =
        edited::<P>(P::TIMESTAMP_HEADER, |value| value.replace(&NOW.to_string(), PERSONAL));

    for (headers, body) in [
        (&wrong, body.clone()),
        (&wrong, format!("{{{PERSONAL:?}:1,{PERSONAL:?}:2}}")),
        (&wrong, PERSONAL.into()),
        (&bad_timestamp, body.clone()),
        (&edited::<P>(P::SIGNATURE_HEADER, |_| PERSONAL.into()), body.clone()),
    ] {
        let error = verifier::<P>().verify(headers, body.as_bytes()).unwrap_err();
        for private in [PERSONAL, &SECRET[6..14], &expected[expected.len() - 12..]] {
            assert_hides(&format!("{error} {error:?}"), private);
        }
    }
}

fn a_parse_error_quotes_nothing_of_the_body<P: Fixture>() {
    let in_a_list = format!("[{PERSONAL:?}]");
    let as_an_id = P::BODY.replace("\"evt_1\"", &in_a_list).replace("\"pr_1\"", &in_a_list);
    for body in [format!("{PERSONAL:?}"), in_a_list, as_an_id] {
        let error = verifier::<P>().verify(&sign::<P>(SECRET, NOW, &body), body.as_bytes());
        let Err(VerifyError::Parse(error)) = error else { panic!("{body} gave {error:?}") };
        assert_hides(&format!("{error} {error:?}"), PERSONAL);
        let from_a_queue = serde_json::from_str::<P::Event>(&body).unwrap_err();
        assert_hides(&from_a_queue.to_string(), PERSONAL);
    }
}
