//! Opening connections that are like the application's, and take nothing from its pool.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use crate::inbox::{InboxError, store::BRIEF};

/// How long a start waits for the server.
pub(super) const STARTING: Duration = Duration::from_secs(10);
/// The least that a connection is given, since TLS and a password take several round trips.
const SHORTEST_CONNECT: Duration = Duration::from_secs(1);

pub(super) struct Connector {
    pub(super) pool: PgPool,
    /// Whether each transaction may run on another of the server's connections.
    pub(super) is_pooled: bool,
}

impl Connector {
    /// Read anew each time, since the application may have changed its password.
    pub(super) fn options(&self) -> PgConnectOptions {
        // A stock PgBouncer refuses this parameter.
        let mut options =
            PgConnectOptions::clone(&self.pool.connect_options()).extra_float_digits(None);
        if self.is_pooled {
            options = options.statement_cache_capacity(0);
        }
        if matches!(options.get_ssl_mode(), PgSslMode::Require) && has_root_certificate(&options) {
            // As libpq does.
            options = options.ssl_mode(PgSslMode::VerifyCa);
        }
        options
    }

    /// A statement cannot limit its own time, so one that has no transaction around it needs this.
    /// Unlike a `SET`, it can reach no other client of a pooler.
    pub(super) fn brief_options(&self) -> PgConnectOptions {
        self.options().options([("statement_timeout", BRIEF.as_millis())])
    }

    /// A pool of one runs the application's `after_connect`, and keeps trying while the server
    /// starts or is full.
    pub(super) async fn connect(&self, limit: Duration) -> Result<PgConnection, InboxError> {
        self.connect_with(self.options(), limit).await
    }

    pub(super) async fn connect_with(
        &self,
        options: PgConnectOptions,
        limit: Duration,
    ) -> Result<PgConnection, InboxError> {
        let alike = self.pool.options().clone().min_connections(0).max_connections(1);
        let alike = alike.idle_timeout(None).max_lifetime(None);
        let alike = alike.acquire_timeout(limit.max(SHORTEST_CONNECT)).connect_lazy_with(options);
        match alike.acquire().await {
            Ok(connection) => Ok(connection.detach()),
            Err(sqlx::Error::PoolTimedOut) => Err(InboxError::TimedOut),
            Err(error) => Err(error.into()),
        }
    }
}

/// The options have no getter for it, and print it only as part of a URL.
fn has_root_certificate(options: &PgConnectOptions) -> bool {
    let url = options.clone().username("any").host("any").to_url_lossy();
    url.query_pairs().any(|(name, _)| name == "sslrootcert")
}

/// sqlx would log the value of a parameter that it does not know, such as `sslpassword`.
pub(super) fn parse_url(url: &str) -> Result<PgConnectOptions, InboxError> {
    const KNOWN: &str = "sslmode ssl-mode sslrootcert ssl-root-cert ssl-ca sslcert ssl-cert sslkey ssl-key \
        statement-cache-capacity host hostaddr port dbname user password application_name options";
    let mut url = Url::parse(url).map_err(sqlx::Error::config)?;
    let (known, unknown): (Vec<_>, Vec<_>) =
        url.query_pairs().into_owned().partition(|(name, _)| {
            name.starts_with("options[") || KNOWN.split(' ').any(|known| known == name)
        });
    if unknown.iter().any(|(name, value)| name.contains('@') || value.contains('@')) {
        // They may be the rest of a password, so not even their names are logged.
        tracing::warn!(
            "the database URL has parameters that are not supported, and are ignored: percent-encode any `?` in the password"
        );
    } else if !unknown.is_empty() {
        let names = Vec::from_iter(unknown.into_iter().map(|(name, _)| name));
        tracing::warn!(
            ?names,
            "the database URL has parameters that are not supported, and are ignored"
        );
    }
    url.query_pairs_mut().clear().extend_pairs(known);
    Ok(PgConnectOptions::from_url(&url)?)
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = T>,
) -> Result<T, InboxError> {
    tokio::time::timeout(limit, work).await.map_err(|_| InboxError::TimedOut)
}

/// Says goodbye, which keeps the server's log clean, without waiting long for a dead connection.
pub(super) async fn close(connection: PgConnection) {
    _ = within(Duration::from_millis(100), connection.close()).await;
}
