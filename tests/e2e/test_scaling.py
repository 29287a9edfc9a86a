"""kubectl scale, an autoscaler, `poolwarden clients` and `poolwarden rebalance`."""

import contextlib
import json
import os

import pytest

from tests.harness import kube
from tests.harness.command import on
from tests.harness.load import Load
from tests.harness.raw import Raw, query
from tests.harness.wait import wait_for


@pytest.fixture(scope="module")
def shared(module_pooler, module_own_postgres):
    return module_pooler(postgres=module_own_postgres())


def clients(p, *args):
    return json.loads(on(p, "clients", "-o", "json", *args).stdout)["items"]


def test_each_client_is_listed_with_its_state_pin_and_backend(shared):
    with contextlib.ExitStack() as stack:
        idle, listener, open_, busy = (
            stack.enter_context(Raw.to(shared, host=shared.addresses()[0], application_name=name))
            for name in ("idle", "listener", "open", "busy")
        )
        listener.rows("LISTEN news")
        pid = int(open_.value("BEGIN; SELECT pg_backend_pid()"))
        busy.send(query("SELECT pg_sleep(60)"))
        rows = {row["application"]: row for row in clients(shared)}
        assert {name: (row["state"], row["pin"]) for name, row in rows.items()} == {
            "idle": ("idle", ""),
            "listener": ("idle", "listen"),
            "open": ("idle in transaction", ""),
            "busy": ("active", ""),
        }
        assert rows["idle"]["address"].endswith(f":{idle.sock.getsockname()[1]}")
        _, line = on(shared, "clients", "--backend", pid).stdout.splitlines()
        assert all(
            part in line
            for part in ("open", str(pid), shared.role.name, shared.pods()[0]["metadata"]["name"])
        )


def test_a_client_in_a_pod_is_listed_with_that_pods_name(shared):
    script = f"""
import asyncio, uvloop
from poolwarden.contract.bundle import Endpoint
from poolwarden.contract.message import Server
from poolwarden.engine.keys import KeyCache
from poolwarden.engine.server.connection import Credential
from poolwarden.engine.server.dial import dial, resolve
async def main():
    server = Server("{shared.host}", 6432)
    client = await dial(Endpoint(server, "require", None), await resolve(server))
    await client.log_in("{shared.role.name}", "template1", (), Credential(b"{shared.role.password}"), KeyCache())
    await asyncio.sleep(120)
uvloop.run(main())
"""
    shared.ns.pod("web-1", image=os.environ["LAB_POOLER_IMAGE"], command=["python", "-c", script])

    def is_named():
        assert [row["pod"] for row in clients(shared, "-d", "template1")] == ["web-1"]
        return True

    wait_for(is_named, interval=0.5)
    shared.ns.delete("Pod", "web-1", grace=0)


def test_scaling_from_1_pod_to_3_and_rebalancing_moves_clients_with_no_error(shared):
    def counts():
        rows = clients(shared, "-d", shared.dbname)
        return sorted(
            sum(row["poolerPod"] == pod["metadata"]["name"] for row in rows) for pod in shared.pods()
        )

    with Load(shared, pinged=29, think=0.5, work=0) as load, shared.connect() as pinned:
        pinned.execute("LISTEN news")
        load.fill()
        wait_for(lambda: counts() == [30], interval=0.5)
        kube.kubectl("scale", "cpool/orders", "--replicas=3", "-n", shared.ns.name)
        assert "It is scaled to 3" in shared.wait_ready().condition("Sized")["message"]
        assert counts() == [0, 0, 30]
        answer = json.loads(on(shared, "rebalance", "-o", "json").stdout)
        assert answer["even"]
        assert max(answer["after"].values()) <= 12
        load.advance()
        pinned.execute("SELECT 1")
    assert load.errors() == []
    load.assert_exact()
    assert "annotations" not in shared.get()["metadata"]


def test_an_autoscaler_finds_the_pods_and_the_vcpu_rule_stays_the_floor(pooler, ns):
    p = pooler(
        {"database": {"vcpus": 8}, "podTemplate": {"spec": {"nodeSelector": {"no-such": "node"}}}}, wait=False
    )
    wait_for(lambda: p.status()["currentReplicas"] == 2)
    scale = kube.request("GET", kube.path_of("ConnectionPooler", "orders", ns.name, "scale"))
    assert (scale["spec"]["replicas"], scale["status"]["replicas"]) == (1, 2)
    wait_for(lambda: len(ns.list("Pod", labels=scale["status"]["selector"])) == 2)
    target = {"apiVersion": "poolwarden.dev/v1alpha1", "kind": "ConnectionPooler", "name": "orders"}
    spec = {"scaleTargetRef": target, "minReplicas": 4, "maxReplicas": 6}
    ns.apply(
        {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "orders"},
            "spec": spec,
        }
    )
    wait_for(lambda: ns.get("Deployment", "orders-pooler")["spec"]["replicas"] == 4, 90)
