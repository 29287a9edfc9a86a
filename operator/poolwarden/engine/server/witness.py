"""Asks a server who is connected to it, and which of its roles and databases have a CONNECTION LIMIT."""

import time
from typing import NamedTuple

from poolwarden.contract.grant import Seat
from poolwarden.contract.message import Backends
from poolwarden.contract.quotas import database_quota, user_servers_quota
from poolwarden.contract.report import Headcount
from poolwarden.engine.pool.model import Share
from poolwarden.engine.server.health_connection import HealthConnection
from poolwarden.engine.server.tally import Beacon, Sighting, Tally, read_beacon
from poolwarden.protocol import errors

_LIMITS_EVERY = 3
_RETRY_WHEN_FORBIDDEN = 600
# Any role sees these columns of every row. backend_type it sees only of its own.
_OTHERS = """
WITH other AS (
  SELECT pid, datid, usesysid, application_name FROM pg_catalog.pg_stat_activity
  WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND coalesce(backend_type, 'client backend') = 'client backend'
    AND pid <> ALL ('{{{}}}'::int[])
)
SELECT 'clock', '', extract(epoch FROM pg_catalog.now())::text, 0
UNION ALL
SELECT 'name', CASE WHEN application_name LIKE 'poolwarden %' THEN application_name END, '', count(*)
FROM other WHERE pid <> pg_catalog.pg_backend_pid() GROUP BY 2
"""
_LIMITS = """
UNION ALL
SELECT 'role', rolname::text, rolconnlimit::text, count(pid)
FROM pg_catalog.pg_roles LEFT JOIN other ON usesysid = oid WHERE rolconnlimit >= 0 AND NOT rolsuper GROUP BY 2, 3
UNION ALL
SELECT 'database', datname::text, datconnlimit::text, count(pid)
FROM pg_catalog.pg_database LEFT JOIN other ON datid = oid WHERE datconnlimit > 0 GROUP BY 2, 3
"""
_QUOTAS = {"role": user_servers_quota, "database": database_quota}


class ConnectionLimit(NamedTuple):
    most: int
    # What counts toward it besides this pod's pools.
    taken: int


class Witness:
    def __init__(self, share: Share, *, reads_limits: bool) -> None:
        self.tally = Tally()
        self.headcount: Headcount | None = None
        self.limits: dict[str, ConnectionLimit] = {}
        # What the pod shows of itself.
        self.seat = Seat()
        self.peer_id = 0
        self.overhead = 1
        self.claim = 0
        # Whether clients wait for what the next look may find, and whether even the health connection is too many.
        self.is_urgent = False
        self.has_no_room = False
        self.forbidden_until = 0.0
        self._share = share
        self._reads_limits = reads_limits
        self._limits_read_at = -1e9

    @property
    def beacon(self) -> Beacon:
        opened = len(self._share.slots) + self.overhead
        return Beacon(self.seat.mark, self.peer_id, opened, max(opened, self.claim))

    async def look(self, connection: HealthConnection, identity: str) -> None:
        now, slots, announced = time.monotonic(), self._share.slots, self.claim
        if now < self.forbidden_until:
            return
        pids = tuple(sorted(slot.connection.state.pid for slot in slots if slot.connection))
        # The backend of a login that is under way counts as another's, which errs on the safe side.
        with_limits = self._reads_limits and (bool(self.limits) or now - self._limits_read_at > _LIMITS_EVERY)
        sql = _OTHERS.format(",".join(map(str, pids))) + (_LIMITS if with_limits else "")
        connection.application = str(self.beacon)
        try:
            rows = await connection.query(f"SET application_name = '{connection.application}'; {sql}")
        except errors.Refused as error:
            if error.sqlstate != errors.NO_PRIVILEGE:
                raise
            self.forbidden_until = now + _RETRY_WHEN_FORBIDDEN
            return
        names = {name: int(count) for kind, name, _, count in rows if kind == "name"}
        clock = next(float(value) for kind, _, value, _ in rows if kind == "clock")
        others, beacons = (
            max(0, sum(names.values()) - (self.overhead - 1)),
            list(filter(None, map(read_beacon, names))),
        )
        now = time.monotonic()
        self.tally.add(Sighting(now, announced, Backends(identity, pids, clock), others, beacons))
        self.headcount = self.tally.headcount(self.seat, now)
        if with_limits:
            self._limits_read_at = now
            self.limits = {
                _QUOTAS[kind](name): ConnectionLimit(int(most), int(taken))
                for kind, name, most, taken in rows
                if kind in _QUOTAS
            }
