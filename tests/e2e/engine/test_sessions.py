"""In transaction mode a client sees what it would see on a direct connection, and still shares."""

import contextlib

import psycopg
import pytest

from poolwarden.protocol import errors
from tests.harness import raw
from tests.harness.raw import SYNC, Raw, rows_in, sqlstates
from tests.harness.wait import wait_for

SCHEMA = """
CREATE TABLE items (id serial, tenant text); INSERT INTO items (tenant) VALUES ('a'), ('b');
GRANT SELECT ON items TO PUBLIC; ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON items USING (tenant = current_setting('app.tenant', true));
CREATE FUNCTION inner_set(v text) RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.deep', v, false) $$;
CREATE FUNCTION outer_set(v text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN inner_set(v); END $$;
CREATE FUNCTION atomic_set(v text) RETURNS text BEGIN ATOMIC SELECT outer_set(v); END;
CREATE PROCEDURE "Odd Name"() LANGUAGE plpgsql AS $$ BEGIN SET work_mem = '9MB'; END $$;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM outer_set('trigger'); RETURN NULL; END $$;
CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE);
CREATE TRIGGER noted AFTER DELETE ON child FOR EACH ROW EXECUTE FUNCTION note();
CREATE TABLE defaulted (v text DEFAULT inner_set('default')); CREATE VIEW setting AS SELECT inner_set('view');
CREATE VIEW locking AS SELECT pg_advisory_lock(5)::text;
CREATE FUNCTION scratch() RETURNS void LANGUAGE plpgsql AS $$ BEGIN CREATE TEMP TABLE made (n int); END $$;
"""
SHOWN = (
    "role",
    "search_path",
    "TimeZone",
    "IntervalStyle",
    "client_min_messages",
    "work_mem",
    "application_name",
)
SHOWN += (
    "statement_timeout",
    "lock_timeout",
    "default_transaction_isolation",
    "jit",
    "row_security",
    "app.tenant",
)
SHOWN += ("app.deep", "check_function_bodies", "client_encoding", "random_page_cost", "DateStyle")
SETTINGS = "SELECT " + ", ".join(f"coalesce(current_setting('{name}', true), '')" for name in SHOWN)
LEFT_BEHIND = """SELECT (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'),
  (SELECT count(*) FROM pg_listening_channels()), (SELECT count(*) FROM pg_cursors),
  (SELECT count(*) FROM pg_class WHERE relpersistence = 't'), coalesce(current_setting('app.tenant', true), '')"""


def bound(sql, *values):
    return raw.run(sql, *values) + SYNC


