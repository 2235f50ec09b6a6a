//! One module for each provider. Besides its profile, each has the same names.

use std::time::Duration;

/// Declares a profile module's shared names, and a fixture function for each documented event.
macro_rules! profile_api {
    ($provider:ty { $($function:ident = $name:literal,)+ }) => {
        const EVENTS: &[&str] = &[$($name),+];

        /// A valid secret for tests.
        pub const SECRET: &str = <$provider as $crate::Profile>::SECRET;

        /// The provider, on a loopback port.
        pub type Mock = $crate::Mock<$provider>;
        /// One of the provider's events.
        pub type Fixture = $crate::Fixture<$provider>;

        $(
            #[doc = concat!("The event `", $name, "`.")]
            pub fn $function() -> Fixture {
                Fixture::random($name)
            }
        )+

        /// Audits an endpoint of this provider: see [`audit`](crate::audit()).
        pub async fn audit(secret: &str, target: $crate::Target) -> $crate::Report {
            $crate::audit::<$provider>(secret, target).await
        }

        /// Checks your payment handler: see [`check_payments`](crate::check_payments()).
        #[cfg(feature = "inbox")]
        pub async fn check_payments(
            inbox: &webhook_core::inbox::Inbox,
            worker: &webhook_core::inbox::Worker,
            place: impl AsyncFnMut(&$crate::Order) -> Result<(), Box<dyn std::error::Error>>,
            is_fulfilled: impl AsyncFnMut(&$crate::Order) -> Result<bool, Box<dyn std::error::Error>>,
        ) -> Result<(), $crate::CheckError> {
            $crate::check_payments::<$provider>(inbox, worker, place, is_fulfilled).await
        }

        /// The [`strategy`](crate::strategy) functions for this provider.
        pub mod strategy {
            use proptest::strategy::Strategy;

            use super::*;

            /// What happened to a few payments, and one order in which their webhooks could arrive.
            pub type History = $crate::strategy::History<$provider>;

            /// Any documented event.
            pub fn events() -> impl Strategy<Value = Fixture> {
                $crate::strategy::events()
            }

            /// Any valid secret.
            pub fn secrets() -> impl Strategy<Value = String> {
                $crate::strategy::secrets::<$provider>()
            }

            /// A delivery that an endpoint with `secret` must refuse.
            pub fn invalid_deliveries(secret: &str) -> impl Strategy<Value = ($crate::Flaw, $crate::Signed)> + use<> {
                $crate::strategy::invalid_deliveries::<$provider>(secret)
            }

            /// The whole lives of a few payments, with a shuffled and duplicated order of delivery.
            pub fn histories() -> impl Strategy<Value = History> {
                $crate::strategy::histories()
            }
        }
    };
}

#[cfg(feature = "fluxis")]
pub mod fluxis;
#[cfg(feature = "nexiuz")]
pub mod nexiuz;
#[cfg(feature = "novex")]
pub mod novex;

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

/// An id such as `ch_9f2a71c4e8b35d06a147`.
fn short_id(prefix: &str, serial: u128) -> String {
    format!("{prefix}_{:020x}", serial % (1 << 80))
}
