//! Logs in, one login at a time, and renews the token before it expires.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use serde::Deserialize;
use serde_json::json;
use webhook_core::provider::{
    Bearer, Credential, Transport,
    http::{HeaderMap, Method},
    jiff::SignedDuration,
    json::field,
};

use crate::{Attempt, Authenticator, Error, ErrorKind, Fluxis, Timestamp, async_trait};

const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_secs(60);

type LoggingIn = BoxFuture<'static, Result<Arc<Token>, Error>>;

#[derive(Clone)]
pub(super) struct Login {
    transport: Transport<Fluxis>,
    key: Credential,
    secret: Credential,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    token: Option<Arc<Token>>,
    /// Weak, so that a login which every caller has given up on is dropped.
    under_way: Option<WeakShared<LoggingIn>>,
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
        Ok(Self { transport, key, secret, state: Arc::default() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Callers that wait for a login share its result, even a failure or a short-lived token.
    /// Any of them drives it: behind a lock, one that is no longer polled would block the rest.
    async fn token(&self) -> Result<Arc<Token>, Error> {
        let login = {
            let mut state = self.state();
            if let Some(token) = state.token.as_ref().filter(|token| self.is_fresh(token)) {
                return Ok(Arc::clone(token));
            }
            let under_way = state.under_way.as_ref().and_then(WeakShared::upgrade);
            let login = under_way.unwrap_or_else(|| self.clone().renew());
            state.under_way = login.downgrade();
            login
        };
        login.await
    }

    fn renew(self) -> Shared<LoggingIn> {
        let login = async move {
            let result = self.log_in().await;
            *self.state() = State { token: result.as_ref().ok().cloned(), under_way: None };
            result
        };
        login.boxed().shared()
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
        let answer = request.hiding(&self.key).hiding(&self.secret).repeatable().send().await;
        let answer: Answer = answer.map_err(|error| match error.kind() {
            // As the kind of a delete's error, this would read as "already deleted".
            ErrorKind::NotFound => Error::new(
                ErrorKind::Config,
                "there is no login route: check that the base URL ends in `/v1`",
            )
            .with_source(error),
            _ => error,
        })?;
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
        self.state().token.take_if(|token| token.bearer.is_in(sent));
        true
    }
}
