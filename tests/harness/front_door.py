"""A stand-in for the way into an API server, for what the lab's own cannot be: its TLS, logins and proxies.

It has no objects: a list is empty, a write is echoed, and a port-forward echoes what it is sent.
"""

import asyncio
import base64
import contextlib
import ssl
import tempfile
import threading
from typing import NamedTuple

from aiohttp import web

from tests.harness.old_authority import OldAuthority

# Only the stand-in's proxies know this name.
NAME = "api.test"


class Visit(NamedTuple):
    path: str
    query: dict
    headers: object
    certificate: str | None

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ") or None


class Passage(NamedTuple):
    destination: str
    login: str


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)


async def _socks(reader, writer):
    async def counted():
        return await reader.readexactly((await reader.readexactly(1))[0])

    await reader.readexactly(1)
    login = b""
    if 2 in await counted():
        writer.write(b"\5\2")
        await reader.readexactly(1)
        login = await counted() + b":" + await counted()
        writer.write(b"\1\0")
    else:
        writer.write(b"\5\0")
    is_name = (await reader.readexactly(4))[3] == 3
    host = (await counted()).decode() if is_name else ".".join(map(str, await reader.readexactly(4)))
    await reader.readexactly(2)
    writer.write(b"\5\0\0\1" + bytes(6))
    return Passage(host, login.decode())


async def _connect(reader, writer):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()
    login = next((line.split()[-1] for line in lines if line.lower().startswith("proxy-authorization")), "")
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return Passage(first.split()[1].rpartition(":")[0], base64.b64decode(login).decode())


class FrontDoor:
    """`answer` may be set to a function of a Visit, which returns a response, or None for the usual one."""

    def __init__(self, host="127.0.0.1", *, tls=True):
        self.host = host
        self.authority = OldAuthority()
        self.visits, self.passages = [], []
        self.answer = lambda _: None
        self._servers = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.port = self._call(self._start(self._tls(NAME) if tls else None))
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _tls(self, name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_verify_locations(cadata=self.authority.pem)
        with tempfile.NamedTemporaryFile(buffering=0) as pem:
            pem.write("".join(self.authority.issue(name, self.host)).encode())
            context.load_cert_chain(pem.name)
        return context

    async def _start(self, tls):
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, 0, ssl_context=tls).start()
        return self._runner.addresses[0][1]

    async def _handle(self, request):
        peer = request.transport.get_extra_info("peercert")
        visit = Visit(request.path, dict(request.query), request.headers, peer and peer["subject"][0][0][1])
        self.visits.append(visit)
        if (response := self.answer(visit)) is not None:
            return response
        if request.path.endswith("/portforward"):
            return await self._forward(request)
        if "watch" in request.query:
            await web.StreamResponse().prepare(request)
            await asyncio.Future()
        if request.can_read_body:
            return web.json_response(await request.json())
        return web.json_response({"metadata": {"resourceVersion": "1"}, "items": []})

    async def _forward(self, request):
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        for channel in b"\0", b"\1":
            await socket.send_bytes(channel + int(request.query["ports"]).to_bytes(2, "little"))
        async for message in socket:
            await socket.send_bytes(message.data)
        return socket

    def proxy(self, scheme, login=""):
        """Starts a proxy that leads here, whatever it is asked for, and returns its URL."""

        async def serve(reader, writer):
            self.passages.append(await (_socks if scheme == "socks5" else _connect)(reader, writer))
            up_reader, up_writer = await asyncio.open_connection(self.host, self.port)
            await asyncio.gather(_copy(reader, up_writer), _copy(up_reader, writer))

        tls = self._tls("proxy.test") if scheme == "https" else None
        server = self._call(asyncio.start_server(serve, self.host, 0, ssl=tls))
        self._servers.append(server)
        return f"{scheme}://{login and login + '@'}{self.host}:{server.sockets[0].getsockname()[1]}"

    async def _stop(self):
        for server in self._servers:
            server.close()
        await self._runner.cleanup()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others, timeout=1)

    def close(self):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def _resources(kind, *, namespaced):
    names = {"kind": kind, "name": f"{kind.lower()}s", "singularName": ""}
    return {"resources": [names | {"namespaced": namespaced, "verbs": ["list", "watch", "patch"]}]}


_VERSION = {"version": "v1alpha1"}
_FOR_AN_OPERATOR = {
    "/api": {"versions": ["v1"]},
    "/api/v1": _resources("Namespace", namespaced=False),
    "/apis": {"groups": [{"name": "poolwarden.dev", "versions": [_VERSION], "preferredVersion": _VERSION}]},
    "/apis/poolwarden.dev/v1alpha1": _resources("ConnectionPooler", namespaced=True),
    "/apis/coordination.k8s.io/v1/namespaces/any/leases/any": {
        "metadata": {"namespace": "any", "name": "any", "resourceVersion": "1"},
        "spec": {},
    },
}


def as_for_an_operator(visit):
    """An `answer` with which the release `any` takes its Lease, and kopf finds the resource to watch."""
    return web.json_response(_FOR_AN_OPERATOR[visit.path]) if visit.path in _FOR_AN_OPERATOR else None


def is_kopf_watching(door):
    return any(
        "watch" in each.query and each.headers["User-Agent"].startswith("kopf") for each in door.visits
    )
