use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE},
};
use tokio::time::Instant;
use tracing::Span;
use url::Url;

use super::{
    Api, Attempt, Authenticator, Error, ErrorKind, Request, Retry, Undecoded, refusal,
    request::Call,
};
use crate::{Clock, json::ParseError};

const MAX_RESPONSE_BYTES: usize = 16 * 1024 * 1024;
/// Enough for any error message. The rest of an error's body is not read.
const MAX_ERROR_BYTES: usize = 64 * 1024;
const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// Sends one provider's calls. Clones share their connections.
pub struct Transport<P> {
    shared: Arc<Shared>,
    authenticators: Arc<[Arc<dyn Authenticator>]>,
    provider: PhantomData<fn() -> P>,
}

pub(super) struct Shared {
    pub(super) http: reqwest::Client,
    pub(super) base_url: Url,
    /// What errors call it.
    pub(super) base_url_name: String,
    pub(super) timeout: Duration,
    pub(super) retry: Retry,
    pub(super) clock: Clock,
}

/// A failed attempt.
struct Failure {
    error: Error,
    may_have_acted: bool,
    is_transient: bool,
}

impl<P: Api> Transport<P> {
    pub(super) fn new(shared: Shared, authenticators: Vec<Arc<dyn Authenticator>>) -> Self {
        Self {
            shared: Arc::new(shared),
            authenticators: authenticators.into(),
            provider: PhantomData,
        }
    }

    /// The same transport with the provider's authentication, which runs before the user's.
    #[must_use]
    pub fn authenticated_by(&self, authenticator: impl Authenticator) -> Self {
        let first: Arc<dyn Authenticator> = Arc::new(authenticator);
        let authenticators =
            [first].into_iter().chain(self.authenticators.iter().cloned()).collect();
        Self { authenticators, ..self.clone() }
    }

