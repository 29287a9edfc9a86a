"""What clients see when the server stops, is full or loses a backend."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.harness.raw import Raw
from tests.harness.wait import fails, wait_for


def test_a_query_fails_at_once_when_the_server_has_stopped_and_works_when_it_is_back(local, own_postgres):
    p = local(postgres=own_postgres())
    with p.connect() as connected:
        connected.execute("SELECT 1")
        p.postgres.stop()
        # Without the fix each of these takes queryWaitTimeout, 120 s, and the second is cut off after 10.
        for attempt in (lambda: connected.execute("SELECT 1"), lambda: p.sql("SELECT 1", dbname="template1")):
            began = time.monotonic()
            with pytest.raises(psycopg.OperationalError, match="it was refused"):
                attempt()
            assert time.monotonic() - began < 10
    p.postgres.start()
    assert p.sql("SELECT 1") == [(1,)]


def test_a_client_that_was_in_the_queue_outlasts_a_restart_of_the_server(local, own_postgres):
    p = local({"pooling": {"maxPoolSize": 1}}, postgres=own_postgres())
    with Raw.to(p) as holder, Raw.to(p) as queued, ThreadPoolExecutor() as threads:
        holder.rows("BEGIN")
        waiting = threads.submit(queued.value, "SELECT 1")
        holder.rows("SELECT pg_sleep(0.2)")
        p.postgres.stop()
        wait_for(lambda: "cannot connect" in p.log())
        p.postgres.start()
        assert waiting.result() == "1"


def test_clients_wait_when_the_server_refuses_for_want_of_slots(local, own_postgres):
    p = local(postgres=own_postgres(max_connections=10))
    with ThreadPoolExecutor() as threads, contextlib.ExitStack() as outsiders:
        wait_for(lambda: fails(lambda: outsiders.enter_context(p.postgres.connect(role=p.role))), interval=0)
        refusals = p.postgres.log().count("FATAL")
        waiting = threads.submit(p.sql, "SELECT 1")
        wait_for(lambda: p.postgres.log().count("FATAL") > refusals + 1)
        outsiders.close()
        assert waiting.result() == [(1,)]


def test_a_long_lock_wait_is_logged_once(local, own_postgres):
    p = local(postgres=own_postgres(log_lock_waits="on", deadlock_timeout="100ms"))
    with ThreadPoolExecutor() as threads, p.postgres.connect(p.dbname) as admin:
        admin.execute("SELECT pg_advisory_lock(1)")
        waiting = threads.submit(p.sql, "SELECT pg_advisory_xact_lock(1)")
        wait_for(lambda: p.postgres.sql("SELECT 1 FROM pg_locks WHERE waitstart < now() - interval '2 s'"))
        admin.execute("SELECT pg_advisory_unlock(1)")
        waiting.result()
    assert p.postgres.log().count("still waiting for") == 1


def test_a_pinned_client_whose_backend_is_lost_is_disconnected_and_another_moves_on(local, server):
    p = local()
    with p.connect() as pinned, p.connect() as free:
        pinned.execute("SELECT pg_advisory_lock(1)")
        free.execute("SET work_mem = '7MB'")
        asked = """SELECT count(*) FROM pg_stat_activity
            WHERE datname = %s AND state = 'idle' AND query ~ 'work_mem'', true'"""
        wait_for(lambda: server.sql(asked, [p.dbname]) == [(1,)])
        server.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [p.dbname]
        )
        with pytest.raises(psycopg.OperationalError):
            pinned.execute("SELECT 1")
        assert free.execute("SHOW work_mem").fetchone() == ("7MB",)
