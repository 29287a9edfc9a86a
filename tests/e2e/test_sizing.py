"""The number of pods follows the database's size."""

import time

import pytest

from tests.harness import requests
from tests.harness.wait import wait_for

# The tests of arithmetic need no running pod.
NOWHERE = {"podTemplate": {"spec": {"nodeSelector": {"no-such": "node"}}}}


def asked_for(pooler):
    return pooler.ns.get("Deployment", "orders-pooler")["spec"]["replicas"]


def cpu(limit):
    return {"requests": {"cpu": "10m"}, "limits": {"cpu": limit}}


def test_pods_are_a_quarter_of_the_vcpus_and_scaling_adjusts_that(pooler):
    p = pooler(NOWHERE, wait=False)
    for spec, pods in [
        *(
            ({"database": {"vcpus": v}}, n)
            for v, n in [(4, 1), (8, 2), (16, 4), (32, 8), (64, 16), ("500m", 1)]
        ),
        ({"scaling": {"minReplicas": 3}}, 3),
        ({"database": {"vcpus": None, "machineType": "db.r6g.4xlarge"}}, 4),
        ({"scaling": {"vcpusPerPooler": 2, "maxReplicas": 6}}, 6),
    ]:
        p.patch(spec)
        p.wait_condition("Sized", True)
        assert (p.status()["replicas"], asked_for(p)) == (pods, pods)
    assert "cannot be scheduled" in p.wait_condition("Ready", False, "PodsFailing")["message"]


def test_raising_the_database_pods_cpu_limit_from_4_to_16_takes_1_pod_to_4(pooler, ns, kubernetes_minor):
    ns.pod("pg", {"app": "pg"}, resources=cpu("4"))
    p = pooler({"database": {"vcpusFrom": {"pods": {"matchLabels": {"app": "pg"}}}}})
    assert len(p.pods()) == 1

    if kubernetes_minor >= 33:
        resized = {"spec": {"containers": [{"name": "main", "resources": cpu("16")}]}}
        ns.patch("Pod", "pg", resized, subresource="resize", strategy="strategic-merge")
    else:
        ns.pod("pg-resized", {"app": "pg"}, resources=cpu("16"))
    wait_for(lambda: p.status()["readyReplicas"] == 4, 60)
    assert (p.status()["vcpus"], p.get()["metadata"]["generation"]) == (16, 1)


def test_an_objects_field_is_followed_and_a_failed_lookup_keeps_the_last_count(pooler, ns):
    def set_tier(tier):
        ns.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sql"}, "data": {"tier": tier}}
        )

    set_tier("db-custom-8-32768")
    source = {"apiVersion": "v1", "kind": "ConfigMap", "name": "sql", "fieldPath": "data.tier"}
    p = pooler({"database": {"vcpusFrom": {"object": source}}, **NOWHERE}, wait=False)
    wait_for(lambda: asked_for(p) == 2)
    set_tier("12")
    wait_for(lambda: asked_for(p) == 3)

    ns.delete("ConfigMap", "sql")
    message = p.wait_condition("Sized", False, "LookupFailed")["message"]
    assert "ConfigMap sql: it does not exist" in message
    assert "Keeping the last count, 12 vCPUs" in message
    assert asked_for(p) == 3


@pytest.mark.parametrize(
    ("database", "reason", "cure"),
    [
        ({"machineType": "db.r6g.metal"}, "UnknownMachineType", "spec.database.vcpus"),
        (
            {
                "vcpusFrom": {
                    "object": {"apiVersion": "v1", "kind": "Secret", "name": "a", "fieldPath": "data.b"}
                }
            },
            "KindNotAllowed",
            "vcpusFrom.kinds",
        ),
    ],
)
def test_a_size_that_can_never_be_read_stalls(pooler, database, reason, cure):
    p = pooler({"database": database, **NOWHERE}, wait=False)
    assert cure in p.wait_condition("Stalled", True, reason)["message"]
    assert p.condition("Reconciling")["status"] == "False"


def test_what_the_spec_points_at_is_watched_and_costs_no_request_at_rest(pooler, ns):
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    ns.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    ns.pod("pg", {"app": "pg"}, resources=cpu("4"))
    source = {"vcpusFrom": {"pods": {"matchLabels": {"app": "pg"}}}}
    with requests.counted(ns) as count:
        p = pooler({"database": source, "clients": [{"name": "web", "deployment": "web"}]})

        def is_quiet():
            before = count()
            time.sleep(7)
            return count() == before > 0

        wait_for(is_quiet, 45)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = {"metadata": {"name": "web"}, "spec": {"scaleTargetRef": target, "maxReplicas": 999}}
    ns.apply({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", **scaler})
    p.wait_condition("ClientsFit", False, timeout=15)
    ns.patch("Pod", "pg", {"metadata": {"labels": {"app": None}}})
    p.wait_condition("Sized", False, "LookupFailed", timeout=15)
