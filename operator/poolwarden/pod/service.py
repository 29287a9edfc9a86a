"""Logs in through the pooler's own Service, as a client would."""

import asyncio
from collections.abc import Callable

from poolwarden.contract.bundle import Bundle, Endpoint
from poolwarden.contract.message import Problem, Server
from poolwarden.contract.names import DIRECT_PORT, PROBE_USER
from poolwarden.contract.reasons import Reason
from poolwarden.engine.keys import KeyCache
from poolwarden.engine.server.connection import Connection, Credential, cause
from poolwarden.engine.server.dial import dial, resolve
from poolwarden.protocol import errors, messages, startup

_CONNECT_TIMEOUT = 1
_TIMEOUT = 5
# A Service lags its pods by a second or so.
_ATTEMPTS_BEFORE_TELLING = 20
_SILENCES_BEFORE_SKIPPING = 5


async def _dial(host: str) -> Connection:
    service = Server(host, DIRECT_PORT)
    async with asyncio.timeout(_CONNECT_TIMEOUT):
        return await dial(Endpoint(service, "require", None), await resolve(service))


async def leads_to_a_stopping_pod(bundle: Bundle) -> bool:
    """Such a pod turns the probe's role away at once. Any other asks for its password."""
    try:
        connection = await _dial(bundle.service)
    except OSError as error:
        # Some networks drop what a Service sends back to the pod that it came from.
        return isinstance(error, TimeoutError)
    try:
        connection.stream.write(startup.packet(PROBE_USER, PROBE_USER))
        async with asyncio.timeout(_TIMEOUT):
            kind, body = await connection.stream.read_message(limit=startup.MAX_PACKET)
        return kind == messages.ERROR and errors.field(body, b"C") == errors.SHUTDOWN
    except (OSError, messages.Malformed):
        return False
    finally:
        connection.abort()


class ServiceCheck:
    """Proves once, for each revision and after each outage, that a query gets through."""

    def __init__(self, on_passed: Callable[[], None]) -> None:
        self._on_passed = on_passed
        self.passed = False
        # A lone pod can only reach itself through the Service, which some networks drop. It then skips the Service.
        self.is_alone = False
        self.is_skipped = False
        self._silences = 0
        self.problem: Problem | None = None
        self._bundle: Bundle | None = None
        self._task: asyncio.Task[None] | None = None
        self._keys = KeyCache()

    def follow(self, bundle: Bundle | None) -> None:
        """`bundle` is None while no query could get through."""
        if bundle is self._bundle:
            return
        if self._task:
            self._task.cancel()
        self._bundle, self.passed, self.problem = bundle, False, None
        self._task = asyncio.create_task(self._prove(bundle)) if bundle else None

    async def _connect(self, bundle: Bundle) -> Connection:
        try:
            connection = await _dial(bundle.service)
        except TimeoutError:
            self._silences += 1
            if not self.is_alone or self._silences < _SILENCES_BEFORE_SKIPPING:
                raise
            self.is_skipped = True
            return await _dial("localhost")
        self._silences, self.is_skipped = 0, False
        return connection

    async def _query(self, bundle: Bundle) -> None:
        connection = await self._connect(bundle)
        try:
            async with asyncio.timeout(_TIMEOUT):
                credential = Credential(bundle.probe_password.encode())
                await connection.log_in(PROBE_USER, PROBE_USER, (), credential, self._keys)
                await connection.query("SELECT 1")
            await connection.close()
        finally:
            connection.abort()

    async def _prove(self, bundle: Bundle) -> None:
        attempts = 0
        while not self.passed:
            try:
                await self._query(bundle)
            except OSError as error:
                attempts += 1
                if attempts >= _ATTEMPTS_BEFORE_TELLING:
                    fault = f"A query through {bundle.service}:{DIRECT_PORT} fails: {cause(error)}."
                    self.problem = Problem(
                        Reason.SERVICE_FAILED, f"{fault} The pooler's pods must be able to reach it."
                    )
                await asyncio.sleep(0.2 if attempts < _ATTEMPTS_BEFORE_TELLING else 1)
            else:
                self.passed = True
                self._on_passed()
