//! The testkit, and the real clients against its mocks.

/// Runs each `async fn name<P: Profile>()` for all three providers.
macro_rules! for_each_provider {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn nexiuz() { super::$test::<nexiuz::Nexiuz>().await }
            #[tokio::test]
            async fn fluxis() { super::$test::<fluxis::Fluxis>().await }
            #[tokio::test]
            async fn novex() { super::$test::<novex::Novex>().await }
        }
    )+};
}

mod audit;
mod cli;
mod cli_verify;
mod ensure;
mod faults;
mod fixtures;
mod mocks;
mod providers;
mod rotation;
mod support;
