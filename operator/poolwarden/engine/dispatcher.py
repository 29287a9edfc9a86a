"""Carries out what the scheduler decides: opens and closes server connections, and hands them to clients."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Final

from poolwarden.engine.backend import Backend
from poolwarden.engine.pool.model import Pool, Slot, Waiter
from poolwarden.engine.pool.scheduler import NEVER, Scheduler
from poolwarden.engine.wire import WIDE
from poolwarden.protocol import messages

log: Final = logging.getLogger(__name__)


class Borrower(Waiter):
    def granted(self, backend: Backend, now: float) -> None:
        raise NotImplementedError

    def turn_away(self, error: bytes) -> None:
        raise NotImplementedError

    def break_off(self) -> None:
        raise NotImplementedError


class Dispatcher:
    def __init__(
        self, start_opening: Callable[[Slot], None], start_stopping: Callable[[Backend], None]
    ) -> None:
        """The two callbacks begin what takes time: a login, and cancelling the query of a closed connection."""
        self.scheduler = Scheduler()
        self._start_opening = start_opening
        self._start_stopping = start_stopping
        self._timer: asyncio.Handle | None = None
        self._timer_at = NEVER

    def acquire(self, client: Borrower, now: float) -> Backend | None:
        slot = self.scheduler.acquire(client, now)
        if slot is None:
            self.act(now)
            return None
        backend: Backend = slot.connection
        return backend

    def release(self, backend: Backend, now: float) -> None:
        backend.on_replies = backend.on_lost = backend.on_room = None
        backend.wire.set_reading(True)
        if backend.state.is_spoiled:
            self.scheduler.close(backend.slot)
        else:
            self._hand_on(self.scheduler.release(backend.slot, now), backend, now)
        self.act(now)

    def _hand_on(self, waiter: Waiter | None, backend: Backend, now: float) -> None:
        if isinstance(waiter, Borrower):
            try:
                waiter.granted(backend, now)
            except Exception:
                # This runs on behalf of another connection, which must not suffer for it.
                log.exception("closing a client after a fault")
                waiter.break_off()

    def discard(self, backend: Backend) -> None:
        backend.on_replies = backend.on_lost = backend.on_room = None
        self.scheduler.close(backend.slot)
        self.act(time.monotonic())

    def clean(self, backend: Backend) -> None:
        backend.on_replies = backend.on_lost = backend.on_room = None
        backend.wire.set_reading(True)
        self.scheduler.take(backend.slot)
        backend.clean()

    def abandon(self, backend: Backend) -> None:
        """The last client of this idle connection has gone."""
        backend.is_abandoned = True
        self.scheduler.unclaim(backend.slot)

    def opened(self, backend: Backend, unread: bytes) -> None:
        wire, now = backend.wire, time.monotonic()
        backend.slot.connection, wire.window = backend, WIDE
        wire.on_data, wire.on_close = partial(self._received, backend), partial(self._closed, backend)
        wire.on_room = partial(self._has_room, backend)
        backend.slot.is_expired = backend.slot.is_expired or len(unread) > 0
        self._hand_on(self.scheduler.opened(backend.slot, now), backend, now)
        self.act(now)

    def not_opened(self, slot: Slot) -> None:
        now = time.monotonic()
        self.scheduler.failed(slot, now)
        self.scheduler.closed(slot, now)
        self.act(now)

    def _received(self, backend: Backend, data: bytes) -> None:
        if backend.on_replies is not None:
            backend.on_replies(data)
            return
        is_clean = backend.has_been_cleaned(data) if backend.is_cleaning else False
        if is_clean:
            self.release(backend, time.monotonic())
        elif is_clean is not None:
            # An idle server speaks only to say that it is closing, or to a listener that the pooler did not see.
            self.discard(backend)

    def _has_room(self, backend: Backend) -> None:
        if backend.on_room is not None:
            backend.on_room()

    def _closed(self, backend: Backend) -> None:
        now, on_lost = time.monotonic(), backend.on_lost
        backend.on_replies = backend.on_lost = backend.on_room = None
        self.scheduler.closed(backend.slot, now)
        self.act(now)
        if on_lost is not None:
            on_lost()

    def turn_away(self, pool: Pool, error: bytes, spares_queued: bool) -> None:
        for waiter in list(pool.waiters):
            if isinstance(waiter, Borrower) and not (spares_queued and waiter.is_queued):
                waiter.turn_away(error)

    def end_waits(self, pool: Pool, began_before: float, error: bytes) -> None:
        while pool.waiters and pool.waiters[0].waiting_since <= began_before:
            waiter = pool.waiters[0]
            assert isinstance(waiter, Borrower)
            waiter.turn_away(error)

    def act(self, now: float) -> None:
        scheduler = self.scheduler
        while scheduler.to_close:
            backend: Backend = scheduler.to_close.pop().connection
            if not backend.is_mid_message:
                backend.wire.write(messages.TERMINATE_MESSAGE)
            backend.wire.stop_writing()
            if backend.was_running:
                self._start_stopping(backend)
        while scheduler.to_open:
            self._start_opening(scheduler.to_open.pop(0))
        if scheduler.due < self._timer_at:
            if self._timer is not None:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(max(0.0, scheduler.due - now), self._plan)
            self._timer_at = scheduler.due

    def _plan(self) -> None:
        now = time.monotonic()
        self._timer, self._timer_at = None, NEVER
        self.scheduler.plan(now)
        self.act(now)
