"""Port 3307 without the identity API: certificates signed here, and a tunnel like the Auth Proxy's."""

import asyncio
import contextlib
import functools
import ssl
import tempfile
import threading
from datetime import UTC, datetime

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from poolwarden.api.pooler import PoolerKey
from poolwarden.contract.names import PROXY_PORT
from poolwarden.identity.ephemeral import certify
from poolwarden.plan.keys import CLIENT_CA, secret_data
from tests.harness.kube import CHECKOUT
from tests.harness.wait import wait_for


def node_folder():
    """Where `node` finds pg and the connector. The lab reaches no registry, so they are installed before."""
    folder = CHECKOUT / "tests/e2e/node"
    assert (folder / "node_modules").exists(), "outside the lab, run: npm ci --prefix tests/e2e/node"
    return folder


@functools.cache
def client_key():
    """One for the process, because making an RSA key is slow."""
    return rsa.generate_private_key(65537, 2048)


def public_pem(key):
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(*form).decode()


def with_key(certificate):
    """The certificate and `client_key` in one PEM, as libpq's sslcert and sslkey both take it."""
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return certificate + client_key().private_bytes(*form).decode()


def sign(authority, *, account="tests", role=None, now=None):
    public_key = client_key().public_key()
    return with_key(certify(authority, public_key, holder=account, role=role, now=now or datetime.now(UTC)))


def certificate(pooler, **subject):
    """A PEM with its key. It opens only the tunnel, unless `account` and `role` are given."""
    name = PoolerKey(pooler.ns.name, pooler.name).keys_secret
    return sign(secret_data(wait_for(lambda: pooler.ns.get("Secret", name)))[CLIENT_CA].decode(), **subject)


def client_context(ca, pem=None):
    """Verifies the pooler against `ca` but not by name, so that a pod's address can be dialled."""
    context = ssl.create_default_context(cadata=ca)
    context.check_hostname = False
    if pem:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(pem.encode())
            context.load_cert_chain(file.name)
    return context


def proxy_host(pooler):
    return f"{pooler.name}-proxy.{pooler.ns.name}.svc"


def tunnel(pooler, host=None, *, pem=None):
    """with tunnel(pooler) as port: pooler.connect(host="127.0.0.1", port=port, sslmode="disable")

    Each connection goes to NAME-proxy, or to the pod at `host`.
    """
    ca = pooler.ns.get("ConfigMap", f"{pooler.name}-ca")["data"]["ca.crt"]
    return forwarding(host or proxy_host(pooler), PROXY_PORT, client_context(ca, pem or certificate(pooler)))


async def _copy(reader, writer, delay):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(65536):
            await asyncio.sleep(delay)
            writer.write(data)
            await writer.drain()


@contextlib.contextmanager
def forwarding(host, port, context=None, *, delay=0, at="127.0.0.1"):
    """Yields a port of the address `at` that leads to `host`, with `delay` seconds added each way."""

    # asyncio lets go of a handler whose client has left, even while it still has bytes to pass on.
    handlers = set()

    async def forward(near_reader, near_writer):
        handlers.add(handler := asyncio.current_task())
        handler.add_done_callback(handlers.discard)
        with contextlib.closing(near_writer), contextlib.suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(host, port, ssl=context)
            await asyncio.gather(_copy(near_reader, far_writer, delay), _copy(far_reader, near_writer, delay))

    def run():
        with runner:
            runner.run(stop.wait())
            server.close()

    runner, stop = asyncio.Runner(loop_factory=asyncio.new_event_loop), asyncio.Event()
    loop = runner.get_loop()
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    server = asyncio.run_coroutine_threadsafe(asyncio.start_server(forward, at, 0), loop).result()
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
