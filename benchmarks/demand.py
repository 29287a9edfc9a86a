"""One hot pool among ten, under one ceiling."""

import time
from collections.abc import Iterator

from benchmarks.baselines import Baseline, stage
from benchmarks.figures import Figure, race
from benchmarks.tools import SECONDS, timed
from tests.harness.flood import Census, Flood
from tests.harness.pooler import Pooler
from tests.harness.wait import wait_for

CEILING = 77
POOLS = 10
# Each query holds its connection as a real one does, without using the lab's two cores.
QUERY = "SELECT pg_sleep(0.05)"
CLIENTS = 150
ROUNDS = 3


def _hot_rate(ours: Pooler, host: str, databases: list[str]) -> float:
    for database in databases:
        ours.sql("SELECT 1", host=host, dbname=database)
    with Flood([ours.dsn(host=host, dbname=databases[0])] * CLIENTS, QUERY) as flood:
        time.sleep(3)
        return flood.rate(SECONDS)


def _shifts(ours: Pooler, databases: list[str]) -> Iterator[tuple[float, float]]:
    """The load moves to each database in turn. Yields its wait for capacity, and a quiet query's."""
    for database in databases:
        with Census(ours.postgres, f"datname = '{database}'") as census:
            dsn = ours.dsn(host=ours.host, dbname=database)
            with Flood([dsn] * CLIENTS, QUERY):
                wait_for(lambda: census.latest, interval=0.02)
                shift = timed(lambda: wait_for(lambda: census.latest >= 0.75 * CEILING, interval=0.02))
                time.sleep(2)
                yield shift, timed(lambda: ours.sql("SELECT 1", dbname="template1"))


def run() -> Iterator[Figure]:
    with stage(max_connections=300) as (ns, postgres):
        spec = {
            "budget": {"connections": CEILING},
            "pooling": {"maxPoolSize": CEILING},
            "scaling": {"minReplicas": 3},
        }
        ours = Pooler(ns, postgres, spec).wait_ready()
        databases = [postgres.create_database() for _ in range(POOLS)]
        sizes = {"even static split": CEILING // POOLS, "one pool with the whole ceiling": CEILING}
        hosts = {"ours": ours.host} | {
            name: Baseline(ours, f"size-{size}", {"default_pool_size": size}).wait_ready().host
            for name, size in sizes.items()
        }
        samples = race(hosts, lambda host: _hot_rate(ours, host, databases), ROUNDS)
        for name, work, target in zip(sizes, ("a static split", "no cap"), (3, 0.85), strict=True):
            yield Figure(
                f"Skewed demand, against {work}", samples["ours"], "/s", target, name, samples[name], True
            )

        same_pods, quiet = zip(*_shifts(ours, databases[1:5]), strict=True)
        yield Figure("Load moves to another database: until it has 3/4 of the ceiling", same_pods, "s", 3)
        yield Figure("Login and query in a quiet pool during the flood", quiet, "s", 1)
