//! Logs in, one login at a time, and renews the token before it expires.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use webhook_core::{
    client::{Bearer, Credential, Transport},
    http::{HeaderMap, Method},
    jiff::SignedDuration,
    json::field,
};

use crate::{Attempt, Authenticator, Error, Fluxis, Timestamp, async_trait};

const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_secs(60);

pub(super) struct Login {
    transport: Transport<Fluxis>,
    key: Credential,
    secret: Credential,
    latest: Mutex<Option<Result<Arc<Token>, Error>>>,
    logins_finished: AtomicU64,
}

struct Token {
    bearer: Bearer,
    expires_at: Option<Timestamp>,
}

impl Login {
    pub(super) fn new(
        transport: Transport<Fluxis>,
        key: Credential,
        secret: Credential,
    ) -> Result<Self, Error> {
        key.check()?;
        secret.check()?;
        Ok(Self {
            transport,
            key,
            secret,
            latest: Mutex::default(),
            logins_finished: AtomicU64::new(0),
        })
    }

    async fn token(&self) -> Result<Arc<Token>, Error> {
        let finished_before = self.logins_finished.load(Ordering::Acquire);
        let mut latest = self.latest.lock().await;
        // Callers that waited for a login share its result, even a failure or a short-lived token.
        let has_waited = self.logins_finished.load(Ordering::Acquire) != finished_before;
        match &*latest {
            Some(result) if has_waited => return result.clone(),
            Some(Ok(token)) if self.is_fresh(token) => return Ok(Arc::clone(token)),
            _ => {}
        }
        let result = self.log_in().await;
        self.logins_finished.fetch_add(1, Ordering::Release);
        latest.insert(result).clone()
    }

    /// A token with no readable expiry is used until it is refused.
    fn is_fresh(&self, token: &Token) -> bool {
        token
            .expires_at
            .is_none_or(|end| end.duration_since(self.transport.clock().now()) > RENEWAL_MARGIN)
    }

    async fn log_in(&self) -> Result<Arc<Token>, Error> {
        #[derive(Deserialize)]
        struct Answer {
            token: String,
            #[serde(default, deserialize_with = "field::inferred")]
            expired_at: Option<Timestamp>,
        }
        let body = json!({ "api_key": self.key.expose(), "api_secret": self.secret.expose() });
        let request = self.transport.request("login", Method::POST).path("auth/token").json(&body);
        let answer: Answer =
            request.hiding(&self.key).hiding(&self.secret).repeatable().send().await?;
        let bearer = Bearer::new(&Credential::new("token that Fluxis gave", &answer.token))?;
        Ok(Arc::new(Token { bearer, expires_at: answer.expired_at }))
    }
}

#[async_trait]
impl Authenticator for Login {
    async fn authenticate(&self, attempt: &mut Attempt<'_>) -> Result<(), Error> {
        self.token().await?.bearer.authenticate(attempt).await?;
        attempt.set_header("x-fluxis-api-key", self.key.expose())
    }

    async fn refused(&self, sent: &HeaderMap) -> bool {
        // Another call may already have replaced the token that this one sent.
        self.latest
            .lock()
            .await
            .take_if(|latest| latest.as_ref().is_ok_and(|token| token.bearer.is_in(sent)));
        true
    }
}
