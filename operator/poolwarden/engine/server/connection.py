"""A login to a server, and the pooler's own simple queries."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from poolwarden.engine.keys import KeyCache
from poolwarden.engine.stream import Stream
from poolwarden.protocol import errors, md5, messages, scram, startup
from poolwarden.protocol.messages import Malformed

APPLICATION: startup.Parameters = ((b"application_name", b"poolwarden"),)
_MOST_IN_A_MESSAGE = 16 << 20

Row = list[str]


class Credential(NamedTuple):
    # A password, or what a server stores in place of one.
    secret: bytes
    # For a stored SCRAM verifier, the keys that a client's login has yielded.
    keys: scram.Keys | None = None

    def __repr__(self) -> str:
        return "Credential()"


class NeedsClientLogin(ConnectionError):
    """The pooler holds the verifier that the server stores, which cannot log in until a client has."""


def cause(error: BaseException) -> str:
    return str(error).rstrip(".") or "it timed out"


class Connection:
    def __init__(self, stream: Stream, address: str, *, may_send_clear: bool) -> None:
        self.stream = stream
        self.address = address
        self.has_sent_password = False
        self.is_authenticated = False
        self.reported: dict[bytes, bytes] = {}
        self.cancel_key = b""
        self._may_send_clear = may_send_clear

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except errors.Refused:
            raise
        except Malformed as error:
            self.abort()
            raise ConnectionError(f"it does not answer as PostgreSQL does: {error}") from None
        except BaseException:
            # The rest of a reply may still come, and would be taken for the next one.
            self.abort()
            raise

    async def _read(self) -> tuple[int, bytes]:
        return await self.stream.read_message(limit=_MOST_IN_A_MESSAGE)

    async def _read_request(self) -> tuple[int, bytes]:
        while True:
            kind, body = await self._read()
            if kind == messages.ERROR:
                raise errors.refusal(body)
            if kind == messages.AUTHENTICATION:
                return int.from_bytes(body[:4]), body[4:]

    async def _answer(self, data: bytes, expected: int) -> bytes:
        self.stream.write(messages.message(b"p", data))
        code, reply = await self._read_request()
        # A server that skipped a step of SCRAM would never prove that it knows the password.
        if code != expected:
            raise Malformed("it leaves out a step of the login")
        return reply

    async def _scram(self, offer: bytes, credential: Credential, cache: KeyCache) -> None:
        certificate = self.stream.tls.getpeercert(binary_form=True) if self.stream.tls else None
        exchange = scram.ClientExchange(
            offer.split(b"\0"), scram.end_point(certificate) if certificate else b""
        )
        salt, iterations = exchange.read_challenge(
            await self._answer(exchange.first(), messages.SASL_CONTINUE)
        )
        if not credential.keys and (stored := scram.read_verifier(credential.secret)):
            if (stored.salt, stored.iterations) == (salt, iterations):
                raise NeedsClientLogin(
                    "the password is a stored verifier, and no client has logged in with it yet"
                )
            raise errors.Refused(errors.BAD_PASSWORD, "the server stores another verifier for this role")
        keys = credential.keys or await cache.derive(credential.secret, salt, iterations)
        exchange.confirm(await self._answer(exchange.final(keys), messages.SASL_FINAL))

    async def _authenticate(self, user: str, credential: Credential, cache: KeyCache) -> None:
        code, data = await self._read_request()
        self.has_sent_password = code in (messages.ASK_SASL, messages.ASK_MD5, messages.ASK_CLEARTEXT)
        if code == messages.ASK_SASL:
            await self._scram(data, credential, cache)
        elif code == messages.ASK_MD5:
            await self._answer(
                md5.answer(credential.secret, startup.from_name(user), data), messages.AUTHENTICATED
            )
        elif code == messages.ASK_CLEARTEXT:
            if not self._may_send_clear:
                self.has_sent_password = False
                raise errors.Refused(errors.NOT_AUTHORIZED, "it asks for a clear password, and offers no TLS")
            await self._answer(credential.secret + b"\0", messages.AUTHENTICATED)
        elif code != messages.AUTHENTICATED:
            raise errors.Refused(errors.NOT_AUTHORIZED, "it asks for a kind of login that the pooler lacks")
        self.is_authenticated = True

    async def log_in(
        self,
        user: str,
        database: str,
        parameters: startup.Parameters,
        credential: Credential,
        cache: KeyCache,
    ) -> None:
        self.stream.write(startup.packet(user, database, parameters))
        with self._talking():
            await self._authenticate(user, credential, cache)
            await self._results()

    async def _results(self) -> list[Row]:
        rows, error = [], None
        while True:
            kind, body = await self._read()
            if kind == messages.DATA_ROW:
                rows.append(
                    [(value or b"").decode(errors="replace") for value in messages.values_at(body, 0)]
                )
            elif kind == messages.PARAMETER_STATUS:
                name, _, value = body[:-1].partition(b"\0")
                self.reported[name] = value
            elif kind == messages.BACKEND_KEY:
                self.cancel_key = body
            elif kind == messages.ERROR:
                error = errors.refusal(body)
                if errors.is_fatal(body):
                    raise error
            elif kind == messages.READY:
                if error:
                    raise error
                return rows

    async def query(self, sql: str) -> list[Row]:
        """NULL reads as ''."""
        self.stream.write(messages.query(sql.encode()))
        with self._talking():
            return await self._results()

    async def close(self, *, timeout: float = 1) -> None:
        """Waits for the server to close too."""
        # PostgreSQL closes the socket only as the backend exits (socket_close in pqcomm.c), so its slot is then free.
        if self.is_authenticated:
            self.stream.write(messages.TERMINATE_MESSAGE)
        self.stream.wire.stop_writing()
        try:
            with suppress(OSError):
                async with asyncio.timeout(timeout):
                    await self.stream.until_closed()
        finally:
            self.abort()

    def abort(self) -> None:
        self.stream.wire.abort()
