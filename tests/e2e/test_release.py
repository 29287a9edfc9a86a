"""The output of `make dist`, with nothing from the checkout."""

import contextlib
import json
import subprocess
import tarfile

import pytest
import yaml

from tests.harness import dist, kube, local, operator

CRD = "connectionpoolers.poolwarden.dev"


def images(pods):
    return {each["image"].rpartition(":")[0] for pod in pods for each in pod["spec"]["containers"]}


def assert_it_serves(pooler):
    operator.wait_ready()
    orders = pooler()
    assert orders.sql("SELECT current_user") == [(orders.role.name,)]
    assert images(operator.pods()) == {f"{dist.REGISTRY}/operator"}
    assert images(orders.pods()) == {f"{dist.REGISTRY}/pooler"}
    orders.delete()


@pytest.mark.alone
class TestAnInstall:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def _vacancy(cls):
        with dist.vacancy():
            yield

    def test_the_chart_serves_a_query(self, pooler):
        try:
            dist.helm("install", operator.RELEASE, dist.file("*.tgz"))
            assert_it_serves(pooler)
        finally:
            dist.uninstall()

    def test_the_manifest_serves_a_query(self, pooler):
        manifests = list(yaml.load_all(dist.file("*.yaml").read_text(), yaml.CSafeLoader))
        # The lab has these two already, and keeps them.
        kept = [each for each in manifests if each["kind"] in ("Namespace", "CustomResourceDefinition")]
        assert [each["metadata"]["name"] for each in kept] == [operator.NAMESPACE, CRD]
        try:
            kube.kubectl("apply", "-f", dist.file("*.yaml"))
            assert_it_serves(pooler)
        finally:
            rest = [each for each in manifests if each not in kept]
            kube.kubectl("delete", "--ignore-not-found", "-f", "-", stdin=yaml.dump_all(rest))
            kube.kubectl("annotate", "crd", CRD, "kubectl.kubernetes.io/last-applied-configuration-")


def test_the_wheel_runs_a_pooler_outside_the_checkout(postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(local, "PROGRAM", dist.programs() / "poolwarden")
    with contextlib.closing(local.LocalPooler(tmp_path, postgres)) as pooler:
        assert pooler.sql("SELECT current_user") == [(pooler.role.name,)]


def test_the_wheel_brings_none_of_the_operators_own_dependencies():
    installed = {path.name for path in dist.programs().parent.glob("lib/*/site-packages/*")}
    assert "poolwarden" in installed
    assert not installed & {"kopf", "kubernetes", "prometheus_client", "pydantic_settings"}


@pytest.mark.parametrize("target", ["operator", "pooler"])
def test_a_bill_of_materials_has_debians_packages_and_pythons(target):
    bill = json.loads(dist.file(f"*-{target}-*.spdx.json").read_text())
    names = {package["name"] for package in bill["packages"]}
    assert {"libc6", "python3", "aiohttp", "uvloop"} <= names
    assert ("kopf" in names) == (target == "operator")


def test_the_chart_has_its_licence():
    with tarfile.open(dist.file("*.tgz")) as archive:
        assert "poolwarden/LICENSE" in archive.getnames()


def test_every_file_has_its_checksum():
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=dist.files(), text=True)
    assert set(checked.splitlines()) == {f"{path.name}: OK" for path in dist.files().glob("poolwarden-*")}
