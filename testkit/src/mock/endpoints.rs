//! Seeing and upsetting a mock's endpoints from the provider's side.

use super::Mock;
use crate::Profile;

/// An endpoint, as a mock has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Registered {
    /// Its URL.
    pub url: String,
    /// Whether it is sent events.
    pub is_active: bool,
    /// The secret that signs them.
    pub secret: String,
}

impl<P: Profile> Mock<P> {
    /// The endpoints of all its accounts, oldest first. This is no API call, so no fault touches it.
    pub fn endpoints(&self) -> Vec<Registered> {
        let world = self.world();
        let registered = world.endpoints.iter().map(|endpoint| Registered {
            url: endpoint.url.clone(),
            is_active: endpoint.is_active,
            secret: endpoint.secret.clone(),
        });
        registered.collect()
    }

    /// Disables the endpoint at `url` or enables it again, as the provider or a person might.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn set_endpoint_active(&self, url: &str, is_active: bool) {
        let found = self.world().endpoint(|it| it.url == url).map(|it| it.is_active = is_active);
        assert!(found.is_ok(), "there is no endpoint at {url:?}");
    }

    /// Has the provider lose the endpoint at `url`, with the deliveries that were due to it.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn lose_endpoint(&self, url: &str) {
        let serial = self.world().endpoint(|it| it.url == url).map(|it| it.serial);
        let Ok(serial) = serial else { panic!("there is no endpoint at {url:?}") };
        self.world().remove_endpoint(serial);
    }
}
