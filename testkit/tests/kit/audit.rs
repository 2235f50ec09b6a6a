//! The audit passes our receivers, and finds the one flaw of each of the others.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
};
use testkit::{Profile, Report, Target, TargetError, audit};
use webhook_core::{
    inbox::Inbox,
    receiver::Receiver,
    signature::{AuthError, Verifier},
};

use crate::support::{serve, verifying};

for_each_provider! {
    our_receivers_pass,
    each_common_flaw_fails_its_own_check,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    None,
    IgnoresMismatch,
    SkipsWithoutHeader,
    TakesStale,
    TakesFuture,
    ConflictOnDuplicate,
    RefusesUnknownType,
    ReadsLatin1,
    TrimsBody,
    ReprintsJson,
    FirstSignatureOnly,
    LastSignatureOnly,
    RebuildsKnownFields,
    Answers204,
    Slow,
    CrashesOnForgery,
}

async fn audit_with<P: Profile>(bug: Bug) -> Report {
    let seen = Arc::new(Mutex::new(HashSet::new()));
    let handler = async move |mut headers: HeaderMap, body: String| {
        let mut json: serde_json::Value = serde_json::from_str(&body).unwrap();
        let body = match bug {
            Bug::ReadsLatin1 => body.bytes().map(char::from).collect(),
            Bug::TrimsBody => body.trim().into(),
            Bug::ReprintsJson => json.to_string(),
            Bug::RebuildsKnownFields => json["data"]
                .as_object_mut()
                .unwrap()
                .remove("extra")
                .map_or(body, |_| json.to_string()),
            _ => body,
        };
        if let (Bug::FirstSignatureOnly | Bug::LastSignatureOnly, Some(header)) =
            (bug, headers.get_mut("webhook-signature"))
        {
            let mut signatures = header.to_str().unwrap().split(' ');
            *header = if bug == Bug::FirstSignatureOnly {
                signatures.next()
            } else {
                signatures.next_back()
            }
            .unwrap()
            .parse()
            .unwrap();
        }
        let delivery = match (
            Verifier::<P>::new(P::SECRET).unwrap().authenticate(&headers, body.as_bytes()),
            bug,
        ) {
            (Ok(delivery), _) => delivery,
            (Err(AuthError::Mismatch), Bug::CrashesOnForgery) => {
                return StatusCode::INTERNAL_SERVER_ERROR;
            }
            (Err(AuthError::Mismatch), Bug::IgnoresMismatch)
            | (Err(AuthError::MissingHeader { .. }), Bug::SkipsWithoutHeader)
            | (Err(AuthError::Stale { .. }), Bug::TakesStale)
            | (Err(AuthError::Future { .. }), Bug::TakesFuture) => return StatusCode::OK,
            (Err(error), _) => return error.status(),
        };
        let is_new = seen.lock().unwrap().insert(delivery.identity());
        match bug {
            Bug::ConflictOnDuplicate if !is_new => return StatusCode::CONFLICT,
            Bug::RefusesUnknownType if body.contains("testkit.unknown") => {
                return StatusCode::BAD_REQUEST;
            }
            Bug::Answers204 => return StatusCode::NO_CONTENT,
            Bug::Slow => tokio::time::sleep(P::DEADLINE + Duration::from_secs(1)).await,
            _ => {}
        }
        StatusCode::OK
    };
    audit::<P>(P::SECRET, Target::service(Router::new().fallback(handler), "/")).await
}

async fn failures<P: Profile>(bug: Bug) -> Vec<&'static str> {
    audit_with::<P>(bug).await.failures().map(|check| check.name).collect()
}

async fn our_receivers_pass<P: Profile>() {
    let receiver =
        Receiver::new(Verifier::<P>::new(P::SECRET).unwrap(), &Inbox::temporary().await.unwrap());
    audit::<P>(P::SECRET, Target::service(receiver, "/")).await.assert_passed();
    audit::<P>(P::SECRET, Target::url(&serve(verifying::<P>()).await).unwrap())
        .await
        .assert_passed();
}

