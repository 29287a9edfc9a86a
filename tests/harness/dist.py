"""What `make lab-dist` leaves: the files of a release, and the CLI as its wheel installs it."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from tests.harness import chart, kube, operator
from tests.harness.wait import wait_for

REGISTRY = "localhost/poolwarden-dist"


def _part(name):
    path = Path(os.environ["LAB_STATE"], "dist", name)
    assert path.exists(), "this needs the output of make dist: run make lab-dist"
    return path


def files():
    return _part("files")


def file(pattern):
    (found,) = files().glob(pattern)
    return found


def programs():
    return _part("cli/bin")


def helm(*args):
    done = subprocess.run(
        ["helm", *args, "--namespace", operator.NAMESPACE], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def uninstall():
    helm("uninstall", operator.RELEASE, "--ignore-not-found")
    wait_for(lambda: not operator.pods(), 90, what="the operator's pods to go")
    # The operator lost its rights before it could release this, and the next would wait for it to expire.
    kube.delete("Lease", operator.RELEASE, operator.NAMESPACE)


@contextlib.contextmanager
def vacancy():
    """A lab with no operator, for tests marked `alone`. The CRD stays: deleting it would delete every pooler."""
    values = chart.release_values()
    try:
        uninstall()
        yield
    finally:
        uninstall()
        flags = "--take-ownership", "--force-conflicts", "--set-json", json.dumps(values)
        helm("install", operator.RELEASE, chart.CHART, *flags)
        operator.wait_ready()
        wait_for(operator.leader)
        assert chart.release_values() == values
