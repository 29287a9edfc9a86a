"""The everyday settings: sizes, limits, timeouts, allowed databases and the log."""

import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from poolwarden.protocol.errors import Refused
from tests.harness import raw
from tests.harness.flood import Census, Flood
from tests.harness.network import endpoint
from tests.harness.raw import Raw
from tests.harness.wait import fails, wait_for

USER = {"secret": {"name": "user"}}
OTHER = {"secret": {"name": "other"}}


@pytest.fixture
def other(server):
    return server.create_role()


def peak(p, dsns, where, expected):
    """The most connections that a flood gets, once it has had the expected number for a while."""
    with Flood(dsns, "SELECT pg_sleep(0.02)") as flood:
        wait_for(
            lambda: p.postgres.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {where}") == [(expected,)]
        )
        with Census(p.postgres, where) as census:
            wait_for(lambda: len(census.samples) > 15 and flood.done.keys() == set(dsns))
    assert not flood.errors
    return census.peak


def test_a_pool_takes_its_size_from_its_user_then_its_database_then_the_pooler(local, other):
    p = local({"pooling": {"maxPoolSize": 5}}, secrets={"other": other})
    databases = [{"name": p.dbname, "maxPoolSize": 8}]
    p.change({"databases": databases, "users": [USER, OTHER | {"maxPoolSize": 2}]})
    for role, dbname, size in ((p.role, p.dbname, 8), (p.role, "template1", 5), (other, p.dbname, 2)):
        where = f"usename = '{role.name}' AND datname = '{dbname}'"
        assert peak(p, [p.dsn(role, dbname)] * 12, where, size) == size


def test_a_databases_limit_holds_over_its_users_and_changes_live(local, other):
    p = local({"users": [USER, OTHER]}, secrets={"other": other})
    dsns = [p.dsn(), p.dsn(other)] * 6
    for spec, most in (
        ({"pooling": {"maxServerConnectionsPerDatabase": 6}}, 6),
        ({"databases": [{"name": p.dbname, "maxServerConnections": 3}]}, 3),
    ):
        assert peak(p.change(spec), dsns, f"datname = '{p.dbname}'", most) == most


def test_a_limit_for_each_user_holds_over_its_databases(local, other):
    p = local(
        {"users": [USER, OTHER], "pooling": {"maxServerConnectionsPerUser": 4}}, secrets={"other": other}
    )
    (checker,) = wait_for(
        lambda: p.postgres.sql(
            "SELECT usename FROM pg_stat_activity WHERE application_name LIKE 'poolwarden %%' AND usename IN (%s, %s)",
            [p.role.name, other.name],
        )
    )[0]
    role = other if checker == p.role.name else p.role
    assert peak(p, [p.dsn(role), p.dsn(role, "template1")] * 5, f"usename = '{role.name}'", 4) == 4


def test_one_database_can_be_kept_warm(local):
    p = local()
    p.change(
        {"users": [USER | {"databases": [p.dbname]}], "databases": [{"name": p.dbname, "minPoolSize": 3}]}
    )
    assert wait_for(lambda: len(p.backends()) == 3)


def test_a_slow_statement_is_cancelled_and_its_client_stays(local, other):
    p = local(
        {"pooling": {"queryTimeout": 1}, "users": [USER, OTHER | {"queryTimeout": 0}]},
        secrets={"other": other},
    )
    with ThreadPoolExecutor() as threads, p.connect() as client:
        exempt = threads.submit(p.sql, "SELECT pg_sleep(2)", user=other)
        client.execute("SET statement_timeout = 0")
        for prepare in (False, True):
            with pytest.raises(psycopg.errors.QueryCanceled, match="queryTimeout of 1 s"):
                client.execute("SELECT pg_sleep(60)", prepare=prepare)
        client.execute("SET statement_timeout = 10")
        with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
            client.execute("SELECT pg_sleep(60)")
        assert exempt.result()


def test_the_timeout_is_for_each_statement_and_not_for_a_pipeline(local):
    p = local({"pooling": {"queryTimeout": 2}})
    with Raw.to(p) as client:
        pipeline = [raw.run("SELECT pg_sleep(0.2)") for _ in range(16)]
        assert raw.sqlstates(client.ask(*pipeline, raw.SYNC)) == []


