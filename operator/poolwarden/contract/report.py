"""What a pod says of itself. It is served without authentication, so it holds no secret or query."""

from poolwarden.contract.grant import Peer
from poolwarden.contract.message import Backends, Message, Problem, Server


class Holding(Message, frozen=True):
    """A pod's hold on a quota: the most it can use without a new grant, what it uses, and what it could."""

    held: int
    used: int
    wanted: int


class ServerState(Message, frozen=True):
    problem: Problem | None = None
    # This is the same for every name of one running server.
    identity: str = ""
    version: int = 0
    max_connections: int = 0
    reserved: int = 0
    read_only: bool = False


class Headcount(Message, frozen=True):
    """Who is connected to the server that a pod uses, as that server tells it."""

    own: Backends
    # Connections of neither this pooler nor its partners.
    outsiders: int = 0
    # By mark, about how many connections each other pooler has.
    poolers: dict[str, int] = {}
    # By peer id, the most that each other pod of this pooler says it may use.
    peers: dict[int, int] = {}
    # Whether the pod has watched for long enough that a missing peer is really gone.
    is_complete: bool = False


class Wait(Message, frozen=True):
    user: str
    database: str
    clients: int
    since: int
    longest: int
    at_pool_size: bool


class Transaction(Message, frozen=True):
    user: str
    database: str
    pid: int
    application: str


class Pin(Message, frozen=True):
    """A client that keeps its server connection between transactions."""

    user: str
    database: str
    pid: int
    application: str
    reason: str
    # The command or function that made the state, without its arguments.
    command: str


class Report(Message, frozen=True):
    revision: str = ""
    # Why the newest bundle is not in force.
    rejected: Problem | None = None
    # The kubelet delivered the grant before the Secret that goes with it, and needs another nudge.
    files_lag: bool = False
    grant_serial: int = -1
    # What the signature of a grant must cover, and whether the pod waits to hear that its grant still holds.
    challenge: str = ""
    doubts_grant: bool = False
    is_ready: bool = False
    peer_id: int = 0
    peers: tuple[Peer, ...] = ()
    holdings: dict[str, Holding] = {}
    servers: dict[str, ServerState] = {}
    # By host and port, the other hosts of spec.database.
    standbys: dict[str, ServerState] = {}
    # By quota, the maxLag that a replica is past.
    lagging: dict[str, int] = {}
    is_asleep: bool = False
    headcounts: dict[str, Headcount] = {}
    # By quota, the CONNECTION LIMIT of each role and database that the pod serves on the primary.
    limits: dict[str, int] = {}
    # The quotas of the users and database names that it serves under a limit that spec.pooling sets for each.
    limited: tuple[str, ...] = ()
    logins_checked: bool = False
    login_problems: dict[str, Problem] = {}
    service_passed: bool = False
    # The pod is alone and cannot reach itself through the Service, so it has checked its own port.
    service_skipped: bool = False
    service_problem: Problem | None = None
    waits: tuple[Wait, ...] = ()
    # Some of the pinned clients that hold connections which others wait for.
    pins: tuple[Pin, ...] = ()
    # The order in force. The pod is quiet once no transaction blocks it.
    pause_until: int = 0
    blockers: tuple[Transaction, ...] = ()
    primary: Server | None = None
    primary_works: bool = False
    # The attempt at a switchover for which the pod has stopped using the primary. Only a grant ends that.
    holding_since: float = 0
    reconnected: str = ""
    draining: bool = False
