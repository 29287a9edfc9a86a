"""The everyday settings, several hosts and scaling, each through the command that users run, small and large."""

import asyncio
import contextlib
import functools
import json
import socket
import time
from collections.abc import Iterator

import psycopg
import uvloop

from benchmarks.baselines import stage
from benchmarks.figures import OURS, ROUNDS, Figure, race, rate
from benchmarks.tools import log_in, pgbench, timed
from tests.harness import kube
from tests.harness.command import on, poolwarden
from tests.harness.pooler import Pooler
from tests.harness.wait import fails, wait_for

DEFAULTS = "our defaults"
WHERE = "SELECT host(inet_server_addr())"


def _import() -> Iterator[Figure]:
    for databases, users in ((2, 2), (500, 1000)):
        lines = [
            "[databases]",
            *(f"d{n} = host=db pool_size=8 max_db_connections=9" for n in range(databases)),
        ]
        ini = "\n".join([*lines, "[users]", *(f"u{n} = query_timeout=5" for n in range(users))])
        times = [timed(lambda ini=ini: poolwarden("import", "-", stdin=ini)) for _ in range(ROUNDS)]
        yield Figure(f"`import`, {databases} databases and {users:,} users", times, "s")


def _patch(ours: Pooler, spec: dict) -> float:
    command = (
        "patch",
        "cpool",
        ours.name,
        "-n",
        ours.ns.name,
        "--type=merge",
        "-p",
        json.dumps({"spec": spec}),
    )
    time.sleep(1.5)
    return timed(lambda: (kube.kubectl(*command), ours.wait_ready()))


def _everything(ours: Pooler, databases: int, timeout: int = 60) -> dict:
    limits = {"maxPoolSize": 50, "maxServerConnections": 60}
    names = [ours.dbname, *(f"d{n}" for n in range(databases - 1))]
    return {
        "databases": [{"name": name, **limits} for name in names],
        "allowedDatabases": names,
        "pooling": {"queryTimeout": timeout, "idleTransactionTimeout": 60, "addressInApplicationName": True},
        "log": {"connections": True},
        "services": {"direct": {"extraPorts": [5432]}},
    }


def _settings() -> Iterator[Figure]:
    with stage(max_connections=200) as (ns, postgres):
        ours = Pooler(ns, postgres)
        plain = Pooler(
            ns, postgres, {"users": ours.wait_ready().get()["spec"]["users"]}, name="plain"
        ).wait_ready()
        for databases in (1, 500):
            times = [_patch(ours, _everything(ours, databases, 60 + n)) for n in range(ROUNDS)]
            yield Figure(
                f"`kubectl patch` of every setting to Ready, with `databases` of {databases}", times, "s", 3
            )
        urls = {
            name: ours.dsn(host=socket.gethostbyname(p.host)) for name, p in ((OURS, ours), (DEFAULTS, plain))
        }
        for work, options in (("Queries", ()), ("A connection for each query", ("-C",))):
            measure = functools.partial(
                pgbench, options=options, script="SELECT 1", clients=4 if options else 8
            )
            yield rate(f"{work}, with every setting on", race(urls, measure), DEFAULTS, None)
        ours.change({"pooling": {"queryTimeout": 1}})
        late = [timed(lambda: fails(ours.sql, "SELECT pg_sleep(9)")) - 1 for _ in range(ROUNDS)]
        yield Figure("A cancel comes this long after `queryTimeout`", late, "s", 1)
        plain.change({"database": {"sleepAfter": 1}})
        wakings = []
        for _ in range(ROUNDS):
            plain.wait_condition("DatabaseReachable", "Unknown", "Sleeping")
            wakings.append(timed(lambda: plain.sql("SELECT 1", user=ours.role, dbname=ours.dbname)))
            plain.wait_condition("DatabaseReachable", True)
        yield Figure("First login and query after `sleepAfter`, the server up", wakings, "s", 1)


async def _rebalance(ours: Pooler, count: int) -> list[Figure]:
    address, pair = socket.gethostbyname(ours.host), (ours.role, ours.dbname)

    async def stay(client) -> None:
        """It pings once a second, and connects again when that fails."""
        try:
            while True:
                await asyncio.sleep(1)
                try:
                    await client.query("SELECT 1")
                except OSError:
                    (client,) = await log_in(address, [pair])
        finally:
            client.abort()

    def measure() -> list[Figure]:
        listing = [timed(lambda: on(ours, "clients")) for _ in range(ROUNDS)]
        scale = ("scale", f"cpool/{ours.name}", "--replicas=3", "-n", ours.ns.name)
        scaling = timed(lambda: (kube.kubectl(*scale), ours.wait_ready()))
        return [
            Figure(f"`clients`, {count:,} clients", listing, "s", 3),
            Figure(f"`kubectl scale` from 1 pod to 3 until Ready, {count:,} clients", [scaling], "s"),
            Figure(
                f"`rebalance`, {count:,} clients on 1 pod of 3", [timed(lambda: on(ours, "rebalance"))], "s"
            ),
        ]

    tasks = [asyncio.create_task(stay(client)) for client in await log_in(address, [pair] * count)]
    try:
        return await asyncio.to_thread(measure)
    finally:
        for task in tasks:
            task.cancel()


def _hosts() -> Iterator[Figure]:
    with stage() as (ns, primary):
        ours = Pooler(ns, primary, {"database": {"vcpus": 8}}).wait_ready()
        one, two = primary.standby(), primary.standby()
        single = {"name": "single", "database": ours.dbname, "host": one.host}
        reads = {"name": "reads", "database": ours.dbname, "hosts": [one.host, two.host]}
        ours.change(
            {
                "database": {"host": None, "hosts": [primary.host, one.host, two.host]},
                "databases": [reads, single],
            }
        )
        wait_for(lambda: len(ours.status()["budget"]["others"]) == 2)
        urls = {
            name: ours.dsn(dbname=each, host=ours.addresses()[0])
            for name, each in ((OURS, "reads"), ("one replica", "single"))
        }
        yield rate(
            "Queries spread over two replicas",
            race(urls, functools.partial(pgbench, script="SELECT 1")),
            "one replica",
            None,
        )
        with contextlib.ExitStack() as stack:
            readers = [stack.enter_context(ours.connect(dbname="reads")) for _ in range(20)]
            one.stop()
            yield Figure(
                "A replica stops: until 20 clients have all read again",
                [timed(lambda: [r.execute(WHERE) for r in readers])],
                "s",
                3,
            )
        primary.stop()
        two.promote()

        def writes() -> bool:
            with contextlib.suppress(psycopg.Error):
                return all(ours.sql(WHERE, host=pod) == [(two.host,)] for pod in ours.addresses())
            return False

        yield Figure(
            "A standby is promoted: until both pods write there", [timed(lambda: wait_for(writes))], "s", 5
        )


def run() -> Iterator[Figure]:
    yield from _import()
    yield from _settings()
    for count in (30, 3000):
        with stage() as (ns, postgres):
            yield from uvloop.run(_rebalance(Pooler(ns, postgres).wait_ready(), count))
    yield from _hosts()
