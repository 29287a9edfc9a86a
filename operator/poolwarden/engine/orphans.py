"""Ends the backends of a lost pod.

The server's keepalives end those that are idle. One with a reply on the way would hold its locks for a quarter
of an hour, and tcp_user_timeout is no cure, because it also ends a backend whose client reads slowly.
"""

import asyncio
import logging
from contextlib import suppress

from poolwarden.contract.message import Backends
from poolwarden.engine.config import Config
from poolwarden.engine.opener import secrets_of
from poolwarden.engine.server.connection import APPLICATION
from poolwarden.engine.server.dial import LOGIN_TIMEOUT
from poolwarden.engine.server.monitor import Monitor

log = logging.getLogger(__name__)

_ATTEMPTS = 5
_PAUSE = 2


async def _end_as(monitor: Monitor, config: Config, role: str, database: str, chosen: str) -> None:
    """A role may end its own backends, and sees when they began."""
    for secret in secrets_of(monitor, config, role)[:1]:
        connection = await monitor.gateway.log_in(role, secret, database, APPLICATION)
        try:
            async with asyncio.timeout(LOGIN_TIMEOUT):
                ended = await connection.query(f"SELECT pg_catalog.pg_terminate_backend(pid) {chosen}")
            log.info("ended %d backends of %r that a lost pod had left", len(ended), role)
        finally:
            await connection.close()


async def end_orphans(monitor: Monitor, config: Config, orphans: Backends) -> None:
    listed = (
        f"FROM pg_catalog.pg_stat_activity WHERE pid = ANY ('{{{','.join(map(str, orphans.pids))}}}'::int[])"
    )
    # A process id can be used again, but not by a backend that is that old.
    chosen = f"{listed} AND usename = session_user AND extract(epoch FROM backend_start) <= {orphans.as_of:f}"
    for _ in range(_ATTEMPTS):
        with suppress(OSError):
            rows = await monitor.query(f"SELECT usename, min(datname::text) {listed} GROUP BY 1")
            if not rows or not monitor.state or monitor.state.identity != orphans.identity:
                return
            for role, database in rows:
                with suppress(OSError):
                    await _end_as(monitor, config, role, database, chosen)
        await asyncio.sleep(_PAUSE)
