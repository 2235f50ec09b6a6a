//! The verifier and the events, through all three providers.

/// Makes one test per provider out of each generic function named.
macro_rules! for_each_provider {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn nexiuz() {
                super::$test::<::nexiuz::Nexiuz>();
            }

            #[test]
            fn fluxis() {
                super::$test::<::fluxis::Fluxis>();
            }

            #[test]
            fn novex() {
                super::$test::<::novex::Novex>();
            }
        }
    )+};
}

mod environment;
mod fixture;
mod guessable;
mod headers;
mod identity;
mod limits;
mod odd_fields;
mod privacy;
mod properties;
mod queueing;
mod secrets;
mod vectors;
mod window;
