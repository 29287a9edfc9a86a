"""The operator and the CLI with a pod's credentials, on the image's own Python."""

import contextlib
import json
import os
from pathlib import Path

import pytest
import yaml

from poolwarden.kube.service_account import FOLDER
from tests.harness import kube
from tests.harness.command import poolwarden
from tests.harness.front_door import FrontDoor, as_for_an_operator, is_kopf_watching
from tests.harness.old_authority import OldAuthority
from tests.harness.wait import wait_for

CLI = ("python", "-c", "from poolwarden.cli.main import main; main()")


@pytest.fixture
def door():
    with contextlib.closing(FrontDoor(os.environ["LAB_DB_HOST"])) as door:
        door.answer = as_for_an_operator
        yield door


def start_operator(ns, door, authority):
    ns.secret("account", token="s3cret", **{"ca.crt": authority.pem})
    settings = dict.fromkeys(["NAMESPACE", "POD", "RELEASE", "POOLER_IMAGE", "CLUSTER_DOMAIN"], "any")
    settings |= {
        "POOLER_PULL_POLICY": "Never",
        "IDENTITY": "false",
        "LOG_FORMAT": "text",
        "LOG_LEVEL": "info",
    }
    variables = {f"POOLWARDEN_{name}": value for name, value in settings.items()}
    variables |= {"KUBERNETES_SERVICE_HOST": door.host, "KUBERNETES_SERVICE_PORT": str(door.port)}
    ns.pod(
        "operator",
        image=os.environ["LAB_OPERATOR_IMAGE"],
        env=[{"name": name, "value": value} for name, value in variables.items()],
        volumes=[{"name": "account", "secret": {"secretName": "account"}}],
        volumeMounts=[{"name": "account", "mountPath": str(FOLDER)}],
    )


def test_the_operator_starts_where_the_ca_has_no_key_identifiers(ns, door):
    start_operator(ns, door, door.authority)
    wait_for(lambda: is_kopf_watching(door), 90)
    assert {visit.token for visit in door.visits} == {"s3cret"}


def test_the_operator_still_refuses_a_server_that_its_ca_has_not_signed(ns, door):
    start_operator(ns, door, OldAuthority())
    wait_for(lambda: "certificate verify failed" in kube.logs("operator", ns.name), 90)
    assert not door.visits


@pytest.fixture(scope="module")
def orders(module_pooler):
    return module_pooler()


def allow(ns, name, resources, subject):
    kube.kubectl("-n", ns.name, "create", "role", name, "--verb=get,list,create", f"--resource={resources}")
    kube.kubectl("-n", ns.name, "create", "rolebinding", name, f"--role={name}", subject)


def test_the_cli_in_a_pod_reads_a_pooler_of_its_own_namespace(orders):
    ns = orders.ns
    allow(ns, "pod", "connectionpoolers,pods,pods/portforward", f"--serviceaccount={ns}:default")
    ns.pod("shell", image=os.environ["LAB_OPERATOR_IMAGE"], command=["sleep", "300"])
    wait_for(lambda: ns.get("Pod", "shell")["status"]["phase"] == "Running", 90)

    def why():
        return json.loads(kube.kubectl("-n", ns.name, "exec", "shell", "--", *CLI, "why", "orders", "-ojson"))

    # A pod that could not be asked would be a finding.
    assert wait_for(why, 60, interval=1)["findings"] == []


def test_the_cli_has_only_the_rights_of_whom_it_impersonates(orders, tmp_path):
    allow(orders.ns, "readers", "connectionpoolers,pods", "--group=readers")
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    config["users"][0]["user"] |= {"as": "ada", "as-groups": ["others", "readers"]}
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    flags = "--kubeconfig", tmp_path / "config", "-n", orders.ns

    assert "orders" in poolwarden("status", *flags).stdout
    assert 'User "ada" cannot list' in poolwarden("status", "-A", *flags, code=1).stderr
    assert "pods/portforward" in poolwarden("why", "orders", *flags, code=1).stderr
