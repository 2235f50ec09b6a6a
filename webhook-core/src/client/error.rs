use std::{fmt, sync::Arc, time::Duration};

use http::StatusCode;

/// What went wrong with a call, to decide what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The client's settings or the call's arguments cannot be used. Nothing was sent.
    Config,
    /// The credentials were refused.
    Authentication,
    /// The credentials lack a permission or a scope.
    Permission,
    /// There is no such endpoint, resource or route.
    NotFound,
    /// It exists already.
    Conflict,
    /// The provider refused the request as it is.
    Validation,
    /// Too many requests. See [`Error::retry_after`].
    RateLimit,
    /// The provider failed, or answered with a redirect.
    Server,
    /// No answer came.
    Network,
    /// The answer is not what was expected, or is too large.
    Decode,
    /// A change that must not be repeated may or may not have been made.
    /// [`source`](std::error::Error::source) is the failure behind it.
    OutcomeUnknown,
    /// The provider has more entries than it lets us fetch. Those before this error are valid.
    Incomplete,
    /// The step is not safe yet, so nothing was changed.
    NotReady,
}

/// A failed call. It never holds credentials or the body of a successful answer.
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    description: String,
    answer: Answer,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What is kept of the provider's answer.
#[derive(Clone, Default)]
pub(super) struct Answer {
    pub(super) status: Option<StatusCode>,
    pub(super) code: Option<String>,
    pub(super) message: Option<String>,
    pub(super) excerpt: Option<String>,
    pub(super) retry_after: Option<Duration>,
}

impl Error {
    /// An error of your own, as from an [`Authenticator`](super::Authenticator).
    pub fn new(kind: ErrorKind, description: impl Into<String>) -> Self {
        let description = description.into();
        Self(Box::new(Inner { kind, description, answer: Answer::default(), source: None }))
    }

    /// Attaches the failure behind this one.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Puts `context` in front of the description.
    #[must_use]
    pub fn context(mut self, context: &str) -> Self {
        self.0.description = format!("{context}: {}", self.0.description);
        self
    }

    pub(super) fn config(description: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, description)
    }

    pub(super) fn with_answer(mut self, answer: Answer) -> Self {
        self.0.answer = answer;
        self
    }

    pub(super) fn with_status(mut self, status: StatusCode) -> Self {
        self.0.answer.status = Some(status);
        self
    }

    pub(super) fn network(error: reqwest::Error, url_name: &str) -> Self {
        let description: &str = match (error.is_connect(), error.is_timeout()) {
            (true, _) => &format!("could not connect: check {url_name} and the network"),
            (_, true) => "no answer came in time",
            _ => "the connection broke before the answer was complete",
        };
        // A URL can hold a token or an account's id.
        Self::new(ErrorKind::Network, description).with_source(error.without_url())
    }

    pub(super) fn into_outcome_unknown(self, recovery: &str) -> Self {
        let description = format!("outcome unknown, so the call was not repeated. {recovery}");
        Self::new(ErrorKind::OutcomeUnknown, description)
            .with_answer(self.0.answer.clone())
            .with_source(self)
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The HTTP status, if an answer came.
    pub fn status(&self) -> Option<StatusCode> {
        self.0.answer.status
    }

    /// The provider's error code.
    pub fn code(&self) -> Option<&str> {
        self.0.answer.code.as_deref()
    }

    /// The provider's error message.
    pub fn message(&self) -> Option<&str> {
        self.0.answer.message.as_deref()
    }

    /// The start of an error body in which no message was found, such as a proxy's page.
    pub fn excerpt(&self) -> Option<&str> {
        self.0.answer.excerpt.as_deref()
    }

    /// How long the provider asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.answer.retry_after
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.description)?;
        let status = self.status().map(|status| format!("HTTP {}", status.as_u16()));
        let details = [status.as_deref(), self.code(), self.message(), self.excerpt()];
        let details: Vec<_> = details.into_iter().flatten().collect();
        if details.is_empty() { Ok(()) } else { write!(f, " ({})", details.join(": ")) }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple(&format!("{:?}", self.kind()));
        tuple.field(&self.to_string());
        if let Some(source) = &self.0.source {
            tuple.field(source);
        }
        tuple.finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
