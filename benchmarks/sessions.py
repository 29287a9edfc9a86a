"""What session state costs, and what it gains over a pooler that must use session mode to be right."""

import asyncio
import functools
import subprocess
import time
from collections.abc import Callable, Iterator

import asyncpg
import uvloop

from benchmarks.baselines import Baseline, contestants, stage
from benchmarks.figures import OURS, ROUNDS, Figure, race, rate
from benchmarks.queries import SELECT_ONLY
from benchmarks.tools import SECONDS, pgbench
from tests.harness.pooler import Pooler
from tests.harness.prometheus import Scrape

TENANTS, CONNECTIONS, PAUSE = 200, 20, 0.1
SESSION_MODE = "PgBouncer in session mode"
# It follows no state and never hands a connection over.
OUR_SESSION_MODE = "our session mode"
RESETTING = "asyncpg's reset after each query"
READ = "\\set aid random(1, 1000000)\nSELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"
# Each has a script with the statement that makes state, and one where a plain statement stands in its place.
COSTS = {
    "`set_config(…, true)` in each transaction": (
        f"BEGIN;\nSELECT set_config('app.tenant', 'a', true);\n{READ}COMMIT;",
        f"BEGIN;\nSELECT concat('app.tenant', 'a', true);\n{READ}COMMIT;",
        0.9,
    ),
    RESETTING: (
        f"{READ}SELECT pg_advisory_unlock_all()\\; CLOSE ALL\\; UNLISTEN *\\; RESET ALL;",
        f"{READ}SELECT pg_backend_pid()\\; SHOW jit\\; SHOW jit\\; SHOW jit;",
        0.9,
    ),
    "The same `SET` before every query": (
        f"SET search_path = public, a;\n{READ}",
        f"SHOW search_path;\n{READ}",
        0.7,
    ),
    "Another `SET` before every query": (
        f"\\set n random(1, 1000000)\nSET app.tenant = :n;\n{READ}",
        f"\\set n random(1, 1000000)\nSHOW search_path;\n{READ}",
        0.7,
    ),
}
TABLES = 5000
SCRATCH = f"BEGIN;\nCREATE TEMP TABLE scratch (n int) ON COMMIT DROP;\n{READ}COMMIT;"


async def _tenants(look: Callable[[], None], url: str) -> float:
    """Right answers a second. In session mode a client that has no server connection gets none."""
    count = 0

    async def tenant(number: int, connection: asyncpg.Connection) -> None:
        nonlocal count
        await connection.execute(f"SET search_path = tenant{number}; SET ROLE tenant{number}")
        while True:
            row = await connection.fetchrow("SELECT n, current_user FROM own")
            assert tuple(row) == (number, f"tenant{number}")
            count += 1
            await asyncio.sleep(PAUSE)

    connections = [await asyncpg.connect(url) for _ in range(TENANTS)]
    tasks = [asyncio.create_task(tenant(*each)) for each in enumerate(connections)]
    await asyncio.sleep(1)
    count, began = 0, time.monotonic()
    failed, _ = await asyncio.wait(tasks, timeout=SECONDS, return_when=asyncio.FIRST_EXCEPTION)
    result = count / (time.monotonic() - began)
    look()
    for task, connection in zip(tasks, connections, strict=True):
        task.result() if task in failed else task.cancel()
        connection.terminate()
    await asyncio.gather(*tasks, return_exceptions=True)
    return result


def _cost(work: str, urls: dict[str, str], stateful: str, plain: str, target: float) -> Figure:
    """The part of its rate that the script keeps when it makes state, through the pooler and directly."""
    kept: dict[str, list[float]] = {name: [] for name in urls}
    for _ in range(ROUNDS):
        for name, url in urls.items():
            kept[name].append(pgbench(url, script=stateful) / pgbench(url, script=plain))
    return Figure(work, kept[OURS], "", target, "directly", kept["directly"], more_is_better=True)


def _enlarge_catalog(ours: Pooler) -> None:
    """With a function that makes state, the pooler must also watch the tables that could lead to it."""
    ours.sql("CREATE FUNCTION locks() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_lock(1)'")
    with ours.connect() as connection:
        for n in range(TABLES):
            connection.execute(f"CREATE TABLE table{n} (id serial PRIMARY KEY)")


def run() -> Iterator[Figure]:
    with stage() as (ns, postgres):
        ours = Pooler(ns, postgres, {"pooling": {"maxPoolSize": CONNECTIONS}}).wait_ready()
        for n in range(TENANTS):
            schema = f"CREATE SCHEMA AUTHORIZATION tenant{n} CREATE VIEW own AS SELECT {n} AS n"
            postgres.sql(f"CREATE ROLE tenant{n} ROLE {ours.role.name}; {schema}", dbname=ours.dbname)
        sessions = Baseline(ours, "sessions", {"pool_mode": "session", "default_pool_size": CONNECTIONS})
        urls = contestants(ours, {SESSION_MODE: sessions})
        pinned = []

        def measure(url: str) -> float:
            return uvloop.run(_tenants(count_pins, url))

        def count_pins() -> None:
            pinned.extend(Scrape(ours.pods()[0]).find("poolwarden_pinned_connections"))

        yield rate(f"{TENANTS} tenants on {CONNECTIONS} connections", race(urls, measure), SESSION_MODE, 5)
        yield Figure("The same: clients that were pinned", [sum(sample.value for sample in pinned)], "", 0)
        subprocess.run(["pgbench", "-iq", "-s", "10", urls[OURS]], check=True, capture_output=True)
        ours.change({"databases": [{"name": "kept", "database": ours.dbname, "poolMode": "session"}]})
        modes = {OURS: urls[OURS], OUR_SESSION_MODE: urls[OURS].replace(ours.dbname, "kept")}
        plain = race(modes, functools.partial(pgbench, options=SELECT_ONLY), rounds=5)
        yield rate("Plain queries, 8 clients", plain, OUR_SESSION_MODE, 0.97)
        both = {OURS: urls[OURS], "directly": ours.dsn(host=postgres.host, port=postgres.port)}
        for work, scripts in COSTS.items():
            # pgbench names itself at startup, and so needs that name back after a reset. asyncpg does not.
            nameless = {name: f"{url}&application_name=" for name, url in both.items()}
            yield _cost(work, nameless if work == RESETTING else both, *scripts)
        yield _cost(f"{RESETTING}, with an `application_name` to restore", both, *COSTS[RESETTING])
        _enlarge_catalog(ours)
        scratch = race(both, functools.partial(pgbench, script=SCRATCH))
        yield rate(
            f"A temporary table in each transaction, beside {TABLES:,} tables", scratch, "directly", 0.5
        )
