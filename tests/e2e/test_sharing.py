"""One server, and whoever else uses it."""

import contextlib

import pytest

from tests.harness import kube, operator
from tests.harness.command import on, wait_for_cause
from tests.harness.crowd import GREEDY, NEARLY_ALL, TWO_PODS, flood, never_refusing, wait_until_it_has
from tests.harness.flood import Census, Flood
from tests.harness.wait import wait_for


@pytest.mark.crowd
def test_three_poolers_in_two_namespaces_share_77_by_demand_also_in_a_rollout(
    pooler, module_pooler, ns, own_postgres
):
    server = own_postgres(names=[ns.dns_name("db")])
    by_name = {"database": {"host": ns.point_dns("db", server.host), "vcpus": 8}}
    with never_refusing(server) as census, contextlib.ExitStack() as stack:
        orders = pooler(GREEDY, postgres=server)
        stack.enter_context(flood(orders))
        wait_until_it_has(orders, 70)
        billing, far = pooler(by_name, name="billing", postgres=server), module_pooler(postgres=server)
        stack.callback(far.delete)
        assert far.sql("SELECT 1") == [(1,)]
        wait_until_it_has(orders, 56)

        floods = [stack.enter_context(flood(p)) for p in (billing, far)]
        wait_until_it_has(far, 30)
        wait_until_it_has(billing, 12)
        wait_for(lambda: orders.status()["budget"]["grantedElsewhere"] >= 30)
        budget = orders.status()["budget"]
        assert (budget["connections"], [each["name"] for each in budget["partners"]]) == (77, ["billing"])
        assert "poolers of other namespaces" in wait_for_cause(orders, "BudgetShared")["evidence"][-1]
        assert "billing" in on(orders, "status").stdout
        for p in (billing, far):
            p.restart()
        wait_until_it_has(far, 30)
        assert all(p.condition("Ready")["status"] == "True" for p in (orders, billing, far))
    assert 70 <= census.peak <= 77
    assert not [error for each in floods for error in each.errors if "too many" in error]


@pytest.mark.crowd
def test_the_pooler_yields_to_direct_clients_and_takes_the_room_back(pooler, own_postgres):
    server = own_postgres()
    p, role = pooler(TWO_PODS, postgres=server), server.create_role()
    with never_refusing(server), contextlib.ExitStack() as outsiders:
        for _ in range(60):
            outsiders.enter_context(server.connect(role=role))
        wait_for(lambda: p.status()["budget"]["outsiders"] >= 60)
        with flood(p) as load, Census(server, f"usename = '{p.role.name}'") as pooled:
            wait_until_it_has(p, 15)
            # They come one by one while the pooler is as large as it may be.
            for count in (64, 68, 72):
                for _ in range(4):
                    outsiders.enter_context(server.connect(role=role))
                wait_for(lambda count=count: pooled.latest <= 97 - 9 - count)
            assert pooled.peak <= 97 - 60 - 5
            outsiders.close()
            wait_until_it_has(p, NEARLY_ALL)
    assert not load.errors


@pytest.mark.crowd
@pytest.mark.parametrize(
    ("kind", "cause"), [("ROLE", "UserLimitReached"), ("DATABASE", "DatabaseLimitReached")]
)
def test_a_connection_limit_on_the_server_is_kept_and_its_clients_wait(pooler, own_postgres, kind, cause):
    server = own_postgres()
    p = pooler(TWO_PODS, postgres=server)
    other = p.add_user()
    server.sql(f"ALTER {kind} {p.role.name if kind == 'ROLE' else p.dbname} CONNECTION LIMIT 10")
    wait_for(lambda: all("databases/" in grant or "servers/" in grant for grant in grants(p)))
    dsns = [p.dsn(user, host=host) for host in p.wait_ready().addresses() for user in (p.role, other)]
    with never_refusing(server), Flood(dsns[::2] * 20 + dsns[1::2]) as load:
        wait_for(lambda: min(load.done[dsn] for dsn in dsns) > 20, 60)
        assert "CONNECTION LIMIT" in wait_for_cause(p, cause)["summary"]
        assert [p.condition(each)["status"] for each in ("DatabaseReachable", "Ready")] == ["True", "True"]
    assert not load.errors


def grants(p):
    for host in p.addresses():
        p.sql("SELECT 1", host=host)
    return [pod["metadata"]["annotations"]["poolwarden.dev/grant"] for pod in p.pods()]


@pytest.mark.alone
def test_sixteen_pods_that_start_with_no_operator_leave_the_server_room(pooler, ns, own_postgres):
    server = own_postgres()
    p = pooler(GREEDY, postgres=server)
    (first,) = p.pods()
    with never_refusing(server) as census, flood(p, first), operator.stopped():
        wait_until_it_has(p, 72)
        ns.patch("Deployment", "orders-pooler", {"spec": {"replicas": 17}})
        wait_for(lambda: sum(map(has_tried_the_server, p.pods())) == 17, 120, interval=1)
        dsns = [p.dsn(host=host) for host in p.addresses()]
        with Flood(dsns * 2) as others:
            wait_for(lambda: len(others.done) >= 4)
        ready = [pod for pod in p.pods() if pod["status"]["containerStatuses"][0]["ready"]]
        assert 4 <= len(ready) < 17
    assert census.peak < 97


def has_tried_the_server(pod):
    return "is reachable" in kube.logs(pod["metadata"]["name"], pod["metadata"]["namespace"], "pooler")
