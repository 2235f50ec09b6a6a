//! The inbox's conformance suite. It runs on SQLite, and when asked on PostgreSQL, directly and
//! through PgBouncer: `source .ci/postgres.sh && cargo test -- --include-ignored`.

#[macro_use]
mod support;

mod bulk;
mod closing;
mod connecting;
mod connections;
mod fairness;
mod freezes;
mod handling;
mod http;
mod ids;
mod leases;
mod opening;
mod operations;
mod order;
mod outages;
mod plans;
mod postgres;
mod reasons;
mod receiving;
mod sharing;
mod simulation;
mod sqlite;
mod telemetry;
mod upgrade;
