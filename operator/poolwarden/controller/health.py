"""The operator's liveness probe and metrics. A loop that hangs outright fails the probe by not answering."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from poolwarden.api.pooler import PoolerKey
from poolwarden.controller.queue import WorkQueue

# Every request of a pass has a time limit of 10 s, so no pass that moves takes this long.
STUCK_AFTER = 300


class Health:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        # Only the leader has one.
        self.queue: WorkQueue[PoolerKey] | None = None
        self._clock = clock

    async def _probe(self, _: web.Request) -> web.Response:
        seconds = 0 if self.queue is None else self.queue.longest_run(self._clock())
        if seconds > STUCK_AFTER:
            return web.Response(status=503, text=f"a pass has been running for {seconds:.0f} s")
        return web.Response(text="ok")

    @asynccontextmanager
    async def serving(self, host: str | None, port: int) -> AsyncIterator[web.AppRunner]:
        app = web.Application()
        app.add_routes([web.get("/healthz", self._probe), web.get("/metrics", make_aiohttp_handler())])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            yield runner
        finally:
            await runner.cleanup()
