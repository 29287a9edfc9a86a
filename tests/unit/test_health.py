"""The operator's liveness probe, and a pod's vitals where the kernel tells less."""

import asyncio
import time

import aiohttp
import pytest

from poolwarden.controller.health import STUCK_AFTER, Health
from poolwarden.controller.queue import WorkQueue
from poolwarden.pod import vitals


async def test_a_pass_that_never_ends_fails_the_probe():
    ahead, began, release = [0], asyncio.Event(), asyncio.Event()

    async def hang(_):
        began.set()
        await release.wait()

    health = Health(lambda: time.monotonic() + ahead[0])
    health.queue = WorkQueue()
    worker = asyncio.create_task(health.queue.work(hang))
    async with health.serving("127.0.0.1", 0) as runner, aiohttp.ClientSession() as session:

        async def status():
            async with session.get(f"http://127.0.0.1:{runner.addresses[0][1]}/healthz") as response:
                return response.status

        health.queue.add("orders")
        await began.wait()
        assert await status() == 200
        ahead[0] = STUCK_AFTER + 1
        assert await status() == 503
        release.set()
        assert await status() == 200
    worker.cancel()


@pytest.mark.parametrize("is_empty", [False, True])
def test_cpu_time_is_read_with_no_schedstat_as_under_gvisor(monkeypatch, tmp_path, is_empty):
    if is_empty:
        (tmp_path / "schedstat").touch()
    monkeypatch.setattr(vitals, "_SCHEDULING", tmp_path / "schedstat")
    running, waiting = vitals.cpu_seconds()
    assert running > waiting == 0
