"""Each pooling option, by what clients and the server see. All of them reach one pod by reload."""

import contextlib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from poolwarden.api.spec import Pooling
from tests.harness.command import on
from tests.harness.wait import fails, wait_for

# The pooler would answer a query that names this view with the client's own statements.
COPIES = """SELECT (xpath('//n/text()', query_to_xml(
  'SELECT count(*) AS n FROM pg_pre' || $$pared_statements WHERE name !~ '_own'$$, true, true, '')))[1]::text::int"""
OBEY = "CREATE FUNCTION obey(sql bytea) RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE encode(sql, 'escape'); END $$"
DEFAULTS = dict.fromkeys(Pooling().as_json())


@pytest.fixture(scope="module")
def shared(module_pooler):
    p = module_pooler()
    p.sql(OBEY)
    born = p.incarnations()
    yield p
    assert p.incarnations() == born


@pytest.fixture
def tuned(shared):
    return lambda **pooling: shared.change({"pooling": DEFAULTS | pooling})


def one(connection, query):
    return connection.execute(query).fetchone()[0]


def backend(connection):
    return one(connection, "SELECT pg_backend_pid()")


@contextlib.contextmanager
def holding_a_server(p, **target):
    with p.connect(autocommit=False, **target) as connection:
        connection.execute("SELECT 1")
        yield connection


def test_clients_take_turns_on_one_server_connection(tuned):
    p = tuned(maxPoolSize=1)
    with p.connect() as first, p.connect() as second:
        wait_for(lambda: len(p.backends()) <= 1)
        assert backend(first) == backend(second)


def test_the_client_past_max_pool_size_waits_and_fails_at_query_wait_timeout(tuned):
    p = tuned(maxPoolSize=2, queryWaitTimeout="2s")
    with holding_a_server(p) as first, holding_a_server(p), p.connect() as third:
        began = time.monotonic()
        with pytest.raises(psycopg.OperationalError, match="queryWaitTimeout"):
            third.execute("SELECT 1")
        assert time.monotonic() - began >= 2

        # The limit is for each user and database.
        assert p.sql("SELECT current_database()", dbname="template1") == [("template1",)]

        with ThreadPoolExecutor() as threads:
            waiting = threads.submit(p.sql, "SELECT pg_backend_pid()")
            freed = backend(first)
            first.commit()
            assert waiting.result() == [(freed,)]


def test_the_client_past_max_client_connections_fails(tuned):
    p = tuned(maxClientConnections=3)
    with p.connect(), p.connect(), p.connect() as third:
        with pytest.raises(psycopg.OperationalError, match="no more connections allowed"):
            p.connect()
        # A full pooler is still a ready one.
        assert tuned(maxClientConnections=3, maxPoolSize=9).status()["readyReplicas"] == 1
        third.close()
        assert wait_for(lambda: p.sql("SELECT 1"))


def test_an_idle_client_is_closed_but_not_inside_a_transaction(tuned):
    p = tuned(clientConnectionIdleTimeout=1)
    with holding_a_server(p) as busy, p.connect() as idle:
        wait_for(lambda: fails(idle.pgconn.consume_input))
        assert one(busy, "SELECT 1") == 1


def test_an_idle_server_connection_is_closed(tuned):
    p = tuned(serverConnectionIdleTimeout=1)
    with p.connect() as connection:
        backend(connection)
        wait_for(lambda: not p.backends())
        assert backend(connection)


def test_server_lifetime_replaces_a_busy_connection_and_0_closes_after_each_use(tuned):
    with tuned(serverLifetime=1, maxPoolSize=1).connect() as connection:
        first = backend(connection)
        wait_for(lambda: backend(connection) != first)
    with tuned(serverLifetime=0).connect() as connection:
        assert len({backend(connection) for _ in range(5)}) == 5


def test_min_pool_size_is_warm_for_a_declared_pair_with_no_client(tuned, postgres):
    p = tuned(minPoolSize=3, serverConnectionIdleTimeout=1, maxClientConnections=1)
    users, database = p.get()["spec"]["users"], postgres.create_database()
    p.change({"users": [users[0] | {"databases": [database]}]})
    wait_for(lambda: len(p.backends(dbname=database)) == 3)
    # What keeps it warm takes no client's place.
    assert p.sql("SELECT 1")
    p.change({"users": users})


def test_prepared_statements_follow_a_client_across_server_connections(tuned):
    p = tuned(maxPreparedStatements=2, maxPoolSize=1)
    with p.connect() as connection:
        for _ in range(2):
            for n in range(5):
                assert connection.execute(f"SELECT {n} + %s", [1], prepare=True).fetchone() == (n + 1,)
            assert one(connection, COPIES) == 2
            p.postgres.sql("SELECT pg_terminate_backend(%s, 5000)", [backend(connection)])


def leave_unseen_state(connection, role):
    """The statements travel as a value, so that no word of them shows."""
    statements = [
        "SET statement_timeout = '7s'",
        "SET app.tenant = 'acme'",
        "CREATE TEMP TABLE secret (n int)",
    ]
    statements += ["SELECT pg_advisory_lock(7)", "LISTEN news", "DECLARE kept CURSOR WITH HOLD FOR SELECT 1"]
    connection.execute("SELECT obey(%s)", ["; ".join([*statements, f"SET ROLE {role.name}"]).encode()])


STATE = """
SELECT current_user = session_user, current_setting('statement_timeout'), current_setting('app.tenant', true),
  to_regclass('pg_temp.secret')::text,
  (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
  (SELECT count(*) FROM pg_listening_channels()), (SELECT count(*) FROM pg_cursors WHERE is_holdable)
"""


