"""Growth with clients, users and databases, and each interface on a small and a large pooler."""

import asyncio
import functools
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack

import urllib3
import uvloop

from benchmarks.baselines import stage
from benchmarks.figures import Figure
from benchmarks.tools import log_in, timed
from tests.harness import identity, kube
from tests.harness.command import on
from tests.harness.pooler import Pooler
from tests.harness.postgres import Role
from tests.harness.processes import resident_mib
from tests.harness.wait import wait_for

SELECTED = {"pool": "bench"}
EXAMPLE = str(kube.CHECKOUT / "examples/minimal.yaml")


def _thrice(action: functools.partial[object]) -> list[float]:
    return [timed(action) for _ in range(3)]


async def _log_in(stack: ExitStack, ours: Pooler, pairs: list[tuple[Role, str]]) -> None:
    for connection in await log_in(ours.ns.get("Service", ours.name)["spec"]["clusterIP"], pairs):
        stack.callback(connection.abort)


def _commands(ours: Pooler, size: str, why_target: float | None) -> Iterator[Figure]:
    for command, *args in (["why"], ["status"], ["top", "-o", "json"], ["reconnect"]):
        seconds = _thrice(functools.partial(on, ours, command, *args, code=None))
        yield Figure(f"`{command}`, {size}", seconds, "s", why_target if command == "why" else None)


def _many_clients(runner: asyncio.Runner, ours: Pooler) -> Iterator[Figure]:
    (pod,), idle = ours.pods(), resident_mib(ours.pods()[0])
    for count in (500, 5000):
        with ExitStack() as stack:
            pairs = [(ours.role, ours.dbname)] * count
            seconds = timed(functools.partial(runner.run, _log_in(stack, ours, pairs)))
            yield Figure(f"{count:,} TLS clients: time for each login", [1000 * seconds / count], "ms")
            yield Figure(
                f"{count:,} TLS clients: memory for each", [1024 * (resident_mib(pod) - idle) / count], "KiB"
            )
        runner.run(asyncio.sleep(1))


def _many_pools(runner: asyncio.Runner, ours: Pooler) -> Iterator[Figure]:
    roles, databases = [], []
    for count in (20, 200):
        while len(roles) < count:
            roles.append(role := ours.postgres.create_role())
            databases.append(ours.postgres.create_database())
            ours.ns.secret(role.name.replace("_", "-"), SELECTED, username=role.name, password=role.password)
        ours.patch({"databases": [{"name": database} for database in databases]})
        wait_for(
            lambda count=count: f"accepts {count + 1} users" in ours.condition("UsersValid")["message"], 120
        )
        with ExitStack() as stack:
            runner.run(
                _log_in(
                    stack,
                    ours,
                    [(r, databases[(n + k) % count]) for n, r in enumerate(roles) for k in range(5)],
                )
            )
            changes = []
            for size in range(count, count + 3):
                time.sleep(2.3)
                changes.append(timed(functools.partial(ours.change, {"pooling": {"maxPoolSize": size}})))
            yield Figure(f"Config change to Ready, {count} users and {count} databases", changes, "s")
            scrape = functools.partial(urllib3.request, "GET", f"http://{ours.addresses()[0]}:9127/metrics")
            yield Figure(f"Scrape of {5 * count:,} pools", _thrice(scrape), "s", 0.2)
        runner.run(asyncio.sleep(0.1))


def run() -> Iterator[Figure]:
    for args, target in (
        (["--help"], 0.3),
        (["sql"], None),
        (["render", EXAMPLE], None),
        (["plan", EXAMPLE], None),
    ):
        command = functools.partial(subprocess.run, ["poolwarden", *args], capture_output=True, check=False)
        yield Figure(f"`{args[0]}`", _thrice(command), "s", target)
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        with stage() as (ns, postgres):
            ours = Pooler(ns, postgres, {"pooling": {"maxClientConnections": 6000}}).wait_ready()
            yield Figure(
                "`kubectl get cpool`", _thrice(functools.partial(kube.kubectl, "get", "cpool", "-A")), "s"
            )
            yield from _commands(ours, "1 pod", None)
            identity.create_account(ns, "bench", connects_in=ns)
            api = identity.Api(ours, identity.token(ns, "bench"))
            api.certificate(login=False)
            issued = _thrice(functools.partial(api.certificate, login=False))
            yield Figure("Identity API: a certificate", [1000 * seconds for seconds in issued], "ms")
            yield from _many_clients(runner, ours)
            ours.change({"scaling": {"minReplicas": 8}})
            with ExitStack() as stack:
                runner.run(_log_in(stack, ours, [(ours.role, ours.dbname)] * 5000))
                yield from _commands(ours, "8 pods and 5,000 clients", 3)
        with stage() as (ns, postgres):
            yield from _many_pools(
                runner, Pooler(ns, postgres, {"userSelector": {"matchLabels": SELECTED}}).wait_ready()
            )
