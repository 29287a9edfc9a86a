# shellcheck shell=bash
# The shared PostgreSQL, and the template and CA from which tests make their own.
PG=$STATE/postgres

as_nobody() {
  "$LAB/run" env --chdir=/ setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@" 9>&-
}

create_postgres() {
  local password key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365)
  password=$(openssl rand -hex 16)
  mkdir "$PG"
  echo "$password" >"$PG/password"
  openssl req -x509 "${key[@]}" -subj "/CN=poolwarden lab database CA" -keyout "$PG/ca.key" -out "$PG/ca.crt" \
    -addext keyUsage=critical,keyCertSign,cRLSign 2>/dev/null
  openssl req -x509 "${key[@]}" -subj "/CN=$NODE_ADDRESS" -keyout "$PG/server.key" -out "$PG/server.crt" \
    -CA "$PG/ca.crt" -CAkey "$PG/ca.key" -addext basicConstraints=critical,CA:FALSE \
    -addext "subjectAltName=IP:$NODE_ADDRESS" 2>/dev/null
  chown -R nobody "$PG"
  chmod 700 "$PG"
  as_nobody initdb --pgdata "$PG/template" --username postgres --pwfile "$PG/password" --auth scram-sha-256 \
    --encoding UTF8 --no-locale --no-sync >"$STATE/log/initdb.log"
  printf 'host %s all all scram-sha-256\n' all replication >"$PG/template/pg_hba.conf"
  cat >>"$PG/template/postgresql.conf" <<END
max_connections = 100
fsync = off
unix_socket_directories = ''
dynamic_shared_memory_type = mmap
END
  cp -a "$PG/template" "$PG/shared"
  cat >>"$PG/shared/postgresql.conf" <<END
listen_addresses = '$NODE_ADDRESS'
ssl = on
ssl_cert_file = '$PG/server.crt'
ssl_key_file = '$PG/server.key'
END
  cat >>"$STATE/env" <<END
LAB_ADMIN_URL=postgresql://postgres:$password@$NODE_HOST:5432/postgres
LAB_DB_HOST=$NODE_ADDRESS
LAB_DB_PORT=5432
LAB_DB_CA=$PG/ca.crt
END
}

start_postgres() {
  as_nobody pg_ctl status --pgdata "$PG/shared" >/dev/null ||
    as_nobody pg_ctl start --silent --pgdata "$PG/shared" --log "$PG/shared/log" </dev/null >/dev/null
}

# A pid file can outlive its server, so a process counts only if it works in that folder.
stop_postgres() {
  local file pid
  for file in "$PG"/*/postmaster.pid; do
    [ -e "$file" ] || continue
    pid=$(head -n 1 "$file")
    [ "/proc/$pid/cwd" -ef "${file%/*}" ] || continue
    kill -QUIT "$pid"
    retry 20 test ! -e "/proc/$pid/cwd"
  done
}
