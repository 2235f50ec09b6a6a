//! The inbox's conformance suite. Each test runs on SQLite, and on PostgreSQL when asked:
//! `TEST_POSTGRES_URL=... cargo test -- --include-ignored`.

/// Runs each `async fn name(db: Db)` on both databases.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $test() {
                crate::support::bounded(super::$test(crate::support::Db::sqlite().await)).await;
            }
        )+}
        mod postgres {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs TEST_POSTGRES_URL"]
            async fn $test() {
                crate::support::bounded(super::$test(crate::support::Db::postgres().await)).await;
            }
        )+}
    };
}

mod handling;
mod http;
mod leases;
mod operations;
mod order;
mod receiving;
mod stores;
mod support;
mod telemetry;