def test_session_isolation_keeps_one_clients_state_from_the_next(tuned, postgres):
    p = tuned(maxPoolSize=1)
    other = postgres.create_role(options=f"ROLE {p.role.name}")
    with p.connect() as first, p.connect() as second:
        with first.transaction():
            leave_unseen_state(first, other)
            used = backend(first)
        assert backend(second) == used
        assert second.execute(STATE).fetchone() == (True, "0", "", None, 0, 0, 0)


def test_isolation_holds_where_advisory_locks_are_forbidden(tuned, postgres):
    p, hardened = tuned(maxPoolSize=1), postgres.create_database()
    postgres.sql(f"REVOKE EXECUTE ON FUNCTION pg_advisory_unlock_all() FROM PUBLIC; {OBEY}", dbname=hardened)
    with p.connect(dbname=hardened) as first, p.connect(dbname=hardened) as second:
        for _ in range(2):
            first.execute("SELECT obey(%s)", [b"SET app.tenant = 'acme'"])
            assert not one(second, "SELECT current_setting('app.tenant', true)")
        assert backend(first) == backend(second)


def test_a_connection_whose_reset_is_cancelled_never_reaches_another_client(tuned, postgres):
    p, database = tuned(maxPoolSize=1), postgres.create_database()
    postgres.sql(f"{OBEY}; CREATE TABLE ran (n int); GRANT ALL ON ran TO PUBLIC", dbname=database)
    blocked = "SELECT 1 FROM pg_locks WHERE pid = %s AND NOT granted"
    with (
        ThreadPoolExecutor() as threads,
        p.connect(dbname=database) as first,
        p.connect(dbname=database) as second,
    ):
        first.execute("SELECT obey(%s)", [b"SET app.tenant = 'acme'; CREATE TEMP TABLE secret (n int)"])
        used = backend(first)
        with postgres.connect(database, autocommit=False) as admin:
            # Dropping the temporary table now has to wait.
            admin.execute("LOCK pg_depend")
            reading = threads.submit(
                one, second, "INSERT INTO ran VALUES (1) RETURNING current_setting('app.tenant', true)"
            )
            wait_for(lambda: postgres.sql(blocked, [used]))
            postgres.sql("SELECT pg_cancel_backend(%s)", [used])
        assert reading.result() is None
        assert one(second, "SELECT count(*) FROM ran") == 1


def test_without_session_isolation_the_next_client_sees_unseen_state_but_no_other(tuned, postgres):
    p = tuned(maxPoolSize=1, sessionIsolation=False)
    other = postgres.create_role(options=f"ROLE {p.role.name}")
    with p.connect() as first, p.connect() as second:
        wait_for(lambda: len(p.backends()) <= 1)
        leave_unseen_state(first, other)
        assert second.execute(STATE).fetchone() == (False, "7s", "acme", "secret", 1, 1, 1)
        second.execute("DISCARD ALL")
        first.execute("SET work_mem = '77MB'")
        assert [one(connection, "SHOW work_mem") for connection in (second, first)] == ["4MB", "77MB"]


def test_startup_parameters_are_applied_unless_listed(tuned):
    p = tuned()
    applied = {"TimeZone": "Asia/Tokyo", "application_name": "shop", "default_transaction_read_only": "on"}
    for name, value in (applied | {"statement_timeout": "5s", "search_path": "shop"}).items():
        with p.connect(options=f"-c {name}={value} -c extra_float_digits=3") as connection:
            assert [one(connection, f"SHOW {name}") for _ in range(2)] == [value, value]

    tuned(ignoreStartupParameters=["statement_timeout"])
    assert p.sql("SHOW statement_timeout", options="-c statement_timeout=5s") == [("0",)]


def test_a_session_alias_keeps_its_backend_and_hears_notifications(tuned):
    p = tuned(maxPoolSize=1)
    p.change({"databases": [{"name": "sessions", "database": p.dbname, "poolMode": "session"}]})
    for _ in range(2):
        with p.connect(dbname="sessions") as listener:
            listener.execute("LISTEN news; SELECT pg_advisory_lock(1); PREPARE mine AS SELECT 1")
            listener.execute("SELECT 1", prepare=True)
            assert p.sql("SELECT pg_try_advisory_lock(1), pg_notify('news', 'hello')")[0][0] is False
            assert next(listener.notifies(timeout=10, stop_after=1)).payload == "hello"


def test_a_session_user_keeps_its_connection_beside_transaction_users(tuned):
    p = tuned(serverLifetime=0)
    role = p.add_user(poolMode="session")
    with p.wait_ready().connect(role) as session, p.connect() as ordinary:
        assert [len({backend(connection) for _ in range(3)}) for connection in (session, ordinary)] == [1, 3]


def test_a_database_name_that_is_not_text_disturbs_nobody(tuned):
    p = tuned()
    with holding_a_server(p) as bystander:
        for name in ("%FF" * 60, "a%0Ab"):
            url = p.dsn(dbname="NAME", connect_timeout=20).replace("NAME", name)
            done = subprocess.run(["psql", url, "-c", "SELECT 1"], capture_output=True, check=False)
            assert b"does not exist" in done.stderr
        on(p, "reconnect")
        assert one(bystander, "SELECT 1") == 1


@pytest.mark.parametrize("name", ["made_later", "größe 'x' \"y\" = z"])
def test_a_database_of_any_name_works_with_no_entry(tuned, postgres, name):
    p = tuned()
    name = postgres.create_database(f"{name}_{p.dbname}")
    with holding_a_server(p, dbname=name) as first, holding_a_server(p, dbname=name) as second:
        assert one(first, "SELECT current_database()") == name
        assert backend(first) != backend(second)
    with pytest.raises(psycopg.OperationalError, match="does not exist"):
        p.connect(dbname=f"{name}2")
