"""What one client's bulk transfer does to the small queries of the others."""

import functools
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.baselines import BARE, Baseline, contestants, stage
from benchmarks.figures import OURS, Figure, race
from benchmarks.queries import SELECT_ONLY
from benchmarks.tools import p99
from tests.harness.pooler import Pooler

RATE = 200
_PROSE = (
    "'The temperature was mild for most of the week, and it rained a little on two days before the sun set.'"
)
TRANSFERS = {
    "a dump of 1,000,000 rows": "COPY pgbench_accounts TO STDOUT",
    "a dump of 5,000,000 integers": "COPY (SELECT generate_series(1, 5000000)) TO STDOUT",
    "a dump of 2,000 values of 100 kB": "COPY (SELECT repeat('x', 100000) FROM generate_series(1, 2000)) TO STDOUT",
    "a load of 1,000,000 rows": r"\copy copied FROM '{rows}' WHERE false",
    "INSERTs of 1 MB of prose": f"INSERT INTO notes VALUES {','.join([f'({_PROSE})'] * 10_000)}; TRUNCATE notes;"
    * 5,
}


def _psql(url: str, script: str) -> None:
    command = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", url]
    subprocess.run(command, input=script, text=True, stdout=subprocess.DEVNULL, check=True)


def _beside(script: str, url: str) -> float:
    with ThreadPoolExecutor() as threads:
        small = threads.submit(p99, url, SELECT_ONLY, RATE, clients=4)
        while not small.done():
            _psql(url, script)
        return small.result()


def run() -> Iterator[Figure]:
    with stage() as (ns, postgres), tempfile.NamedTemporaryFile() as rows:
        ours = Pooler(ns, postgres, {"pooling": {"maxPoolSize": 8}}).wait_ready()
        urls = contestants(ours, {BARE: Baseline(ours, "bare", {"default_pool_size": 8})})
        subprocess.run(["pgbench", "-iq", "-s", "10", urls[OURS]], check=True, capture_output=True)
        ours.sql("CREATE TABLE copied (LIKE pgbench_accounts); CREATE UNLOGGED TABLE notes (note text)")
        _psql(urls[OURS], rf"\copy pgbench_accounts TO '{rows.name}'")
        for work, script in TRANSFERS.items():
            samples = race(urls, functools.partial(_beside, script.format(rows=rows.name)))
            yield Figure(f"p99 beside {work}", samples[OURS], "ms", 1, BARE, samples[BARE])
