//! The two canonical forms. These tests must also pass with serde_json's `preserve_order` and
//! `arbitrary_precision`.

use fluxis::{
    Timestamp, Verifier,
    signature::{
        AuthError,
        CanonicalForm::{self, Go, Node},
        Clock, Signer,
    },
};
use serde::Deserialize;

const SECRET: &str = "made-up-secret-0123456789";
const SIGNED_AT: Timestamp = Timestamp::constant(1_712_345_678, 0);

fn canonical(form: CanonicalForm, json: &str) -> String {
    String::from_utf8(form.canonicalize(json.as_bytes()).unwrap()).unwrap()
}

fn verifier() -> Verifier {
    Verifier::new(SECRET).unwrap().with_clock(Clock::fixed(SIGNED_AT))
}

/// The JSON of the event that `body` gives under a signature of `signed`.
fn event_json(body: &str, signed: &str) -> Result<String, AuthError> {
    let headers = Signer::new(SECRET).unwrap().sign_content("", SIGNED_AT, signed.as_bytes())?;
    let event = verifier().authenticate(&headers, body.as_bytes())?.parse().unwrap();
    Ok(event.json().as_str().into())
}

#[test]
fn every_vector_is_written_and_verified_in_both_forms() {
    #[derive(Deserialize)]
    struct Case {
        input: String,
        node: String,
        go: String,
    }
    let lines = include_str!("vectors/fluxis-canonical.jsonl").lines();
    let cases: Vec<Case> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 200);
    for Case { input, node, go } in cases {
        for (form, expected) in [(Node, node), (Go, go)] {
            assert_eq!(canonical(form, &input), expected, "{form:?} of {input}");
            assert_eq!(event_json(&input, &expected), Ok(expected), "{form:?} of {input}");
        }
    }
}

#[test]
fn the_documented_signed_string_is_what_we_sign() {
    let signed = r#"1712345678.{"data":{"account_id":"c87464d1-c54a-48c3-80c9-bee4fddf593d","external_reference_id":"order-123","notification_type":"payment_request_status_update","payment_request_id":"aa5d6c80-0b0b-4a2a-bbc8-14a41e6245bf","payment_request_type":"fixed","point_of_sale_id":"3cc1f7ca-c017-4e7e-b00d-aca0da6e464e","status":"completed"}}"#;
    let body = r#"{
      "data": {
        "notification_type": "payment_request_status_update",
        "payment_request_id": "aa5d6c80-0b0b-4a2a-bbc8-14a41e6245bf",
        "payment_request_type": "fixed",
        "external_reference_id": "order-123",
        "status": "completed",
        "point_of_sale_id": "3cc1f7ca-c017-4e7e-b00d-aca0da6e464e",
        "account_id": "c87464d1-c54a-48c3-80c9-bee4fddf593d"
      }
    }"#;
    for form in [Node, Go] {
        assert_eq!(format!("1712345678.{}", canonical(form, body)), signed);
    }
    // The HMAC of `signed`, computed with Python's `hmac`.
    let headers = [
        ("X-Request-Timestamp", "1712345678"),
        ("X-Request-Signature", "3ead853b1ac8b280232159cc1d6c0269d291cce82b4eaaa2aec79d493f6fdebf"),
    ];
    assert!(verifier().verify(&headers, body.as_bytes()).is_ok());
}

#[test]
fn the_forms_differ_in_escapes_key_order_and_negative_zero() {
    for (input, node, go) in [
        (
            r#"{"a":"&<>\u2028\u2029€"}"#,
            "{\"a\":\"&<>\u{2028}\u{2029}€\"}",
            r#"{"a":"\u0026\u003c\u003e\u2028\u2029€"}"#,
        ),
        (
            r#"{"10":0,"9":0,"01":0,"":0}"#,
            r#"{"9":0,"10":0,"":0,"01":0}"#,
            r#"{"":0,"01":0,"10":0,"9":0}"#,
        ),
        (
            r#"{"4294967295":0,"4294967294":0,"!":0}"#,
            r#"{"4294967294":0,"!":0,"4294967295":0}"#,
            r#"{"!":0,"4294967294":0,"4294967295":0}"#,
        ),
        (r#"{"Ａ":0,"😀":0}"#, r#"{"😀":0,"Ａ":0}"#, r#"{"Ａ":0,"😀":0}"#),
        (r#"{"a":-0}"#, r#"{"a":0}"#, r#"{"a":-0}"#),
        (r#"{"a":[-0.0,-1e-999]}"#, r#"{"a":[0,0]}"#, r#"{"a":[-0,-0]}"#),
    ] {
        assert_eq!(event_json(input, node).as_deref(), Ok(node));
        assert_eq!(event_json(input, go).as_deref(), Ok(go));
    }
}

#[test]
fn numbers_print_as_ecmascript_prints_doubles() {
    let input = "[1.50,1e21,1e20,1e-7,0.000001,9007199254740993,-9007199254740993,5e-324]";
    let printed =
        "[1.5,1e+21,100000000000000000000,1e-7,0.000001,9007199254740992,-9007199254740992,5e-324]";
    for form in [Node, Go] {
        assert_eq!(canonical(form, input), printed);
    }
}

#[test]
fn digits_that_were_not_signed_do_not_reach_the_event() {
    let signed = r#"{"amount":9007199254740992}"#;
    assert_eq!(event_json(r#"{"amount":9007199254740993}"#, signed).as_deref(), Ok(signed));
}

#[test]
fn keys_that_are_special_elsewhere_are_ordinary() {
    for key in ["$serde_json::private::Number", "$serde_json::private::RawValue", "__proto__"] {
        let body = format!(r#"{{"a":{{"{key}":"1.5"}}}}"#);
        for spelling in [body.clone(), body.replace('$', r"\u0024")] {
            assert_eq!(event_json(&spelling, &body).as_ref(), Ok(&body));
            assert_eq!(event_json(&spelling, r#"{"a":1.5}"#), Err(AuthError::Mismatch));
        }
    }
}

#[test]
fn a_body_without_a_single_reading_is_refused() {
    for body in [
        &br#"{"a":1,"a":1}"#[..],
        br#"{"a":1,"b":2,"\u0061":3}"#,
        br#"[{"x":{"1":1,"1":2}}]"#,
        br#"{"a":"\ud800"}"#,
        b"{\"a\":\"\xff\"}",
        b"\xef\xbb\xbf{}",
        b"{}{}",
        b"[1e999]",
        b"",
    ] {
        for form in [Node, Go] {
            let result = form.canonicalize(body);
            assert!(
                matches!(result, Err(AuthError::MalformedBody { .. })),
                "{}",
                body.escape_ascii()
            );
        }
    }
}
