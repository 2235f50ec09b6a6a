//! Who is served.
//!
//! The token is in the path, and not in a cookie, which a browser would send to every other port
//! of this machine and along with other sites' requests.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    // With `no-referrer`, our own forms would give `null` as their origin.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub(super) async fn guard(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let offered = request.uri().path().split('/').nth(1).unwrap_or_default();
    let mut response = if !is_local(request.headers()) {
        (StatusCode::FORBIDDEN, "This page answers only to its own address on this machine.\n")
            .into_response()
    } else if !bool::from(offered.as_bytes().ct_eq(token.as_bytes())) {
        (
            StatusCode::UNAUTHORIZED,
            "Open the whole URL that `webhook-console ui` printed. It is new at each start.\n",
        )
            .into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Any port will do, since an SSH tunnel may have its own.
fn is_local(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST).and_then(|host| host.to_str().ok()) else {
        return false;
    };
    let is_loopback = host
        .parse::<Authority>()
        .is_ok_and(|it| ["127.0.0.1", "localhost", "[::1]"].contains(&it.host()));
    is_loopback
        && headers.get_all(header::ORIGIN).iter().all(|origin| *origin == format!("http://{host}"))
}
