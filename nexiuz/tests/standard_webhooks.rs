//! Signatures cross-verify with the reference implementation of Standard Webhooks.

use nexiuz::{
    Secret, Timestamp, Verifier,
    signature::{AuthError, Signer},
};
use standardwebhooks::Webhook;

const SECRETS: [&str; 3] = [
    "whsec_OPWpGw81Eyb/2RRIOyCc9j/CX88QHOWhPP8UExKGLIM=",
    "whsec_Zmlyc3QtbWFkZS11cC1zZWNyZXQtMDAx",
    // Longer than a SHA-256 block, so that HMAC hashes it first.
    "whsec_YS1tYWRlLXVwLXNlY3JldC10aGF0LWlzLWxvbmdlci10aGFuLW9uZS1ibG9jay1vZi1zaXh0eS1mb3VyLWJ5dGVz",
];
const BODIES: [&str; 3] =
    ["{}", "{ \"name\": \"Pão 🧀\" }\r\n", r#"{"id":"e","type":"pix.settled"}"#];

#[test]
fn we_accept_what_the_reference_signs() {
    for (secret, body) in SECRETS.into_iter().flat_map(|secret| BODIES.map(|body| (secret, body))) {
        let now = Timestamp::now().as_second();
        let signature = Webhook::new(secret).unwrap().sign("msg_1", now, body.as_bytes()).unwrap();
        let headers = [
            ("webhook-id", "msg_1".into()),
            ("webhook-timestamp", now.to_string()),
            ("webhook-signature", signature),
        ];
        let verifier = Verifier::new(secret).unwrap();
        assert_eq!(
            verifier.authenticate(&headers, body.as_bytes()).unwrap().body(),
            body.as_bytes()
        );
        assert_eq!(verifier.authenticate(&headers, b"[]").unwrap_err(), AuthError::Mismatch);
    }
}

#[test]
fn the_reference_accepts_what_we_sign_with_each_secret_of_a_rotation() {
    let signer = Signer::from_secrets(SECRETS.map(Secret::new)).unwrap();
    for body in BODIES {
        let headers = signer.sign("msg_1", Timestamp::now(), body.as_bytes()).unwrap();
        for secret in SECRETS {
            let reference = Webhook::new(secret).unwrap();
            reference.verify(body.as_bytes(), &headers).unwrap();
            assert!(reference.verify(b"[]", &headers).is_err());
        }
    }
}
