"""Plain queries through this checkout's engine, against the engine of the commit BEFORE.

Rounds that take turns differ by several times the 2% that this looks for, so both run at once on one core.
"""

import functools
import os
import socket
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.baselines import stage
from benchmarks.figures import Figure
from benchmarks.queries import SELECT_ONLY
from benchmarks.tools import SECONDS, pgbench
from tests.harness import processes
from tests.harness.pooler import Pooler

BEFORE = "the engine before"
ROUNDS = 12


def _cpu_per_query(login: Pooler, clients: int, pooler: Pooler) -> float:
    """Microseconds of all the pooler's pods."""
    pods, url = pooler.pods(), login.dsn(host=socket.gethostbyname(pooler.host))
    began = sum(map(processes.cpu_seconds, pods))
    queries = pgbench(url, SELECT_ONLY, clients=clients) * SECONDS
    return (sum(map(processes.cpu_seconds, pods)) - began) * 1e6 / queries


def run() -> Iterator[Figure]:
    with stage(max_connections=400) as (ns, postgres):
        ours = Pooler(ns, postgres, {"pooling": {"maxPoolSize": 8}}).wait_ready()
        subprocess.run(["pgbench", "-iq", "-s", "10", ours.dsn()], check=True, capture_output=True)
        template = {
            "spec": {"containers": [{"name": "pooler", "image": os.environ["LAB_BEFORE_POOLER_IMAGE"]}]}
        }
        spec = {"pooling": {"maxPoolSize": 8}, "users": ours.get()["spec"]["users"], "podTemplate": template}
        before = Pooler(ns, postgres, spec, name="before").wait_ready()
        for pod in ours.pods() + before.pods():
            processes.confine(pod, min(os.sched_getaffinity(0)))
        for clients in (8, 64):
            measure = functools.partial(_cpu_per_query, ours, clients)
            with ThreadPoolExecutor() as threads:
                _warm_up, *rounds = (list(threads.map(measure, (ours, before))) for _ in range(1 + ROUNDS))
            now, then = map(list, zip(*rounds, strict=True))
            yield Figure(f"CPU for a select-only query, {clients} on 8", now, "µs", 0.98, BEFORE, then)
