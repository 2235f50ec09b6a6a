# Source this to get a throwaway PostgreSQL on loopback, which stops when the shell exits.
# It sets TEST_POSTGRES_URL and TEST_POSTGRES_RESTART.

postgres_bin=$(ls -d /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
postgres_dir=$(mktemp -d)
postgres_port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')

# PostgreSQL refuses to run as root.
as_postgres=
if [ "$(id -u)" = 0 ]; then
  chown postgres "$postgres_dir"
  as_postgres="env -C / runuser -u postgres --"
fi
pg_ctl="$as_postgres $postgres_bin/pg_ctl --pgdata $postgres_dir/data --log $postgres_dir/log --silent --wait"

$as_postgres "$postgres_bin/initdb" --pgdata "$postgres_dir/data" --username postgres --auth trust --encoding UTF8 --no-sync >/dev/null
cat >>"$postgres_dir/data/postgresql.conf" <<CONF
listen_addresses = '127.0.0.1'
port = $postgres_port
unix_socket_directories = ''
ssl = off
max_connections = 300
CONF
trap '$pg_ctl stop --mode immediate; rm -rf "$postgres_dir"' EXIT
$pg_ctl start

export TEST_POSTGRES_URL="postgres://postgres@127.0.0.1:$postgres_port/postgres"
# `immediate` is a crash: the server comes back by replaying its log.
export TEST_POSTGRES_RESTART="$pg_ctl restart --mode immediate"
