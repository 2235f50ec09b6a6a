//! The parts of the benchmark that can be run by name.

use anyhow::{Result, ensure};
use tokio::runtime::{Builder, Runtime};

use crate::{
    acknowledge, care, client, console,
    database::Engine::{self, PostgreSQL, SQLite},
    drain, kit, large, latency,
    measure::Mode,
    payments, sources, table, verify,
};

type Section = (&'static str, Option<Engine>, fn(Mode) -> Result<()>);

#[rustfmt::skip]
const SECTIONS: &[Section] = &[
    ("verify", None, |_| { verify::run(); Ok(()) }),
    ("client", None, |_| on_one_thread(client::run())),
    ("testkit", None, |_| on_one_thread(kit::run())),
    ("acknowledge-sqlite", Some(SQLite), |mode| on_one_thread(acknowledge::run(SQLite, mode))),
    ("acknowledge-postgres", Some(PostgreSQL), |mode| on_one_thread(acknowledge::run(PostgreSQL, mode))),
    ("sources-sqlite", Some(SQLite), |_| on_one_thread(sources::run(SQLite))),
    ("sources-postgres", Some(PostgreSQL), |_| on_one_thread(sources::run(PostgreSQL))),
    ("drain-sqlite", Some(SQLite), |mode| on_all_cores(drain::sqlite(mode))),
    ("drain-postgres", Some(PostgreSQL), |mode| on_all_cores(drain::postgres(mode))),
    ("drain-mixed", Some(PostgreSQL), |mode| on_all_cores(drain::mixed(mode))),
    ("drain-delayed", Some(PostgreSQL), |mode| on_all_cores(drain::delayed(mode))),
    ("drain-bare-sqlite", Some(SQLite), |mode| on_all_cores(drain::without_transaction(SQLite, mode))),
    ("drain-bare-postgres", Some(PostgreSQL), |mode| on_all_cores(drain::without_transaction(PostgreSQL, mode))),
    ("idle-sqlite", Some(SQLite), |_| on_all_cores(latency::idle(SQLite))),
    ("idle-postgres", Some(PostgreSQL), |_| on_all_cores(latency::idle(PostgreSQL))),
    ("backlog-sqlite", Some(SQLite), |_| on_all_cores(latency::behind_backlog(SQLite))),
    ("backlog-postgres", Some(PostgreSQL), |_| on_all_cores(latency::behind_backlog(PostgreSQL))),
    ("large-sqlite", Some(SQLite), |_| on_all_cores(large::run(SQLite))),
    ("large-postgres", Some(PostgreSQL), |_| on_all_cores(large::run(PostgreSQL))),
    ("payments-sqlite", Some(SQLite), |_| on_all_cores(payments::run(SQLite))),
    ("payments-postgres", Some(PostgreSQL), |_| on_all_cores(payments::run(PostgreSQL))),
    ("care-sqlite", Some(SQLite), |_| on_all_cores(care::run(SQLite))),
    ("care-postgres", Some(PostgreSQL), |_| on_all_cores(care::run(PostgreSQL))),
    ("console-sqlite", Some(SQLite), |_| on_one_thread(console::run(SQLite))),
    ("console-postgres", Some(PostgreSQL), |_| on_one_thread(console::run(PostgreSQL))),
];

/// Runs the sections whose names begin with one of `prefixes`, or all if there are none.
pub fn run(prefixes: &[&str], mode: Mode) -> Result<()> {
    let names: Vec<_> = SECTIONS.iter().map(|(name, ..)| *name).collect();
    for prefix in prefixes {
        let is_known = names.iter().any(|name| name.starts_with(prefix));
        ensure!(is_known, "there is no section {prefix:?}: choose from {}", names.join(", "));
    }
    for &(name, engine, section) in SECTIONS {
        if prefixes.is_empty() || prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            table::heading(name);
            if engine == Some(PostgreSQL) && std::env::var_os("TEST_POSTGRES_URL").is_none() {
                table::not_measured("PostgreSQL", "install it, or set TEST_POSTGRES_URL");
            } else {
                section(mode)?;
            }
        }
    }
    Ok(())
}

/// So that the servers under test have the rest of the machine.
fn on_one_thread(section: impl Future<Output = Result<()>>) -> Result<()> {
    Builder::new_current_thread().enable_all().build()?.block_on(section)
}

/// For workers, which run in this process as they would in an application.
fn on_all_cores(section: impl Future<Output = Result<()>>) -> Result<()> {
    Runtime::new()?.block_on(section)
}
