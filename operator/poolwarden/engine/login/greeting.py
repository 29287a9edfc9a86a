"""The talk with a new client, up to its startup packet."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from poolwarden.contract.account import LOGIN_UNIT
from poolwarden.contract.names import DIRECT_PORT, PROXY_PORT
from poolwarden.engine import silence
from poolwarden.engine.login.admission import Claim
from poolwarden.engine.stream import Stream
from poolwarden.protocol import startup
from poolwarden.protocol.errors import NOT_AUTHORIZED, PROTOCOL_VIOLATION, Refused
from poolwarden.protocol.startup import Cancel, Startup

_TLS_RECORD = b"\x16"
# A client may send GSSENCRequest and SSLRequest, before TLS and again inside it, and then the request itself.
_MAX_PACKETS = 5


class Greeting(NamedTuple):
    request: Startup | Cancel
    claim: Claim | None


def _claim(tls: ssl.SSLObject) -> Claim | None:
    certificate: dict[str, Any] = tls.getpeercert() or {}
    subject = dict(pair for part in certificate.get("subject", ()) for pair in part)
    if subject.get("organizationalUnitName") != LOGIN_UNIT:
        return None
    return Claim(subject.get("userId", ""), subject.get("commonName", ""))


class Greeter:
    def __init__(self) -> None:
        self._handshaking = asyncio.Lock()

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """One step of one handshake runs in each round of the loop, so that a burst does not stall the queries."""
        async with self._handshaking:
            await asyncio.sleep(0)
            yield

    async def _start_tls(self, client: Stream, context: ssl.SSLContext) -> Claim | None:
        tls = await client.start_tls(context, turn=self._turn)
        if not client.has_unread and client.wire.can_write:
            # We send nothing after the handshake, so a client with Nagle on would wait 40 ms for a delayed ACK.
            silence.acknowledge_at_once(client.socket)
        return _claim(tls)

    async def greet(self, client: Stream, context: ssl.SSLContext, *, port: int) -> Greeting:
        """Takes TLS first, as connectors start it, or after an SSLRequest."""
        claim = await self._start_tls(client, context) if await client.peek() == _TLS_RECORD else None
        for _ in range(_MAX_PACKETS):
            code, size = startup.read_header(await client.read(startup.HEADER))
            if code == startup.SSL_CODE and not client.tls:
                if client.has_unread:
                    raise Refused(PROTOCOL_VIOLATION, "received unencrypted data after SSL request")
                client.write(b"S")
                claim = await self._start_tls(client, context)
            elif code in (startup.SSL_CODE, startup.GSS_CODE):
                client.write(b"N")
            elif port == PROXY_PORT and not client.tls:
                raise Refused(
                    NOT_AUTHORIZED,
                    f"port {PROXY_PORT} is for Cloud SQL connectors. Connect directly on port {DIRECT_PORT}",
                )
            else:
                body = await client.read(size)
                return Greeting(
                    Cancel(body) if code == startup.CANCEL_CODE else startup.parse(code, body), claim
                )
        raise Refused(PROTOCOL_VIOLATION, "too many requests for encryption")
