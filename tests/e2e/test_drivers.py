"""The table in docs/drivers.md: drivers on their default settings, through 6432."""

import json
import os
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import asyncpg
import pg8000.dbapi
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine

from tests.e2e.drivers import workload
from tests.e2e.drivers.workload import CLIENTS, ROUNDS, check, in_tasks, in_threads, query
from tests.harness import kube
from tests.harness.connector import node_folder

PROGRAMS = Path(workload.__file__).parent


@pytest.fixture(scope="module")
def poolers(module_pooler, module_own_postgres):
    server = module_own_postgres(max_connections=200)
    default = module_pooler(
        {"pooling": {"maxPoolSize": CLIENTS // 2}}, name="default", postgres=server, wait=False
    )
    aliased = module_pooler(name="aliased", postgres=server, wait=False)
    aliased.patch({"databases": [{"name": "session", "database": aliased.dbname, "poolMode": "session"}]})
    return {"default": default.wait_ready(), "aliased": aliased.wait_ready()}


@pytest.fixture
def orders(poolers):
    return poolers["default"]


def run(*command, stdin=None, **env):
    done = subprocess.run(
        list(map(str, command)),
        input=stdin,
        env=os.environ | env,
        cwd=kube.CHECKOUT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def trusting(pooler):
    return ssl.create_default_context(cafile=pooler.ca_file())


def pg8000_connection(pooler, dbname=None):
    user, password = pooler.role
    return pg8000.dbapi.connect(
        user, pooler.host, dbname or pooler.dbname, 6432, password, ssl_context=trusting(pooler)
    )


def engine_url(pooler, driver):
    return sqlalchemy.URL.create(f"postgresql+{driver}", *pooler.role, pooler.host, 6432, pooler.dbname)


def test_psql(orders):
    def client(numbers):
        script = "".join(f"{query(number)};\n" for number in numbers)
        printed = run("psql", "-XAt", "-v", "ON_ERROR_STOP=1", orders.dsn(), stdin=script)
        return [line.split("|") for line in printed.splitlines()]

    check(in_threads(client))


def test_psycopg(orders):
    def client(numbers):
        rows = []
        with orders.connect(autocommit=False) as connection:
            for number in numbers:
                rows.append(connection.execute(query("%s"), [number]).fetchone())
                # A rollback makes psycopg deallocate its statements and prepare them again.
                (connection.commit if number % 16 else connection.rollback)()
        return rows

    check(in_threads(client))


async def test_asyncpg(orders):
    async def client(numbers):
        async with pool.acquire() as connection:
            return [await connection.fetchrow(query("$1"), number) for number in numbers]

    async with asyncpg.create_pool(orders.dsn()) as pool:
        check(await in_tasks(client))


def test_pg8000(orders):
    def client(numbers):
        rows = []
        with pg8000_connection(orders) as connection:
            cursor = connection.cursor()
            for number in numbers:
                cursor.execute(query("%s"), [number])
                rows.append(cursor.fetchone())
                connection.commit()
        return rows

    check(in_threads(client))


def test_pg8000_in_autocommit(orders):
    def client(numbers):
        with pg8000_connection(orders) as connection:
            connection.autocommit, cursor = True, connection.cursor()
            return [(cursor.execute(query("%s"), [number]), cursor.fetchone())[1] for number in numbers]

    check(in_threads(client))


@pytest.mark.parametrize("pre_ping", [False, True])
def test_sqlalchemy(orders, pre_ping):
    def ask(number):
        with engine.begin() as connection:
            return connection.execute(sqlalchemy.text(query(":n")), {"n": number}).one()

    tls = {"sslmode": "verify-full", "sslrootcert": orders.ca_file()}
    engine = sqlalchemy.create_engine(engine_url(orders, "psycopg"), connect_args=tls, pool_pre_ping=pre_ping)
    check(in_threads(lambda numbers: list(map(ask, numbers))))
    engine.dispose()


@pytest.mark.parametrize(
    "options",
    [{}, {"pool_pre_ping": True}, {"pool_pre_ping": True, "isolation_level": "AUTOCOMMIT"}],
    ids=str,
)
async def test_sqlalchemy_async(orders, options):
    async def ask(number):
        async with engine.begin() as connection:
            return (await connection.execute(sqlalchemy.text(query(":n")), {"n": number})).one()

    async def client(numbers):
        return [await ask(number) for number in numbers]

    tls = {"ssl": trusting(orders)}
    engine = create_async_engine(engine_url(orders, "asyncpg"), connect_args=tls, **options)
    check(await in_tasks(client))
    await engine.dispose()


def test_django_migrates_and_iterates(orders):
    outcome = json.loads(run(sys.executable, "-m", "tests.e2e.drivers.django_site", orders.dsn()))
    check(outcome["answers"])
    assert (
        outcome["iterated"]
        == outcome["iterated in atomic"]
        == outcome["iterated without cursors"]
        == CLIENTS * ROUNDS
    )


def test_django_migrates_and_iterates_through_a_session_alias(poolers):
    url = poolers["aliased"].dsn(dbname="session")
    outcome = json.loads(run(sys.executable, "-m", "tests.e2e.drivers.django_site", url))
    assert outcome["iterated"] == CLIENTS * ROUNDS


def test_jdbc(orders):
    user, password = orders.role
    options = {"user": user, "password": password, "sslmode": "verify-full", "sslrootcert": orders.ca_file()}
    url = f"jdbc:postgresql://{orders.host}:6432/{orders.dbname}?{urlencode(options)}"
    java = "java", "-XX:TieredStopAtLevel=1", "-cp", os.environ["LAB_JDBC_JAR"]
    check(json.loads(run(*java, PROGRAMS / "Jdbc.java", url, query("?"), CLIENTS, ROUNDS)))


def test_node_postgres(orders):
    command = "node", PROGRAMS / "node_postgres.cjs", orders.dsn(), query("$1"), CLIENTS, ROUNDS
    check(json.loads(run(*command, NODE_PATH=str(node_folder() / "node_modules"))))


def test_a_startup_parameter_applies(poolers):
    orders = poolers["default"]
    tracked = {
        "application_name": "shop",
        "client_encoding": "LATIN1",
        "DateStyle": "ISO,\\ DMY",
        "IntervalStyle": "iso_8601",
        "TimeZone": "Asia/Tokyo",
        "statement_timeout": "1s",
        "search_path": "shop",
        "standard_conforming_strings": "off",
        "default_transaction_read_only": "on",
    }
    with orders.connect(
        options=" ".join(f"-c {name}={value}" for name, value in tracked.items())
    ) as connection:
        for name, value in tracked.items():
            assert connection.execute(f"SHOW {name}").fetchone() == (value.replace("\\", ""),)


def test_a_session_alias_keeps_listeners_locks_and_cursors(poolers):
    orders = poolers["aliased"]
    with orders.connect(dbname="session") as session:
        session.execute("LISTEN news")
        session.execute("SELECT pg_advisory_lock(1)")
        session.execute("DECLARE held CURSOR WITH HOLD FOR SELECT 42")
        orders.sql("NOTIFY news, 'hello'")

        assert [each.payload for each in session.notifies(timeout=30, stop_after=1)] == ["hello"]
        assert orders.sql("SELECT pg_try_advisory_lock(1)") == [(False,)]
        assert session.execute("FETCH held").fetchone() == (42,)
