"""One TCP connection, with or without TLS, as callbacks on the loop.

asyncio's own TLS transport would not do: it reserves 256 KiB for each connection, cannot look at the first
byte before the handshake, and refuses a certificate without the alert that makes a connector fetch a new one.
"""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

# The largest TLS record. A BIO never shrinks, so it is given one record's worth at a time.
_RECORD: Final = 16384
# All connections read into one buffer. A client that has no server connection gets a small part of it.
WIDE: Final = memoryview(bytearray(8 * _RECORD))
NARROW: Final = WIDE[:_RECORD]
_MOST_UNSENT: Final = 2 * _RECORD
_LINGER: Final = 2
_LAST_BYTES_SECONDS: Final = 30


def drop(data: bytes) -> None:
    pass


def ignore() -> None:
    pass


class Tls:
    def __init__(self, context: ssl.SSLContext, host: str | None) -> None:
        """With no `host`, this is the server's side."""
        self.incoming: Any = ssl.MemoryBIO()
        self.outgoing: Any = ssl.MemoryBIO()
        self.session = context.wrap_bio(self.incoming, self.outgoing, host is None, host)
        # Whether the peer's close_notify has come.
        self.has_ended = False
        self._feed: Any = self.incoming.write
        self._read: Any = self.session.read
        self._write: Any = self.session.write
        self._take: Any = self.outgoing.read

    def _decrypt_part(self, part: Any) -> bytes:
        self._feed(part)
        plain = b""
        try:
            while True:
                record: bytes = self._read(_RECORD)
                plain += record
                if not record:
                    self.has_ended = True
                    return plain
                if not self.incoming.pending:
                    return plain
        except ssl.SSLWantReadError:
            return plain

    def decrypt(self, data: Any, size: int) -> bytes:
        if size <= _RECORD:
            return self._decrypt_part(data)
        return b"".join([self._decrypt_part(data[at : at + _RECORD]) for at in range(0, size, _RECORD)])

    def _encrypt_part(self, part: Any) -> bytes:
        self._write(part)
        record: bytes = self._take()
        return record

    def encrypt(self, data: bytes) -> bytes:
        if len(data) <= _RECORD:
            return self._encrypt_part(data)
        view = memoryview(data)
        return b"".join([self._encrypt_part(view[at : at + _RECORD]) for at in range(0, len(data), _RECORD)])


class Wire:
    """An asyncio.BufferedProtocol, which it cannot inherit from because it is compiled.

    If a callback raises, the loop logs it and closes this connection, and `on_close` follows as usual.
    """

    def __init__(self) -> None:
        self.transport: Any = None
        self.tls: Tls | None = None
        self.window: Any = NARROW
        self.on_data: Callable[[bytes], None] = drop
        self.on_close: Callable[[], None] = ignore
        # This is called when `is_full` turns false.
        self.on_room: Callable[[], None] = ignore
        self.is_full = False
        self.is_reading = True
        self.can_write = False
        self.is_closed = False
        self.tls_failure = ""
        self._write: Any = None
        self._deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._write = transport.write
        self.can_write = True
        transport.set_write_buffer_limits(_MOST_UNSENT)

    def get_buffer(self, size_hint: int) -> Any:
        return self.window

    def buffer_updated(self, size: int) -> None:
        if size >= _RECORD and size == len(self.window):
            self._give_way()
        if self.tls is None:
            self.on_data(WIDE[:size].tobytes())
        else:
            self.receive_records(self.tls, WIDE[:size], size)

    def _give_way(self) -> None:
        """libuv reads a socket up to 32 times in a row while each read fills the buffer, and all others wait."""
        self.transport.pause_reading()
        asyncio.get_running_loop().call_soon(self._read_on)

    def _read_on(self) -> None:
        if self.is_reading and not self.transport.is_closing():
            self.transport.resume_reading()

    def receive_records(self, tls: Tls, records: Any, size: int) -> None:
        try:
            data = tls.decrypt(records, size)
        except ssl.SSLError as error:
            self.tls_failure = str(error.reason)
            self.abort()
            return
        if data:
            self.on_data(data)
        if tls.has_ended:
            self._end_soon()

    def _end_soon(self) -> None:
        asyncio.get_running_loop().call_soon(self._end_if_read)

    def _end_if_read(self) -> None:
        """A close_notify counts as the end of file, as in PostgreSQL. A peer may wait for ours before it closes."""
        if self.is_reading and not self.transport.is_closing():
            self._abort_in(_LINGER)
            self.stop_writing()
            self.transport.close()

    def eof_received(self) -> bool:
        self.can_write = False
        # The loop's own close would wait for a peer that may never read what is left.
        self._abort_in(_LINGER)
        return False

    def connection_lost(self, error: object) -> None:
        self.can_write, self.is_closed, self.is_full = False, True, False
        if self._deadline is not None:
            self._deadline.cancel()
        on_close = self.on_close
        self.on_data, self.on_close, self.on_room = drop, ignore, ignore
        on_close()

    def pause_writing(self) -> None:
        self.is_full = True

    def resume_writing(self) -> None:
        self.is_full = False
        self.on_room()

    def write(self, data: bytes) -> None:
        if self.can_write:
            try:
                self._write(data if self.tls is None else self.tls.encrypt(data))
            except (RuntimeError, ssl.SSLError):
                # The transport has failed, and the loop has not told us yet.
                self.abort()

    def set_reading(self, wanted: bool) -> None:
        if wanted != self.is_reading and not self.transport.is_closing():
            self.is_reading = wanted
            if wanted:
                self.transport.resume_reading()
                if self.tls is not None and self.tls.has_ended:
                    self._end_soon()
            else:
                self.transport.pause_reading()

    def stop_writing(self) -> None:
        """Sends what is left and then the end of file, and discards all that the peer still sends."""
        self.on_data, self.on_room = drop, ignore
        if self.can_write and not self.transport.is_closing():
            self.can_write = False
            if self.tls is not None:
                self._write(_close_notify(self.tls))
                self.tls = None
            self.set_reading(True)
            self.transport.write_eof()

    def close(self) -> None:
        """Closing over unread input would reset the connection and lose our last bytes, so this waits a little."""
        if not self.is_closed:
            self._abort_in(_LAST_BYTES_SECONDS if self.is_full else _LINGER)
            self.stop_writing()

    def _abort_in(self, seconds: int) -> None:
        if self._deadline is None:
            self._deadline = asyncio.get_running_loop().call_later(seconds, self.abort)

    def abort(self) -> None:
        self.can_write, self.on_data = False, drop
        self.transport.abort()


def _close_notify(tls: Tls) -> bytes:
    # The peer's own close_notify has not come, and nobody waits for it.
    with suppress(ssl.SSLError):
        tls.session.unwrap()
    alert: bytes = tls.outgoing.read()
    return alert
