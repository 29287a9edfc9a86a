"""Takes a stopping pod out of its Service, and lets it exit when its clients have gone.

kube-proxy falls back on terminating pods that are still ready whenever no other is. So the pod serves on until
the Service leads to a pod that is staying, and then turns unready, and does not exit before that has spread.
The engine's roster closes the clients.
"""

import asyncio
import logging
import time

from poolwarden.contract.names import CLOSING_TIME, ENDPOINT_LAG, READINESS_FAILURES, REPLACEMENT_WAIT
from poolwarden.engine.engine import Engine
from poolwarden.engine.login.listener import Listener
from poolwarden.pod.service import leads_to_a_stopping_pod

log = logging.getLogger(__name__)

# With several pods behind the Service, one answer says little.
_ANSWERS_IN_A_ROW = 3
_QUIET = 1


class Drain:
    def __init__(self, engine: Engine, listener: Listener) -> None:
        log.info("draining")
        engine.is_draining = True
        # Whether the pod should now fail its readiness probe.
        self.has_left = False
        self._engine = engine
        self._listener = listener
        engine.spawn(self._leave_service())

    async def _leave_service(self) -> None:
        deadline, elsewhere = time.monotonic() + REPLACEMENT_WAIT, 0
        while elsewhere < _ANSWERS_IN_A_ROW and time.monotonic() < deadline:
            elsewhere = 0 if await leads_to_a_stopping_pod(self._engine.config.bundle) else elsewhere + 1
            await asyncio.sleep(0.05 if elsewhere else 0.5)
        self.has_left = True
        await asyncio.sleep(ENDPOINT_LAG)
        log.info("closing clients between transactions")
        self._engine.roster.closing_since = time.monotonic()

    def is_over(self, now: float) -> bool:
        roster, timeout = self._engine.roster, self._engine.config.bundle.drain_timeout
        if roster.closing_since is None:
            return False
        elapsed = now - roster.closing_since
        if elapsed > max(CLOSING_TIME, timeout) + timeout:
            log.warning("cutting %d clients that outlasted drainTimeout", roster.count)
            return True
        # The query of a client that has hung up must be cancelled first, or it would run on outside the budget.
        is_stopping_queries = any(entry.pool.closing for entry in self._engine.pools.by_key.values())
        is_unused = not roster.count and now - self._listener.accepted_at > _QUIET
        return elapsed > READINESS_FAILURES and is_unused and not is_stopping_queries
