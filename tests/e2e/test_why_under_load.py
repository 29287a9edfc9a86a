"""`why` on a pooler that has the node to itself."""

import pytest

from tests.harness.command import pgbench, wait_for_cause, why
from tests.harness.wait import wait_for


@pytest.mark.alone
def test_nothing_is_wrong_with_a_healthy_busy_pooler(pooler):
    orders = pooler({"pooling": {"maxPoolSize": 10}})
    transaction = "BEGIN;\nSELECT pg_sleep(0.01);\nCOMMIT;"
    with pgbench(orders.dsn(), transaction, "--rate=200", clients=30):
        wait_for(lambda: why(orders)["transactionsPerSecond"] > 150)
        assert [why(orders)["findings"] for _ in range(3)] == [[], [], []]


@pytest.mark.alone
def test_a_saturated_core(pooler):
    # With a part of a core, the engine is the slowest link on any machine.
    container = {"name": "pooler", "resources": {"limits": {"cpu": "200m"}}}
    orders = pooler({"pooling": {"maxPoolSize": 10}, "podTemplate": {"spec": {"containers": [container]}}})
    with pgbench(orders.dsn(), "SELECT 1", clients=30):
        finding = wait_for_cause(orders, "CoreSaturated")
    assert "set no limit" in finding["cure"]
    assert finding["morePodsHelp"]
