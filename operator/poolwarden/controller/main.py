"""The operator's process. Every replica serves health, metrics and identity; the Lease's holder reconciles."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

import aiohttp
import uvloop

from poolwarden import logs
from poolwarden.api.kinds import POOLER
from poolwarden.controller import metrics
from poolwarden.controller.health import Health
from poolwarden.controller.reconcile import Reconciler
from poolwarden.controller.settings import Settings
from poolwarden.controller.state import State
from poolwarden.controller.watches import start_kopf, watch_secrets
from poolwarden.identity.server import serving
from poolwarden.kube.client import ApiError, Cluster, in_cluster
from poolwarden.kube.lease import Lease
from poolwarden.plan.install import Install

log = logging.getLogger("poolwarden.controller")

METRICS_PORT = 8080
WORKERS = 16


async def _wait_for_crd(cluster: Cluster, settings: Settings) -> None:
    # kopf would warn once and then watch nothing.
    path = POOLER.path(next(iter(settings.watch_namespaces), None))
    while True:
        try:
            await cluster.request("GET", path, query={"limit": "1"})
        except ApiError as error:
            hint = " Apply crds/, or set the chart's crds.install." if error.status == 404 else ""
            log.error("cannot list ConnectionPoolers: %s.%s", error, hint)
            await asyncio.sleep(1)
        else:
            return


def _stop_on_signals(task: asyncio.Task[Any]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)


async def _lead(
    cluster: Cluster, settings: Settings, install: Callable[[], Install], lease: Lease, health: Health
) -> None:
    """Returns when the lease is lost or any part of the loop ends."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        state = State(cluster, session, is_clusterwide=not settings.watch_namespaces)
        health.queue = state.queue
        reconcile = Reconciler(state, install, settings.vcpu_kinds)
        metrics.QUEUE_DEPTH.set_function(lambda: len(state.queue))
        work = [state.queue.work(reconcile) for _ in range(WORKERS)]
        work += [watch_secrets(state, namespace) for namespace in settings.watch_namespaces or [None]]
        tasks = [
            *map(asyncio.create_task, [lease.keep(), *work]),
            *await start_kopf(state, settings.watch_namespaces),
        ]
        _stop_on_signals(asyncio.current_task() or tasks[0])
        try:
            with metrics.LEADER.track_inprogress():
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            log.warning("no longer leading: %s", done.pop().exception() or "the Lease could not be renewed")
        finally:
            health.queue = None
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=5)
            for key in list(state.poolers):
                state.forget(key)
                metrics.forget(key)


async def _run(settings: Settings) -> None:
    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(in_cluster())
        endpoint = None
        if settings.identity:
            endpoint = await stack.enter_async_context(
                serving(
                    cluster,
                    namespace=settings.namespace,
                    release=settings.release,
                    cluster_domain=settings.cluster_domain,
                    watch_namespaces=settings.watch_namespaces,
                )
            )
        health = Health()
        await stack.enter_async_context(health.serving(None, METRICS_PORT))
        await _wait_for_crd(cluster, settings)
        lease = Lease(cluster, namespace=settings.namespace, name=settings.release, holder=settings.pod)
        stack.push_async_callback(lease.release)
        while True:
            await lease.acquire()
            await _lead(
                cluster, settings, lambda: settings.install(endpoint() if endpoint else None), lease, health
            )


async def _main() -> None:
    running = asyncio.create_task(_run(Settings()))
    _stop_on_signals(running)
    with suppress(asyncio.CancelledError):
        await running


def main() -> None:
    logs.configure()
    uvloop.run(_main())
