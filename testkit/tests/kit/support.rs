//! Endpoints for the mocks to deliver to.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, http::StatusCode};
use testkit::{DeliveryAttempt, Profile};
use webhook_core::{Secret, receiver::Verified, signature::Verifier};

pub(crate) const URL: &str = "https://shop.example/webhooks";
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn answering(status: u16) -> Router {
    Router::new().fallback(async move || StatusCode::from_u16(status).unwrap())
}

/// The resources of the events that an application has taken.
#[derive(Clone, Default)]
pub(crate) struct Taken(Arc<Mutex<BTreeSet<String>>>);

impl Taken {
    pub(crate) fn app<P: Profile>(&self, secrets: &[&Secret<P>]) -> Router {
        let taken = self.clone();
        let handler = async move |Verified { event, .. }: Verified<P>| {
            taken.0.lock().unwrap().extend(P::summarize(&event).resource.map(String::from));
        };
        Router::new()
            .fallback(handler)
            .with_state(Verifier::from_secrets(secrets.iter().copied().cloned()).unwrap())
    }

    pub(crate) fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

pub(crate) fn verifying<P: Profile>() -> Router {
    Taken::default().app::<P>(&[&Secret::new(P::SECRET)])
}

/// Serves `app` on loopback, and gives its URL.
pub(crate) async fn serve(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/webhooks", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}

pub(crate) fn delivered(attempts: &[DeliveryAttempt]) -> Vec<bool> {
    attempts.iter().map(|attempt| attempt.is_delivered).collect()
}
