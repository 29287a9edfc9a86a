"""How far a standby is behind its primary, from what any role may read on each.

A standby alone cannot tell: one that has lost its stream has replayed all that it has received, and on an idle
primary the last transaction grows old with nothing missing.
"""

from typing import NamedTuple

from poolwarden.engine.server.health_connection import HealthConnection
from poolwarden.protocol import errors

_POSITION = """
SELECT (pg_catalog.pg_control_system()).system_identifier,
  CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_wal_replay_lsn()
    ELSE pg_catalog.pg_current_wal_flush_lsn() END - '0/0',
  CASE WHEN pg_catalog.pg_is_in_recovery() THEN extract(epoch FROM pg_catalog.clock_timestamp()
    - coalesce(pg_catalog.pg_last_xact_replay_timestamp(), pg_catalog.pg_postmaster_start_time())) ELSE 0 END
"""
_EVERY = 0.9
# Aurora has no such positions, and its replicas are milliseconds behind.
_RETRY_WHEN_REFUSED = 600


class Position(NamedTuple):
    system: str
    bytes: int
    # Seconds since the last transaction that it has replayed was committed.
    age: float


class Progress:
    def __init__(self) -> None:
        self.latest: Position | None = None
        self.before: Position | None = None
        self._due = 0.0

    async def look(self, connection: HealthConnection, now: float) -> None:
        if now < self._due:
            return
        try:
            ((system, position, age),) = await connection.query(_POSITION)
            self.before, self.latest, self._due = (
                self.latest,
                Position(system, int(position), float(age)),
                now + _EVERY,
            )
        except (errors.Refused, ValueError):
            self.before, self.latest, self._due = None, None, now + _RETRY_WHEN_REFUSED

    def behind(self, primary: "Progress") -> float:
        """0 if it has all that the primary had a look ago, or is no physical copy of it."""
        own, theirs = self.latest, primary.before
        return own.age if own and theirs and own.system == theirs.system and own.bytes < theirs.bytes else 0
