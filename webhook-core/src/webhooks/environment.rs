//! Setting `Webhooks` up from environment variables.

use super::{WebhooksBuilder, WebhooksError, builder::base_of};
use crate::{
    Provider, SecretError,
    client::{self, optional_variable},
    inbox::Inbox,
    signature::Verifier,
    source::{Account, Registration, StoreKey},
};

/// Each with what to give it.
const REQUIRED: [(&str, &str); 3] = [
    ("DATABASE_URL", "a URL like postgres://user@host/shop or sqlite://shop.db"),
    (PUBLIC_URL, "where providers reach you, like https://shop.example/webhooks"),
    (
        StoreKey::VARIABLE,
        "the key of your stored secrets. Make the first with `openssl rand -hex 32`",
    ),
];
const PUBLIC_URL: &str = "WEBHOOK_PUBLIC_URL";
const ACCEPT_TEST_EVENTS: &str = "WEBHOOK_ACCEPT_TEST_EVENTS";
const MOVING: &str = "WEBHOOK_MOVING";
/// How the variables end that a client may read besides its credential.
const CLIENT_SETTINGS: [&str; 3] = ["API_SECRET", "ACCOUNT_ID", "BASE_URL"];

impl WebhooksBuilder {
    /// As [`Webhooks::from_env`](super::Webhooks::from_env), leaving room for more settings.
    pub async fn from_env() -> Result<Self, WebhooksError> {
        let [Some(database), Some(public_url), Some(_)] =
            REQUIRED.map(|(name, _)| optional_variable(name))
        else {
            let missing = REQUIRED.iter().filter(|(name, _)| optional_variable(name).is_none());
            let lines = missing.map(|(name, what)| format!("{name} is not set: give it {what}"));
            return Err(WebhooksError::Config(lines.collect::<Vec<_>>().join("\n")));
        };
        let (key, accepts_tests) = (StoreKey::from_env()?, is_on(ACCEPT_TEST_EVENTS)?);
        let public_url = url_in(PUBLIC_URL, &public_url)?;
        let inbox = Inbox::open(&database).await.map_err(WebhooksError::CannotOpen)?;
        let mut builder = Self::new(&inbox, &public_url, key);
        if accepts_tests {
            builder = builder.accepting_test_events();
        }
        if let Some(urls) = optional_variable(MOVING) {
            let [from, to] = urls.split_whitespace().collect::<Vec<_>>()[..] else {
                let advice =
                    format!("{MOVING} must be the old public URL, a space, and the new one");
                return Err(WebhooksError::Config(advice));
            };
            builder = builder.moving(&url_in(MOVING, from)?, &url_in(MOVING, to)?);
        }
        inventory::iter::<Registration>
            .into_iter()
            .try_fold(builder, |builder, registration| registration.0(builder))
    }

    /// For provider crates: adds the provider if `credential` or its webhook secret is set.
    pub fn provider_from_env<A: Account>(
        mut self,
        credential: &'static str,
        client: fn() -> Result<A, client::Error>,
    ) -> Result<Self, WebhooksError> {
        self.credential_variables.push(credential);
        let verifier = match Verifier::<A::Provider>::from_env() {
            Err(SecretError::MissingVariable(_)) => None,
            verifier => Some(verifier?),
        };
        // Half a client's variables are a mistake, which making the client names.
        let prefix = A::Provider::NAME.to_uppercase();
        let is_meant = CLIENT_SETTINGS
            .iter()
            .any(|setting| optional_variable(&format!("{prefix}_{setting}")).is_some());
        if optional_variable(credential).is_some() || (is_meant && verifier.is_none()) {
            self = self.provider(client()?);
        }
        Ok(match verifier {
            Some(verifier) => self.implied_manual_source(verifier),
            None => self,
        })
    }
}

fn url_in(variable: &str, url: &str) -> Result<String, WebhooksError> {
    base_of(url).map_err(|error| WebhooksError::Config(format!("{variable}: {error}")))
}

fn is_on(name: &str) -> Result<bool, WebhooksError> {
    match optional_variable(name).map(|value| value.to_lowercase()).as_deref() {
        Some("true" | "1") => Ok(true),
        Some("false" | "0") | None => Ok(false),
        Some(_) => Err(WebhooksError::Config(format!("{name} must be `true` or `false`"))),
    }
}
