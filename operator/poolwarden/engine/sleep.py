"""spec.database.sleepAfter: leaves a serverless database alone while no client works."""

import logging
from collections.abc import Callable

from poolwarden.engine.pool.fairness import idle_slots
from poolwarden.engine.pool.scheduler import Scheduler
from poolwarden.engine.pools import Pools
from poolwarden.engine.roster import Roster
from poolwarden.engine.servers import Servers

log = logging.getLogger(__name__)


class Sleep:
    def __init__(
        self, scheduler: Scheduler, servers: Servers, pools: Pools, roster: Roster, now: float
    ) -> None:
        self.is_asleep = False
        self.on_sleep: Callable[[], None] = lambda: None
        self._scheduler = scheduler
        self._servers = servers
        self._pools = pools
        self._roster = roster
        self._worked_at = now
        self._queries = 0

    def wake(self, now: float) -> None:
        self._worked_at = now
        if self.is_asleep:
            log.info("waking the database")
            self.is_asleep = False
            self._servers.set_asleep(False)

    def _has_work(self) -> bool:
        before, self._queries = self._queries, sum(stats.queries for stats in self._pools.stats.values())
        monitor = self._servers.primary.monitor
        return (
            before != self._queries
            # A server that is failing must be seen to recover.
            or not (monitor and monitor.works)
            or monitor is not self._servers.named_primary
            or any(share.waiting for share in self._scheduler.shares)
            or any(member.client.conversation.is_running() for member in self._roster.by_key.values())
        )

    def tend(self, after: int, now: float) -> None:
        if not after or self._has_work():
            self.wake(now)
        elif now - self._worked_at >= after:
            if not self.is_asleep:
                log.info("letting the database sleep")
            self.is_asleep = True
            self._servers.set_asleep(True)
            self._scheduler.expire(idle_slots(self._scheduler.shares))
            self.on_sleep()
