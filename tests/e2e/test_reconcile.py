"""The operator's care of a pooler's objects."""

import pytest

from tests.harness import kube
from tests.harness.wait import wait_for

CHILDREN = [
    ("Deployment", "orders-pooler"),
    ("Service", "orders"),
    ("Service", "orders-proxy"),
    ("ConfigMap", "orders-ca"),
    ("Secret", "orders-pooler"),
    ("Secret", "orders-pooler-keys"),
    ("PodDisruptionBudget", "orders-pooler"),
]


@pytest.fixture(scope="module")
def shared(module_pooler, module_own_postgres):
    return module_pooler(postgres=module_own_postgres())


def test_kubectl_get_shows_ready_pods_mode_vcpus_and_reason(shared):
    header, row = (line.split() for line in kube.kubectl("get", "cpool", "-n", shared.ns.name).splitlines())
    assert dict(zip(header[:-1], row, strict=False)) == {
        "NAME": "orders",
        "READY": "True",
        "PODS": "1",
        "MODE": "transaction",
        "VCPUS": "2",
        "BUDGET": "77",
        "WAITING": "0",
        "REASON": "Ready",
    }
    assert wait_for(lambda: shared.ns.list("Event", fields="reason=Ready"))


def test_nothing_is_written_on_the_users_objects(shared):
    for theirs in (shared.get(), shared.ns.get("Secret", shared.secret)):
        assert not theirs["metadata"].keys() & {"finalizers", "annotations", "ownerReferences"}


def test_a_settled_pooler_causes_no_writes(shared):
    def versions():
        objects = [shared.get(), *shared.pods(), *(shared.ns.get(*child) for child in CHILDREN)]
        return [each["metadata"]["resourceVersion"] for each in objects], len(shared.ns.list("Event"))

    wait_for(lambda: shared.status()["budget"]["inUse"] == 1)
    wait_for(lambda: shared.ns.get("PodDisruptionBudget", "orders-pooler")["status"]["currentHealthy"] == 1)
    before = versions()
    # The label makes the operator look again.
    shared.ns.secret(
        shared.secret, {"touched": "yes"}, username=shared.role.name, password=shared.role.password
    )
    with pytest.raises(AssertionError):
        wait_for(lambda: versions() != before, 12, interval=1)


def test_drift_is_mended(shared):
    ns = shared.ns
    trusted = ns.get("ConfigMap", "orders-ca")["data"]
    ns.patch("Service", "orders", {"spec": {"selector": {"app": "other"}}})
    ns.patch("ConfigMap", "orders-ca", {"data": {"ca.crt": "broken"}})
    ns.patch("Secret", "orders-pooler", {"data": {"bundle.json": "e30="}})
    ns.patch("Deployment", "orders-pooler", {"spec": {"replicas": 2}})
    ns.delete("Service", "orders-proxy")
    wait_for(lambda: ns.get("Service", "orders")["spec"]["selector"] == {"poolwarden.dev/pooler": "orders"})
    wait_for(lambda: ns.get("ConfigMap", "orders-ca")["data"] == trusted)
    wait_for(lambda: ns.get("Secret", "orders-pooler")["data"]["bundle.json"] != "e30=")
    wait_for(lambda: ns.get("Deployment", "orders-pooler")["spec"]["replicas"] == 1)
    wait_for(lambda: ns.get("Service", "orders-proxy"))
    assert wait_for(lambda: shared.wait_ready().sql("SELECT 1"))


def test_a_pod_template_that_kubernetes_refuses_stalls_and_the_pods_serve_on(shared):
    for template in ({"restartPolicy": "Sometimes"}, {"nodeSelectr": {"a": "b"}}):
        shared.patch({"podTemplate": None})
        shared.patch({"podTemplate": {"spec": template}})
        message = shared.wait_condition("Stalled", True, "ObjectRefused")["message"]
        assert next(iter(template)) in message
        assert "spec.podTemplate" in message
        assert shared.sql("SELECT 1")
    shared.change({"podTemplate": None})


def test_a_selector_that_kubernetes_refuses_stalls_and_the_pods_serve_on(shared):
    shared.patch({"userSelector": {"matchLabels": {"not a key": "x"}}})
    assert "spec.userSelector" in shared.wait_condition("Stalled", True, "InvalidSpec")["message"]
    assert shared.sql("SELECT 1")
    shared.change({"userSelector": None})


def test_the_pod_template_and_service_settings_are_merged_over_ours(shared):
    container = {"name": "pooler", "resources": {"requests": {"cpu": "70m"}}}
    template = {"metadata": {"labels": {"team": "shop"}}, "spec": {"containers": [container]}}
    shared.change(
        {"podTemplate": template, "services": {"direct": {"type": "NodePort", "annotations": {"a": "b"}}}}
    )
    (pod,) = shared.pods()
    assert pod["metadata"]["labels"]["team"] == "shop"
    assert [each["resources"]["requests"]["cpu"] for each in pod["spec"]["containers"]] == ["70m"]
    service = shared.ns.get("Service", "orders")
    assert (service["spec"]["type"], service["metadata"]["annotations"]) == ("NodePort", {"a": "b"})


def test_a_container_with_no_image_is_named_and_the_pods_serve_on(shared):
    born = shared.change({"podTemplate": None}).incarnations()
    shared.patch({"podTemplate": {"spec": {"containers": [{"name": "pgbouncer", "resources": {}}]}}})
    assert "container pgbouncer" in shared.wait_condition("Stalled", True, "ContainerHasNoImage")["message"]
    assert shared.sql("SELECT 1")
    assert shared.change({"podTemplate": None}).incarnations() == born


def test_the_pod_runs_under_any_uid(shared):
    shared.change({"podTemplate": {"spec": {"securityContext": {"runAsUser": 1000650000}}}})
    assert shared.wait_settled().sql("SELECT 1")


def test_a_strangers_object_is_reported_and_left_alone_and_deletion_leaves_nothing(pooler, ns):
    manifest = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "orders"},
        "spec": {"ports": [{"port": 80}]},
    }
    stranger = ns.apply(manifest)
    p = pooler(wait=False)
    assert "Service orders exists" in p.wait_condition("Stalled", True, "NameTaken")["message"]
    assert ns.get("Service", "orders") == stranger

    ns.delete("Service", "orders")
    p.wait_ready()
    p.delete()
    labelled = "poolwarden.dev/pooler=orders"
    wait_for(
        lambda: not any(ns.list(kind, labels=labelled) for kind in {"Pod", "ReplicaSet", *dict(CHILDREN)}),
        90,
        interval=0.5,
    )
    assert not any(ns.get(*child) for child in CHILDREN)
