# A throwaway PostgreSQL on loopback, with a self-signed certificate, for the tests of the db crate.

# start_postgres FOLDER: starts it in FOLDER, and exports CURSORX_TEST_POSTGRES.
start_postgres() {
  postgres_bin=$(ls -d /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
  postgres_data=$1/postgres
  local port=54329
  chmod a+x "$1"
  install -d -o postgres -m 700 "$postgres_data"
  as_postgres "$postgres_bin/initdb" --auth=trust --encoding=UTF8 --no-locale --no-sync "$postgres_data" > /dev/null
  as_postgres openssl req -new -x509 -days 2 -nodes -subj /CN=localhost \
    -keyout "$postgres_data/server.key" -out "$postgres_data/server.crt" 2> /dev/null
  as_postgres "$postgres_bin/pg_ctl" start --wait --pgdata "$postgres_data" --log "$postgres_data/log" \
    --options "-p $port -k $postgres_data -c listen_addresses=127.0.0.1 -c ssl=on -c fsync=off" > /dev/null
  export CURSORX_TEST_POSTGRES=postgres://postgres@127.0.0.1:$port/postgres
}

stop_postgres() {
  as_postgres "$postgres_bin/pg_ctl" stop --mode immediate --pgdata "$postgres_data" > /dev/null || true
}

as_postgres() {
  (cd / && runuser -u postgres -- "$@")
}
