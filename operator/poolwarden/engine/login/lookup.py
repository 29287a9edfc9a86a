"""spec.authQuery: asks the server for a role's stored password, at each login."""

import asyncio
from contextlib import suppress

from poolwarden.contract.bundle import Login
from poolwarden.contract.names import LOOKUP_FUNCTION
from poolwarden.engine.server.connection import APPLICATION, Connection, cause
from poolwarden.engine.server.dial import LOGIN_TIMEOUT
from poolwarden.engine.server.monitor import Monitor
from poolwarden.engine.session.handover import literal
from poolwarden.protocol.errors import TRY_LATER, Refused
from poolwarden.protocol.startup import from_name

_NOT_IN_THE_ENCODING = "22021"
_RETRY_AFTER = 0.5


class Lookup:
    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._opened_for: object = None
        self._turn = asyncio.Lock()

    @staticmethod
    def _way_in(monitor: Monitor, login: Login) -> object:
        gateway, database = monitor.gateway, monitor.connection.bundle.health_database
        return (
            monitor,
            gateway.endpoint,
            monitor.state.identity if monitor.state and not monitor.state.read_only else None,
            login.name,
            database,
        )

    def follow(self, monitor: Monitor | None, login: Login | None) -> None:
        """Gives the connection up if the share no longer pays for it."""
        if not (monitor and login):
            self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.abort()
            self._connection = None

    async def _ask(self, monitor: Monitor, login: Login, user: str) -> bytes | None:
        connection = self._connection
        if (
            not connection
            or connection.stream.wire.is_closed
            or self._opened_for != self._way_in(monitor, login)
        ):
            if connection:
                await connection.close()
            database = monitor.connection.bundle.health_database
            connection = await monitor.gateway.log_in(
                login.name, monitor.checks.password(login), database, APPLICATION
            )
            self._connection, self._opened_for = connection, self._way_in(monitor, login)
        try:
            async with asyncio.timeout(LOGIN_TIMEOUT):
                rows = await connection.query(f"SELECT * FROM {LOOKUP_FUNCTION}({literal(from_name(user))})")
        except Refused as error:
            if error.sqlstate != _NOT_IN_THE_ENCODING:
                raise
            return None
        return rows[0][1].encode() if len(rows) == 1 and len(rows[0]) > 1 else None

    async def secret(self, monitor: Monitor | None, login: Login, user: str) -> bytes | None:
        try:
            if monitor is None:
                raise ConnectionError("the pod has no share of the budget")
            async with self._turn:
                while monitor.may_be_waking:
                    with suppress(OSError):
                        return await self._ask(monitor, login, user)
                    await asyncio.sleep(_RETRY_AFTER)
                return await self._ask(monitor, login, user)
        except OSError as error:
            # The cause is for the log. A stranger learns nothing of the server.
            raise Refused(TRY_LATER, "the pooler cannot look up passwords now") from ConnectionError(
                cause(error)
            )
