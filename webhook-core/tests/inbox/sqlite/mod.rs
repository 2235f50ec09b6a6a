//! What is particular to SQLite.

mod file;
mod handlers;
