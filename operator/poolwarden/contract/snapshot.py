"""What `poolwarden why`, `top` and `clients` read from a pod."""

from poolwarden.contract.message import Message, Problem
from poolwarden.contract.report import Report


class Pool(Message, frozen=True):
    database: str
    user: str
    mode: str
    clients: int
    waiting: int
    active: int
    idle: int
    opening: int
    max_wait: float
    # How many of the active connections are pinned, by reason.
    pinned: tuple[tuple[str, int], ...] = ()
    # Its maxPoolSize, and the field that sets that.
    size: int = 0
    size_field: str = ""

    @property
    def open(self) -> int:
        return self.active + self.idle + self.opening


class Link(Message, frozen=True):
    """A client that holds a server connection."""

    user: str
    database: str
    address: str
    application: str
    pid: int
    quota: str
    # Why the client is pinned, if it is, and the statement that did it.
    pin: str = ""
    pinned_by: str = ""


class Client(Message, frozen=True):
    """GET /clients on SNAPSHOT_PORT gives a list of these."""

    address: str
    user: str
    database: str
    application: str
    # The ServiceAccount that it logged in as, if any.
    account: str
    state: str
    state_seconds: float
    seconds: float
    pin: str
    # The server connection that it has, or the one that it used last if nobody has used that since.
    server: str
    backend: int | None


class Backend(Message, frozen=True):
    """A row of pg_stat_activity. Without pg_monitor, another role's state and query are None."""

    pid: int
    user: str | None
    database: str | None
    application: str | None
    state: str | None
    state_seconds: float | None
    blocked_by: tuple[int, ...]
    query: str | None


class Activity(Message, frozen=True):
    backends: tuple[Backend, ...] = ()
    role: str = ""
    sees_all: bool = False
    problem: Problem | None = None


class Snapshot(Message, frozen=True):
    """GET /snapshot on SNAPSHOT_PORT. With ?activity=1, pg_stat_activity of each server too."""

    report: Report
    pools: tuple[Pool, ...]
    links: tuple[Link, ...]
    # The quota that each database name draws on.
    quotas: dict[str, str]
    clients: int
    max_clients: int
    # Clients refused in the last minute, by user; "" stands for the pod's own limit.
    refused: dict[str, int]
    # Over the last seconds: the engine's share of one core, and the share that it was ready to run but had none.
    cpu: float
    cpu_starved: float
    transactions_per_second: float
    activity: dict[str, Activity] = {}
