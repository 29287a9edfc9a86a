"""Three default poolers on one server, and load that moves between their pods."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing

import uvloop

from benchmarks.baselines import stage
from benchmarks.figures import ROUNDS, Figure
from benchmarks.tools import SECONDS, log_in, operator_metric
from poolwarden.engine.server.connection import Connection
from tests.harness.crowd import GREEDY, TWO_PODS
from tests.harness.flood import Census
from tests.harness.namespace import Namespace
from tests.harness.pooler import Pooler
from tests.harness.postgres import ScratchPostgres

BUDGET, CLIENTS = 77, 150
# Each query holds its connection as a real one does, without using the lab's two cores.
QUERY = "SELECT pg_sleep(0.05)"
MOVES_EVERY = 5

Crowd = Sequence[Connection]


@asynccontextmanager
async def _busy(crowd: Crowd) -> AsyncIterator[list[float]]:
    done, is_over = [], False

    async def repeat(client: Connection) -> None:
        while not is_over:
            await client.query(QUERY)
            done.append(time.monotonic())

    async with asyncio.TaskGroup() as tasks:
        for client in crowd:
            tasks.create_task(repeat(client))
        yield done
        is_over = True


async def _crowd(pooler: Pooler, pod: int = 0) -> Crowd:
    return await log_in(pooler.addresses()[pod], [(pooler.role, pooler.dbname)] * CLIENTS)


async def _moves(server: ScratchPostgres, turns: Sequence[tuple[Crowd, str]]) -> list[float]:
    """From the moment that each crowd takes over until its pod has three quarters of the budget."""
    seconds = []
    for crowd, address in itertools.islice(itertools.cycle(turns), 7):
        with Census(server, f"client_addr = '{address}'") as census:
            began = time.monotonic()
            async with _busy(crowd):
                while census.peak < 0.75 * BUDGET:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                seconds.append(time.monotonic() - began)
                await asyncio.sleep(began + MOVES_EVERY - time.monotonic())
    return seconds[1:]


async def _rate(crowd: Crowd, quiet: Crowd = ()) -> tuple[float, float]:
    """Queries a second, and the wait of a quiet client that comes afterwards."""
    async with _busy(crowd) as done:
        await asyncio.sleep(3)
        before = len(done)
        await asyncio.sleep(SECONDS)
        rate, began = (len(done) - before) / SECONDS, time.monotonic()
        await asyncio.gather(*(client.query("SELECT 1") for client in quiet))
        return rate, time.monotonic() - began


async def _measure(orders: Pooler, billing: Pooler, alone: Pooler) -> list[Figure]:
    first, second, other = await _crowd(orders), await _crowd(orders, 1), await _crowd(billing)
    pods = list(zip((first, second, other), orders.addresses() + billing.addresses(), strict=True))
    writes, began = operator_metric("writes_total"), time.monotonic()
    between_pods = await _moves(orders.postgres, pods[:2])
    between_poolers = await _moves(orders.postgres, pods[1:])
    per_minute = 60 * (operator_metric("writes_total") - writes) / (time.monotonic() - began)
    whole = await _crowd(alone)
    rounds = [(*await _rate(other, first[:1]), (await _rate(whole))[0]) for _ in range(ROUNDS)]
    shared, waits, unshared = zip(*rounds, strict=True)
    for client in (*first, *second, *other, *whole):
        client.abort()
    return [
        Figure("Load moves to another pod: until it has 3/4 of the budget", between_pods, "s", 1.5),
        Figure("Load moves to another pooler: the same", between_poolers, "s", 1.5),
        Figure(f"Operator's writes a minute, with a move every {MOVES_EVERY} s", [round(per_minute)], ""),
        Figure("One busy pooler of three", shared, "/s", 0.85, "alone on its server", unshared, True),
        Figure("A query of a quiet one meanwhile", waits, "s", 1),
    ]


def run() -> Iterator[Figure]:
    with stage() as (ns, server), stage() as (_, own), closing(Namespace("bench")) as far:
        orders, billing = Pooler(ns, server, TWO_PODS), Pooler(ns, server, GREEDY, name="billing")
        Pooler(far, server).wait_ready()
        alone = Pooler(ns, own, GREEDY, name="alone")
        yield from uvloop.run(_measure(orders.wait_ready(), billing.wait_ready(), alone.wait_ready()))
