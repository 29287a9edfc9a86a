"""Traffic does not depend on the operator or the API server."""

import pytest

from tests.harness import operator, processes
from tests.harness.flood import Census, Flood
from tests.harness.load import Load
from tests.harness.outage import api_server_stopped
from tests.harness.wait import wait_for

pytestmark = pytest.mark.alone


@pytest.fixture(scope="module")
def shared(module_pooler, module_own_postgres):
    return module_pooler(postgres=module_own_postgres())


def test_a_replaced_pod_serves_while_the_operator_is_down(shared):
    flood = Flood([shared.dsn(dbname=name, sslmode="require") for name in (shared.dbname, "template1")] * 60)
    with Census(shared.postgres) as census, flood, Load(shared, short=2, pinged=4) as load:
        wait_for(lambda: census.latest > 65)
        with operator.stopped():
            old = shared.pods()[0]["metadata"]["name"]
            shared.ns.delete("Pod", old)
            wait_for(lambda: not shared.ns.get("Pod", old), 90)
            assert "poolwarden.dev/grant" not in shared.pods()[0]["metadata"]["annotations"]
            load.advance()
        wait_for(lambda: "poolwarden.dev/grant" in shared.pods()[0]["metadata"]["annotations"], 60)
        shared.wait_ready()
    assert load.errors() == []
    load.assert_exact()
    # The new pod takes a standing share of 9 beside the whole budget of the old one.
    assert 65 < census.peak <= 77 + 9
    assert not [error for error in flood.errors if "too many" in error]


def test_the_standby_takes_over_from_a_leader_that_hangs(shared):
    old = operator.leader()
    with processes.frozen(old, old["spec"]["containers"][0]["name"], "python"):
        shared.change({"pooling": {"maxPoolSize": 7}})
        assert operator.leader()["metadata"]["name"] != old["metadata"]["name"]
    operator.wait_ready()


def test_traffic_goes_on_and_a_killed_engine_comes_back_while_the_api_server_is_down(shared):
    (pod,) = shared.pods()
    through_service = shared.dsn()
    with Load(shared, dsn=through_service, short=2, plain=2) as load, api_server_stopped():
        # Longer than the Lease, so that the operator must win it again.
        load.advance(600)
        errors = load.errors()
        processes.kill(pod, "pooler", "python")
        load.advance()
    assert errors == []
    shared.change({"pooling": {"maxPoolSize": 8}})