    /// Starts a request at the base URL. `operation` names it in errors and spans.
    pub fn request(&self, operation: &'static str, method: Method) -> Request<'_, P> {
        Request::new(self, operation, method)
    }

    /// The client's clock.
    pub fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    pub(super) fn base_url(&self) -> &Url {
        &self.shared.base_url
    }

    /// Makes attempts until one succeeds, or another would be useless or unsafe.
    pub(super) async fn call<T>(
        &self,
        call: &Call<'_>,
        url: &Url,
        span: &Span,
        decode: impl Fn(&str) -> Result<T, Undecoded>,
    ) -> Result<T, Error> {
        let (started, retry) = (Instant::now(), self.shared.retry);
        let mut delays = retry.delays();
        let mut timeout = self.shared.timeout;
        let (mut attempts, mut may_have_acted, mut may_reauthenticate) = (0_u32, false, true);
        loop {
            attempts += 1;
            span.record("attempts", attempts);
            let headers = self.headers(call, url).await?;
            let failure = match self.attempt(call, url, &headers, timeout, span, &decode).await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            let Failure { error, .. } = failure;
            if let (true, Some(recovery)) = (failure.may_have_acted, call.recovery) {
                return Err(error.into_outcome_unknown(recovery));
            }
            if may_have_acted
                && call.method == Method::DELETE
                && error.kind() == ErrorKind::NotFound
            {
                // An earlier attempt deleted it, and its answer was lost.
                return decode("null").map_err(|_| error);
            }
            may_have_acted |= failure.may_have_acted;
            if error.status() == Some(StatusCode::UNAUTHORIZED)
                && may_reauthenticate
                && self.refused(&headers).await
            {
                may_reauthenticate = false;
                continue;
            }
            let Some(backoff) = delays.next().filter(|_| failure.is_transient) else {
                return Err(error);
            };
            let delay = backoff.max(error.retry_after().unwrap_or_default());
            let Some(time_left) = retry.budget.checked_sub(started.elapsed().saturating_add(delay))
            else {
                return Err(error);
            };
            tracing::debug!(kind = ?error.kind(), ?delay, "retrying");
            // Cutting off a call that cannot be repeated would lose its answer.
            if call.recovery.is_none() {
                timeout = timeout.min(time_left);
            }
            tokio::time::sleep(delay).await;
        }
    }

    async fn headers(&self, call: &Call<'_>, url: &Url) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::with_capacity(6);
        headers.insert(ACCEPT, JSON);
        if call.body.is_some() {
            headers.insert(CONTENT_TYPE, JSON);
        } else if matches!(call.method, Method::POST | Method::PUT | Method::PATCH) {
            // Some gateways answer 411 to these methods without a length.
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let body = call.body.as_deref().unwrap_or_default();
        let mut attempt = Attempt { method: &call.method, url, body, headers: &mut headers };
        for authenticator in self.authenticators.iter() {
            authenticator.authenticate(&mut attempt).await?;
        }
        Ok(headers)
    }

    async fn refused(&self, sent: &HeaderMap) -> bool {
        let mut has_renewed = false;
        for authenticator in self.authenticators.iter() {
            has_renewed |= authenticator.refused(sent).await;
        }
        has_renewed
    }

    async fn attempt<T>(
        &self,
        call: &Call<'_>,
        url: &Url,
        headers: &HeaderMap,
        timeout: Duration,
        span: &Span,
        decode: impl Fn(&str) -> Result<T, Undecoded>,
    ) -> Result<T, Failure> {
        let url_name = &self.shared.base_url_name;
        let mut request = reqwest::Request::new(call.method.clone(), url.clone());
        *request.headers_mut() = headers.clone();
        *request.body_mut() = call.body.clone().map(Into::into);
        *request.timeout_mut() = Some(timeout);
        let mut response = self.shared.http.execute(request).await.map_err(|error| Failure {
            may_have_acted: !error.is_connect(),
            is_transient: true,
            error: Error::network(error, url_name),
        })?;
        let status = response.status();
        span.record("status", status.as_u16());

        let refuse = |response: &reqwest::Response, body: &[u8]| Failure {
            error: refusal::to_error::<P>(
                status,
                response.headers(),
                body,
                &credentials(call, headers),
                url_name,
            ),
            may_have_acted: !status.is_client_error(),
            is_transient: status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        };
        if !status.is_success() {
            // The status is the news, even if the body breaks off.
            let body = read_past(&mut response, MAX_ERROR_BYTES).await.unwrap_or_default();
            return Err(refuse(&response, &body));
        }
        let unusable = |error: Error| Failure {
            is_transient: error.kind() == ErrorKind::Network,
            may_have_acted: true,
            error: error.with_status(status),
        };
        let too_large =
            || unusable(Error::new(ErrorKind::Decode, "the answer is over the limit of 16 MiB"));
        if response.content_length().is_some_and(|length| length > MAX_RESPONSE_BYTES as u64) {
            return Err(too_large());
        }
        let body = read_past(&mut response, MAX_RESPONSE_BYTES)
            .await
            .map_err(|error| unusable(Error::network(error, url_name)))?;
        if body.len() > MAX_RESPONSE_BYTES {
            return Err(too_large());
        }
        let decoded = match str::from_utf8(body.trim_ascii()) {
            Ok("") => decode("null"),
            Ok(text) => decode(text),
            Err(_) => Err(ParseError::NotUtf8.into()),
        };
        decoded.map_err(|undecoded| match undecoded {
            Undecoded::ErrorBody => refuse(&response, &body),
            Undecoded::Parse(cause) => {
                unusable(Error::new(ErrorKind::Decode, format!("unexpected answer: {cause}")))
            }
        })
    }
}

/// Reads the body to its end, or until it is longer than `limit`.
async fn read_past(response: &mut reqwest::Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let expected = response.content_length().unwrap_or(0).min(limit as u64);
    let mut body = Vec::with_capacity(expected as usize);
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn credentials<'a>(call: &Call<'a>, headers: &'a HeaderMap) -> Vec<&'a str> {
    let in_headers = headers.values().filter(|value| value.is_sensitive());
    let in_headers = in_headers.filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
    // Striking a very short value would garble ordinary words.
    in_headers.chain(call.credentials.iter().copied()).filter(|text| text.len() >= 6).collect()
}

impl<P> Clone for Transport<P> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            authenticators: Arc::clone(&self.authenticators),
            provider: PhantomData,
        }
    }
}

impl<P> fmt::Debug for Transport<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport")
            .field("base_url", &self.shared.base_url.as_str())
            .finish_non_exhaustive()
    }
}
