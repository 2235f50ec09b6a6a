#!/usr/bin/env bash
# Writes the dumps beside it. Run it from the root of a checkout of commit b8b3c5f, with an empty
# database in TEST_POSTGRES_URL.
set -euo pipefail
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch" webhook-core/tests/make_dumps.rs' EXIT

cp "$here/make_dumps.rs" webhook-core/tests/
for url in "sqlite://$scratch/inbox.db" "$TEST_POSTGRES_URL"; do
  DATABASE_URL=$url cargo test --workspace --test make_dumps
done

header() {
  echo "-- Format 1, as commit b8b3c5f left it after running make_dumps.rs. Do not edit."
  echo "-- Taken by make_dumps.sh with $1."
}
{
  header '`sqlite3 .dump`'
  sqlite3 "$scratch/inbox.db" .dump
} >"$here/sqlite.sql"
{
  header "\`pg_dump --inserts\`, less its comments and session settings"
  pg_dump --inserts --no-owner "$TEST_POSTGRES_URL" | grep -Ev '^(--|SET |SELECT pg_catalog.set_config|\\|$)'
} >"$here/postgres.sql"
