"""The pod's one connection of its own to a server, which its share pays for. Every login replaces the last."""

import asyncio
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from poolwarden.contract.bundle import Bundle, Login, LoginKind
from poolwarden.contract.message import Problem
from poolwarden.contract.names import LOOKUP_FUNCTION
from poolwarden.contract.reasons import Reason
from poolwarden.engine.server.connection import Connection, NeedsClientLogin, Row
from poolwarden.engine.server.dial import CONNECT_TIMEOUT, Unreachable, login_problem
from poolwarden.engine.server.gateway import Gateway, LoginRefused
from poolwarden.protocol import errors

# The role is at fault for these, and not the server.
OF_THE_ROLE = (Reason.PASSWORD_REFUSED, Reason.LOGIN_REFUSED)
_TIMEOUT = 2 * CONNECT_TIMEOUT
_MOST_CANDIDATES = 5
_SEES_ALL = "SELECT pg_catalog.pg_has_role('pg_read_all_stats', 'usage')"


class _ProvenButUnusable(Unreachable):
    """The password is right, and there is still no connection."""


class HealthConnection:
    def __init__(self, gateway: Gateway, bundle: Bundle) -> None:
        self.bundle = bundle
        # The role of the connection, or of the last one that worked.
        self.role = ""
        # Roles with a limit of their own, which the connection would count toward.
        self.limited: Collection[str] = ()
        # The logins of the revision before, for a pod that starts while a Secret is ahead of its role.
        self.earlier: Sequence[Login] = ()
        self.application = "poolwarden"
        self._gateway = gateway
        self._checks = gateway.checks
        self._connection: Connection | None = None

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    @property
    def address(self) -> str | None:
        return self._connection.address if self._connection else None

    def drop(self) -> None:
        if self._connection:
            self._connection.abort()
        self._connection = None

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()
        self._connection = None

    async def _log_in(self, login: Login, password: bytes, database: str) -> Connection:
        await self.close()
        # This connection reads each reply at once, so the server may give up on one that goes unacknowledged.
        parameters = (b"application_name", self.application.encode()), (b"tcp_user_timeout", b"19000")
        try:
            self._connection = await self._gateway.log_in(login.name, password, database, parameters)
        except Unreachable:
            raise
        except NeedsClientLogin:
            self._checks.record(login, None, time.monotonic())
            message = (
                f"The password of {login.name} in Secret {login.secret} is the verifier that the server stores. "
                "With it a pod can log in only after a client has. Connect once, or store one user's password itself."
            )
            raise _ProvenButUnusable(Reason.AWAITING_FIRST_CLIENT, message) from None
        except OSError as error:
            is_for_password = isinstance(error, LoginRefused) and error.is_for_password
            problem = login_problem(
                self._gateway.endpoint.server, login, database, error, is_for_password=is_for_password
            )
            # A missing database, or a missing right on it, says nothing against the password.
            if (
                isinstance(error, LoginRefused)
                and error.is_authenticated
                and error.sqlstate != errors.NOT_AUTHORIZED
            ):
                if password == login.password:
                    self._checks.record(login, None, time.monotonic())
                raise _ProvenButUnusable(problem.reason, problem.message) from None
            raise Unreachable(problem.reason, problem.message) from None
        return self._connection

    async def check(self, login: Login) -> None:
        """Records what the server says of the role. Raises OSError if it says nothing."""
        # pg_hba.conf may admit a role to its own database only.
        aliases = {alias.name: alias.database for alias in self.bundle.aliases}
        databases = [self.bundle.health_database, *(aliases.get(name, name) for name in login.databases[:1])]
        if await self._is_still_ahead(login, databases[0]):
            self._checks.record(login, self._checks[login.name].problem, time.monotonic())
            return
        for database in databases:
            try:
                connection = await self._log_in(login, login.password, database)
            except _ProvenButUnusable:
                return
            except Unreachable as error:
                if error.problem.reason not in OF_THE_ROLE:
                    raise
                if error.problem.reason == Reason.LOGIN_REFUSED and database != databases[-1]:
                    continue
                await self._try_earlier_password(login, database)
                self._checks.record(login, error.problem, time.monotonic())
                return
            self._checks.record(login, None, time.monotonic())
            await self._check_rights(login, connection)
            if database != self.bundle.health_database or login.name != self.role:
                await self.close()
            return

    async def _is_still_ahead(self, login: Login, database: str) -> bool:
        """Whether a Secret's refused password need not be tried again, because the role has kept its old one."""
        password = self._checks.worth_trying(login, time.monotonic())
        if not password or password == login.password:
            return False
        with suppress(Unreachable):
            await self._log_in(login, password, database)
        if login.name != self.role:
            await self.close()
        # A refusal of the old password ends the wait of the new one.
        is_waiting = self._checks.worth_trying(login, time.monotonic()) != login.password
        return is_waiting and self._checks.is_current(login)

    async def _try_earlier_password(self, login: Login, database: str) -> None:
        check = self._checks[login.name]
        for earlier in self.earlier if check.tried is None else ():
            if earlier.name == login.name and earlier.password != login.password:
                with suppress(Unreachable):
                    await self._log_in(login, earlier.password, database)
                    check.proven = earlier.password
                    await self.close()

    async def _check_rights(self, login: Login, connection: Connection) -> None:
        check = self._checks[login.name]
        async with asyncio.timeout(_TIMEOUT):
            check.sees_all = await connection.query(_SEES_ALL) == [["t"]]
            if login.kind == LoginKind.LOOKUP:
                try:
                    await connection.query(f"SELECT * FROM {LOOKUP_FUNCTION}('')")
                except errors.Refused as error:
                    check.problem = Problem(
                        Reason.LOOKUP_FAILED,
                        f"authQuery: {login.name} cannot look up passwords: {error}. Run `poolwarden sql` as a "
                        "superuser in spec.database.name. Where pg_authid is closed, as on RDS, use spec.users.",
                    )

    async def _open(self, *, to_see_all: bool) -> Connection:
        def rank(login: Login) -> tuple[bool, ...]:
            check, name = self._checks[login.name], login.name
            is_blind = to_see_all and not check.sees_all
            return (
                check.proven is None,
                self._gateway.keyring.needs_client_login(name, login.password),
                is_blind,
                bool(check.problem),
                name in self.limited,
                name != self.role,
            )

        failures = []
        for login in sorted(self.bundle.logins, key=rank)[:_MOST_CANDIDATES]:
            try:
                connection = await self._log_in(
                    login, self._checks.password(login), self.bundle.health_database
                )
            except Unreachable as error:
                if error.problem.reason not in (
                    *OF_THE_ROLE,
                    Reason.AT_CONNECTION_LIMIT,
                    Reason.AWAITING_FIRST_CLIENT,
                ):
                    raise
                failures.append(error)
                self._checks[login.name].is_doubted |= error.problem.reason in OF_THE_ROLE
            else:
                self.role = login.name
                return connection
        raise failures[0] if failures else ConnectionError("there is no user to log in as")

    async def query(self, sql: str, *, to_see_all: bool = False) -> list[Row]:
        """With `to_see_all`, as a role that has pg_monitor if there is one."""
        connection = self._connection
        could_see_more = to_see_all and any(self._checks[login.name].sees_all for login in self.bundle.logins)
        try:
            if not connection or (could_see_more and not self._checks[self.role].sees_all):
                connection = await self._open(to_see_all=to_see_all)
            async with asyncio.timeout(_TIMEOUT):
                return await connection.query(sql)
        except BaseException:
            self.drop()
            raise
