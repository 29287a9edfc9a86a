"""What status says of the budget and of the declared clients."""

import pytest

from tests.harness.flood import Census, Flood
from tests.harness.wait import wait_for


@pytest.fixture(scope="module")
def server(module_own_postgres):
    return module_own_postgres(max_connections=53)


@pytest.fixture(scope="module")
def shared(module_pooler, server):
    return module_pooler({"database": {"vcpus": 8}}, postgres=server)


def test_the_budget_is_read_from_the_server_and_followed(shared, server):
    expected = {"maxConnections": 53, "reserved": 3, "connections": 40}
    assert shared.status()["budget"].items() >= expected.items()
    assert "15 for each vCPU: 120" in shared.wait_condition("BudgetSufficient", True)["message"]

    server.configure(max_connections=33)
    server.stop()
    server.start()
    wait_for(lambda: shared.status()["budget"]["connections"] == 24)
    assert shared.change({"budget": {"percent": 50}}).status()["budget"]["connections"] == 15
    assert (
        shared.change({"budget": {"percent": None, "connections": 999}}).status()["budget"]["connections"]
        == 30
    )
    shared.change({"budget": None})


def test_a_budget_too_small_says_the_number_to_set_and_that_number_works(shared):
    shared.patch({"budget": {"connections": 3}})
    assert (
        "Set spec.budget.connections to 6."
        in shared.wait_condition("BudgetSufficient", False, "TooSmallForPods")["message"]
    )
    shared.change({"budget": {"connections": 6}}).wait_condition("BudgetSufficient", True)

    users = shared.get()["spec"]["users"]
    shared.patch({"users": [users[0] | {"databases": [shared.dbname]}], "pooling": {"minPoolSize": 4}})
    assert (
        "Set spec.budget.connections to 12."
        in shared.wait_condition("BudgetSufficient", False, "TooSmallForWarmPools")["message"]
    )
    shared.change({"budget": {"connections": 12}}).wait_condition("BudgetSufficient", True)
    wait_for(lambda: len(shared.backends()) == 8)
    shared.change({"users": users, "pooling": None, "budget": None})


def test_poolers_whose_pods_together_do_not_fit_a_server_say_so(pooler, own_postgres):
    small = own_postgres(max_connections=12)
    both = [
        pooler({"database": {"vcpus": 8}}, name=name, postgres=small, wait=False) for name in ("one", "two")
    ]
    for p in both:
        message = p.wait_condition("BudgetSufficient", False, "ServerOvercommitted")["message"]
        assert "need 8 connections" in message
    both[1].delete()
    # It stays a partner until its pods have drained.
    wait_for(lambda: "other" not in both[0].wait_condition("BudgetSufficient", True)["message"], 90)


def test_a_replica_has_a_route_and_a_budget_of_its_own(shared, server):
    replica = server.standby(max_connections=43)
    shared.change({"databases": [{"name": "reports", "database": shared.dbname, "host": replica.host}]})
    assert shared.sql("SELECT pg_is_in_recovery()", dbname="reports") == [(True,)]
    wait_for(lambda: shared.status()["budget"]["others"][0]["connections"] == 32)

    dsns = [shared.dsn(dbname=name, sslmode="require") for name in (shared.dbname, "reports")]
    with (
        Census(server) as primary,
        Census(replica) as second,
        Flood(dsns * 40, "SELECT pg_sleep(0.5)") as flood,
    ):
        wait_for(lambda: primary.latest >= 18 and second.latest >= 26)
        shared.wait_condition("Saturated", True)
    assert primary.peak <= 24
    assert second.peak <= 32
    assert not flood.errors
    shared.wait_condition("Saturated", False)
    shared.change({"databases": []})


def test_declared_clients_are_checked_with_one_pod_down(shared):
    ns, labels = shared.ns, {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "none"}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    shared.patch(
        {"clients": [{"name": "web", "deployment": "web", "workers": 4}, {"name": "job", "containers": 2}]}
    )
    shared.wait_condition("ClientsFit", "Unknown", "DeploymentMissing")

    ns.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    assert "can open 30 connections" in shared.wait_condition("ClientsFit", True)["message"]

    scaling = {
        "maxReplicas": 100,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
    }
    ns.apply(
        {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web"},
            "spec": scaling,
        }
    )
    assert "from 5000 to 6030" in shared.wait_condition("ClientsFit", False, "TooManyClients")["message"]
