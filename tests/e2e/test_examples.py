"""The files under examples/, on the API server and with the real operator."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from poolwarden.api.database import Database
from poolwarden.contract.names import DIRECT_PORT, PAUSE_ANNOTATION, PROXY_PORT, REPORT_PORT
from poolwarden.plan import sizing
from tests.harness import kube, operator
from tests.harness.argocd import health
from tests.harness.wait import wait_for

EXAMPLES = kube.CHECKOUT / "examples"
# The lab lacks their CRDs, so only what a pooler takes from them is checked.
THIRD_PARTY = {"Certificate", "Cluster", "ExternalSecret"}


def example(name):
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))


@pytest.fixture(scope="module")
def orders(module_pooler):
    # Not named as in the examples, whose dry runs would merge with it.
    return module_pooler(name="running")


@pytest.mark.parametrize("name", sorted(str(path.relative_to(EXAMPLES)) for path in EXAMPLES.rglob("*.yaml")))
def test_the_api_server_accepts_it(name, module_ns):
    manifests = [manifest for manifest in example(name) if manifest["kind"] not in THIRD_PARTY]
    assert manifests
    for manifest in manifests:
        if account := manifest["kind"] == "Pod" and manifest["spec"].get("serviceAccountName"):
            module_ns.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}})
        module_ns.apply(manifest, dry_run=True)


@pytest.mark.parametrize(("name", "vcpus"), [("rds.yaml", 16), ("cloud-sql.yaml", 8)])
def test_the_machine_types_are_known(name, vcpus):
    (pooler,) = example(name)
    assert sizing.stated_vcpus(Database.model_validate(pooler["spec"]["database"])) == vcpus


def test_the_poolers_name_what_the_third_party_objects_offer():
    cluster, pooler = example("cloudnative-pg.yaml")
    assert sizing.field_vcpus(cluster, pooler["spec"]["database"]["vcpusFrom"]["object"]["fieldPath"]) == 8

    certificate, pooler = example("cert-manager.yaml")
    assert certificate["spec"]["secretName"] == pooler["spec"]["tls"]["certificateSecret"]["name"]

    external, pooler = example("external-secrets.yaml")
    labels = external["spec"]["target"]["template"]["metadata"]["labels"]
    assert labels == pooler["spec"]["userSelector"]["matchLabels"]
    assert {each["secretKey"] for each in external["spec"]["data"]} == {"username", "password"}


def test_a_network_policy_comes_and_goes_with_its_field(orders):
    """The lab does not enforce it."""
    (given,) = (manifest["spec"]["networkPolicy"] for manifest in example("network-policy.yaml"))
    name = f"{orders.name}-pooler"
    assert not orders.ns.get("NetworkPolicy", name)

    orders.patch({"networkPolicy": given})
    spec = wait_for(lambda: orders.ns.get("NetworkPolicy", name))["spec"]
    peers = {port["port"]: rule["from"] for rule in spec["ingress"] for port in rule["ports"]}
    *monitoring, reader = peers.pop(REPORT_PORT)
    clients = [*given["clients"], {"podSelector": spec["podSelector"]}]

    def selects(selector, labelled):
        return selector["matchLabels"].items() <= labelled["metadata"]["labels"].items()

    assert spec["policyTypes"] == ["Ingress"]
    assert peers == dict.fromkeys([DIRECT_PORT, PROXY_PORT], clients)
    assert monitoring == given["monitoring"]
    assert selects(spec["podSelector"], *orders.pods())
    assert selects(reader["namespaceSelector"], kube.get("Namespace", operator.NAMESPACE))
    assert selects(reader["podSelector"], operator.pods()[0])

    orders.patch({"networkPolicy": None})
    wait_for(lambda: not orders.ns.get("NetworkPolicy", name))


def test_argo_cd_sees_a_new_pooler_progress_to_healthy_and_never_degraded(pooler, ns):
    assert health(ns.apply(example("minimal.yaml")[1], dry_run=True))["status"] == "Progressing"
    new, seen = pooler(name="new", wait=False), []

    def is_healthy():
        seen.append(health(new.get()))
        return seen[-1]["status"] == "Healthy"

    wait_for(is_healthy, 60, interval=0.05)
    assert [each for each in seen[:-1] if each["status"] != "Progressing"] == []


def test_argo_cd_sees_an_edit_as_progressing_while_the_old_status_is_ready(orders):
    assert health(orders.wait_ready().get())["status"] == "Healthy"
    assert health(orders.patch({"pooling": {"maxPoolSize": 9}}))["status"] == "Progressing"


def test_argo_cd_sees_a_pause_as_suspended(orders):
    def pause(until):
        orders.ns.patch(
            "ConnectionPooler", orders.name, {"metadata": {"annotations": {PAUSE_ANNOTATION: until}}}
        )

    pause((datetime.now(UTC) + timedelta(minutes=5)).isoformat())
    orders.wait_condition("Ready", False, "Paused")
    paused = orders.get()
    pause(None)
    assert health(paused)["status"] == "Suspended"


def test_argo_cd_sees_a_stalled_pooler_as_degraded_with_the_cure(orders):
    orders.patch({"database": {"vcpus": None, "machineType": "abacus"}})
    orders.wait_condition("Stalled", True)
    stalled = health(orders.get())
    orders.patch({"database": {"vcpus": 2, "machineType": None}})

    assert stalled["status"] == "Degraded"
    assert "spec.database.vcpus" in stalled["message"]
