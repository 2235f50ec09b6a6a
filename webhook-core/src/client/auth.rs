use std::fmt;

use async_trait::async_trait;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header::AUTHORIZATION};
use secrecy::{ExposeSecret, SecretString, zeroize::Zeroizing};
use url::Url;

use super::Error;
use crate::secret::{pasting_flaw, unwrap_pasted};

/// Adds headers to each attempt of each call: a token that expires, a nonce, a signature.
#[async_trait]
pub trait Authenticator: Send + Sync + 'static {
    /// Runs just before `attempt` is sent, anew for each retry. An error ends the call.
    async fn authenticate(&self, attempt: &mut Attempt<'_>) -> Result<(), Error>;

    /// Runs when an attempt with these headers got a 401. Return `true` after dropping a cached
    /// token, and the call is made once more.
    async fn refused(&self, _sent: &HeaderMap) -> bool {
        false
    }
}

/// One attempt of a call, about to be sent.
pub struct Attempt<'a> {
    pub(super) method: &'a Method,
    pub(super) url: &'a Url,
    pub(super) body: &'a [u8],
    pub(super) headers: &'a mut HeaderMap,
}

impl Attempt<'_> {
    /// The method.
    pub fn method(&self) -> &Method {
        self.method
    }

    /// The whole URL, with its query.
    pub fn url(&self) -> &Url {
        self.url
    }

    /// The body, which may be empty.
    pub fn body(&self) -> &[u8] {
        self.body
    }

    /// Sets a header, replacing any of that name. Its value is kept out of logs and errors.
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let invalid =
            |part| Error::config(format!("the {part} of header {name:?} is not valid in HTTP"));
        let header = HeaderName::try_from(name).map_err(|_| invalid("name"))?;
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid("value"))?;
        value.set_sensitive(true);
        self.headers.insert(header, value);
        Ok(())
    }
}

impl fmt::Debug for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt").field("method", self.method).finish_non_exhaustive()
    }
}

/// An API key or token. It is hidden from `Debug` and wiped on drop.
#[derive(Clone, Debug)]
pub struct Credential {
    name: &'static str,
    text: SecretString,
}

impl Credential {
    /// Keeps `text` without what pasting put around it. Errors call it `name`.
    pub fn new(name: &'static str, text: &str) -> Self {
        Self { name, text: unwrap_pasted(text).into() }
    }

    /// Refuses a value that cannot be right, and says why.
    pub fn check(&self) -> Result<(), Error> {
        let flaw = match self.expose() {
            "" => Some("is empty"),
            text if text.starts_with("Bearer ") => {
                Some("starts with `Bearer`: give only what follows")
            }
            text => pasting_flaw(text),
        };
        flaw.map_or(Ok(()), |flaw| Err(Error::config(format!("the {} {flaw}", self.name))))
    }

    /// The value itself.
    pub fn expose(&self) -> &str {
        self.text.expose_secret()
    }
}

/// Sends `Authorization: Bearer <token>`.
#[derive(Debug)]
pub struct Bearer(SecretString);

impl Bearer {
    /// Checks `token` and keeps it.
    pub fn new(token: &Credential) -> Result<Self, Error> {
        token.check()?;
        Ok(Self(Zeroizing::new(["Bearer ", token.expose()].concat()).as_str().into()))
    }

    /// Whether `headers` carry this token.
    pub fn is_in(&self, headers: &HeaderMap) -> bool {
        headers.get(AUTHORIZATION).is_some_and(|value| value == self.0.expose_secret())
    }
}

#[async_trait]
impl Authenticator for Bearer {
    async fn authenticate(&self, attempt: &mut Attempt<'_>) -> Result<(), Error> {
        attempt.set_header(AUTHORIZATION.as_str(), self.0.expose_secret())
    }
}
