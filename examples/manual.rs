//! Compiles the Rust snippets of the manual, and runs those that need no account.
