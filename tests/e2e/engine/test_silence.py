"""Peers that have vanished are let go, and those that are only slow or hard to reach anew are not."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

from poolwarden.engine.silence import WITH_CLIENTS
from tests.harness import raw
from tests.harness.network import IP, dropping
from tests.harness.raw import Raw, kinds
from tests.harness.wait import wait_for

ROWS = 50_000


def test_a_vanished_clients_lock_is_freed_while_slow_readers_and_working_transactions_are_spared(
    local, own_postgres
):
    """The three share one test, because each needs the same long wait."""
    p = local(postgres=own_postgres())
    server = p.postgres
    p.sql("CREATE TABLE kept (n int)")
    with (
        ThreadPoolExecutor() as threads,
        server.connect(p.dbname) as admin,
        Raw.to(p) as vanishing,
        Raw.to(p) as slow,
        Raw.to(p) as working,
        Raw.to(p) as blocked,
    ):
        vanishing.rows("BEGIN; SELECT pg_advisory_xact_lock(1)")
        working.rows("BEGIN; INSERT INTO kept VALUES (1)")
        slow.rows("BEGIN")
        slow.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        slow.send(raw.query(f"SELECT repeat('x', 1000) FROM generate_series(1, {ROWS})"))
        # The server reads nothing of this COPY while it waits for the lock, so its window is full too.
        admin.execute(
            "CREATE FUNCTION held() RETURNS int LANGUAGE sql AS 'SELECT 1 FROM pg_advisory_xact_lock(1)'"
        )
        blocked.rows("BEGIN; CREATE TABLE loaded (n int DEFAULT held(), x text)")
        rows = [raw.copy_data("y" * 1000 + "\n")] * ROWS
        blocked.sock.settimeout(120)
        loading = threads.submit(blocked.ask, raw.query("COPY loaded (x) FROM STDIN"), *rows, raw.COPY_DONE)

        port = vanishing.sock.getsockname()[1]
        new_connections = f"{IP} daddr {server.host} tcp dport {server.port} tcp flags syn"
        vanishing.send(raw.query("SELECT 'a reply that nobody acknowledges', pg_sleep(2)"))
        began = time.monotonic()
        with dropping(
            arriving=[
                *(f"ip daddr 127.0.0.1 tcp {end} {port}" for end in ("sport", "dport")),
                new_connections,
            ]
        ):
            assert kinds(loading.result(WITH_CLIENTS.seconds + 15)) == "GCZ"
            assert time.monotonic() - began > WITH_CLIENTS.seconds - 2
            wait_for(lambda: "nothing answers" in p.log())
            working.rows("COMMIT")
            assert kinds(slow.until_ready()).count("D") == ROWS
        assert admin.execute("SELECT n FROM kept").fetchall() == [(1,)]
