"""Port 3307 against 6432 with TLS: queries a second, and the pod's memory."""

import asyncio
import functools
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import asyncpg

from benchmarks.baselines import stage
from benchmarks.figures import Figure, race
from benchmarks.tools import SECONDS, pgbench
from poolwarden.contract.names import PROXY_PORT
from poolwarden.protocol import messages, startup
from tests.harness import connector, identity
from tests.harness.pooler import Pooler
from tests.harness.postgres import Role
from tests.harness.processes import resident_mib

CLIENTS = 8
GIGABYTE = b"SELECT repeat('x', 10000) FROM generate_series(1, 100000)"


def _peak_mib(pooler: Pooler) -> float:
    """The most that the pod has ever had resident."""
    return resident_mib(pooler.pods()[0], "VmHWM")


def _asyncpg(url: str) -> float:
    async def client() -> int:
        connection = await asyncpg.connect(url)
        count, end = 0, time.monotonic() + SECONDS
        while time.monotonic() < end:
            count += await connection.fetchval("SELECT 1")
        await connection.close()
        return count

    async def together() -> float:
        return sum(await asyncio.gather(*(client() for _ in range(CLIENTS)))) / SECONDS

    return asyncio.run(together())


def _throughput(pooler: Pooler) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        pem = Path(folder, "client.pem")
        pem.touch(0o600)
        pem.write_text(connector.certificate(pooler))
        urls = {
            "direct": pooler.dsn(host=pooler.host),
            "proxy": pooler.dsn(host=connector.proxy_host(pooler), port=PROXY_PORT, sslcert=pem, sslkey=pem),
        }
        prepared = functools.partial(pgbench, options=["-M", "prepared"], script="SELECT 1")
        for name, driver in {"pgbench": prepared, "asyncpg": _asyncpg}.items():
            direct, proxy = race(urls, driver).values()
            yield Figure(f"Queries through 3307, {name}", proxy, "/s", 0.95, "6432 with TLS", direct, True)


def _until_ready(sock: socket.socket) -> Iterator[int]:
    tail = b""
    while not tail.endswith(messages.READY_MESSAGE):
        data = sock.recv(65536)
        assert data, tail
        tail = tail[-200:] + data
        yield len(data)


def _memory(pooler: Pooler, role: Role) -> Iterator[Figure]:
    pem = connector.certificate(pooler, account="bench", role=role.name)
    context = connector.client_context(identity.published(pooler)["ca.crt"], pem)
    address = socket.gethostbyname(connector.proxy_host(pooler)), PROXY_PORT
    with ExitStack() as stack:

        def log_in() -> socket.socket:
            sock = stack.enter_context(context.wrap_socket(socket.create_connection(address, 30)))
            sock.sendall(startup.packet(role.name, pooler.dbname))
            sum(_until_ready(sock))
            return sock

        reader = log_in()
        yield Figure("Pod, one idle client", [_peak_mib(pooler)], "MiB")
        reader.sendall(messages.query(GIGABYTE))
        received = 0
        for count, size in enumerate(_until_ready(reader)):
            received += size
            # The reader stalls, again and again, with the rest of the result pressing behind it.
            if count % 10000 == 0:
                time.sleep(2)
        assert received > 10**9
        yield Figure("Pod, a stalling reader of 1 GB", [_peak_mib(pooler)], "MiB")


def run() -> Iterator[Figure]:
    with stage() as (ns, postgres):
        role, entry = identity.mapped_role(ns, postgres, "bench")
        spec = {"identity": {"roles": [entry]}}
        pooler = Pooler(ns, postgres, spec).wait_ready()
        yield from _throughput(pooler)
        yield from _memory(pooler, role)
