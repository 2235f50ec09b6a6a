//! Runs one test on several back ends. A test is an `async fn` of anything that is [`Setup`].

use std::time::Duration;

use super::{Database, Db};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Backend {
    Sqlite,
    Postgres,
    PgbouncerSession,
    PgbouncerTransaction,
}

macro_rules! tests_on {
    ($module:ident, $backend:ident, $attribute:meta, $($test:ident),+) => {
        mod $module {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[$attribute]
            async fn $test() {
                crate::support::Backend::$backend.run(super::$test).await;
            }
        )+}
    };
}

macro_rules! on_sqlite {
    ($($test:ident),+ $(,)?) => {
        tests_on!(sqlite, Sqlite, cfg(test), $($test),+);
    };
}

macro_rules! on_postgres {
    ($($test:ident),+ $(,)?) => {
        tests_on!(postgres, Postgres, ignore = "needs .ci/postgres.sh", $($test),+);
    };
}

/// On PostgreSQL, directly and through each pooler.
macro_rules! on_servers {
    ($($test:ident),+ $(,)?) => {
        on_postgres!($($test),+);
        tests_on!(pgbouncer_session, PgbouncerSession, ignore = "needs .ci/postgres.sh", $($test),+);
        tests_on!(pgbouncer_transaction, PgbouncerTransaction, ignore = "needs .ci/postgres.sh", $($test),+);
    };
}

macro_rules! on_all {
    ($($test:ident),+ $(,)?) => {
        on_sqlite!($($test),+);
        on_servers!($($test),+);
    };
}

/// What a test starts from.
pub(crate) trait Setup {
    const TIME_LIMIT: Duration = Duration::from_secs(60);

    async fn on(backend: Backend) -> Self;
}

impl Setup for Db {
    async fn on(backend: Backend) -> Self {
        Self::open(Database::on(backend).await).await
    }
}

impl Setup for Database {
    async fn on(backend: Backend) -> Self {
        Self::create(backend).await
    }
}

/// For a test that makes any number of databases, and bounds its own time.
impl Setup for Backend {
    const TIME_LIMIT: Duration = Duration::MAX;

    async fn on(backend: Backend) -> Self {
        backend
    }
}

impl Backend {
    pub(crate) async fn run<T: Setup>(self, test: impl AsyncFnOnce(T)) {
        let setup = T::on(self).await;
        super::within(T::TIME_LIMIT, "the test ends", test(setup)).await;
    }
}
