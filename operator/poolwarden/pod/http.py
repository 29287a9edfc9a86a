"""The pod's HTTP endpoints. All but one only read, and that one needs the operator's signature."""

import asyncio
import time

import msgspec
from aiohttp import web

from poolwarden.contract.names import REPORT_PORT, SIGNATURE_HEADER, SNAPSHOT_PORT
from poolwarden.pod import clients, metrics, snapshot
from poolwarden.pod.reporter import Reporter
from poolwarden.pod.supervisor import Supervisor

_STUCK_AFTER = 30
_LONGEST_POLL = 60
_JSON = "application/json"


async def serve(supervisor: Supervisor, reporter: Reporter) -> None:
    # Scrapes take turns, so that many at once take no more of the loop than one.
    turn = asyncio.Lock()

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(status=200 if time.monotonic() - reporter.updated_at < _STUCK_AFTER else 503)

    async def ready(_: web.Request) -> web.Response:
        return web.Response(status=200 if reporter.is_ready else 503)

    async def report(request: web.Request) -> web.Response:
        wait = request.query.get("wait", "")
        await reporter.newer_than(
            request.query.get("after", ""), timeout=min(int(wait), _LONGEST_POLL) if wait.isdecimal() else 0
        )
        return web.Response(body=reporter.encoded, content_type=_JSON, headers={"ETag": reporter.version})

    async def take_grant(request: web.Request) -> web.Response:
        is_taken = supervisor.receive(await request.read(), request.headers.get(SIGNATURE_HEADER, ""))
        return web.Response(status=204 if is_taken else 403)

    async def scrape(_: web.Request) -> web.Response:
        async with turn:
            body = await metrics.scrape(supervisor, reporter.report)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def take_snapshot(request: web.Request) -> web.Response:
        try:
            taken = await snapshot.take(
                supervisor, reporter.report, with_activity="activity" in request.query
            )
        except OSError as error:
            return web.Response(status=503, text=str(error))
        return web.Response(body=msgspec.json.encode(taken), content_type=_JSON)

    async def list_clients(_: web.Request) -> web.Response:
        found = await clients.clients(supervisor.engine) if supervisor.engine else []
        return web.Response(body=msgspec.json.encode(found), content_type=_JSON)

    public = {"/healthz": healthy, "/readyz": ready, "/report": report, "/metrics": scrape}
    for host, port, routes in (
        (None, REPORT_PORT, [*(web.get(*each) for each in public.items()), web.put("/grant", take_grant)]),
        (
            "127.0.0.1",
            SNAPSHOT_PORT,
            [web.get("/snapshot", take_snapshot), web.get("/clients", list_clients)],
        ),
    ):
        app = web.Application()
        app.add_routes(routes)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, host, port).start()
