"""A wire read by a coroutine. Logins and the pooler's own queries use this; the relay does not."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Self, cast

from poolwarden.engine.wire import Tls, Wire
from poolwarden.protocol.messages import HEADER, Malformed

_MOST_AHEAD = 65536


class TlsAlert(ConnectionError):
    """In TLS 1.3 a server refuses a client's certificate only after the handshake."""


class Stream:
    def __init__(self) -> None:
        self.wire = Wire()
        self.wire.on_data, self.wire.on_close = self._received, self._wake
        self._unread = bytearray()
        self._waiter: asyncio.Future[None] | None = None

    def _factory(self) -> Callable[[], Any]:
        return lambda: self.wire

    @classmethod
    async def connect(cls, address: str, port: int) -> Self:
        stream = cls()
        await asyncio.get_running_loop().create_connection(stream._factory(), address, port)
        return stream

    @classmethod
    async def accepted(cls, sock: socket.socket) -> Self:
        stream = cls()
        await asyncio.get_running_loop().connect_accepted_socket(stream._factory(), sock)
        return stream

    @property
    def tls(self) -> ssl.SSLObject | None:
        return self.wire.tls.session if self.wire.tls else None

    @property
    def socket(self) -> socket.socket:
        return cast("socket.socket", self.wire.transport.get_extra_info("socket"))

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def _received(self, data: bytes) -> None:
        self._unread += data
        self.wire.set_reading(len(self._unread) < _MOST_AHEAD)
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def _more(self) -> None:
        if self.wire.is_closed:
            if "ALERT" in self.wire.tls_failure:
                raise TlsAlert(self.wire.tls_failure.lower().replace("_", " "))
            raise ConnectionError("it closed the connection")
        self.wire.set_reading(True)
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter

    async def peek(self) -> bytes:
        while not self._unread:
            await self._more()
        return bytes(self._unread[:1])

    async def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            await self._more()
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    async def read_message(self, *, limit: int) -> tuple[int, bytes]:
        header = await self.read(HEADER)
        size = int.from_bytes(header[1:]) - 4
        if not 0 <= size <= limit:
            raise Malformed(f"a message has a bad length; the most is {limit} bytes")
        return header[0], await self.read(size)

    def take_unread(self) -> bytes:
        data, self._unread = bytes(self._unread), bytearray()
        return data

    def write(self, data: bytes) -> None:
        self.wire.write(data)

    async def start_tls(
        self,
        context: ssl.SSLContext,
        host: str | None = None,
        turn: Callable[[], AbstractAsyncContextManager[object]] = nullcontext,
    ) -> ssl.SSLObject:
        """Each step of the handshake that takes CPU runs inside `turn`."""
        tls, is_done = Tls(context, host), False
        speaks_first = host is not None
        while not is_done:
            if not speaks_first:
                await self.peek()
            speaks_first = False
            async with turn():
                tls.incoming.write(self.take_unread())
                try:
                    tls.session.do_handshake()
                    is_done = True
                except ssl.SSLWantReadError:
                    pass
                finally:
                    # After a failure this is the alert.
                    self.write(tls.outgoing.read())
                if is_done:
                    self.wire.tls = tls
                    self.wire.receive_records(tls, b"", 0)
        return tls.session

    async def until_closed(self) -> None:
        while not self.wire.is_closed:
            self._unread.clear()
            await self._more()
