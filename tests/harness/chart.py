"""The chart: rendered, or as the lab's release."""

import contextlib
import json
import subprocess

import yaml

from tests.harness import kube, operator

CHART = kube.CHECKOUT / "charts/poolwarden"


def _helm(*args, values=None, namespace=operator.NAMESPACE):
    command = ["helm", *args, "--namespace", namespace]
    return subprocess.run(
        command, input=json.dumps(values or {}), capture_output=True, text=True, check=False
    )


def _output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def helm_template(values=None, **options):
    return _helm("template", operator.RELEASE, CHART, "-f", "-", values=values, **options)


def render(values=None, **options):
    text = _output(helm_template(values, **options))
    return [manifest for manifest in yaml.load_all(text, yaml.CSafeLoader) if manifest]


def of_kind(kind, manifests):
    return [manifest for manifest in manifests if manifest["kind"] == kind]


def release_values():
    return json.loads(_output(_helm("get", "values", operator.RELEASE, "--output", "json")))


def upgrade(values, folder=CHART):
    """Returns once the old operator pods are gone."""
    flags = "--reset-values", "--force-conflicts", "--history-max=3", "--wait", "--timeout=90s"
    _output(_helm("upgrade", operator.RELEASE, folder, *flags, "-f", "-", values=values))
    operator.wait_ready()


@contextlib.contextmanager
def upgraded(values):
    """For tests marked `alone`."""
    before = release_values()
    try:
        upgrade(before | values)
        yield
    finally:
        upgrade(before)
