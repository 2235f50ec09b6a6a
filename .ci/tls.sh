#!/usr/bin/env bash
# Builds an application with each choice of TLS, or with those named, checks that the others stay
# out of it, and runs it against an HTTPS server and a PostgreSQL on loopback.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=$PWD/target/outside CARGO_PROFILE_DEV_DEBUG=false
declare -A unwanted=(
  [client]='ring|native-tls'
  [rustls-ring]='aws-lc-rs|aws-lc-sys|native-tls'
  [native-tls]='rustls|ring|aws-lc-rs|aws-lc-sys'
)
[ $# != 0 ] || set -- "${!unwanted[@]}"

source .ci/postgres.sh
project=$(mktemp -d)
trap '[ -z "${https_server:-}" ] || kill "$https_server"; stop_postgres; rm -rf "$project"' EXIT
cp -r .ci/tls/src Cargo.lock "$project"
sed "s|@ROOT@|$PWD|" .ci/tls/Cargo.toml.in >"$project/Cargo.toml"
cd "$project"

# It has PostgreSQL's certificate, and answers `GET /webhooks` with this file.
printf 'HTTP/1.0 200 OK\r\ncontent-length: 11\r\n\r\n{"data":[]}' >webhooks
https_port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
openssl s_server -quiet -HTTP -accept "127.0.0.1:$https_port" \
  -cert "$postgres_dir/server.crt" -key "$postgres_dir/server.key" >/dev/null 2>&1 &
https_server=$!
export TLS_API_URL=https://127.0.0.1:$https_port

for choice; do
  echo "$choice"
  crates=$(cargo tree --quiet --features "$choice" --prefix none | cut -d' ' -f1 | sort -u)
  if grep -xE "${unwanted[$choice]}" <<<"$crates"; then
    echo "$choice brings the crates above into the build"
    exit 1
  fi
  cargo test --quiet --lib --features "$choice"
done

if output=$(cargo check --quiet 2>&1) || [[ $output != *'`postgres` needs TLS'* ]]; then
  echo "postgres with no TLS did not ask for one: $output"
  exit 1
fi
