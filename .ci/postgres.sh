# Throwaway PostgreSQL servers on loopback, for the tests of the db crate and the command line.
# Their certificates are made as PostgreSQL's manual shows: one is self-signed, and one has a chain of two authorities.

# start_postgres FOLDER [PORT]: starts them in FOLDER, on PORT and the next one, and exports where they are.
start_postgres() {
  postgres_bin=$(ls -d /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
  postgres_home=$1/postgres
  local port=${2:-54329}
  chmod a+x "$1"
  install -d -o postgres -m 700 "$postgres_home"
  make_certificates
  as_postgres "$postgres_bin/initdb" --encoding=UTF8 --no-locale --no-sync --auth=trust self-signed > /dev/null
  as_postgres tee self-signed/pg_hba.conf > /dev/null << 'RULES'
local     all all                      trust
host      all by_scram    127.0.0.1/32 scram-sha-256
host      all by_md5      127.0.0.1/32 md5
host      all by_password 127.0.0.1/32 password
hostssl   all by_cert     127.0.0.1/32 cert
hostssl   all only_tls    127.0.0.1/32 trust
hostnossl all only_plain  127.0.0.1/32 trust
host      all postgres    127.0.0.1/32 trust
RULES
  as_postgres cp -a self-signed chained
  start_server self-signed "$port"
  start_server chained $((port + 1))
  as_postgres "$postgres_bin/psql" --quiet --no-psqlrc --host "$postgres_home" --port "$port" postgres << 'SQL'
create role by_scram login password 'hunter2:@';
create role by_password login password 'hunter2:@';
set password_encryption = md5;
create role by_md5 login password 'hunter2:@';
create role by_cert login;
create role only_tls login;
create role only_plain login;
SQL
  export CURSORX_TEST_POSTGRES_PORT=$port CURSORX_TEST_POSTGRES_HOME=$postgres_home
}

stop_postgres() {
  for server in self-signed chained; do
    as_postgres "$postgres_bin/pg_ctl" stop --mode immediate --pgdata $server > /dev/null || true
  done
}

start_server() {
  as_postgres "$postgres_bin/pg_ctl" start --wait --pgdata "$1" --log "$1/log" --options "-p $2 -k $postgres_home \
    -c listen_addresses=127.0.0.1 -c fsync=off -c ssl=on -c ssl_ca_file=../root.crt \
    -c ssl_cert_file=../$1.crt -c ssl_key_file=../$1.key" > /dev/null
}

make_certificates() {
  local authority=(-extfile /etc/ssl/openssl.cnf -extensions v3_ca)
  as_postgres openssl req -new -x509 -days 2 -nodes -text -subj /CN=localhost \
    -keyout self-signed.key -out self-signed.crt 2> /dev/null
  certify root root -signkey root.key "${authority[@]}"
  certify intermediate intermediate -CA root.crt -CAkey root.key "${authority[@]}"
  certify chained localhost -CA intermediate.crt -CAkey intermediate.key
  as_postgres sh -c 'cat intermediate.crt >> chained.crt'
  certify client by_cert -CA root.crt -CAkey root.key
  # These must prove nothing: a root with the right name and another key, and a signer that is no authority.
  certify other-root root -signkey other-root.key "${authority[@]}"
  certify signed-by-client localhost -CA client.crt -CAkey client.key
}

# certify FILE COMMON_NAME SIGNING_OPTION…
certify() {
  as_postgres openssl req -new -nodes -subj "/CN=$2" -keyout "$1.key" -out "$1.csr" 2> /dev/null
  as_postgres openssl x509 -req -days 2 -text -CAcreateserial -in "$1.csr" -out "$1.crt" "${@:3}" 2> /dev/null
}

as_postgres() {
  (cd "$postgres_home" && runuser -u postgres -- "$@")
}
