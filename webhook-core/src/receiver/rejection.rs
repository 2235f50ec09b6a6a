use http::{Response, StatusCode, header};

use crate::{json::ParseError, signature::AuthError};

/// Why a request was not acknowledged. The provider may send a genuine one again, or may not.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// 400, 401 or 413: it is not an authentic delivery.
    #[error(transparent)]
    Auth(#[from] AuthError),
    /// 422, from the extractor only: it is authentic, and this version cannot read it.
    #[error(transparent)]
    Parse(#[from] ParseError),
    /// 422, from the extractor only: it comes from the provider's test environment.
    #[error("this is a test event: a sandbox takes them with `Verifier::accepting_test_events`")]
    TestEvent,
    /// 404, from `Webhooks` only: its path leads to no source.
    #[error("no source receives at this path")]
    UnknownSource,
    /// 405: it is not a `POST`.
    #[error("webhooks are delivered by POST")]
    NotPost,
    /// 400: the connection broke.
    #[error("the body broke off")]
    BodyBroken,
    /// 408: the body was not complete by the provider's deadline.
    #[error("the body did not arrive in time")]
    BodyTimedOut,
    /// 503: too many large bodies are being read or checked.
    #[error("the receiver is overloaded: try again later")]
    Overloaded,
    /// 503: the event was not committed by the provider's deadline.
    #[cfg(feature = "__inbox")]
    #[error("the event could not be stored: try again later")]
    Unavailable(#[source] crate::inbox::InboxError),
}

impl Rejection {
    /// The status to answer with.
    pub fn status(&self) -> StatusCode {
        self.describe().0
    }

    /// A short fixed label, for metrics and logs.
    pub fn reason(&self) -> &'static str {
        self.describe().1
    }

    fn describe(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Auth(error) => (error.status(), error.reason()),
            Self::Parse(_) => (StatusCode::UNPROCESSABLE_ENTITY, "unparsable"),
            Self::TestEvent => (StatusCode::UNPROCESSABLE_ENTITY, "test_event"),
            Self::UnknownSource => (StatusCode::NOT_FOUND, "unknown_source"),
            Self::NotPost => (StatusCode::METHOD_NOT_ALLOWED, "not_post"),
            Self::BodyBroken => (StatusCode::BAD_REQUEST, "body_broken"),
            Self::BodyTimedOut => (StatusCode::REQUEST_TIMEOUT, "body_timed_out"),
            Self::Overloaded => (StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
            #[cfg(feature = "__inbox")]
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable"),
        }
    }

    pub(super) fn to_response<B: From<String>>(&self) -> Response<B> {
        let mut response = Response::new(self.to_string().into());
        *response.status_mut() = self.status();
        let headers = response.headers_mut();
        headers.insert(
            header::CONTENT_TYPE,
            header::HeaderValue::from_static("text/plain; charset=utf-8"),
        );
        if matches!(self, Self::NotPost) {
            headers.insert(header::ALLOW, header::HeaderValue::from_static("POST"));
        }
        response
    }
}

#[cfg(feature = "axum")]
impl axum_core::response::IntoResponse for Rejection {
    fn into_response(self) -> axum_core::response::Response {
        self.to_response()
    }
}
