"""No way of stopping a pod cuts a transaction."""

import pytest

from tests.harness import connector, kube
from tests.harness.load import Load
from tests.harness.wait import wait_for

EVERY_KIND = {"short": 2, "pinged": 4, "slow": 1, "repeatable": 2, "deferrable": 2, "plain": 2, "asyncpg": 3}


@pytest.fixture(scope="module")
def shared(module_pooler, module_own_postgres):
    return module_pooler({"database": {"vcpus": 16}}, postgres=module_own_postgres())


def assert_unharmed(load):
    load.assert_exact()
    assert load.errors("short", "pinged", "slow", "repeatable", "deferrable") == []


def evict(p, pod):
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    return kube.request("POST", kube.path_of("Pod", name, p.ns.name, "eviction"), eviction)


def test_a_rollout_and_scaling_4_to_1_to_4(shared):
    with Load(shared, **EVERY_KIND) as load:
        shared.restart()
        for vcpus in (4, 16):
            shared.patch({"database": {"vcpus": vcpus}})
            assert len(shared.wait_settled().pods()) == vcpus // 4
        load.advance()
    assert_unharmed(load)


def test_scaling_3_to_1_and_deleting_that_one_refuses_no_new_connection(shared):
    shared.change({"database": {"vcpus": 12}}).wait_settled()
    with Load(shared, dsn=shared.dsn(connect_timeout=5), short=4, work=0) as load:
        leaving = {pod["metadata"]["name"] for pod in shared.pods()}
        shared.patch({"database": {"vcpus": 4}})
        (last,) = wait_for(lambda: len(pods := shared.pods()) == 1 and pods)
        leaving.remove(last["metadata"]["name"])
        wait_for(
            lambda: any("closing clients" in kube.logs(name, shared.ns.name, "pooler") for name in leaving)
        )
        shared.ns.delete("Pod", last["metadata"]["name"])
        wait_for(lambda: not shared.ns.get("Pod", last["metadata"]["name"]), 90)
        load.advance()
    assert load.errors() == []


def test_the_ledger_sees_a_cut_in_the_first_statement_of_a_transaction(shared):
    server = shared.wait_settled().postgres
    blocked = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    with Load(shared, short=1, pinged=1) as load, server.connect(shared.dbname, autocommit=False) as admin:
        admin.execute("LOCK ledger")
        wait_for(
            lambda: (
                server.sql(blocked) is not None
                and {each.kind for each in load.failures} == {"short", "pinged"}
            )
        )
    assert {failure.when for failure in load.failures} == {"during"}


def test_an_eviction_and_the_second_one_waits_for_the_first(shared):
    shared.change({"database": {"vcpus": 8}}).wait_settled()
    first, second = shared.pods()
    with Load(shared, **EVERY_KIND) as load:
        wait_for(lambda: evict(shared, first))
        with pytest.raises(kube.ApiError, match="disruption budget"):
            evict(shared, second)
        wait_for(lambda: evict(shared, second), 60)
        shared.wait_settled()
        load.advance()
    assert_unharmed(load)


def test_a_lone_pod_serves_until_its_replacement_does_even_for_clients_that_never_pause(shared):
    shared.change({"database": {"vcpus": 2}}).wait_settled()
    with Load(shared, think=0, **EVERY_KIND) as load:
        (pod,) = shared.pods()
        wait_for(lambda: evict(shared, pod))
        wait_for(lambda: not shared.ns.get("Pod", pod["metadata"]["name"]), 90)
        load.advance()
    assert_unharmed(load)


def test_deleting_a_lone_pod_with_a_few_milliseconds_of_delay(shared):
    with connector.forwarding(shared.host, 6432, delay=0.002) as port:
        dsn = shared.dsn(host="127.0.0.1", port=port)
        with Load(shared, dsn=dsn, **EVERY_KIND) as load:
            shared.ns.delete("Pod", shared.pods()[0]["metadata"]["name"])
            shared.wait_settled()
            load.advance()
    assert_unharmed(load)


def test_port_3307_drains_alike(shared):
    with connector.tunnel(shared) as port:
        dsn = shared.dsn(host="127.0.0.1", port=port, sslmode="disable")
        with Load(shared, dsn=dsn, **EVERY_KIND) as load:
            shared.restart()
            load.advance()
    assert_unharmed(load)
