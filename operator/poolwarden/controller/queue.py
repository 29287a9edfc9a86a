"""The work queue: each key once, one run of a key at a time, real changes before resyncs."""

import asyncio
import itertools
import logging
import random
import time
from collections.abc import Awaitable, Callable, Hashable
from enum import IntEnum
from typing import Generic, TypeVar

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)
_FIRST_RETRY = 0.25
_LAST_RETRY = 10


class Priority(IntEnum):
    EDIT = 0
    NEWS = 1
    RESYNC = 2


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._queue: asyncio.PriorityQueue[tuple[Priority, int, K]] = asyncio.PriorityQueue()
        self._order = itertools.count()
        self._due: dict[K, Priority] = {}
        # When each run began, the oldest first.
        self._running: dict[K, float] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}

    def __len__(self) -> int:
        return len(self._due)

    def longest_run(self, now: float) -> float:
        return now - next(iter(self._running.values()), now)

    def add(self, key: K, priority: Priority = Priority.NEWS) -> None:
        if key not in self._due or priority < self._due[key]:
            self._due[key] = priority
            self._queue.put_nowait((priority, next(self._order), key))

    async def work(self, handle: Callable[[K], Awaitable[float | None]]) -> None:
        """`handle` returns the seconds until its key should run again, or None for never."""
        while True:
            priority, _, key = await self._queue.get()
            if key in self._running or self._due.get(key) != priority:
                continue
            del self._due[key]
            self._running[key] = time.monotonic()
            if timer := self._timers.pop(key, None):
                timer.cancel()
            delay = await self._run(handle, key)
            del self._running[key]
            if key in self._due:
                self._queue.put_nowait((self._due[key], next(self._order), key))
            elif delay is not None:
                later = Priority.RESYNC if delay > _LAST_RETRY else Priority.NEWS
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key, later)

    async def _run(self, handle: Callable[[K], Awaitable[float | None]], key: K) -> float | None:
        try:
            delay = await handle(key)
        except Exception as error:
            failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 16)
            log.warning("%s: %s", key, error, exc_info=not isinstance(error, OSError))
            return min(_FIRST_RETRY * 2.0**failures, _LAST_RETRY) * random.uniform(0.5, 1)
        self._failures.pop(key, None)
        return delay
