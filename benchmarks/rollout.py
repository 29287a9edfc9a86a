"""What replacing every pod costs the API server."""

from collections.abc import Iterator

from benchmarks.baselines import stage
from benchmarks.figures import Figure
from benchmarks.tools import operator_metric, timed
from tests.harness.pooler import Pooler

# Twenty pods must fit on the lab's two cores.
SMALL = {"spec": {"containers": [{"name": "pooler", "resources": {"requests": {"cpu": "10m"}}}]}}


def run() -> Iterator[Figure]:
    for pods in (4, 16):
        with stage(max_connections=60 * pods) as (ns, postgres):
            ours = Pooler(ns, postgres, {"database": {"vcpus": 4 * pods}, "podTemplate": SMALL}).wait_ready(
                120
            )
            before = operator_metric("writes_total")
            yield Figure(f"Rollout of {pods} pods", [timed(ours.restart)], "s")
            writes = operator_metric("writes_total") - before
            yield Figure(f"Rollout of {pods} pods: operator's writes for each pod", [writes / pods], "")
