"""The identity API's edge, on loopback, with a Kubernetes API that is down."""

import asyncio
import base64
import contextlib
import gzip
import json
import logging
import socket
import ssl
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
import uvloop
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from hypothesis import given
from hypothesis import strategies as st

from poolwarden.identity import https, rate
from poolwarden.identity.calls import Calls
from poolwarden.identity.denial import Denial
from poolwarden.identity.ephemeral import read_public_key
from poolwarden.identity.review import stated_expiry
from poolwarden.identity.routes import MAX_BODY, Routes
from poolwarden.kube.access import Access, Credential, FixedLogin
from poolwarden.kube.client import connect
from poolwarden.pki.certificates import trust_bundle
from tests.harness.connector import client_key, public_pem
from tests.harness.tls import new_authority, server_pair
from tests.harness.wait import wait_for

AUTHORITY = new_authority()
TRUST = ssl.create_default_context(cadata=trust_bundle(AUTHORITY))
INSTANCE = "/sql/v1beta4/projects/shop/instances/orders"


def jwt(seconds=600):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + seconds}).encode())
    return f"head.{claims.decode().rstrip('=')}.s3cret"


async def serve_until(stop, listener, context):
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        access = Access(f"http://127.0.0.1:{down.getsockname()[1]}", FixedLogin(Credential(TRUST)))
        async with connect(access) as cluster:
            routes = Routes(Calls(cluster, "poolwarden", ()))
            task = asyncio.create_task(https.serve(listener, lambda: context, routes.handle))
            await asyncio.to_thread(stop.wait)
            assert task.cancel(), task.exception()
            await asyncio.wait([task])


@pytest.fixture
def port(tmp_path):
    pair = server_pair(AUTHORITY)
    (tmp_path / "pem").write_text(pair.key + pair.certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pem")
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        # On the operator's loop, whose TLS transport is not asyncio's.
        serving = pool.submit(uvloop.run, serve_until(stop, listener, context))
        yield listener.getsockname()[1]
        stop.set()
        serving.result()


async def call(port, method, path, **options):
    async with (
        aiohttp.ClientSession() as session,
        session.request(method, f"https://127.0.0.1:{port}{path}", ssl=TRUST, **options) as response,
    ):
        return response.status, await response.json()


def wait_until_serving(port):
    wait_for(lambda: asyncio.run(call(port, "GET", "/"))[0] == 404, 10)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", f"{INSTANCE}/connectSettings"),
        ("POST", f"{INSTANCE}:generateEphemeralCert"),
        ("POST", "/v1/login/shop/orders"),
    ],
)
async def test_an_outage_of_the_kubernetes_api_is_a_503_and_logs_no_token(port, caplog, method, path):
    status, answer = await call(port, method, path, headers={"Authorization": f"Bearer {jwt()}"})
    assert (status, answer["error"]["status"]) == (503, "UNAVAILABLE")
    assert "denied" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer a.b.c", "Basic abc", "Bearer é.é.é"])
async def test_what_is_no_jwt_is_refused_without_asking_kubernetes(port, header):
    status, _ = await call(port, "GET", f"{INSTANCE}/connectSettings", headers={"Authorization": header})
    assert status == 401


@pytest.mark.parametrize("name", ["a%2F..%2Fsecrets", "a%3Fwatch=1", "a%0A", "A", "a" * 64])
async def test_only_a_plain_name_reaches_the_kubernetes_api(port, name):
    path = f"/sql/v1beta4/projects/shop/instances/{name}/connectSettings"
    assert (await call(port, "GET", path, headers={"Authorization": f"Bearer {jwt()}"}))[0] == 404


async def test_the_exchange_returns_the_token_with_its_true_life(port):
    token = jwt(900)
    _, answer = await call(port, "POST", "/v1/token", data={"subject_token": token + "\n"})
    assert answer["access_token"] == token
    assert 890 < answer["expires_in"] <= 900
    status, answer = await call(port, "POST", "/v1/token", data={"subject_token": jwt(-1)})
    assert (status, answer["error"]) == (400, "invalid_request")


@pytest.mark.parametrize(
    ("body", "encoding", "status"),
    [
        (bytes(MAX_BODY + 1), "identity", 413),
        (gzip.compress(bytes(10**7)), "gzip", 413),
        (b"x" * 9, "gzip", 400),
    ],
    ids=["large", "large once unpacked", "not gzip"],
)
async def test_a_body_is_bounded(port, body, encoding, status):
    assert (await call(port, "POST", "/v1/token", data=body, headers={"Content-Encoding": encoding}))[
        0
    ] == status


async def test_a_malformed_header_does_not_put_its_token_in_the_log(port, caplog):
    caplog.set_level(logging.DEBUG, "poolwarden")
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=TRUST)
    with contextlib.closing(writer):
        writer.write(b"GET / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer s3cret\x01\r\n\r\n")
        assert b" 400 " in await reader.readline()
    assert "s3cret" not in caplog.text


async def test_silent_connections_are_bounded_in_number_and_time(port, monkeypatch):
    monkeypatch.setattr(https, "MAX_PER_ADDRESS", 2)
    monkeypatch.setattr(https, "CONNECTION_SECONDS", 2)
    silent = [await asyncio.open_connection("127.0.0.1", port, ssl=tls) for tls in (None, TRUST)]
    with pytest.raises(aiohttp.ClientError):
        await call(port, "GET", "/")
    for reader, writer in silent:
        with contextlib.closing(writer):
            assert await reader.read() == b""
    await asyncio.to_thread(wait_until_serving, port)


def test_clients_that_reset_or_speak_no_tls_leave_no_connection_behind(port, monkeypatch):
    monkeypatch.setattr(https, "MAX_PER_ADDRESS", 3)
    for opening in [b"", b"GET / HTTP/1.1\r\n\r\n", b"\x16\x03\x01"] * 10:
        with socket.create_connection(("127.0.0.1", port)) as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            sock.send(opening)
    wait_until_serving(port)


async def test_a_request_past_the_rate_is_a_429(port, monkeypatch):
    monkeypatch.setattr(rate, "BURST", 2)
    monkeypatch.setattr(rate, "PER_SECOND", 0.01)
    assert [(await call(port, "GET", "/"))[0] for _ in range(3)] == [404, 404, 429]


def test_each_address_has_its_own_burst_and_rate():
    limit = rate.RateLimit()
    assert sum(limit.allows("a", 0) for _ in range(1000)) == pytest.approx(rate.BURST, abs=1)
    assert limit.allows("b", 0)
    assert sum(limit.allows("a", 1) for _ in range(1000)) == pytest.approx(rate.PER_SECOND, abs=1)


@pytest.mark.parametrize("label", ["PUBLIC KEY", "RSA PUBLIC KEY"])
def test_a_public_key_is_read_whatever_its_label(label):
    assert read_public_key(public_pem(client_key()).replace("PUBLIC KEY", label)) == client_key().public_key()


def test_a_weak_or_foreign_public_key_is_refused():
    keys = rsa.generate_private_key(65537, 1024), ec.generate_private_key(ec.SECP256R1())
    for pem in ("", "é", "AAAA", *map(public_pem, keys)):
        with pytest.raises(Denial, match="RSA key of 2048"):
            read_public_key(pem)


@given(st.text() | st.binary().map(lambda raw: f"a.{base64.urlsafe_b64encode(raw).decode()}.c"))
def test_any_text_has_an_expiry_or_none(token):
    assert isinstance(stated_expiry(token), int)
