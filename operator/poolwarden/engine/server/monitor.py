"""Watches one server: its health and limits, and whether it accepts each role."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from poolwarden.contract.bundle import Bundle, Endpoint, Login
from poolwarden.contract.message import Problem
from poolwarden.contract.reasons import Reason
from poolwarden.contract.report import ServerState
from poolwarden.engine.server.connection import Row, cause
from poolwarden.engine.server.dial import Unreachable
from poolwarden.engine.server.gateway import Gateway, Keyring
from poolwarden.engine.server.health_connection import OF_THE_ROLE, HealthConnection
from poolwarden.engine.server.progress import Progress
from poolwarden.engine.server.witness import Witness

log = logging.getLogger(__name__)

_EVERY = 1
_EVERY_WHEN_URGENT = 0.15
_AWAY_WITH_NO_ROOM = (3, 9)
# Aurora Serverless takes 15 s to wake, and 30 s or more after a day.
_WAKES_IN = 90
# A long list of new roles must not hold up the health check.
_CHECKS_AT_A_TIME = 50
# A role that is itself read-only says nothing of the server.
_STATE = """
SELECT pg_catalog.pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool AND (
    SELECT source NOT LIKE '%user' FROM pg_catalog.pg_settings WHERE name = 'default_transaction_read_only'
  ),
  extract(epoch FROM pg_catalog.pg_postmaster_start_time()),
  current_setting('server_version_num'),
  current_setting('max_connections'),
  current_setting('superuser_reserved_connections')::int
    + coalesce(current_setting('reserved_connections', true)::int, 0)
    + coalesce(current_setting('rds.rds_reserved_connections', true)::int, 0)
    + coalesce(current_setting('rds.rds_superuser_reserved_connections', true)::int, 0)
