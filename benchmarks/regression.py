"""Plain queries through this checkout's engine, against the engine of the commit BEFORE."""

import functools
import os
import socket
import subprocess
from collections.abc import Iterator

from benchmarks.baselines import stage
from benchmarks.figures import OURS, Figure, race, rate
from benchmarks.queries import SELECT_ONLY
from benchmarks.tools import pgbench
from tests.harness.pooler import Pooler

BEFORE = "the engine before"
# Rounds differ by several times the 2% that this looks for.
ROUNDS = 12


def run() -> Iterator[Figure]:
    with stage(max_connections=400) as (ns, postgres):
        ours = Pooler(ns, postgres, {"pooling": {"maxPoolSize": 8}}).wait_ready()
        subprocess.run(["pgbench", "-iq", "-s", "10", ours.dsn()], check=True, capture_output=True)
        template = {
            "spec": {"containers": [{"name": "pooler", "image": os.environ["LAB_BEFORE_POOLER_IMAGE"]}]}
        }
        spec = {"pooling": {"maxPoolSize": 8}, "users": ours.get()["spec"]["users"], "podTemplate": template}
        before = Pooler(ns, postgres, spec, name="before").wait_ready()
        urls = {
            name: ours.dsn(host=socket.gethostbyname(p.host)) for name, p in ((OURS, ours), (BEFORE, before))
        }
        for clients in (8, 64):
            measure = functools.partial(pgbench, options=SELECT_ONLY, clients=clients)
            race(urls, functools.partial(measure, seconds=1), 1)
            yield rate(
                f"Select-only, {clients} on 8, against {BEFORE}", race(urls, measure, ROUNDS), BEFORE, 0.98
            )
