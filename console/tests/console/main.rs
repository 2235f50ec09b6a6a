//! Drives the real binary: on SQLite, and when asked on PostgreSQL and in a browser.

#[macro_use]
#[path = "../../../webhook-core/tests/inbox/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the inbox's suite uses the rest")]
mod support;

macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        on_sqlite!($($test),+);
        on_postgres!($($test),+);
    };
}

mod browser;
mod console;
mod looking;
mod mending;
mod opening;
mod page;
mod scene;
