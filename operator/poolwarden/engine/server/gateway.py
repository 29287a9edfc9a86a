"""The one way to log in to a server: its address, its TLS settings, and each role's credentials."""

import asyncio
import time
from collections.abc import Callable

from poolwarden.contract.bundle import Endpoint
from poolwarden.engine.keys import KeyCache
from poolwarden.engine.server.addresses import Addresses
from poolwarden.engine.server.checks import Checks
from poolwarden.engine.server.connection import Connection, Credential
from poolwarden.engine.server.dial import LOGIN_TIMEOUT, dial
from poolwarden.protocol import errors, scram
from poolwarden.protocol.startup import Parameters

# With these the server ends an idle backend 19 s after its pod has vanished.
_KEEPALIVES: Parameters = (
    (b"tcp_keepalives_idle", b"10"),
    (b"tcp_keepalives_interval", b"3"),
    (b"tcp_keepalives_count", b"3"),
)


class Keyring:
    """What the pod has learned from clients' logins, for roles whose password it does not hold."""

    def __init__(self) -> None:
        self.cache = KeyCache()
        self.learned: dict[str, Credential] = {}

    def credential(self, role: str, secret: bytes) -> Credential:
        learned = self.learned.get(role)
        return learned if learned and learned.secret == secret else Credential(secret)

    def needs_client_login(self, role: str, secret: bytes) -> bool:
        return scram.read_verifier(secret) is not None and not self.credential(role, secret).keys


class LoginRefused(errors.Refused):
    def __init__(self, refusal: errors.Refused, *, is_authenticated: bool, is_for_password: bool) -> None:
        super().__init__(refusal.sqlstate, str(refusal))
        self.message = refusal.message
        # Whether the server had accepted the password.
        self.is_authenticated = is_authenticated
        self.is_for_password = is_for_password


class Gateway:
    def __init__(
        self,
        endpoint: Endpoint,
        keyring: Keyring,
        on_move: Callable[[], None],
        on_stale: Callable[[str], None],
    ) -> None:
        self.endpoint = endpoint
        self.keyring = keyring
        self.addresses = Addresses(endpoint.server, on_move, on_stale)
        self.checks = Checks()
        self._takes_settings = True

    async def log_in(self, role: str, secret: bytes, database: str, parameters: Parameters) -> Connection:
        """Raises OSError, and only once the server has let go of the attempt."""
        if not self._takes_settings:
            plain = tuple(pair for pair in parameters if not pair[0].startswith(b"tcp_"))
            return await self._log_in(role, secret, database, plain)
        try:
            return await self._log_in(role, secret, database, (*_KEEPALIVES, *parameters))
        except LoginRefused as error:
            # A proxy in front of the server, such as PgBouncer, refuses startup parameters that it does not know.
            if "tcp_keepalives" not in str(error) or any(
                b"tcp_keepalives" in b"".join(p) for p in parameters
            ):
                raise
        self._takes_settings = False
        return await self.log_in(role, secret, database, parameters)

    async def _log_in(self, role: str, secret: bytes, database: str, parameters: Parameters) -> Connection:
        backoff, began = self.checks.backoff, time.monotonic()
        if last := backoff.begin(role, secret, began):
            raise LoginRefused(last, is_authenticated=False, is_for_password=True)
        addresses = await self.addresses.get()
        connection = await dial(self.endpoint, addresses)
        self.addresses.failed(addresses[: addresses.index(connection.address)])
        try:
            async with asyncio.timeout(LOGIN_TIMEOUT):
                credential = self.keyring.credential(role, secret)
                await connection.log_in(role, database, parameters, credential, self.keyring.cache)
        except errors.Refused as refusal:
            # PAM and LDAP, and so the tokens of RDS, fail with the general code.
            is_for_password = connection.has_sent_password and not connection.is_authenticated
            is_for_password &= refusal.sqlstate in (errors.BAD_PASSWORD, errors.NOT_AUTHORIZED)
            if is_for_password:
                backoff.refused(role, secret, refusal, began=began, now=time.monotonic())
            await connection.close()
            raise LoginRefused(
                refusal, is_authenticated=connection.is_authenticated, is_for_password=is_for_password
            ) from None
        finally:
            if connection.is_authenticated:
                backoff.accepted(role, secret)
        return connection
