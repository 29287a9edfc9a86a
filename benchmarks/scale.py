"""Many clients that wait, and many pools on a small budget."""

import asyncio
import itertools
import random
import socket
import statistics
import time
from collections.abc import Iterator

import uvloop

from benchmarks.baselines import stage
from benchmarks.figures import Figure
from benchmarks.tools import log_in
from poolwarden.protocol import messages
from tests.harness.pooler import Pooler
from tests.harness.processes import resident_mib
from tests.harness.prometheus import Scrape
from tests.harness.wait import wait_for

WAITING = 5000
USERS, DATABASES, PERIOD, SECONDS = 40, 30, 5, 30
SELECTED = {"pool": "bench"}


async def _all_waiting(ours: Pooler) -> float:
    (pod,) = ours.pods()
    with ours.connect(autocommit=False) as holder:
        holder.execute("SELECT 1")
        clients = await log_in(pod["status"]["podIP"], [(ours.role, ours.dbname)] * (WAITING - 1))
        for client in clients:
            client.stream.write(messages.query(b"SELECT 1"))
        await asyncio.to_thread(
            wait_for, lambda: Scrape(pod).value("pgbouncer_pools_client_waiting_connections") == WAITING - 1
        )
        peak = resident_mib(pod, "VmHWM")
        for client in clients:
            client.abort()
    return peak


async def _rare_queries(ours: Pooler, pairs: list) -> list[float]:
    clients = await log_in(socket.gethostbyname(ours.host), pairs)
    began, times = time.monotonic(), []

    async def repeat(client) -> None:
        offset = random.uniform(0, PERIOD)
        for due in (began + offset + PERIOD * n for n in range(SECONDS // PERIOD)):
            await asyncio.sleep(due - time.monotonic())
            await client.query("SELECT 1")
            times.append(time.monotonic() - due)
        client.abort()

    await asyncio.gather(*map(repeat, clients))
    return times


def run() -> Iterator[Figure]:
    with stage() as (ns, postgres):
        ours = Pooler(ns, postgres, {"pooling": {"maxPoolSize": 1}}).wait_ready()
        yield Figure(
            f"Pod with {WAITING:,} TLS clients, all waiting", [uvloop.run(_all_waiting(ours))], "MiB", 250
        )
    with stage() as (ns, postgres):
        roles = [postgres.create_role() for _ in range(USERS)]
        for role in roles:
            ns.secret(role.name.replace("_", "-"), SELECTED, username=role.name, password=role.password)
        pairs = list(itertools.product(roles, [postgres.create_database() for _ in range(DATABASES)]))
        ours = Pooler(
            ns, postgres, {"userSelector": {"matchLabels": SELECTED}, "budget": {"connections": 29}}
        )
        times = uvloop.run(_rare_queries(ours.wait_ready(), pairs))
        work = f"{len(pairs):,} pools on a budget of 29, each with a query every {PERIOD} s"
        yield Figure(f"{work}: median", [statistics.median(times)], "s")
        yield Figure(f"{work}: p99", [statistics.quantiles(times, n=100)[-1]], "s", 1)
