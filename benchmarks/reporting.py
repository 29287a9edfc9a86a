"""One operator with 100 poolers whose pods run, check their servers and report."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

from benchmarks.figures import Figure
from benchmarks.tools import operator_metric, timed
from tests.harness import operator, requests
from tests.harness.namespace import Namespace
from tests.harness.pooler import Pooler
from tests.harness.postgres import ScratchPostgres
from tests.harness.processes import cpu_seconds, resident_mib
from tests.harness.wait import wait_for

SERVERS, EACH = 10, 10
IDLE_SECONDS = 30
_SIZE = {"apiVersion": "v1", "kind": "ConfigMap", "name": "size", "fieldPath": "data.vcpus"}
_REQUESTS = {"requests": {"cpu": "5m", "memory": "64Mi"}}
SPEC = {
    "database": {"vcpusFrom": {"object": _SIZE}},
    "podTemplate": {"spec": {"containers": [{"name": "pooler", "resources": _REQUESTS}]}},
}


def _is_quiet() -> bool:
    writes = operator_metric("writes_total")
    time.sleep(10)
    return operator_metric("writes_total") == writes


def run() -> Iterator[Figure]:
    with ExitStack() as stack:
        servers = [
            stack.enter_context(closing(ScratchPostgres(shared_buffers="16MB"))) for _ in range(SERVERS)
        ]
        ns = stack.enter_context(closing(Namespace("bench")))
        count = stack.enter_context(requests.counted(ns))
        ns.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "size"}, "data": {"vcpus": "2"}}
        )
        poolers: list[Pooler] = []
        began = time.monotonic()
        # The two cores can start only so many pods within their probes' patience.
        for number, server in enumerate(servers):
            poolers += [Pooler(ns, server, SPEC, name=f"p{number}-{n}") for n in range(EACH)]
            for each in poolers[-EACH:]:
                each.wait_ready(300)
        work, leader = f"{len(poolers)} poolers on {SERVERS} servers", operator.leader()
        yield Figure(f"{work}: all Ready", [time.monotonic() - began], "s")
        wait_for(_is_quiet, 180)
        cpu, asked = cpu_seconds(leader), count()
        time.sleep(IDLE_SECONDS)
        yield Figure(
            f"{work}: operator's CPU at rest", [1000 * (cpu_seconds(leader) - cpu) / IDLE_SECONDS], "m"
        )
        yield Figure(f"{work}: requests in {IDLE_SECONDS} s of rest", [count() - asked], "")
        yield Figure(f"{work}: operator's peak memory", [resident_mib(leader, "VmHWM")], "MiB", 250)
        edits = [timed(lambda p=p: p.change({"pooling": {"maxPoolSize": 9}})) for p in poolers[:: 2 * EACH]]
        yield Figure(f"{work}: one edit to Ready", edits, "s", 3)