# What drivers and frameworks send. Text is a simple query.
FOLLOWS = {
    "Rails": [
        "SET SESSION intervalstyle = iso_8601",
        "SET client_min_messages TO 'warning'",
        "SET SESSION timezone TO 'Asia/Tokyo'",
    ],
    "Rails' DISCARD ALL": ["SET search_path TO a, public", "DISCARD ALL", "SET work_mem = '6MB'"],
    "Rails' DEALLOCATE": [
        raw.parse("SELECT 1", "a1") + SYNC,
        "DEALLOCATE a1",
        raw.parse("SELECT 2", "a1") + SYNC,
    ],
    "Django": [
        bound("SELECT set_config('TimeZone', $1, false)", "Europe/Rome"),
        "SET ROLE reader",
        "DELETE FROM items",
    ],
    "django-tenants": [
        "SET search_path = 'one','public'",
        "SET search_path = 'one','public'",
        'SET search_path = "Two"',
        "SET search_path = 'one','public'",
    ],
    "Sequelize": ["SET client_min_messages TO warning; SET TIME ZONE INTERVAL '+02:00' HOUR TO MINUTE;"],
    "Sequelize's function": [
        """CREATE FUNCTION pg_temp.f() RETURNS int LANGUAGE sql AS 'SELECT 1';
        SELECT pg_temp.f(); DROP FUNCTION pg_temp.f()"""
    ],
    "psycopg": [raw.parse("SELECT 1", "_pg3_0") + SYNC, "DEALLOCATE ALL", raw.bind("_pg3_0") + SYNC],
    "asyncpg": [
        bound("SELECT set_config('jit', $1, false)", "off"),
        "SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;",
    ],
    "pg8000": [
        raw.parse("SELECT $1::int") + SYNC,
        raw.describe() + SYNC,
        raw.bind(values=["4"]) + raw.execute() + SYNC,
    ],
    "JDBC": [
        bound("SET application_name = 'JDBC'"),
        bound("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE"),
    ],
    "Npgsql": [
        "SET work_mem = '6MB'",
        raw.run("DISCARD ALL") + raw.parse("SHOW work_mem", "_p1") + SYNC,
        raw.bind("_p1") + raw.execute() + SYNC,
    ],
    "Flyway": [bound("SELECT set_config('search_path', $1, false)", '"a b", public')],
    "good_job with no job": ["SELECT id FROM items WHERE id < 0 AND pg_try_advisory_lock(hashtext(tenant))"],
    "PostgREST": [
        "BEGIN",
        bound("SELECT set_config($1, $2, true), set_config('role', $3, true)", "app.tenant", "a", "reader"),
        "SELECT tenant FROM items",
        "COMMIT",
    ],
    "pg_dump": [
        "SELECT pg_catalog.set_config('search_path', '', false);",
        "SET row_security = off",
        "SET check_function_bodies = false",
    ],
    "row-level security": [
        "SET ROLE reader",
        "SET app.tenant = 'b'",
        "SELECT tenant FROM items",
        "RESET app.tenant",
        "SELECT tenant FROM items",
        "RESET ROLE",
    ],
    "a rollback": ["SET work_mem = '6MB'", "BEGIN; SET work_mem = '7MB'; SET app.tenant = 'x'; ROLLBACK"],
    "a savepoint": [
        "BEGIN; SET app.tenant = 'kept'; SAVEPOINT s; SET work_mem = '7MB'; ROLLBACK TO s; COMMIT"
    ],
    "a failed query": [
        "SET work_mem = '7MB'; SET log_statement = 'all'",
        "SET work_mem = '8MB'; COMMIT; SELECT 1 / 0",
    ],
    "a bound name": [bound("SELECT set_config($1, $2, $3)", "app.tenant", "bound", "false")],
    "comments and quotes": ['/* a */ SET /* b */ SESSION "app"."tenant" -- c\n TO E\'it\\\'s; $$\''],
    "a DO block": ["DO $$ BEGIN SET app.tenant = 'done'; EXECUTE 'SET lock_timeout = 5'; END $$"],
    "a DO block that catches": [
        "DO $$ BEGIN SET jit = off; BEGIN SET log_statement = 'all'; EXCEPTION WHEN OTHERS THEN NULL; END; END $$"
    ],
    "functions": [
        "SELECT outer_set('plpgsql')",
        bound("SELECT atomic_set($1)", "atomic"),
        'CALL "Odd Name"()',
    ],
    "a trigger behind a cascade": [
        "INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)",
        "SET app.deep = ''",
        "DELETE FROM parent",
    ],
    "a default and a view": ["INSERT INTO defaulted DEFAULT VALUES", "SELECT * FROM setting"],
    "a new function": [
        "CREATE OR REPLACE FUNCTION fresh() RETURNS text LANGUAGE sql AS $$ SELECT outer_set('fresh') $$",
        "SET app.deep = ''",
        "SELECT fresh()",
    ],
    "pg_settings": ["UPDATE pg_settings SET setting = '2.5' WHERE name = 'random_page_cost'"],
    "another encoding": ["SET app.tenant = 'é'", "SET NAMES 'LATIN1'", "SET client_encoding = 'UTF8'"],
    "RESET": [
        "SET lock_timeout = 1; SET app.tenant = 'x'; SET TIME ZONE 3",
        "RESET lock_timeout",
        "SET TIME ZONE LOCAL",
        "BEGIN",
        "RESET ALL",
        "COMMIT",
    ],
    "a RESET that is rolled back": [
        "SET lock_timeout = 1",
        "BEGIN; RESET lock_timeout; ROLLBACK",
        "SET app.tenant TO DEFAULT",
    ],
    "local forms": [
        """BEGIN; SET LOCAL work_mem = '9MB'; SELECT pg_advisory_xact_lock(1);
        CREATE TEMP TABLE t () ON COMMIT DROP; DECLARE c CURSOR FOR SELECT 1; COMMIT"""
    ],
}
BORN = {
    "options": "-c lock_timeout=7s -c app.tenant=born",
    "TimeZone": "America/Lima",
    "application_name": "born",
}

