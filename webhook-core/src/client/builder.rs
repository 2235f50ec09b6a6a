use std::{fmt, sync::Arc, time::Duration};

use secrecy::zeroize::Zeroizing;

use super::{Api, Authenticator, Credential, Error, Retry, Transport, target, transport::Shared};
use crate::{Clock, secret::plain_value};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

type Finish<P, C> = Box<dyn FnOnce(Transport<P>) -> Result<C, Error> + Send>;

/// Sets up a provider's client `C`.
#[must_use]
pub struct ClientBuilder<P, C> {
    base_url: Result<String, Error>,
    /// The variable that gave the base URL, if one did.
    base_url_variable: Option<String>,
    timeout: Duration,
    retry: Retry,
    clock: Clock,
    http: Option<reqwest::ClientBuilder>,
    authenticators: Vec<Arc<dyn Authenticator>>,
    finish: Finish<P, C>,
}

impl<P: Api, C> ClientBuilder<P, C> {
    /// For provider crates: the default base URL, or why there is none, and how to make the client.
    pub fn new(
        base_url: Result<&str, Error>,
        finish: impl FnOnce(Transport<P>) -> Result<C, Error> + Send + 'static,
    ) -> Self {
        Self {
            base_url: base_url.map(String::from),
            base_url_variable: None,
            timeout: DEFAULT_TIMEOUT,
            retry: Retry::default(),
            clock: Clock::default(),
            http: None,
            authenticators: Vec::new(),
            finish: Box::new(finish),
        }
    }

    /// For provider crates: takes the base URL from `variable`, if that is set.
    pub fn base_url_from(self, variable: &str) -> Self {
        match optional_variable(variable) {
            Some(url) => Self { base_url_variable: Some(variable.into()), ..self.base_url(&url) },
            None => self,
        }
    }

    /// Sets where the API is. Its path is kept. It must be HTTPS, unless it is on loopback.
    pub fn base_url(self, url: &str) -> Self {
        Self { base_url: Ok(url.into()), base_url_variable: None, ..self }
    }

    /// Sets how long one attempt may take, its answer's body included. The default is 15 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how calls are repeated.
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Sets the clock by which tokens expire and a rotation's overlap is measured.
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Uses your proxy, roots or pool settings. Its redirects and retries are turned off, and its
    /// total timeout gives way to [`timeout`](Self::timeout).
    pub fn http(self, builder: reqwest::ClientBuilder) -> Self {
        Self { http: Some(builder), ..self }
    }

    /// Adds headers to each attempt. It runs after the client's own authentication, so it can
    /// also replace the token.
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.authenticators.push(Arc::new(authenticator));
        self
    }

    /// Checks the settings and makes the client. Nothing is sent.
    pub fn build(self) -> Result<C, Error> {
        let Self { timeout, retry, clock, base_url_variable, .. } = self;
        let base_url = target::plain_url("base URL", &self.base_url?);
        let (base_url, base_url_name) = match base_url_variable {
            Some(variable) => (base_url.map_err(|error| error.context(&variable))?, variable),
            None => (base_url?, "the base URL".into()),
        };
        let http = target::http_client(self.http, &base_url)?;
        (self.finish)(Transport::new(
            Shared { http, base_url, base_url_name, timeout, retry, clock },
            self.authenticators,
        ))
    }
}

impl<P, C> fmt::Debug for ClientBuilder<P, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("timeout", &self.timeout)
            .field("retry", &self.retry)
            .finish_non_exhaustive()
    }
}

/// An environment variable without what pasting put around it. A blank one counts as not set.
pub fn optional_variable(name: &str) -> Option<Zeroizing<String>> {
    let value = Zeroizing::new(std::env::var_os(name)?.to_string_lossy().into_owned());
    Some(plain_value(&value)).filter(|value| !value.is_empty())
}

/// As [`optional_variable`], with an error that names one which is missing or badly pasted.
pub fn required_variable(name: &str) -> Result<Zeroizing<String>, Error> {
    let value =
        optional_variable(name).ok_or_else(|| Error::config(format!("{name} is not set")))?;
    Credential::new("value", &value).check().map_err(|error| error.context(name))?;
    Ok(value)
}
