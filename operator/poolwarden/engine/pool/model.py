"""What the scheduler counts: a slot for each server connection, in a pool, under a share and a user's limit."""

from collections import deque
from typing import Any, Final

UNLIMITED: Final = 1 << 30

# A slot's life. One that is promised waits for another to close, and costs the server nothing yet.
PROMISED: Final = 0
OPENING: Final = 1
IDLE: Final = 2
BUSY: Final = 3
CLOSING: Final = 4
GONE: Final = 5


class Share:
    """The connections that this pod may have to one server."""

    def __init__(self) -> None:
        self.size = 0
        # How far a pool that has no connection may go past a size that was cut.
        self.excess = 0
        self.is_paused = False
        # Every connection that the server may still be counting, the closing ones too.
        self.slots: dict[Slot, None] = {}
        # The users with clients that wait, the one that was served longest ago first.
        self.waiting: dict[Tenant, None] = {}
        self.login_seconds = 0.01


class Limit:
    """The connections that one user may have from this pod, over all servers."""

    def __init__(self) -> None:
        self.size = UNLIMITED
        self.used = 0
        self.tenants: dict[Share, Tenant] = {}

    def on(self, share: Share) -> "Tenant":
        if share not in self.tenants:
            self.tenants[share] = Tenant(share, self)
        return self.tenants[share]


class Tenant:
    """One user on one server."""

    def __init__(self, share: Share, limit: Limit) -> None:
        self.share = share
        self.limit = limit
        self.open = 0
        self.waiting: dict[Pool, None] = {}


class Pool:
    """The connections that can serve the same clients."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant
        self.max_size = 1
        self.min_size = 0
        self.lifetime = 0.0
        # `open` counts the slots from PROMISED to BUSY, and `opening` the first two of those.
        self.open = 0
        self.opening = 0
        self.closing = 0
        # Idle slots whose last client may come back, and those that nobody will miss. The newest is last.
        self.claimed: dict[Slot, None] = {}
        self.unclaimed: dict[Slot, None] = {}
        self.waiters: deque[Waiter] = deque()
        self.retry_at = 0.0

    @property
    def idle(self) -> int:
        return len(self.claimed) + len(self.unclaimed)

    @property
    def busy(self) -> int:
        return self.open - self.opening - self.idle


class Slot:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        # A pool can be moved to another server, and its slots stay where they are.
        self.tenant = pool.tenant
        self.state = PROMISED
        self.born = 0.0
        self.idle_since = 0.0
        self.next_look = 0.0
        self.is_expired = False
        # Whether it was opened past the share's size.
        self.is_excess = False
        # The slot that takes this one's place when it has closed.
        self.heir: Slot | None = None
        self.connection: Any = None


class Waiter:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        # The slot that it used last.
        self.home: Slot | None = None
        self.is_waiting = False
        self.waiting_since = 0.0
        # Whether it began to wait for a turn, and not for a server that was already away.
        self.is_queued = False
