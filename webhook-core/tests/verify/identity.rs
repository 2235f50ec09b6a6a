//! Which deliveries count as the same event.

use fluxis::Fluxis;
use nexiuz::Nexiuz;
use novex::Novex;
use sha2::{Digest, Sha256};
use webhook_core::{Identity, signature::Signer};

use crate::fixture::*;

for_each_provider!(a_retry_has_the_same_identity);

fn identity<P: Fixture>(delivery_id: &str, at: i64, body: &str) -> Identity {
    let signer = Signer::<P>::new(SECRET).unwrap();
    let mut headers = signer.sign(delivery_id, instant(at), body.as_bytes()).unwrap();
    // This header is not signed, so it must never count.
    headers.insert("novex-event-id", at.into());
    verifier::<P>().authenticate(&headers, body.as_bytes()).unwrap().identity()
}

fn of_body<P: Fixture>(body: &str) -> Identity {
    identity::<P>("msg_1", NOW, body)
}

fn a_retry_has_the_same_identity<P: Fixture>() {
    let first = of_body::<P>(P::BODY);
    assert!(!first.is_digest());
    assert_eq!(identity::<P>("msg_1", NOW + 60, &body_with::<P>("1")), first);
}

#[test]
fn nexiuz_goes_by_the_signed_header() {
    assert_eq!(identity::<Nexiuz>("msg_2", NOW, Nexiuz::BODY).as_str(), "msg_2");
    assert_eq!(of_body::<Nexiuz>("not JSON").as_str(), "msg_1");
}

#[test]
fn novex_goes_by_the_id_in_the_body_even_if_the_rest_does_not_parse() {
    assert_eq!(of_body::<Novex>(Novex::BODY).as_str(), "evt_1");
    assert_eq!(of_body::<Novex>(r#"{"id":"evt_2","data":7}"#).as_str(), "evt_2");
    for without_id in [r#"{"id":""}"#, r#"["evt_1"]"#, "not JSON"] {
        assert!(of_body::<Novex>(without_id).is_digest(), "{without_id}");
    }
}

#[test]
fn a_fluxis_payment_goes_by_request_and_status() {
    let completed = of_body::<Fluxis>(Fluxis::BODY);
    assert_ne!(of_body::<Fluxis>(&Fluxis::BODY.replace("completed", "processing")), completed);
    assert_ne!(of_body::<Fluxis>(&Fluxis::BODY.replace("pr_1", "pr_2")), completed);
    let unreadable = Fluxis::BODY.replace(r#""status""#, r#""account_id":[],"status""#);
    assert_eq!(of_body::<Fluxis>(&unreadable), completed);
}

#[test]
fn any_other_fluxis_body_goes_by_the_digest_of_its_canonical_form() {
    let identity = of_body::<Fluxis>(r#"{ "b": 1.50, "a": 2 }"#);
    let digest = const_hex::encode(Sha256::digest(r#"{"a":2,"b":1.5}"#));
    assert!(identity.is_digest());
    assert_eq!(identity.as_str(), format!("sha256:{digest}"));

    // Neither may use up the key of the payment that it resembles.
    let refund = Fluxis::BODY.replace("payment_request_status_update", "refund");
    let in_a_list = format!("[{}]", &Fluxis::BODY[8..Fluxis::BODY.len() - 1]);
    for body in [refund, in_a_list] {
        assert!(of_body::<Fluxis>(&body).is_digest(), "{body}");
    }
}
