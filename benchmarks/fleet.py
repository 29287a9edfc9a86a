"""Many poolers on one operator, against a script that only sends the same writes. A quota keeps pods away."""

import asyncio
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import aiohttp
import uvloop

from benchmarks.figures import Figure
from benchmarks.tools import Json, operator_metric, timed
from poolwarden.api.kinds import CHILDREN
from tests.harness import kube, operator
from tests.harness.namespace import Namespace
from tests.harness.processes import cpu_seconds, resident_mib
from tests.harness.wait import wait_for
from tests.specs import manifest

SIZES = (100, 1000)
WRITERS = 16
IDLE_SECONDS = 20


@contextmanager
def _namespace() -> Iterator[Namespace]:
    with closing(Namespace("fleet")) as ns:
        quota = {"metadata": {"name": "no-pods"}, "spec": {"hard": {"pods": "0"}}}
        ns.apply({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
        ns.secret("app", username="app", password="unused")
        yield ns
    wait_for(lambda: not kube.get("Namespace", ns.name), 900, interval=1)


def _send(ns: Namespace, count: int, children: Sequence[Json] = (), status: Json | None = None) -> None:
    """Creates the poolers and, for each, a copy of the children and status of the one named `sample`."""
    templates = [
        (kube.path_of(child["kind"], child["metadata"]["name"], ns.name), json.dumps(child))
        for child in children
    ]
    poolers = kube.path_of("ConnectionPooler", namespace=ns.name)

    async def writer(session: aiohttp.ClientSession, names: Iterator[str]) -> None:
        async def apply(path: str, body: str) -> bytes:
            async with session.patch(
                path, data=body, params={"fieldManager": "bench", "force": "true"}
            ) as response:
                return await response.read()

        for name in names:
            created = json.loads(await apply(f"{poolers}/{name}", json.dumps(manifest(name=name))))
            for path, body in templates:
                await apply(
                    path.replace("sample", name),
                    body.replace("sample", name).replace("OWNER", created["metadata"]["uid"]),
                )
            if status:
                await apply(
                    f"{poolers}/{name}/status",
                    json.dumps(manifest(name=name) | {"spec": None, "status": status}),
                )

    async def together() -> None:
        url, tls, headers = kube.endpoint()
        headers |= {"Content-Type": "application/apply-patch+yaml"}
        connector = aiohttp.TCPConnector(ssl=tls)
        async with aiohttp.ClientSession(
            url, connector=connector, headers=headers, raise_for_status=True
        ) as session:
            names = (f"p{n}" for n in range(count))
            await asyncio.gather(*(writer(session, names) for _ in range(WRITERS)))

    uvloop.run(together())


def _sample() -> tuple[list[Json], Json]:
    """What the operator writes for one pooler."""
    with _namespace() as ns:
        ns.apply(manifest(name="sample"))
        pooler = wait_for(
            lambda: (found := ns.get("ConnectionPooler", "sample"))["status"].get("conditions") and found
        )
        children = []
        for kind in CHILDREN.values():
            for found in ns.list(kind.name, labels="poolwarden.dev/pooler"):
                metadata = {key: found["metadata"][key] for key in ("name", "labels", "ownerReferences")}
                metadata["ownerReferences"][0]["uid"] = "OWNER"
                content = {key: found[key] for key in ("spec", "data") if key in found}
                for allocated in ("clusterIP", "clusterIPs"):
                    content.get("spec", {}).pop(allocated, None)
                children.append(
                    {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **content}
                )
        return children, pooler["status"]


def _edit(ns: Namespace, name: str, pods: int) -> float:
    def applied() -> None:
        ns.patch("ConnectionPooler", name, {"spec": {"scaling": {"minReplicas": pods}}})
        wait_for(lambda: ns.get("Deployment", f"{name}-pooler")["spec"]["replicas"] == pods, interval=0.02)

    return timed(applied)


def _at_rest(ns: Namespace, count: int) -> Iterator[Figure]:
    def is_idle() -> bool:
        passes = operator_metric("reconcile_seconds_count")
        time.sleep(3)
        return operator_metric("reconcile_seconds_count") == passes

    wait_for(is_idle, 600)
    writes = operator_metric("writes_total")
    time.sleep(IDLE_SECONDS)
    yield Figure(
        f"{count:,} poolers: writes in {IDLE_SECONDS} s of rest",
        [operator_metric("writes_total") - writes],
        "",
        0,
    )
    yield Figure(f"{count:,} poolers: one edit", [_edit(ns, f"p{n}", 3) for n in range(5)], "s", 1)
    # A new leader reads and applies everything, which is more than a routine resync does.
    kube.delete("Pod", operator.leader()["metadata"]["name"], operator.NAMESPACE)
    wait_for(lambda: operator_metric("queue_depth") > count / 2, 60)
    yield Figure(
        f"{count:,} poolers: one edit during a resync",
        [_edit(ns, f"p{n}", 4) for n in range(995, 1000)],
        "s",
        1,
    )


def run() -> Iterator[Figure]:
    children, status = _sample()
    for count in SIZES:
        with operator.stopped(), _namespace() as ns:
            bare = timed(lambda count=count, ns=ns: _send(ns, count, children, status))
        with _namespace() as ns:
            leader = wait_for(operator.leader)
            wait_for(lambda: operator_metric("leader"))
            began, cpu = time.monotonic(), cpu_seconds(leader)
            _send(ns, count)
            wait_for(lambda count=count: operator_metric("poolers") >= count, 600, interval=0.5)
            seconds = time.monotonic() - began
            yield Figure(
                f"{count:,} poolers: all objects written", [seconds], "s", 0.67, "bare script", [bare]
            )
            yield Figure(
                f"{count:,} poolers: operator's CPU for each",
                [1000 * (cpu_seconds(leader) - cpu) / count],
                "ms",
            )
            yield Figure(
                f"{count:,} poolers: operator's peak memory", [resident_mib(leader, "VmHWM")], "MiB", 250
            )
            if count == SIZES[-1]:
                yield from _at_rest(ns, count)
