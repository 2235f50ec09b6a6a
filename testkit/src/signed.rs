use http::{HeaderMap, Request};

/// A delivery as it goes over the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signed {
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: String,
}

impl Signed {
    /// A `POST` to `uri`, such as `/webhooks/novex`, for a router's `oneshot`.
    ///
    /// # Panics
    /// If `uri` is not one.
    #[track_caller]
    pub fn request(&self, uri: &str) -> Request<String> {
        let mut request = Request::post(uri).body(self.body.clone()).expect("a path or a URL");
        request.headers_mut().clone_from(&self.headers);
        request
    }
}

/// A way in which a delivery is broken on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flaw {
    /// Signed with another secret.
    WrongSecret,
    /// The resource's id was changed after signing.
    Tampered,
    /// Signed an hour ago.
    Stale,
    /// Signed an hour from now.
    Future,
    /// The signature's header is left out.
    MissingHeader,
}

impl Flaw {
    /// Every flaw.
    pub const ALL: &[Self] =
        &[Self::WrongSecret, Self::Tampered, Self::Stale, Self::Future, Self::MissingHeader];
}
