"""The 99th percentile at half load, while the pooler is scraped, reloaded and flooded with logins."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import urllib3

from benchmarks.baselines import BARE, Baseline, contestants, stage
from benchmarks.figures import OURS, Figure, race
from benchmarks.queries import SELECT_ONLY
from benchmarks.tools import p99, pgbench
from tests.harness import processes
from tests.harness.pooler import Pooler

ROUND = 10
LOGINS = 200


def _disturbed(url: str, rate: int, scrape: Callable[[], object], reload: Callable[[], object]) -> float:
    with ThreadPoolExecutor() as threads:
        running = threads.submit(p99, url, SELECT_ONLY, rate, seconds=ROUND)
        for second in range(ROUND):
            time.sleep(0.9)
            scrape()
            if second == 2:
                reload()
            if second == 5:
                burst = ["nice", "pgbench", "-n", f"-c{LOGINS}", "-j8", "-t1", "-S", url]
                threads.submit(subprocess.run, burst, check=True, capture_output=True)
        return running.result()


def run() -> Iterator[Figure]:
    with stage(max_connections=400) as (ns, postgres):
        ours = Pooler(ns, postgres, {"pooling": {"maxPoolSize": 8}}).wait_ready()
        bare = Baseline(ours, "bare", {"default_pool_size": 8, "stats_users": postgres.admin.name})
        urls = contestants(ours, {BARE: bare})
        subprocess.run(["pgbench", "-iq", "-s", "10", urls[OURS]], check=True, capture_output=True)
        half = int(pgbench(urls[BARE], SELECT_ONLY) / 2)
        metrics = f"http://{ours.addresses()[0]}:9127/metrics"
        console = ours.connect(postgres.admin, "pgbouncer", host=bare.host)
        console.prepare_threshold = None
        bouncer = processes.pids(ns.get("Pod", bare.name), "main")["pgbouncer"]

        def measure(url: str) -> float:
            # Each contestant's round has both reloads, so that the operator's work falls on both.
            def reload() -> None:
                ours.patch({"pooling": {"queryWaitTimeout": 100 + time.monotonic_ns() % 1000}})
                os.kill(bouncer, signal.SIGHUP)

            def scrape() -> object:
                if url == urls[OURS]:
                    return urllib3.request("GET", metrics)
                return [
                    console.execute(f"SHOW {what}").fetchall() for what in ("POOLS", "STATS", "DATABASES")
                ]

            return _disturbed(url, half, scrape, reload)

        with console:
            samples = race(urls, measure, rounds=5)
        yield Figure(f"p99 at {half:,} transactions a second", samples[OURS], "ms", 0.67, BARE, samples[BARE])