async fn each_common_flaw_fails_its_own_check<P: Profile>() {
    let forgeries = ["refuses a forged event", "refuses a tampered event"];
    let cases: [(_, &[_]); _] = [
        (Bug::None, &[]),
        (Bug::IgnoresMismatch, &forgeries),
        (Bug::CrashesOnForgery, &forgeries),
        (Bug::SkipsWithoutHeader, &["refuses an unsigned event"]),
        (Bug::TakesStale, &["refuses a stale event"]),
        (Bug::TakesFuture, &["refuses a future event"]),
        (Bug::ConflictOnDuplicate, &["accepts a duplicate"]),
        (Bug::RefusesUnknownType, &["accepts an unknown type"]),
        (Bug::ReadsLatin1, &["accepts accented text"]),
    ];
    for (bug, expected) in cases {
        assert_eq!(failures::<P>(bug).await, expected, "{bug:?}");
    }
    tokio::time::pause();
    let slow = audit_with::<P>(Bug::Slow).await.checks()[0].clone();
    assert!(
        !slow.passed && slow.answer.text.contains("deadline") && slow.fix.contains("afterwards")
    );
}

#[tokio::test]
async fn each_providers_own_flaws_are_found() {
    assert_eq!(failures::<novex::Novex>(Bug::TrimsBody).await, ["accepts unusual whitespace"]);
    let refuses_all = audit_with::<novex::Novex>(Bug::ReprintsJson).await.to_string();
    assert!(
        refuses_all.contains("FAIL  accepts a genuine") && !refuses_all.contains("  ok  "),
        "{refuses_all}"
    );
    assert_eq!(
        failures::<nexiuz::Nexiuz>(Bug::FirstSignatureOnly).await,
        ["accepts its signature second of two"]
    );
    assert_eq!(
        failures::<nexiuz::Nexiuz>(Bug::LastSignatureOnly).await,
        ["accepts its signature first of two"]
    );
    assert_eq!(
        failures::<fluxis::Fluxis>(Bug::RebuildsKnownFields).await,
        ["accepts reordered keys"]
    );
    assert!(
        audit_with::<fluxis::Fluxis>(Bug::Answers204).await.checks()[0].fix.contains("exactly 200")
    );
    assert!(audit_with::<novex::Novex>(Bug::Answers204).await.passed());
}

#[tokio::test]
#[should_panic = "FAIL  refuses a stale event\n        sent: a payment signed an hour ago\n        got:  200 OK in"]
async fn a_failed_check_says_what_was_sent_and_what_came_back() {
    audit_with::<novex::Novex>(Bug::TakesStale).await.assert_passed();
}

#[test]
fn only_loopback_is_a_target_by_default() {
    for url in [
        "https://shop.invalid/",
        "http://127.0.0.1.shop.invalid/",
        "http://localhost@shop.invalid/",
    ] {
        assert_eq!(Target::url(url).unwrap_err(), TargetError::NotLoopback);
    }
    assert_eq!(Target::url("localhost:3000/hook").unwrap_err(), TargetError::NotHttp);
}

#[tokio::test(start_paused = true)]
async fn an_answer_past_nexiuzs_advice_passes_with_a_warning() {
    async fn report<P: Profile>(seconds: u64) -> String {
        let delay = move |response: axum::response::Response| async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            response
        };
        let slow = verifying::<P>().layer(axum::middleware::map_response(delay));
        let report = audit::<P>(P::SECRET, Target::service(slow, "/")).await;
        report.assert_passed();
        assert_eq!(report.warnings().count(), report.to_string().matches("  warn  ").count());
        report.to_string()
    }
    let warned = report::<nexiuz::Nexiuz>(3).await;
    assert!(
        warned.contains("warn  accepts a genuine event") && warned.contains("within 2s"),
        "{warned}"
    );
    assert!(!report::<nexiuz::Nexiuz>(1).await.contains("warn"));
    assert!(!report::<novex::Novex>(3).await.contains("warn"));
}
