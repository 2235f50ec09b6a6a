use std::fmt;

use bytes::Bytes;
use http::Method;
use serde::{Serialize, de::DeserializeOwned};
use tracing::{Instrument, field::Empty};
use url::Url;

use super::{Api, Created, Credential, Error, Transport, Undecoded, target};
use crate::json;

const CHECK_BEFORE_REPEATING: &str = "Check whether it took effect before you send it again: \
    if its answer held a one-time secret, that may be lost.";
const CREATION_RECOVERY: &str = "The endpoint may exist, with its one-time secret lost: \
    list the endpoints, delete this one if it is there, and create it again.";

/// A call with the client's authentication, retries and errors. It stays under the base URL.
///
/// `GET`, `HEAD`, `PUT` and `DELETE` are repeated after a failure. Other methods are not, once
/// they may have arrived, unless marked [`repeatable`](Self::repeatable).
#[must_use = "nothing is sent until `send` is awaited"]
pub struct Request<'a, P> {
    transport: &'a Transport<P>,
    operation: &'static str,
    path: String,
    query: Option<String>,
    first_mistake: Option<Error>,
    call: Call<'a>,
}

/// What the transport needs to know, besides the URL.
pub(super) struct Call<'a> {
    pub(super) method: Method,
    pub(super) body: Option<Bytes>,
    /// What to tell the user if the outcome is unknown; `None` if repeating is safe.
    pub(super) recovery: Option<&'static str>,
    pub(super) credentials: Vec<&'a str>,
}

impl<'a, P: Api> Request<'a, P> {
    pub(super) fn new(
        transport: &'a Transport<P>,
        operation: &'static str,
        method: Method,
    ) -> Self {
        let recovery = (!method.is_idempotent()).then_some(CHECK_BEFORE_REPEATING);
        Self {
            transport,
            operation,
            path: transport.base_url().path().trim_end_matches('/').into(),
            query: None,
            first_mistake: None,
            call: Call { method, body: None, recovery, credentials: Vec::new() },
        }
    }

    /// Appends fixed segments, such as `webhooks/list`. Give ids to [`segment`](Self::segment).
    pub fn path(mut self, path: &str) -> Self {
        if path.contains(['?', '#']) || path.contains("://") {
            self.note(Err(Error::config(
                "a path is relative to the base URL; give parameters to `query`",
            )));
        }
        path.strip_prefix('/').unwrap_or(path).split_terminator('/').fold(self, Self::segment)
    }

    /// Appends one segment, escaped. An empty one, `.` and `..` are refused.
    pub fn segment(mut self, segment: impl AsRef<str>) -> Self {
        let result = target::push_segment(&mut self.path, segment.as_ref());
        self.note(result);
        self
    }

    /// Appends a query parameter, escaped.
    pub fn query(mut self, name: &str, value: impl fmt::Display) -> Self {
        url::form_urlencoded::Serializer::new(self.query.get_or_insert_default())
            .append_pair(name, &value.to_string());
        self
    }

    /// Appends a query parameter if it has a value.
    pub fn optional_query(self, name: &str, value: Option<impl fmt::Display>) -> Self {
        match value {
            Some(value) => self.query(name, value),
            None => self,
        }
    }

    /// Sets the body.
    pub fn json(mut self, body: &impl Serialize) -> Self {
        let result = serde_json::to_vec(body).map(|json| self.call.body = Some(json.into()));
        self.note(result.map_err(|cause| {
            Error::config("the body cannot be written as JSON").with_source(cause)
        }));
        self
    }

    /// Declares that sending this twice does no harm, so that it is retried like a `GET`.
    pub fn repeatable(mut self) -> Self {
        self.call.recovery = None;
        self
    }

    /// Declares that this must not be sent twice. `recovery` is what an
    /// [`OutcomeUnknown`](super::ErrorKind::OutcomeUnknown) error advises.
    pub fn once(mut self, recovery: &'static str) -> Self {
        self.call.recovery = Some(recovery);
        self
    }

    /// Keeps a credential that the body holds out of errors.
    pub fn hiding(mut self, credential: &'a Credential) -> Self {
        self.call.credentials.push(credential.expose());
        self
    }

    /// Sends the request, and reads the answer as one of this crate's types, as your own, or as
    /// [`RawJson`](json::RawJson). An empty answer reads as `null`.
    pub async fn send<T: DeserializeOwned>(self) -> Result<T, Error> {
        self.send_with(P::decode).await
    }

    /// Sends the request, and ignores what a successful answer holds.
    pub async fn send_only(self) -> Result<(), Error> {
        self.send_with(refuse_error_body::<P>).await
    }

    /// Sends a request that registers an endpoint at `url`, with the `body` made for that URL.
    pub async fn create<B: Serialize>(
        self,
        url: &str,
        body: impl FnOnce(&str) -> B,
    ) -> Result<Created<P>, Error> {
        let request = self.json(&body(Self::endpoint_url(url)?));
        request.once(CREATION_RECOVERY).send_for_secret(None).await
    }

    /// Checks a URL that is to be registered, and gives it as the user spelled it.
    pub fn endpoint_url(url: &str) -> Result<&str, Error> {
        target::secure_url("endpoint's URL", url).map(|_| crate::secret::unwrap_pasted(url))
    }

    /// Sends a request whose answer holds a one-time secret, for the endpoint `id` if that is known.
    pub async fn send_for_secret(self, id: Option<&P::EndpointId>) -> Result<Created<P>, Error> {
        self.send_with(|body| {
            refuse_error_body::<P>(body)?;
            Ok(Created::read(&json::parse(body)?, id)?)
        })
        .await
    }

    /// As [`send`](Self::send), with `decode` in place of [`Api::decode`].
    pub async fn send_with<T>(
        self,
        decode: impl Fn(&str) -> Result<T, Undecoded>,
    ) -> Result<T, Error> {
        let span = tracing::info_span!(
            "provider_call",
            provider = P::NAME,
            operation = self.operation,
            method = %self.call.method,
            attempts = Empty,
            status = Empty,
        );
        let result = match self.url() {
            Ok(url) => {
                self.transport.call(&self.call, &url, &span, decode).instrument(span.clone()).await
            }
            Err(mistake) => Err(mistake),
        };
        result.map_err(|error| error.context(&format!("{} {}", P::NAME, self.operation)))
    }

    fn url(&self) -> Result<Url, Error> {
        if let Some(mistake) = &self.first_mistake {
            return Err(mistake.clone());
        }
        let mut url = self.transport.base_url().clone();
        url.set_path(&self.path);
        url.set_query(self.query.as_deref());
        Ok(url)
    }

    fn note(&mut self, result: Result<(), Error>) {
        self.first_mistake = self.first_mistake.take().or(result.err());
    }
}

fn refuse_error_body<P: Api>(body: &str) -> Result<(), Undecoded> {
    match P::decode::<serde::de::IgnoredAny>(body) {
        Err(Undecoded::ErrorBody) => Err(Undecoded::ErrorBody),
        _ => Ok(()),
    }
}

impl<P> fmt::Debug for Request<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.call.method)
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
