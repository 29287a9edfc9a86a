"""Long-lived clients against PgBouncer, bare and with the reset that makes it safe to share connections."""

import functools
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.baselines import BARE, RESET, WITH_RESET, Baseline, contestants, stage
from benchmarks.figures import OURS, Figure, race, rate
from benchmarks.tools import SECONDS, pgbench
from tests.harness import connector
from tests.harness.pooler import Pooler

SELECT_ONLY = ("-S", "-M", "extended")
LARGE = {
    "One 5 MB value": "SELECT repeat('x', 5000000)",
    "40,000 rows": "SELECT aid, bid, abalance, filler FROM pgbench_accounts LIMIT 40000",
}
COPIES = {
    "COPY in, 40,000 rows": "TRUNCATE copied; COPY copied FROM STDIN",
    "COPY out, 40,000 rows": "COPY copied TO STDOUT",
}


@contextmanager
def three_poolers(like: Pooler, size: int, port: int | None = None) -> Iterator[dict[str, str]]:
    """All three have pools of that size, and reach the server at `port`."""
    name = f"pool-{size}"
    spec = {"pooling": {"maxPoolSize": size}, "users": like.get()["spec"]["users"]}
    ours = Pooler(
        like.ns, like.postgres, spec | {"database": {"port": port or like.postgres.port}}, name=name
    )
    ours.role, ours.dbname = like.role, like.dbname
    others = {
        BARE: Baseline(ours, f"bare-{size}", {"default_pool_size": size}, port=port),
        WITH_RESET: Baseline(ours, f"reset-{size}", {"default_pool_size": size} | RESET, port=port),
    }
    try:
        yield contestants(ours.wait_ready(), others)
    finally:
        ours.delete()
        for other in others.values():
            like.ns.delete("Pod", other.name, grace=0)


def _against_both(
    work: str, urls: dict[str, str], options: tuple[str, ...], clients: int, *targets: float | None
) -> Iterator[Figure]:
    for url in urls.values():
        pgbench(url, options, clients=clients, seconds=1)
    samples = race(urls, functools.partial(pgbench, options=options, clients=clients))
    for baseline, target in zip((BARE, WITH_RESET), targets, strict=True):
        yield rate(f"{work}, against {baseline}", samples, baseline, target)


def _copies(sql: str, url: str) -> float:
    """psql sends each line of a COPY in as a message of its own."""
    with tempfile.NamedTemporaryFile("w") as script:
        rows = "".join(f"{n}\t{'x' * 80}\n" for n in range(40_000)) + "\\.\n" if "STDIN" in sql else ""
        script.write(f"{sql};\n{rows}" * 10)
        script.flush()
        count, began = 0, time.monotonic()
        while time.monotonic() < began + SECONDS:
            subprocess.run(
                ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", script.name, url],
                stdout=subprocess.DEVNULL,
                check=True,
            )
            count += 10
    return count / (time.monotonic() - began)


def run() -> Iterator[Figure]:
    with stage(max_connections=400) as (ns, postgres):
        like = Pooler(ns, postgres).wait_ready()
        subprocess.run(["pgbench", "-iq", "-s", "10", like.dsn()], check=True, capture_output=True)
        like.sql("CREATE UNLOGGED TABLE copied (n int, filler text)")
        with three_poolers(like, 8) as urls:
            yield from _against_both("Select-only, 8 clients on 8", urls, SELECT_ONLY, 8, 1, 2.2)
            yield from _against_both("The same, prepared", urls, ("-S", "-M", "prepared"), 8, 1, 2.2)
            yield from _against_both("Select-only, 64 on 8", urls, SELECT_ONLY, 64, 0.85, 2)
            two = {name: urls[name] for name in (OURS, BARE)}
            for work, script in LARGE.items():
                yield rate(work, race(two, functools.partial(pgbench, script=script, clients=2)), BARE, 0.9)
            for work, sql in COPIES.items():
                yield rate(work, race(two, functools.partial(_copies, sql)), BARE, 0.9)
            yield from _against_both("TPC-B, 32 on 8", urls, ("-M", "extended"), 32, 0.95, 1.05)
        far = connector.forwarding(postgres.host, postgres.port, delay=0.001, at=postgres.host)
        with far as port, three_poolers(like, 4, port) as urls:
            yield from _against_both("Select-only, 16 on 4, 2 ms away", urls, SELECT_ONLY, 16, 0.95, 2.8)
