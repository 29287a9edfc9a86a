"""A connection for each query."""

import functools
from collections.abc import Iterator

from benchmarks.baselines import Baseline, contestants, stage
from benchmarks.figures import Figure, race, rate
from benchmarks.tools import pgbench
from tests.harness.pooler import Pooler


def run() -> Iterator[Figure]:
    with stage(max_connections=400) as (ns, postgres):
        ours = Pooler(ns, postgres).wait_ready()
        others = {
            "auth_query": Baseline(ours, "asking", {}),
            "a user list": Baseline(ours, "listed", {}, user_list=True),
        }
        urls = contestants(ours, others) | {"no pooler": ours.dsn(host=postgres.host, port=postgres.port)}
        samples = race(
            urls, functools.partial(pgbench, options=["-C", "-j", "2"], script="SELECT 1", clients=4)
        )
        for baseline, target in (("auth_query", 1.1), ("a user list", None), ("no pooler", None)):
            yield rate(f"A connection for each query, against {baseline}", samples, baseline, target)
