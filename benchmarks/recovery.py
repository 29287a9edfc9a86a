"""How soon clients work again, or are told that they cannot."""

import functools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.baselines import BARE, Baseline, stage
from benchmarks.figures import Figure
from benchmarks.tools import timed
from tests.harness.pooler import Pooler
from tests.harness.wait import fails, wait_for

ROUNDS = 3


def _until_it_works(ours: Pooler, host: str, query: str = "SELECT 1") -> float:
    wait_for(lambda: ours.sql(query, host=host, connect_timeout=30), 60, interval=0.02)
    return time.monotonic()


def _outage(ours: Pooler) -> Figure:
    hosts = {"ours": ours.host, BARE: Baseline(ours, "bare", {}, user_list=True).wait_ready().host}
    samples: dict[str, list[float]] = {name: [] for name in hosts}
    with ThreadPoolExecutor(len(hosts)) as threads:
        for _ in range(ROUNDS):
            ours.postgres.stop()
            recovered = threads.map(functools.partial(_until_it_works, ours), hosts.values())
            time.sleep(0.5)
            back = time.monotonic()
            ours.postgres.start()
            for name, moment in zip(hosts, recovered, strict=True):
                samples[name].append(moment - back)
    return Figure("First query after a 0.5 s outage", samples["ours"], "s", None, BARE, samples[BARE])


def _same_password_again(ours: Pooler) -> float:
    ours.wait_ready().sql("SELECT 1")
    ours.postgres.set_password(ours.role, ours.role.password)
    for pid in ours.backends():
        ours.postgres.sql("SELECT pg_terminate_backend(%s, 5000)", [pid])
    return timed(lambda: _until_it_works(ours, ours.host))


def _promotion(ours: Pooler) -> float:
    old = ours.wait_ready().postgres
    new = ours.postgres = old.standby()
    old.stop("immediate")
    new.promote()
    ours.ns.point_dns("db", new.host)
    return timed(lambda: _until_it_works(ours, ours.host, "SELECT txid_current()"))


def _black_hole(ours: Pooler) -> float:
    with ours.wait_ready().connect() as connection:
        connection.execute("SELECT 1")
        with ours.postgres.black_hole():
            return timed(lambda: wait_for(lambda: fails(connection.execute, "SELECT 1")))


def run() -> Iterator[Figure]:
    with stage() as (ns, postgres):
        ours = Pooler(ns, postgres).wait_ready()
        yield _outage(ours)
        heals = [_same_password_again(ours) for _ in range(ROUNDS)]
        yield Figure("First query after a password is set again, from a cold pool", heals, "s", 2)
    with stage() as (ns, postgres):
        spec = {"database": {"host": ns.point_dns("db", postgres.host), "tls": {"mode": "verify-ca"}}}
        ours = Pooler(ns, postgres, spec).wait_ready()
        yield Figure(
            "First write after DNS names a promoted standby",
            [_promotion(ours) for _ in range(ROUNDS)],
            "s",
            3,
        )
        yield Figure("First error after a black hole", [_black_hole(ours) for _ in range(ROUNDS)], "s", 30)
