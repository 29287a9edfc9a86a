"""All pods together stay within one budget, which goes where the demand is."""

import contextlib
import itertools
import json

import psycopg
import pytest

from poolwarden.contract.quotas import PRIMARY
from tests.harness.flood import Census, Flood
from tests.harness.wait import wait_for

SELECTED = {"pool": "orders"}
pytestmark = pytest.mark.alone


def add_selected(p, count):
    roles = [p.postgres.create_role() for _ in range(count)]
    for role in roles:
        p.ns.secret(role.name.replace("_", "-"), SELECTED, username=role.name, password=role.password)
    wait_for(lambda: f"accepts {count + 1} users" in p.condition("UsersValid")["message"], 90)
    p.wait_ready()
    return roles


@pytest.fixture(scope="module")
def server(module_own_postgres):
    return module_own_postgres(max_connections=100)


@pytest.fixture(scope="module")
def shared(module_pooler, server):
    p = module_pooler({"database": {"vcpus": 12}, "userSelector": {"matchLabels": SELECTED}}, postgres=server)
    p.roles = add_selected(p, 10)
    p.databases = [server.create_database() for _ in range(6)]
    return p


def dsn(p, role, database):
    return p.dsn(role, database, sslmode="require")


def every_pair(p):
    return [dsn(p, role, database) for role, database in itertools.product(p.roles, p.databases)]


def wait_until_all_are_served(flood):
    before = flood.done.copy()
    wait_for(
        lambda: all(flood.done[each] > before[each] for each in flood.dsns),
        60,
        what="every pair to be served",
    )


def test_10_users_flood_6_databases_through_a_rollout_a_scale_up_and_a_scale_down(shared, server):
    assert shared.status()["budget"]["connections"] == 77
    with Census(server) as census, Flood(every_pair(shared) * 3, "SELECT pg_sleep(0.2)") as flood:
        wait_until_all_are_served(flood)
        assert not flood.errors
        assert server.sql("SELECT 'an administrator gets in'")
        saturated = shared.wait_condition("Saturated", True)["message"]
        assert any(role.name in saturated for role in shared.roles)

        shared.restart()
        for vcpus in (20, 12):
            shared.change({"database": {"vcpus": vcpus}}).wait_settled()
            wait_until_all_are_served(flood)
    assert 50 < census.peak <= 77
    # A drain closes busy clients that do not ping, which asyncpg words in these ways. Nothing else may fail.
    closures = ("pod is stopping", "connection was closed", "connection is closed", "cannot switch to state")
    assert [error for error in flood.errors if not any(closure in error for closure in closures)] == []


def test_clients_that_hang_up_in_mid_query_leave_nothing_behind(shared, server):
    pairs = [dsn(shared, role, shared.databases[0]) for role in shared.roles[:3]]
    with Census(server) as census, Flood(pairs * 40, "SELECT pg_sleep(60)", hang_up_after=1) as flood:
        wait_for(lambda: flood.done.total() > 1000, 60)
    assert 50 < census.peak <= 77
    assert not flood.errors


def test_a_budget_lowered_under_load_holds_once_transactions_end(shared, server):
    with Flood([dsn(shared, shared.role, shared.dbname)] * 120) as flood:
        with Census(server) as census:
            wait_for(lambda: census.latest > 60)
        shared.change({"budget": {"connections": 20}})
        with Census(server) as census:
            target = flood.done.total() + 400
            wait_for(lambda: flood.done.total() > target)
        assert census.peak <= 20
        shared.change({"budget": None})
    assert not flood.errors


@pytest.mark.parametrize("same_database", [True, False])
def test_a_quiet_user_is_served_while_a_flood_holds_every_other_connection(shared, server, same_database):
    hot = dsn(shared, shared.roles[0], shared.databases[0])
    sleeping = "SELECT pid FROM pg_stat_activity WHERE state = 'active' AND query = 'SELECT pg_sleep(120)'"
    with Flood([hot] * 120, "SELECT pg_sleep(120)") as flood:
        held = wait_for(lambda: len(found := server.sql(sleeping)) > 60 and found)
        for address in shared.addresses():
            assert shared.sql(
                "SELECT 1", user=shared.roles[1], dbname=shared.databases[not same_database], host=address
            )
        assert set(held) <= set(server.sql(sleeping))
        assert not flood.done
    wait_for(lambda: not server.sql(sleeping))


def test_a_quiet_user_is_served_by_a_pod_whose_share_is_cut_while_long_queries_fill_it(shared, server):
    first, *others = shared.addresses()

    def hot(*addresses):
        dsns = [shared.dsn(shared.roles[0], shared.databases[0], host=each) for each in addresses]
        return Flood(dsns * 45, "SELECT pg_sleep(40)")

    def share_of_first():
        (pod,) = (pod for pod in shared.pods() if pod["status"]["podIP"] == first)
        return json.loads(pod["metadata"]["annotations"]["poolwarden.dev/grant"])["shares"][PRIMARY]

    with Census(server) as census, hot(first) as flood:
        wait_for(lambda: len(server.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")) == 45)
        with hot(*others):
            wait_for(lambda: share_of_first() < 30 and census.latest > 65)
            for database in shared.databases[:3]:
                assert shared.sql("SELECT 1", user=shared.roles[1], dbname=database, host=first)
            assert not flood.done
    assert census.peak <= 77
    wait_for(lambda: not server.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))


def test_capacity_moves_to_the_pod_whose_clients_wait(shared, server):
    for address in shared.addresses()[:2]:
        hot = [shared.dsn(role, shared.databases[0], host=address) for role in shared.roles[:2]]
        with Census(server, f"client_addr = '{address}'") as census, Flood(hot * 45):
            wait_for(lambda census=census: census.latest >= 60)


def test_a_users_limits_hold_over_all_pods(shared, server):
    users = shared.get()["spec"]["users"]
    role = shared.add_user(maxServerConnections=7, maxClientConnections=30)
    shared.wait_ready()
    pairs = [dsn(shared, role, database) for database in shared.databases[:2]]
    with Census(server, f"usename = '{role.name}'") as census, Flood(pairs * 7) as flood:
        wait_for(lambda: min(flood.done[pair] for pair in pairs) > 50)
    assert 5 <= census.peak <= 7

    with contextlib.ExitStack() as stack:
        admitted = 0
        for address in shared.addresses() * 20:
            with contextlib.suppress(psycopg.OperationalError):
                admitted += bool(stack.enter_context(shared.connect(role, host=address)))
        assert 20 <= admitted <= 30
    shared.change({"users": users})


@pytest.mark.long
def test_200_users_and_200_databases_work_within_a_budget_of_77(shared, server):
    shared.change({"database": {"vcpus": 4}}).wait_settled()
    roles = [*shared.roles, *(server.create_role() for _ in range(190))]
    for role in roles[10:]:
        shared.ns.secret(role.name.replace("_", "-"), SELECTED, username=role.name, password=role.password)
    databases = [*shared.databases, *(server.create_database() for _ in range(194))]
    wait_for(lambda: "accepts 201 users" in shared.condition("UsersValid")["message"], 90)

    for dsns in (
        [dsn(shared, *pair) for pair in zip(roles, databases, strict=True)],
        [dsn(shared, role, databases[0]) for role in roles] * 2,
    ):
        with Census(server) as census, Flood(dsns, "SELECT pg_sleep(0.3)") as flood:
            wait_until_all_are_served(flood)
        assert census.peak <= 77
        assert not flood.errors
