"""Each pool's recent history: how many connections it wants, and whether its clients wait long."""

import math
import time
from collections import deque
from dataclasses import dataclass, field

from poolwarden.contract.report import Wait
from poolwarden.engine.engine import Engine
from poolwarden.engine.pools import UserPool
from poolwarden.protocol.startup import printable

_PEAK_WINDOW = 1
# A pool with rare, short queries is idle in most samples. It wants one connection for this long after each.
_RECENT = 5
_LONG_WAIT = 1
_LONG_QUEUE = 5
_CALM = 10
_MOST_WAITS = 20


def longest_wait(entry: UserPool, now: float) -> float:
    return now - entry.pool.waiters[0].waiting_since if entry.pool.waiters else 0


@dataclass
class _History:
    # These are (time, want) with the wants falling, so that the first is the peak.
    peaks: deque[tuple[float, int]] = field(default_factory=deque)
    wanted_at: float = -math.inf
    want: int = 0
    queued_since: float | None = None
    wait: Wait | None = None
    waited_at: float = 0

    def note_demand(self, now: float, current: int) -> None:
        while self.peaks and self.peaks[-1][1] <= current:
            self.peaks.pop()
        self.peaks.append((now, current))
        while now - self.peaks[0][0] > _PEAK_WINDOW:
            self.peaks.popleft()
        self.wanted_at = now if current else self.wanted_at
        self.want = max(self.peaks[0][1], now - self.wanted_at < _RECENT)

    def note_wait(self, now: float, entry: UserPool) -> None:
        pool, longest = entry.pool, longest_wait(entry, now)
        self.queued_since = (self.queued_since or now) if pool.waiters else None
        if longest >= _LONG_WAIT or now - (self.queued_since or now) >= _LONG_QUEUE:
            before, self.waited_at = self.wait, now
            self.wait = Wait(
                user=printable(entry.key.user),
                database=printable(entry.key.database),
                clients=max(before.clients if before else 0, len(pool.waiters)),
                since=before.since if before else int(time.time() - longest),
                longest=max(before.longest if before else 0, math.ceil(longest)),
                at_pool_size=pool.open >= entry.rules.max_size,
            )
        elif now - self.waited_at > _CALM:
            self.wait = None


class Demands:
    def __init__(self) -> None:
        self._histories: dict[UserPool, _History] = {}

    def observe(self, engine: Engine, now: float) -> None:
        for share in engine.scheduler.shares:
            waiting = (pool for tenant in share.waiting for pool in tenant.waiting)
            for pool in (*(slot.pool for slot in share.slots if slot.pool.busy), *waiting):
                if (entry := engine.pools.by_pool[pool]) not in self._histories and not entry.key.is_probe:
                    self._histories[entry] = _History()
        for entry, history in list(self._histories.items()):
            history.note_demand(now, min(entry.pool.busy + len(entry.pool.waiters), entry.rules.max_size))
            history.note_wait(now, entry)
            if not (history.want or history.wait):
                del self._histories[entry]

    def wants(self) -> dict[UserPool, int]:
        return {entry: history.want for entry, history in self._histories.items()}

    def waits(self) -> tuple[Wait, ...]:
        waits = [history.wait for history in self._histories.values() if history.wait]
        return tuple(sorted(waits, key=lambda wait: (-wait.longest, wait.user, wait.database))[:_MOST_WAITS])
