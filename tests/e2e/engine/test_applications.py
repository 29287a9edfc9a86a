"""Unmodified applications get the results of a direct connection, with more clients than server connections."""

import contextlib
import json
import os
import re
import subprocess
import sys

import pytest

from tests.harness.connector import node_folder
from tests.harness.conversations import meddling
from tests.harness.kube import CHECKOUT
from tests.harness.raw import Raw

PROGRAMS = CHECKOUT / "tests/e2e/applications"
POOL_SIZE = 3
TENANT_NAMES = [[f"{shop}{k}" for k in range(n + 1)] for n in range(10) for shop in ("north", "south")]


@pytest.fixture(scope="module")
def pooler(module_local):
    return module_local({"pooling": {"maxPoolSize": POOL_SIZE}})


@pytest.fixture(params=["direct", "pooled"])
def url(request, pooler, server):
    """A new database. Through the pooler, strangers take every connection that is free."""
    database = server.create_database(owner=pooler.role)
    with contextlib.ExitStack() as stack:
        for _ in range(POOL_SIZE + 1 if request.param == "pooled" else 0):
            stranger = stack.enter_context(Raw.to(pooler, dbname=database, search_path="nowhere"))
            stack.enter_context(meddling(lambda stranger=stranger: stranger.rows("SELECT pg_sleep(0.002)")))
        if request.param == "pooled":
            yield pooler.dsn(dbname=database)
        else:
            yield pooler.dsn(dbname=database, host=server.host, port=server.port, sslmode="disable")


def run(*command, stdin=None):
    environment = os.environ | {"NODE_PATH": str(node_folder() / "node_modules")}
    done = subprocess.run(
        command, input=stdin, env=environment, cwd=CHECKOUT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def psql(url, script):
    return run("psql", "-XAtq", url, stdin=script).splitlines()


def test_a_role_limits_what_follows_and_row_level_security_follows_the_tenant(url, pooler, server):
    reader = server.create_role(options=f"ROLE {pooler.role.name}").name
    script = f"""
        CREATE TABLE notes AS SELECT unnest('{{a,a,b}}'::text[]) AS tenant; GRANT SELECT ON notes TO {reader};
        ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'));
        SET ROLE {reader}; SET app.tenant = 'a'; DELETE FROM notes;
        \\echo :SQLSTATE
        SELECT count(*) FROM notes; SET app.tenant = 'b'; SELECT count(*) FROM notes;
    """
    assert psql(url, script) == ["42501", "2", "1"]


def test_a_temporary_table_hides_a_real_one_of_its_name(url):
    script = "CREATE TABLE t (n int); CREATE TEMP TABLE t (n int); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2);"
    assert psql(url, script + "SELECT count(*) FROM t; SELECT count(*) FROM public.t;") == ["2", "0"]


def test_django_tenants_and_its_iterator(url):
    assert json.loads(run(sys.executable, "-m", "tests.e2e.applications.tenants", url)) == TENANT_NAMES


def test_knex_with_a_search_path(url):
    north, south = ([f"{shop}{n}" for n in (1, 2, 3, 4)] for shop in ("north", "south"))
    schemas = ["north", "south"]
    assert json.loads(run("node", PROGRAMS / "node.cjs", "knex", url)) == [north, schemas, south, schemas]


def test_node_postgres_with_a_statement_timeout(url):
    assert json.loads(run("node", PROGRAMS / "node.cjs", "timeouts", url)) == ["57014"] * 4


@pytest.mark.parametrize(
    "worker",
    [(sys.executable, PROGRAMS / "jobs.py"), ("node", PROGRAMS / "node.cjs", "worker")],
    ids=["procrastinate", "graphile-worker"],
)
def test_a_worker_is_notified_of_each_job(url, worker):
    assert json.loads(run(*worker, url)) == [0, 1, 2, 3, 4]


def test_rails_migrates_once_from_two_processes(url):
    psql(url, "CREATE TABLE runs (n int)")
    command = ["ruby", PROGRAMS / "migrate.rb", url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "migrating\n"
        assert run(*command, stdin="") == "locked out\n"
        assert first.communicate()[0] == "migrated\n"
    assert run(*command, stdin="") == "migrated\n"
    assert psql(url, "SELECT count(*) FROM runs") == ["1"]


def test_pg_dump_and_pg_restore(url, pooler, server, tmp_path):
    def dump(source):
        # Newer releases put a random key into each dump.
        return re.sub(r"\\(un)?restrict .*", "", run("pg_dump", source))

    original = pooler.dsn(
        dbname=server.create_database(owner=pooler.role), host=server.host, port=server.port
    )
    schema = """
        CREATE TYPE mood AS ENUM ('fine'); CREATE TABLE t (id serial PRIMARY KEY, m mood, x float8);
        CREATE FUNCTION f() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM t';
        CREATE VIEW v AS SELECT *, f() FROM t;
        INSERT INTO t (m, x) SELECT 'fine', 1 / n::float8 FROM generate_series(1, 1000) n;
        SELECT lo_from_bytea(4242, 'large');
    """
    psql(original, schema)
    run("pg_dump", "--format=custom", "--file", tmp_path / "dump", original)
    run("pg_restore", "--exit-on-error", "--dbname", url, tmp_path / "dump")
    assert dump(url) == dump(original)
    assert "CREATE VIEW public.v" in dump(url)
