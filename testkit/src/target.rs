//! Where deliveries are sent: to a URL, or straight into a service.

use std::{
    error::Error,
    fmt,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::{Buf, BufMut};
use futures_util::{FutureExt, future::BoxFuture};
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};
use tower::{Service, ServiceExt};
use url::{Position, Url};
use webhook_core::client::{http_client, is_loopback};

use crate::Signed;

const KEPT_BODY_BYTES: usize = 300;

type Exchange = BoxFuture<'static, Result<(StatusCode, Vec<u8>), String>>;
pub(crate) type Sender = Arc<dyn Fn(Request<String>) -> Exchange + Send + Sync>;

/// An endpoint to audit or to send a delivery to.
#[derive(Clone)]
pub struct Target {
    pub(crate) uri: String,
    pub(crate) sender: Sender,
}

/// Why a URL cannot be a target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    /// It is not an HTTP or HTTPS URL.
    #[error("the URL must look like http://127.0.0.1:3000/webhooks")]
    NotHttp,
    /// It is not on this machine.
    #[error("the URL is not on loopback, and it would be sent correctly signed fake payments")]
    NotLoopback,
}

impl Target {
    /// A server on this machine. Any other is refused: it would take the fake payments for real.
    pub fn url(url: &str) -> Result<Self, TargetError> {
        let url = http_url(url)?;
        if !is_loopback(&url) {
            return Err(TargetError::NotLoopback);
        }
        Ok(Self::over_http(url))
    }

    /// A server anywhere. **It is sent correctly signed fake payments**: never use production's.
    ///
    /// HTTPS uses the TLS that a feature of your provider crate chose.
    pub fn remote_url(url: &str) -> Result<Self, TargetError> {
        http_url(url).map(Self::over_http)
    }

    /// A tower service or an axum router, called at `path` with no network in between.
    pub fn service<S, B>(service: S, path: &str) -> Self
    where
        S: Service<Request<String>, Response = Response<B>, Error: fmt::Display, Future: Send>
            + Clone
            + Send
            + 'static,
        B: Body<Data: Send> + Send + 'static,
    {
        let service = Mutex::new(service);
        let sender: Sender = Arc::new(move |request| {
            let service = service.lock().unwrap_or_else(PoisonError::into_inner).clone();
            Box::pin(async move {
                let response = service.oneshot(request).await.map_err(|error| error.to_string())?;
                Ok(start_of(response).await)
            })
        });
        Self { uri: path.into(), sender }
    }

    fn over_http(url: Url) -> Self {
        // Providers do not follow redirects, and one could lead off this machine.
        let client =
            http_client(Some(reqwest::Client::builder()), &url).map_err(|error| error.to_string());
        let sender: Sender = Arc::new(move |request| {
            let (head, body) = request.into_parts();
            let request = client
                .clone()
                .map(|client| client.post(url.clone()).headers(head.headers).body(body));
            Box::pin(async move {
                Ok(start_of(Response::from(request?.send().await.map_err(root_cause)?)).await)
            })
        });
        Self { uri: "/".into(), sender }
    }

    /// Sends `delivery`, and waits until `deadline` for the answer.
    pub async fn send(&self, delivery: &Signed, deadline: Duration) -> Answer {
        let started = Instant::now();
        let exchange = AssertUnwindSafe((self.sender)(delivery.request(&self.uri))).catch_unwind();
        let (status, text) = match timeout(deadline, exchange).await {
            Ok(Ok(Ok((status, body)))) => {
                (Some(status), String::from_utf8_lossy(&body).into_owned())
            }
            Ok(Ok(Err(problem))) => (None, problem),
            Ok(Err(_)) => (None, "the service panicked".into()),
            Err(_) => (None, format!("the deadline of {deadline:?} passed")),
        };
        Answer { status, text, elapsed: started.elapsed() }
    }
}

fn http_url(url: &str) -> Result<Url, TargetError> {
    Url::parse(url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or(TargetError::NotHttp)
}

/// The part of `url` that a server's router sees.
pub(crate) fn path_of(url: &str) -> Result<String, TargetError> {
    Ok(http_url(url)?[Position::BeforePath..Position::AfterQuery].into())
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

async fn start_of(response: Response<impl Body>) -> (StatusCode, Vec<u8>) {
    let (status, mut body) = (response.status(), std::pin::pin!(response.into_body()));
    let mut kept = Vec::new();
    while kept.len() < KEPT_BODY_BYTES
        && let Some(data) = body.frame().await.and_then(|frame| frame.ok()?.into_data().ok())
    {
        kept.put(data.take(KEPT_BODY_BYTES - kept.len()));
    }
    (status, kept)
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target").finish_non_exhaustive()
    }
}

/// What came back from a delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// The status, if there was an answer.
    pub status: Option<StatusCode>,
    /// The start of the answer's body, or why there was no answer.
    pub text: String,
    /// How long it took.
    pub elapsed: Duration,
}

impl Answer {
    pub(crate) fn none(reason: impl fmt::Display) -> Self {
        Self { status: None, text: reason.to_string(), elapsed: Duration::ZERO }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The text is the endpoint's, so it is escaped before it can reach a terminal.
        let (text, milliseconds) = (self.text.trim(), self.elapsed.as_millis());
        match self.status {
            Some(status) if text.is_empty() => write!(f, "{status} in {milliseconds} ms"),
            Some(status) => write!(f, "{status} in {milliseconds} ms, {text:?}"),
            None => write!(f, "no answer: {}", text.escape_debug()),
        }
    }
}
