use std::{fmt, sync::Arc};

use http::{Response, StatusCode};

use super::{Rejection, observe, refusals};
use crate::{
    inbox::{Inbox, Stored},
    signature::AuthError,
};

/// How to answer a delivery. Its `Display` is fit for the answer's body.
#[derive(Clone, Debug)]
#[must_use = "the provider must be answered with this status"]
pub enum Reply {
    /// 200: the event is durably in the inbox.
    Accepted(Stored),
    /// Not 200. The provider may send a genuine event again.
    Rejected(Rejection),
}

impl Reply {
    /// The status to answer with.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Accepted(_) => StatusCode::OK,
            Self::Rejected(rejection) => rejection.status(),
        }
    }

    /// As [`conclude`](Self::conclude), also telling health of what may be a wrong secret or clock.
    pub(crate) fn conclude_for(
        inbox: &Inbox,
        result: Result<Stored, Rejection>,
        provider: &'static str,
        source: &Arc<str>,
        started: tokio::time::Instant,
    ) -> Self {
        use AuthError::{Future, Mismatch, SecretsExpired, Stale};
        if let Err(Rejection::Auth(Mismatch | SecretsExpired | Stale { .. } | Future { .. })) =
            &result
        {
            inbox.note_refused_signature(provider, source);
        }
        Self::conclude(result, provider, source, started)
    }

    pub(crate) fn conclude(
        result: Result<Stored, Rejection>,
        provider: &'static str,
        source: &str,
        started: tokio::time::Instant,
    ) -> Self {
        match &result {
            Ok(Stored::New) => observe(provider, "stored", started),
            Ok(Stored::Duplicate) => observe(provider, "duplicate", started),
            Ok(Stored::SetAside) => observe(provider, "set_aside", started),
            Err(rejection) => refusals::record(provider, source, rejection, started),
        }
        result.map_or_else(Self::Rejected, Self::Accepted)
    }

    pub(crate) fn to_response<B: From<String> + Default>(&self) -> Response<B> {
        match self {
            Self::Accepted(_) => Response::default(),
            Self::Rejected(rejection) => rejection.to_response(),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Accepted(_) => f.write_str("ok"),
            Self::Rejected(rejection) => rejection.fmt(f),
        }
    }
}

#[cfg(feature = "axum")]
impl axum_core::response::IntoResponse for Reply {
    fn into_response(self) -> axum_core::response::Response {
        self.to_response()
    }
}