"""


class Monitor:
    def __init__(
        self,
        endpoint: Endpoint,
        bundle: Bundle,
        keyring: Keyring,
        on_news: Callable[[], None],
        *,
        is_primary: bool,
    ) -> None:
        self.server = endpoint.server
        self.gateway = Gateway(endpoint, keyring, self._moved, self._leave_address)
        self.checks = self.gateway.checks
        self.connection = HealthConnection(self.gateway, bundle)
        self.state: ServerState | None = None
        self.progress = Progress()
        self.was_writable = False
        self.answered_at = -1e9
        # Only the monitor of a server that is in use has one.
        self.witness: Witness | None = None
        self.on_sighting: Callable[[], None] = lambda: None
        # This is called when the connections that are open no longer lead where new ones would.
        self.on_change_of_server: Callable[[], None] = lambda: None
        self.on_stale_address: Callable[[str], None] = lambda _: None
        self._has_moved = False
        self._is_asleep = False
        self._waking_until = 0.0
        self._on_news = on_news
        self._is_primary = is_primary
        self._working_endpoint = endpoint
        self._turn = asyncio.Lock()
        self._wake = asyncio.Event()

    @property
    def works(self) -> bool:
        return self.state is not None and self.state.problem is None

    @property
    def may_be_waking(self) -> bool:
        return self._is_asleep or time.monotonic() < self._waking_until

    def set_asleep(self, is_asleep: bool) -> None:
        if is_asleep != self._is_asleep:
            self._is_asleep, self._waking_until = is_asleep, time.monotonic() + _WAKES_IN
            self._wake.set()
            self._on_news()

    def unseat(self) -> None:
        """Its server is no longer in use, though it may still be watched."""
        self.witness, self.on_change_of_server, self.on_stale_address = None, lambda: None, lambda _: None

    @property
    def _way_in(self) -> object:
        return self.gateway.endpoint, self.connection.bundle.health_database

    def follow(
        self, endpoint: Endpoint, bundle: Bundle, *, limited: Collection[str], earlier: Sequence[Login]
    ) -> None:
        connection, way_in = self.connection, self._way_in
        connection.limited, connection.earlier = limited, earlier
        if connection.bundle is bundle and endpoint == self.gateway.endpoint:
            return
        self.gateway.endpoint, connection.bundle = endpoint, bundle
        self.checks.keep_only(bundle.logins)
        if way_in != self._way_in or connection.role not in {login.name for login in bundle.logins}:
            self._start_over()
        self._wake.set()

    def _start_over(self) -> None:
        self.connection.drop()
        self.state = None

    def look_now(self) -> None:
        self._wake.set()

    def doubt(self, role: str) -> None:
        self.checks[role].is_doubted = True
        self._wake.set()

    @property
    def _cannot_be_asked(self) -> bool:
        problem = self.state.problem if self.state else None
        return problem is not None and problem.reason not in (
            *OF_THE_ROLE,
            Reason.READ_ONLY,
            Reason.AWAITING_FIRST_CLIENT,
        )

    def has_checked(self, login: Login) -> bool:
        return self._cannot_be_asked or self.checks.is_current(login)

    def verdicts(self, logins: Sequence[Login]) -> tuple[bool, dict[str, Problem]]:
        """Returns whether the server has judged every role, and its refusals."""
        problems = {login.name: problem for login in logins if (problem := self.checks[login.name].problem)}
        # A refusal from before an outage may no longer hold.
        if problems and self._cannot_be_asked:
            return False, {}
        return all(map(self.checks.is_current, logins)), problems

    def _moved(self) -> None:
        # A name for readers may give another at every lookup, and any of them will do.
        if self.was_writable and self.connection.address not in self.gateway.addresses.current:
            log.debug("%s now resolves to %s", self.server.host, ", ".join(self.gateway.addresses.current))
            self._has_moved = True
            self._wake.set()

    def _leave_address(self, address: str) -> None:
        self._has_moved |= address == self.connection.address
        self.on_stale_address(address)

    def _is_another_server(self, identity: str, *, read_only: bool) -> bool:
        """Only the one server that takes the writes is worth replacing every connection for."""
        last = self.state
        if not (last and last.identity):
            return False
        if self._is_primary and last.read_only != read_only:
            return True
        return identity != last.identity and not (read_only or last.read_only)

    async def query(self, sql: str, *, to_see_all: bool = False) -> list[Row]:
        """With `to_see_all`, as a role with pg_monitor if there is one."""
        async with self._turn:
            return await self.connection.query(sql, to_see_all=to_see_all)

    async def _read_state(self) -> None:
        endpoint = self.gateway.endpoint
        ((is_read_only, identity, *numbers),) = await self.connection.query(_STATE)
        read_only, problem = is_read_only == "t", None
        if self._is_primary and read_only and self.was_writable:
            cure = "Promote it, or point spec.database.host at the primary."
            problem = Problem(Reason.READ_ONLY, f"{self.server} has become read-only. {cure}")
            # Behind one address, the next connection may reach the new primary.
            await self.connection.close()
        # Connections under the old TLS settings serve on until the new ones are seen to work.
        if self._is_another_server(identity, read_only=read_only) or endpoint != self._working_endpoint:
            self.on_change_of_server()
        self._working_endpoint = endpoint
        self.was_writable |= not read_only
        version, limit, reserved = map(int, numbers)
        if any(alias.replicas and alias.max_lag for alias in self.connection.bundle.aliases):
            await self.progress.look(self.connection, time.monotonic())
        # The operator must not learn the server's limit before it learns who else is there.
        if self.witness:
            await self.witness.look(self.connection, identity)
        self.state = ServerState(problem, identity, version, limit, reserved, read_only)
        self.answered_at, self._waking_until = time.monotonic(), 0
        self.on_sighting()

    async def _check_roles(self) -> None:
        connection = self.connection
        for _ in range(_CHECKS_AT_A_TIME):
            login = self.checks.next_due(
                connection.bundle.logins, time.monotonic(), limited=connection.limited
            )
            if not login:
                return
            await connection.check(login)
            self._on_news()
        self._wake.set()

    def _note_failure(self, error: Exception, *, was_open: bool) -> None:
        self.connection.drop()
        problem = error.problem if isinstance(error, Unreachable) else None
        if self.may_be_waking and not (problem and problem.reason in OF_THE_ROLE):
            return
        if was_open and not problem:
            # A new connection will tell whether it was more than this one.
            self._wake.set()
            return
        problem = problem or Problem(
            Reason.SERVER_UNAVAILABLE, f"A query on {self.server} failed: {cause(error)}."
        )
        self.state = replace(self.state or ServerState(), problem=problem)

    async def _look(self) -> None:
        if self._has_moved or self._is_asleep:
            self._has_moved = False
            await self.connection.close()
        if self._is_asleep:
            return
        was_open, way_in, before = self.connection.is_open, self._way_in, self.state
        try:
            await self._check_roles()
            await self._read_state()
        # Whatever a server answers, the pod must serve on.
        except Exception as error:  # noqa: BLE001
            self._note_failure(error, was_open=was_open)
        if way_in != self._way_in:
            self._start_over()
        if self.state and self.state != before:
            if not before or before.problem != self.state.problem:
                log.info(
                    "%s", self.state.problem.message if self.state.problem else f"{self.server} is reachable"
                )
            self._on_news()

    async def _rest(self) -> None:
        if self.witness and self.witness.has_no_room:
            async with self._turn:
                await self.connection.close()
            seconds = random.uniform(*_AWAY_WITH_NO_ROOM)
        else:
            seconds = _EVERY_WHEN_URGENT if self.works and self.witness and self.witness.is_urgent else _EVERY
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._wake.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.gateway.addresses.follow())
            try:
                while True:
                    self._wake.clear()
                    if self.connection.bundle.logins:
                        async with self._turn:
                            await self._look()
                    await self._rest()
            finally:
                self.connection.drop()
