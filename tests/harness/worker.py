"""The lab's second node. There is one, so only one file of tests may use it at a time."""

import contextlib
import subprocess

from tests.harness import kube

TOLERATIONS = [{"key": "lab/worker", "operator": "Exists"}]
# With this template, two pods take one node each.
SPREAD = {
    "spec": {
        "tolerations": TOLERATIONS,
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "DoNotSchedule",
                "nodeTaintsPolicy": "Honor",
                "labelSelector": {"matchLabels": {"app.kubernetes.io/name": "poolwarden-pooler"}},
            }
        ],
    }
}


def _run(command):
    script = kube.CHECKOUT / "tests/lab/worker"
    return subprocess.run([script, command], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


class Worker:
    def __init__(self):
        self.name = _run("start")

    def near_and_far(self, pooler):
        """The pooler's pod on the first node, and its pod on this one."""
        near, far = sorted(pooler.pods(), key=lambda pod: pod["spec"]["nodeName"] == self.name)
        assert far["spec"]["nodeName"] == self.name != near["spec"]["nodeName"]
        return near, far

    @contextlib.contextmanager
    def cut_off(self):
        _run("cut")
        try:
            yield
        finally:
            _run("heal")

    def kill(self):
        _run("kill")

    def close(self):
        _run("remove")
