"""Pause and switchover: when the pod must hold its clients, and when it is ready to move."""

import logging
import time

from poolwarden.contract.bundle import Bundle
from poolwarden.contract.grant import Grant
from poolwarden.contract.message import Server
from poolwarden.engine.server.monitor import Monitor

log = logging.getLogger(__name__)

# Clients wait this long at most for open transactions to end and the new server to be promoted.
SWITCHOVER_PAUSE = 30
# And then this long for the operator to let every pod go.
_RELEASE_WAIT = 10


def paused_until(grant: Grant, delivered: Bundle, *, before: int) -> int:
    # A resume must not overtake the change of host that was made during the pause.
    until = grant.pause_until or (before if delivered.revision != grant.revision else 0)
    return until if until > time.time() else 0


class Switchover:
    def __init__(self) -> None:
        self.pausing = False
        self.ready = False
        self._target: Server | None = None
        self._named_at = 0.0
        self._began: float | None = None

    def follow(self, old: Monitor | None, new: Monitor | None, *, quiet: bool) -> None:
        """`quiet`: the pod is paused and has no connection to the old server."""
        now, target = time.monotonic(), new.server if new and new is not old else None
        if target != self._target:
            self._target, self._named_at, self._began = target, now, None
        if not (target and new and old):
            self.pausing = self.ready = False
        elif not (new.state and new.works):
            # A mistyped host must not stop traffic. But a paused pod has no use for an old server that is gone.
            is_undecided = new.state is None or not old.works
            self.pausing, self.ready = (
                quiet and is_undecided and now - self._named_at < SWITCHOVER_PAUSE,
                False,
            )
        else:
            if self._began is None:
                self._began = now
                log.info("pausing to switch over to %s", target)
            awaits_promotion = new.state.read_only and old.was_writable
            self.pausing = now - self._began < SWITCHOVER_PAUSE + _RELEASE_WAIT
            self.ready = (quiet and not awaits_promotion) or now - self._began > SWITCHOVER_PAUSE
