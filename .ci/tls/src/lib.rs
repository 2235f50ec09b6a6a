//! An application with every feature and one choice of TLS. `tls.sh` starts its servers.
#![cfg(test)]

use novex::{Client, Endpoints, ErrorKind, Inbox, Receiver, Retry, Verifier, reqwest, sqlx};
use testkit::novex::{Mock, SECRET, charge_paid};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn variable(name: &str) -> String {
    std::env::var(name).expect(name)
}

#[tokio::test]
async fn the_client_speaks_tls_and_checks_the_certificate() -> Outcome {
    let builder = || Client::builder("key").base_url(&variable("TLS_API_URL")).retry(Retry::NEVER);
    let untrusted = builder().build()?.endpoints().to_vec().await.unwrap_err();
    assert_eq!(untrusted.kind(), ErrorKind::Network);
    let root = reqwest::Certificate::from_pem(&std::fs::read(variable("TEST_POSTGRES_CA"))?)?;
    let client = builder().http(reqwest::Client::builder().tls_certs_only([root])).build()?;
    assert_eq!(client.endpoints().to_vec().await?, []);
    Ok(())
}

#[tokio::test]
async fn the_inbox_speaks_tls_and_checks_the_certificate() -> Outcome {
    let url = variable("TEST_POSTGRES_URL").replace("sslmode=disable", "sslmode=verify-full");
    assert!(Inbox::open(&url).await.is_err());
    let root = variable("TEST_POSTGRES_CA");
    let inbox = Inbox::open(&format!("{url}&sslrootcert={root}")).await?;
    let query = sqlx::query_scalar("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
    let is_encrypted: bool = query.fetch_one(inbox.postgres_pool().unwrap()).await?;
    assert!(is_encrypted);

    let mock = Mock::start().await;
    mock.add_endpoint("https://shop.example/hook", SECRET);
    mock.deliver_into(Receiver::new(Verifier::new(SECRET)?, &inbox));
    mock.emit(charge_paid()).await;
    mock.assert_all_delivered();
    assert_eq!(mock.client().endpoints().to_vec().await?.len(), 1);
    Ok(())
}

/// With a second back end in the build, rustls would have no default, and this would panic.
#[cfg(feature = "rustls-ring")]
#[test]
#[allow(deprecated, reason = "applications on ring make these calls")]
fn the_applications_own_rustls_finds_ring() {
    let roots = rustls::RootCertStore::empty();
    let config =
        rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let ring = rustls::crypto::ring::default_provider();
    assert_eq!(config.crypto_provider().cipher_suites, ring.cipher_suites);
}
