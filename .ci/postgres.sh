# Source this to get a throwaway PostgreSQL and two PgBouncers on loopback, which stop when the
# shell exits. The variables that it sets are at the end.

postgres_bin=$(ls -d /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
postgres_dir=$(mktemp -d)
postgres_password=$(openssl rand -hex 16)
read -r postgres_port session_port transaction_port < <(python3 -c '
import socket
listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(listener.getsockname()[1] for listener in listeners))')

# Neither server runs as root.
as_postgres=
if [ "$(id -u)" = 0 ]; then
  chown postgres "$postgres_dir"
  as_postgres="env -C / runuser -u postgres --"
fi
pg_ctl="$as_postgres $postgres_bin/pg_ctl --pgdata $postgres_dir/data --log $postgres_dir/log --silent --wait"

stop_postgres() {
  local pid_file
  for pid_file in "$postgres_dir"/*.pid; do
    [ ! -f "$pid_file" ] || kill "$(cat "$pid_file")" || true
  done
  $pg_ctl stop --mode immediate || true
  rm -rf "$postgres_dir"
}
trap stop_postgres EXIT

# Takes a name, and further options of `openssl req`.
make_certificate() {
  $as_postgres openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj "/CN=$1" \
    -keyout "$postgres_dir/$1.key" -out "$postgres_dir/$1.crt" "${@:2}" 2>"$postgres_dir/openssl.log" ||
    { cat "$postgres_dir/openssl.log" >&2; return 1; }
}
make_certificate ca
make_certificate other-ca
make_certificate server -CA "$postgres_dir/ca.crt" -CAkey "$postgres_dir/ca.key" \
  -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1

$as_postgres "$postgres_bin/initdb" --pgdata "$postgres_dir/data" --username postgres --auth trust --encoding UTF8 --no-sync >/dev/null
cat >>"$postgres_dir/data/postgresql.conf" <<CONF
listen_addresses = '127.0.0.1'
port = $postgres_port
unix_socket_directories = ''
ssl = on
ssl_cert_file = '$postgres_dir/server.crt'
ssl_key_file = '$postgres_dir/server.key'
max_connections = 300
CONF
cat >"$postgres_dir/data/pg_hba.conf" <<CONF
host all with_password 127.0.0.1/32 scram-sha-256
host all all           127.0.0.1/32 trust
CONF
$pg_ctl start
"$postgres_bin/psql" --quiet --no-psqlrc "postgres://postgres@127.0.0.1:$postgres_port/postgres" \
  --command "CREATE ROLE with_password LOGIN PASSWORD '$postgres_password'"

# Takes a pool mode and a port. Every setting that is not named here is PgBouncer's default.
start_pgbouncer() {
  cat >"$postgres_dir/$1.ini" <<CONF
[databases]
* = host=127.0.0.1 port=$postgres_port
[pgbouncer]
pool_mode = $1
listen_addr = 127.0.0.1
listen_port = $2
unix_socket_dir =
auth_file = $postgres_dir/users.txt
logfile = $postgres_dir/$1.log
pidfile = $postgres_dir/$1.pid
CONF
  $as_postgres /usr/sbin/pgbouncer --daemon --quiet "$postgres_dir/$1.ini"
  for _ in {1..100}; do
    "$postgres_bin/pg_isready" --quiet --host 127.0.0.1 --port "$2" --username postgres && return
    sleep 0.1
  done
  cat "$postgres_dir/$1.log" >&2
  return 1
}
echo "\"postgres\" \"$postgres_password\"" >"$postgres_dir/users.txt"
start_pgbouncer session "$session_port"
start_pgbouncer transaction "$transaction_port"

# Each URL has a query already, so add to it with `&`.
export TEST_POSTGRES_URL="postgres://postgres@127.0.0.1:$postgres_port/postgres?sslmode=disable"
export TEST_PGBOUNCER_SESSION_URL="postgres://postgres:$postgres_password@127.0.0.1:$session_port/postgres?sslmode=disable"
export TEST_PGBOUNCER_TRANSACTION_URL="postgres://postgres:$postgres_password@127.0.0.1:$transaction_port/postgres?sslmode=disable"
# The only role whose password the server checks.
export TEST_POSTGRES_PASSWORD_URL="postgres://with_password:$postgres_password@127.0.0.1:$postgres_port/postgres?sslmode=disable"
# The authority that signed the server's certificate, and one that did not.
export TEST_POSTGRES_CA="$postgres_dir/ca.crt"
export TEST_POSTGRES_OTHER_CA="$postgres_dir/other-ca.crt"
# `immediate` is a crash: the server comes back by replaying its log.
export TEST_POSTGRES_RESTART="$pg_ctl restart --mode immediate"
