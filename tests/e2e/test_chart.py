"""The chart, as Helm renders it and as the API server enforces it."""

import json
import socket

import psycopg
import pytest

from poolwarden.contract.names import PROXY_PORT
from tests.harness import chart, kube, operator
from tests.harness.chart import helm_template, of_kind, render
from tests.harness.wait import wait_for


def may(verb, resource, namespace, *, group="", home=operator.NAMESPACE):
    attributes = {"verb": verb, "resource": resource, "group": group, "namespace": namespace}
    spec = {"user": f"system:serviceaccount:{home}:poolwarden", "resourceAttributes": attributes}
    return kube.request("POST", kube.path_of("SubjectAccessReview"), {"spec": spec})["status"]["allowed"]


def test_rendering_twice_gives_the_same_text():
    assert helm_template().stdout == helm_template().stdout != ""


@pytest.mark.parametrize(
    "values",
    [
        {"replica": 1},
        {"log": {"format": "xml"}},
        {"watchNamespaces": ["*"]},
        {"image": {"tag": 1.1}},
        {"monitoring": {"rules": True}},
    ],
    ids=json.dumps,
)
def test_a_mistaken_value_is_refused(values):
    assert "schema" in helm_template(values).stderr


def test_the_crd_survives_uninstall_and_can_be_left_out():
    (crd,) = of_kind("CustomResourceDefinition", render())
    assert crd["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    assert not of_kind("CustomResourceDefinition", render({"crds": {"install": False}}))


def test_both_images_and_their_pull_secrets_can_be_replaced():
    values = {
        "image": {"repository": "example.com/operator", "tag": "a"},
        "poolerImage": {"repository": "example.com/pooler", "tag": "b"},
        "imagePullSecrets": [{"name": "pull"}],
    }
    (deployment,) = of_kind("Deployment", render(values))
    pod = deployment["spec"]["template"]["spec"]
    env = {each["name"]: each.get("value") for each in pod["containers"][0]["env"]}

    assert pod["containers"][0]["image"] == "example.com/operator:a"
    assert pod["imagePullSecrets"] == [{"name": "pull"}]
    assert env["POOLWARDEN_POOLER_IMAGE"] == "example.com/pooler:b"
    assert json.loads(env["POOLWARDEN_POOLER_PULL_SECRETS"]) == ["pull"]


def test_the_operator_runs_under_restricted_pod_security():
    labels = kube.get("Namespace", operator.NAMESPACE)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    operator.wait_ready()


@pytest.mark.parametrize(
    ("verb", "group", "resource"),
    [
        ("patch", "poolwarden.dev", "connectionpoolers"),
        ("create", "", "pods"),
        ("create", "rbac.authorization.k8s.io", "rolebindings"),
        ("patch", "postgresql.cnpg.io", "clusters"),
        ("get", "coordination.k8s.io", "leases"),
    ],
)
def test_the_operator_lacks_rights_it_does_not_need(verb, group, resource):
    assert not may(verb, resource, "default", group=group)


def test_with_listed_namespaces_the_operator_has_rights_only_there(ns, module_ns):
    values = {"watchNamespaces": [ns.name], "identity": {"enabled": False}}
    manifests = render(values, namespace=module_ns.name)
    assert not of_kind("ClusterRole", manifests)
    for manifest in of_kind("Role", manifests) + of_kind("RoleBinding", manifests):
        kube.apply(manifest)

    wait_for(lambda: may("list", "secrets", ns.name, home=module_ns.name))
    assert not may("get", "secrets", "default", home=module_ns.name)
    assert not may("list", "secrets", module_ns.name, home=module_ns.name)


def test_monitoring_objects_are_optional_and_carry_the_given_labels():
    labelled = {"enabled": True, "labels": {"release": "prometheus"}}
    plain = render()
    manifests = render({"monitoring": dict.fromkeys(["podMonitors", "rules", "dashboard"], labelled)})
    added = [manifest for manifest in manifests if manifest not in plain]

    assert sorted(each["kind"] for each in added) == [
        "ConfigMap",
        "PodMonitor",
        "PodMonitor",
        "PrometheusRule",
    ]
    assert all(each["metadata"]["labels"]["release"] == "prometheus" for each in added)
    kube.apply(*of_kind("ConfigMap", added), dry_run=True)


def test_alerts_link_to_the_runbook_and_can_be_left_out_by_name():
    rules = {"enabled": True, "runbookUrl": "https://example.com/runbook", "disabled": ["PoolwardenPaused"]}
    (manifest,) = of_kind("PrometheusRule", render({"monitoring": {"rules": rules}}))
    links = {
        rule["alert"]: rule["annotations"]["runbook_url"] for rule in manifest["spec"]["groups"][0]["rules"]
    }

    assert "PoolwardenPaused" not in links
    assert links["PoolwardenNotReady"] == "https://example.com/runbook#poolwardennotready"
    assert (
        "no alert named Typo"
        in helm_template({"monitoring": {"rules": rules | {"disabled": ["Typo"]}}}).stderr
    )


@pytest.mark.alone
class TestAReleaseForOneNamespace:
    @pytest.fixture(scope="class")
    @classmethod
    def orders(cls, module_ns, module_pooler):
        values = {
            "watchNamespaces": [module_ns.name],
            "identity": {"enabled": False},
            "log": {"format": "json", "level": "debug"},
        }
        with chart.upgraded(values):
            orders = module_pooler()
            yield orders
            orders.delete()

    def test_it_needs_only_roles_and_ignores_other_namespaces(self, orders, pooler):
        for kind in ("ClusterRole", "ClusterRoleBinding"):
            assert not kube.list(kind, labels=f"app.kubernetes.io/instance={operator.RELEASE}")
        outsider = pooler(wait=False)
        orders.patch({"pooling": {"maxPoolSize": 7}})

        assert orders.wait_ready().sql("SELECT 1") == [(1,)]
        assert not outsider.status().get("conditions")
        assert not outsider.ns.list("Deployment")

    def test_every_line_of_its_logs_is_json(self, orders):
        (pod,) = orders.pods()
        with pytest.raises(psycopg.OperationalError):
            orders.connect(password="wrong")
        orders.sql("SELECT 1")
        with socket.create_connection((pod["status"]["podIP"], PROXY_PORT)) as stranger:
            stranger.sendall(b"this is not a TLS handshake")

        def of_operator():
            return "".join(
                kube.logs(each["metadata"]["name"], operator.NAMESPACE) for each in operator.pods()
            )

        def of_container(name):
            return wait_for(lambda: kube.logs(pod["metadata"]["name"], orders.ns.name, name))

        assert '"level":"debug"' in of_container("pooler")
        for log in (wait_for(of_operator), of_container("pooler")):
            for line in log.splitlines():
                assert json.loads(line).keys() == {"time", "level", "logger", "message"}

    def test_the_operator_runs_under_any_uid_as_on_openshift(self, orders):
        def run_as(user, group):
            template = {"spec": {"securityContext": {"runAsUser": user, "runAsGroup": group}}}
            kube.patch("Deployment", operator.RELEASE, operator.NAMESPACE, {"spec": {"template": template}})
            wait_for(
                lambda: (
                    {pod["spec"]["securityContext"].get("runAsUser") for pod in operator.pods()} == {user}
                ),
                90,
            )
            operator.wait_ready()

        try:
            run_as(1000650000, 0)
            assert orders.change({"pooling": {"maxPoolSize": 6}}).sql("SELECT 1")
        finally:
            run_as(None, None)

    def test_upgrading_the_operator_restarts_no_pooler_pod(self, orders):
        def containers(pods):
            return {each["containerID"] for pod in pods for each in pod["status"]["containerStatuses"]}

        operators, poolers = containers(operator.pods()), containers(orders.pods())
        with orders.connect() as connection, connection.transaction():
            chart.upgrade(chart.release_values() | {"podAnnotations": {"upgraded": "yes"}})
            # Only the new leader can make this generation Ready.
            orders.patch({"pooling": {"maxPoolSize": 8}})
            orders.wait_ready()
            assert connection.execute("SELECT 1").fetchone() == (1,)

        assert containers(operator.pods()).isdisjoint(operators)
        assert containers(orders.pods()) == poolers
