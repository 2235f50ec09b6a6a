//! Fluxis's fixtures and mock. An event is named after the payment request's new status.
//!
//! The mock sends no webhook for `created`, `expired` and `failed`, and shows them when polled.
//!
//! Assumed, because Fluxis does not publish them:
//!
//! - that a failed delivery is sent again at all, and when. Fluxis only says that it may be;
//! - 404 for what does not exist, 422 for a URL that is not HTTPS, and every error code but `AK0001`;
//! - that `completed` can follow `underpaid` in the histories, although both are final;
//! - that endpoints may share a URL and an `event_type`, in any number, unless you call
//!   `refuse_second_endpoints`;
//! - that deliveries are signed in Node's canonical form, and that a secret is hexadecimal;
//! - the token's life of an hour, and a payment request's of 30 minutes;
//! - the transactions' amounts, and that any key may filter them;
//! - that a test delivery looks like a completed payment, and that the log is newest first.

mod routes;

use std::{borrow::Cow, time::Duration};

use ::fluxis::{Client, Fluxis, client::ClientBuilder, signature::CanonicalForm};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::minutes;
use crate::{
    Profile, Signed,
    audit::Case,
    fixture::signer,
    json,
    mock::{Call, Endpoint, Reply, World},
    profile::Fields,
};

profile_api!(Fluxis {
    completed = "completed",
    processing = "processing",
    underpaid = "underpaid",
    overpaid = "overpaid",
    created = "created",
    expired = "expired",
    failed = "failed",
});

/// The account of the mock's client and of the fixtures.
pub const ACCOUNT_ID: &str = "22222222-2222-4222-8222-222222222222";
/// The point of sale of the fixtures.
pub const POINT_OF_SALE_ID: &str = "11111111-1111-4111-8111-111111111111";
/// It has neither of Fluxis's prefixes, so it can never select a real server.
const API_KEY: &str = "fxs.testkit.key";
const API_SECRET: &str = "testkit-fluxis-api-secret";
const PAYMENT_UPDATE: &str = "payment_request_status_update";

/// What the mock keeps besides endpoints and deliveries.
#[derive(Default)]
pub struct Settings {
    form: CanonicalForm,
    logins: u64,
    /// Tokens up to this login are refused.
    revoked_logins: u64,
    refuses_second_endpoints: bool,
}

impl Mock {
    /// Sets the canonical form that deliveries are signed in. The default is Node's.
    pub fn set_canonical_form(&self, form: CanonicalForm) {
        self.world().own.form = form;
    }

    /// Refuses an account a second endpoint for an `event_type`, with the **assumed** status 400.
    /// Whether Fluxis does is not published.
    pub fn refuse_second_endpoints(&self) {
        self.world().own.refuses_second_endpoints = true;
    }

    /// How many logins have succeeded.
    pub fn logins(&self) -> u64 {
        self.world().own.logins
    }

    /// Refuses every token given so far, before its expiry.
    pub fn revoke_tokens(&self) {
        let settings = &mut self.world().own;
        settings.revoked_logins = settings.logins;
    }
}

impl Fixture {
    /// As [`signed`](Self::signed), in the canonical form of your choice.
    #[track_caller]
    pub fn signed_in(&self, form: CanonicalForm, secret: &str) -> Signed {
        self.sign_attempt(
            &signer(&[secret]),
            &Settings { form, ..Settings::default() },
            Timestamp::now(),
            self.body(),
            1,
        )
    }
}

impl Profile for Fluxis {
    type Client = Client;
    type State = Settings;