# What pins, what shows that the state is still there, and what ends the pin.
PINS = {
    "a lock": (
        "SELECT pg_try_advisory_lock(5)",
        "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'",
        "SELECT pg_advisory_unlock(5)",
    ),
    "a lock in a failed query": (
        "SELECT pg_advisory_lock(5), 1 / (random() * 0)::int",
        "SELECT pg_advisory_unlock(6)",
        "SELECT pg_advisory_unlock_all()",
    ),
    "a lock in a failed DO block": (
        "DO $$ BEGIN PERFORM * FROM locking; RAISE 'no'; END $$",
        "SELECT 1",
        "SELECT pg_advisory_unlock_all()",
    ),
    "good_job with a job": (
        "SELECT id FROM items WHERE id = 1 AND pg_try_advisory_lock(hashtext(tenant))",
        "SELECT 1",
        "DISCARD ALL",
    ),
    "a temporary table": (
        "CREATE TEMP TABLE items (n int)",
        "INSERT INTO items VALUES (1) RETURNING *",
        "DROP TABLE items",
    ),
    "SELECT INTO": ("SELECT 1 AS n INTO TEMP kept", "SELECT * FROM kept", "DISCARD TEMP"),
    "a table made in a function": (
        "SELECT scratch()",
        "SELECT * FROM made",
        "DO $$ BEGIN DROP TABLE made; END $$",
    ),
    "listeners": (
        "LISTEN a; LISTEN b",
        "SELECT pg_listening_channels() ORDER BY 1",
        "SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;",
    ),
    "a held cursor": (
        "DECLARE c NO SCROLL CURSOR WITH HOLD FOR SELECT generate_series(1, 9)",
        "FETCH 2 FROM c",
        "CLOSE c",
    ),
    "PREPARE": ("PREPARE p(text) AS SELECT $1", "EXECUTE p('x')", "DEALLOCATE p"),
    "a computed name": ("SELECT set_config('app.' || 'tenant', 'c', false)", "SHOW app.tenant", "RESET ALL"),
    "a long number": (
        "SET random_page_cost = 1.23456789",
        "EXPLAIN SELECT * FROM parent WHERE id = 1",
        "DISCARD ALL",
    ),
    "a seed": ("SELECT setseed(0.5)", "SELECT random()", None),
}


@pytest.fixture(scope="module")
def p(module_local):
    p = module_local({"pooling": {"maxPoolSize": 1, "queryWaitTimeout": 20}})
    p.postgres.create_role("reader", options=f"ROLE {p.role.name}")
    p.sql(SCHEMA)
    return p


def outcome(client, sent):
    replies = client.ask(raw.query(sent) if isinstance(sent, str) else sent)
    return rows_in(replies), sqlstates(replies)


@pytest.mark.parametrize("startup", [{}, BORN], ids=["plain", "with startup parameters"])
@pytest.mark.parametrize("steps", FOLLOWS.values(), ids=FOLLOWS)
def test_settings_and_statements_follow_the_client_and_never_pin(p, steps, startup):
    def seen(*, direct):
        found = []
        with Raw.to(p, direct=direct, **startup) as client, Raw.to(p) as stranger:
            untouched = stranger.rows(SETTINGS)
            for sent in [each for step in steps for each in (step, SETTINGS)]:
                replies = client.ask(raw.query(sent) if isinstance(sent, str) else sent)
                found.append((rows_in(replies), sqlstates(replies), dict(client.reported)))
                if replies[-1] == ("Z", b"I"):
                    assert stranger.rows(SETTINGS) == untouched
        return found

    assert seen(direct=False) == seen(direct=True)


