"""From kubectl to running pods, and what an idle pod and operator weigh."""

import json
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.baselines import Baseline, stage
from benchmarks.figures import Figure
from benchmarks.tools import timed
from tests.harness import kube, operator, processes
from tests.harness.pooler import Pooler
from tests.harness.processes import cpu_seconds, resident_mib
from tests.harness.wait import wait_for

ROUNDS = 5


def _confirmed(ours: Pooler) -> None:
    def applied() -> bool:
        pooler = ours.get()
        (condition,) = (c for c in pooler["status"]["conditions"] if c["type"] == "ConfigApplied")
        return (condition["status"], condition["observedGeneration"]) == (
            "True",
            pooler["metadata"]["generation"],
        )

    wait_for(applied, interval=0.02)


def _change(ours: Pooler, size: int) -> float:
    # The kubelet syncs a pod at most once a second, so a change must not follow the last in step with it.
    time.sleep(2 + random.random())
    patch = json.dumps({"spec": {"pooling": {"maxPoolSize": size}}})
    command = ("patch", "cpool", ours.name, "-n", ours.ns.name, "--type=merge", "-p", patch)
    return timed(lambda: (kube.kubectl(*command), _confirmed(ours)))


def _mounted(ours: Pooler, baseline: Baseline, after: float) -> float:
    """Until the file has changed. A reloader would still have to notice."""
    (pid,) = processes.pids(ours.ns.get("Pod", baseline.name), "main").values()
    time.sleep(after)
    baseline.configure(default_pool_size=1234)
    ini = Path(f"/proc/{pid}/root/etc/pgbouncer/pgbouncer.ini")
    return timed(lambda: wait_for(lambda: "1234" in ini.read_text(), 150, interval=0.25))


def _rotation(ours: Pooler, password: str) -> float:
    time.sleep(2 + random.random())
    ours.role = role = ours.postgres.set_password(ours.role, password)
    addresses = ours.addresses()
    ours.ns.secret(ours.secret, username=role.name, password=role.password)
    return timed(
        lambda: wait_for(lambda: all(ours.sql("SELECT 1", host=a) for a in addresses), interval=0.05)
    )


def run() -> Iterator[Figure]:
    with stage() as (ns, postgres):
        starts = []
        for n in range(ROUNDS):
            fresh = Pooler(ns, postgres, name=f"fresh-{n}")
            starts.append(timed(fresh.wait_ready))
        yield Figure("Apply to Ready, image present", starts, "s", 10)
        pods = ns.list("Pod")
        yield Figure("Idle pooler pod", [resident_mib(pod) for pod in pods], "MiB", 60)
        before = [cpu_seconds(pod) for pod in pods]
        time.sleep(10)
        yield Figure(
            "Idle pooler pod, CPU",
            [100 * (cpu_seconds(p) - b) for p, b in zip(pods, before, strict=True)],
            "m",
            5,
        )
        yield Figure("Idle operator", [resident_mib(operator.leader())], "MiB", 100)
    with stage() as (ns, postgres), ThreadPoolExecutor(ROUNDS) as threads:
        ours = Pooler(ns, postgres, {"scaling": {"minReplicas": 3}}).wait_ready()
        baselines = [Baseline(ours, f"mounted-{n}", {}) for n in range(ROUNDS)]
        # Spread over the kubelet's sync period, as real changes are.
        waits = [
            threads.submit(_mounted, ours, each.wait_ready(), 6 + 12 * n) for n, each in enumerate(baselines)
        ]
        changes = [_change(ours, 10 + n) for n in range(ROUNDS)]
        rotations = [_rotation(ours, f"password-{n}") for n in range(ROUNDS)]
        mounted = [wait.result() for wait in waits]
        yield Figure("Config change to 3 pods confirming", changes, "s", 50, "a mounted ConfigMap", mounted)
        yield Figure("Changed Secret to a login on 3 pods", rotations, "s", 3)