    const SECRET: &'static str = "testkit-fluxis-webhook-secret-01";
    const EVENTS: &'static [&'static str] = EVENTS;
    const PAID: &'static str = "completed";
    #[rustfmt::skip]
    const FIELDS: Fields = Fields {
        event_type: "data.notification_type",
        resource: "data.payment_request_id",
        reference: "data.external_reference_id",
        time: None,
        key_order: &[
            "notification_type", "payment_request_id", "payment_request_type", "external_reference_id", "status",
            "point_of_sale_id", "account_id",
        ],
    };
    const STORIES: &'static [&'static [&'static str]] = &[
        &["completed"],
        &["processing", "completed"],
        &["processing", "overpaid"],
        &["processing", "underpaid"],
        &["processing", "underpaid", "completed"],
    ];
    const HAPPY_ENDINGS: &'static [&'static str] = &["completed", "overpaid"];
    const RETRY_DELAYS: &'static [Duration] = &[minutes(1), minutes(10), minutes(60), minutes(240)];
    const BASE_PATH: &'static str = "/v1";
    const CREDENTIALS: &'static [(&'static str, &'static str)] = &[
        ("FLUXIS_API_KEY", API_KEY),
        ("FLUXIS_API_SECRET", API_SECRET),
        ("FLUXIS_ACCOUNT_ID", ACCOUNT_ID),
    ];

    fn sample(name: &str, serial: u128) -> Value {
        json!({ "data": {
            "notification_type": PAYMENT_UPDATE,
            "payment_request_id": uuid(serial),
            "payment_request_type": "fixed",
            "external_reference_id": format!("order-{}", serial % 1_000_000),
            "status": name,
            "point_of_sale_id": POINT_OF_SALE_ID,
            "account_id": ACCOUNT_ID,
        }})
    }

    fn event_name(event: &Fixture) -> &str {
        match event.event_type() {
            PAYMENT_UPDATE => json::text(&event.json, "data.status"),
            other => other,
        }
    }

    fn make_secret(random: [u8; 24]) -> String {
        const_hex::encode(random)
    }

    fn signed_form<'a>(settings: &Settings, body: &'a str) -> Cow<'a, [u8]> {
        settings
            .form
            .canonicalize(body.as_bytes())
            .expect("a fixture is JSON of ordinary depth")
            .into()
    }

    fn receives(endpoint: &Endpoint, event: &Value) -> bool {
        let kind = match json::text(event, "data.notification_type") {
            PAYMENT_UPDATE
                if matches!(
                    json::text(event, "data.status"),
                    "pending" | "created" | "expired" | "failed"
                ) =>
            {
                return false;
            }
            other if other.contains("refund") => "refund",
            other if other.contains("transfer") => "incoming_transfer",
            _ => "payment_request",
        };
        account_of(&endpoint.details) == account_of(&event["data"])
            && endpoint.filter.as_str().is_none_or(|taken| taken == kind)
    }

    fn route(world: &mut World<Self>, call: &Call<'_>) -> Reply {
        routes::route(world, call).map(|data| (200, json!({ "status": "success", "data": data })))
    }

    fn error_body(code: &str, message: &str) -> Value {
        json!({ "status": "error", "code": code, "message": message })
    }

    fn client_builder(base_url: &str) -> ClientBuilder {
        Client::builder(API_KEY, API_SECRET).base_url(base_url)
    }

    fn finish_client(client: Client) -> Client {
        client.for_account(ACCOUNT_ID)
    }

    fn audit_cases(paid: &dyn Fn() -> Fixture, secret: &str) -> Vec<Case> {
        let event = paid().set("data.extra", json!({ "first": 1, "last": 2 }));
        let reversed: Vec<_> =
            Self::FIELDS.key_order.iter().rev().copied().chain(["last"]).collect();
        vec![Case::accepts(
            "accepts reordered keys",
            "a payment with its keys reversed, and a nested object that the documentation does not have",
            event.sign(&[secret], Timestamp::now(), json::in_order(&event.json, &reversed)),
            "Sort the keys of the body as it was received, at every level. Do not rebuild it from known fields.",
        )]
    }
}

fn account_of(object: &Value) -> &str {
    object["account_id"].as_str().unwrap_or(ACCOUNT_ID)
}

fn uuid(serial: u128) -> String {
    let hex = format!("{serial:032x}");
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