@pytest.mark.parametrize(("make", "use", "end"), PINS.values(), ids=PINS)
def test_what_cannot_move_pins_its_client_until_it_is_gone(p, make, use, end):
    with Raw.to(p, direct=True) as client:
        expected = [outcome(client, sent) for sent in (make, use, use)]
    wait_for(lambda: not p.postgres.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"))
    with Raw.to(p) as stranger, contextlib.ExitStack() as stack:
        client = stack.enter_context(Raw.to(p))
        found = [outcome(client, make)]
        stranger.send(raw.query(LEFT_BEHIND))
        assert found + [outcome(client, use) for _ in range(2)] == expected
        assert not stranger.has_reply(0.3)
        stack.close() if end is None else client.rows(end)
        assert rows_in(stranger.until_ready()) == [("0", "0", "0", "0", "")]


def test_a_lock_goes_with_its_client_also_one_that_the_pooler_never_saw(p):
    for taking in (
        "SELECT pg_advisory_lock(8)",
        "SELECT query_to_xml('SELECT pg_advisory' || '_lock(8)', true, true, '')",
    ):
        p.sql(taking)
        wait_for(lambda: not p.postgres.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"), 10)


def test_a_listener_hears_while_it_is_idle(local):
    p = local()
    with p.connect() as listener:
        listener.execute("LISTEN jobs")
        for n in range(3):
            p.sql(f"NOTIFY jobs, '{n}'")
            assert [each.payload for each in listener.notifies(timeout=20, stop_after=1)] == [str(n)]


def test_a_function_that_is_made_past_the_pooler_is_soon_known(p):
    body = "SELECT set_config('app.outside', 'yes', false)"
    p.postgres.sql(f"CREATE FUNCTION outside() RETURNS text LANGUAGE sql AS $$ {body} $$", dbname=p.dbname)

    def follows():
        with Raw.to(p) as client:
            client.rows("SELECT outside()")
            assert not p.sql("SELECT current_setting('app.outside', true)")[0][0]
            return client.value("SELECT current_setting('app.outside', true)") == "yes"

    wait_for(follows, 10)


def test_lastval_is_right_or_an_error_and_right_from_then_on(local):
    p = local({"pooling": {"maxPoolSize": 1}})
    p.sql("CREATE TABLE t (id serial)")
    insert = "INSERT INTO t DEFAULT VALUES RETURNING id"
    with Raw.to(p) as client, Raw.to(p) as stranger:
        client.rows(insert)
        stranger.rows(insert)
        with pytest.raises(errors.Refused, match="not yet defined"):
            client.rows("SELECT LASTVAL()")
        for _ in range(3):
            mine = client.value(insert)
            stranger.send(raw.query(insert))
            assert client.value("SELECT LASTVAL()") == client.value("SELECT currval('t_id_seq')") == mine
            stranger.until_ready()


def test_a_timeout_of_1_ms_follows_its_client_and_reaches_no_other(p):
    with Raw.to(p) as hasty, Raw.to(p) as other:
        wait_for(
            lambda: not sqlstates(hasty.ask(raw.query("SET app.tenant = 'hasty'; SET statement_timeout = 1")))
        )
        for _ in range(50):
            assert sqlstates(hasty.ask(raw.query("SELECT pg_sleep(1)"))) == ["57014"]
            assert not other.value("SELECT current_setting('app.tenant', true) FROM pg_sleep(0.003)")


def test_a_client_whose_role_cannot_be_replayed_is_disconnected_and_its_statement_never_runs(p):
    doomed = p.postgres.create_role(options=f"ROLE {p.role.name}").name
    with p.connect() as client:
        client.execute(f"SET ROLE {doomed}")
        p.sql("SELECT 1")
        p.postgres.sql(f"DROP ROLE {doomed}")
        with pytest.raises(psycopg.Error, match="cannot restore this session's settings: role"):
            client.execute("DELETE FROM items")
    assert p.sql("SELECT count(*) FROM items") == [(2,)]


@pytest.mark.parametrize(
    ("sql", "follows"),
    [
        ("SET SESSION AUTHORIZATION reader", True),
        ("SELECT set_config('session_authorization', 'reader', false)", True),
        (
            """SELECT query_to_xml(
            'SELECT set_' || 'config(''session_authorization'', ''reader'', false)', true, true, '')""",
            False,
        ),
    ],
)
@pytest.mark.usefixtures("p")
def test_a_superusers_change_of_user_reaches_no_other_client(local, server, sql, follows):
    admin = local({"pooling": {"maxPoolSize": 1}}, role=server.create_role(options="SUPERUSER"))
    with Raw.to(admin, application_name="one") as client, Raw.to(admin) as stranger:
        client.rows(sql)
        for _ in range(2):
            assert stranger.rows("SELECT session_user, current_user") == [(admin.role.name,) * 2]
            assert client.value("SELECT session_user") == "reader" or not follows


def test_a_listener_knows_its_own_notifications_by_the_process_id_that_its_driver_reports(local):
    p = local()
    with p.connect() as listener, p.connect() as other:
        listener.execute("LISTEN jobs")
        other.execute("NOTIFY jobs, 'theirs'")
        listener.execute("NOTIFY jobs, 'own'")
        heard = listener.notifies(timeout=20, stop_after=2)
        assert {each.payload: each.pid == listener.info.backend_pid for each in heard} == {
            "theirs": False,
            "own": True,
        }


def test_a_database_whose_clients_have_gone_can_be_copied_and_dropped(local, server):
    p = local(role=server.create_role(options="CREATEDB"))
    p.sql("CREATE DATABASE for_tests")
    for statement in ("CREATE DATABASE a_copy TEMPLATE for_tests", "DROP DATABASE for_tests"):
        p.sql("SELECT 1", dbname="for_tests")
        p.sql(statement)
    assert server.sql("SELECT datname FROM pg_database WHERE datname IN ('for_tests', 'a_copy')") == [
        ("a_copy",)
    ]


@pytest.mark.parametrize("name", ["", "outer"])
def test_a_prepared_execute_has_the_columns_of_the_statement_that_it_names(p, name):
    def seen(*, direct):
        with Raw.to(p, direct=direct) as client:
            client.ask(raw.parse("SELECT 1 AS one", "named"), SYNC)
            steps = [raw.parse("EXECUTE named", name) + raw.describe(name), raw.bind(name) + raw.execute()]
            return [
                (client.ask(step, SYNC), p.sql("SELECT 1"))
                for step in [*steps, raw.describe(name), *steps[1:]]
            ]

    assert seen(direct=False) == seen(direct=True)