def test_a_statement_that_catches_the_cancel_loses_its_connection(local):
    p = local({"pooling": {"queryTimeout": 1}})
    stubborn = (
        "DO $$ BEGIN PERFORM pg_sleep(60); EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(60); END $$"
    )
    with pytest.raises(psycopg.OperationalError, match=r"terminating connection due to .* queryTimeout"):
        p.sql(stubborn)
    wait_for(lambda: not p.backends())


def test_an_idle_transaction_is_rolled_back_and_an_idle_client_is_left_alone(local, other):
    p = local({"users": [USER | {"idleTransactionTimeout": 1}, OTHER]}, secrets={"other": other})
    p.sql("CREATE TABLE t (n int)")
    with Raw.to(p) as forgetful, Raw.to(p) as pinned, Raw.to(p, role=other) as exempt:
        pinned.rows("LISTEN news")
        exempt.rows("BEGIN")
        forgetful.rows("BEGIN; INSERT INTO t VALUES (1)")
        with pytest.raises(Refused, match="idleTransactionTimeout") as refusal:
            forgetful.until_ready()
        assert refusal.value.sqlstate == "25P03"
        assert pinned.value("SELECT count(*) FROM t") == "0"
        assert exempt.value("SELECT 1") == "1"


def test_a_client_reaches_only_what_both_lists_allow_and_a_change_lets_its_transaction_end(local, other):
    p = local(
        {"databases": [{"name": "alias", "database": "postgres"}], "users": [USER, OTHER]},
        secrets={"other": other},
    )
    with p.connect(other, "template1", autocommit=False) as connected:
        connected.execute("SELECT 1")
        users = [USER, OTHER | {"allowedDatabases": ["alias", "template1"]}]
        p.change({"allowedDatabases": [p.dbname, "alias"], "users": users})
        connected.commit()
        wait_for(lambda: fails(connected.execute, "SELECT 1"))
    for role, allowed in ((p.role, [p.dbname, "alias"]), (other, ["alias"])):
        tried = (p.dbname, "alias", "postgres", "template1")
        assert [name for name in tried if not fails(p.sql, "SELECT 1", user=role, dbname=name)] == allowed
    with pytest.raises(psycopg.OperationalError, match="not in the pooler's allowedDatabases"):
        p.connect(dbname="postgres")
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        p.connect(dbname="postgres", password="wrong")
    with pytest.raises(psycopg.OperationalError, match="permission denied for physical replication"):
        p.connect(replication="true")


def test_logins_and_disconnections_are_logged_once_asked_for_and_names_stay_text(local):
    p = local({"log": {"level": "error"}})
    p.sql("SELECT 1")
    p.change({"log": {"connections": True}, "pooling": {"clientConnectionIdleTimeout": 1}})
    with Raw.to(p, application_name='web" user="root') as client:
        address = endpoint(*client.sock.getsockname()[:2])
        client.until_closed()
    who = f'user="{p.role.name}" database="{p.dbname}" address="{address}"'
    wait_for(lambda: f"disconnection {who}" in p.log())
    login, disconnection = re.findall(r"poolwarden\.connections: (.*)", p.log())
    assert login == f'login {who} port=6432 application="web\\" user=\\"root" method="password" identity=""'
    assert "clientConnectionIdleTimeout" in disconnection
    assert "opened backend" not in p.log()
    p.change({"log": {"level": "debug"}}).sql("SELECT 1", dbname="template1")
    assert "opened backend" in p.log()
    assert p.role.password not in p.log()


@pytest.mark.parametrize(("given", "shown"), [("web", "web"), ("", "app"), ("é" + "x" * 70, "??xxx")])
def test_the_server_can_see_each_clients_address(local, given, shown):
    p = local({"pooling": {"addressInApplicationName": True, "maxPoolSize": 1}})
    seen = "SELECT application_name FROM pg_stat_activity WHERE pid = pg_backend_pid()"
    with Raw.to(p, application_name=given) as first, Raw.to(p, application_name=given) as second:
        for client in (first, second, first):
            name = client.value(seen)
            assert name.startswith(shown)
            assert name.endswith(f" - {endpoint(*client.sock.getsockname()[:2])}")
            assert client.reported["application_name"] == name
