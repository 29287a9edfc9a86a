"""What the operator tells one pod."""

import hmac

from poolwarden.contract.message import Backends, Message, Server

# A peer id is the top of the process id that clients are told. From 32 on, no real process has such an id.
GRANTED_PEER_IDS = range(32, 8192)
UNGRANTED_PEER_IDS = range(8192, 16384)


class Peer(Message, frozen=True):
    id: int
    address: str


class Seat(Message, frozen=True):
    """A pooler's place on one server."""

    # The pods show this on the server, in the application_name of their health connection.
    mark: str = "local"
    # The marks of the poolers that share the server's budget with this one.
    partners: tuple[str, ...] = ()
    # The connections to leave free for others.
    headroom: int = 0
    # Whether a pod whose share is cut may keep its spare until it has shrunk.
    keeps_spare: bool = False


class Move(Message, frozen=True):
    """A switchover under way."""

    target: Server
    # When this stage began. It tells one attempt from the next.
    since: float
    # Whether no transaction may begin, and whether sessions must end too.
    is_holding: bool = False
    ends_sessions: bool = False
    # After an attempt that failed, the earliest time for another.
    retry_at: float = 0


class Rebalance(Message, frozen=True):
    """Until that time, a pod closes clients between their transactions for as long as it has more than it keeps."""

    until: int
    keep: int


class Grant(Message, frozen=True):
    """What one pod may use and must do."""

    serial: int
    revision: str
    # This differs from the bundle's until every pod is ready to switch over.
    primary: Server
    shares: dict[str, int]
    # The most that the pod may hold under earlier grants, until it confirms this one.
    peaks: dict[str, int] = {}
    # Writing the grant again with a later time makes the kubelet look again.
    issued: float = 0
    peer_id: int = 0
    # These are only sent. On record, each new pod would cost a write to every other.
    peers: tuple[Peer, ...] = ()
    pause_until: int = 0
    reconnect: str = ""
    rebalance: Rebalance | None = None
    seats: dict[str, Seat] = {}
    move: Move | None = None
    # Whether the primary has ever taken writes. The pods then move only to another that does.
    needs_writes: bool = False
    # By quota, what lost pods have left on the server. This pod ends those backends.
    orphans: tuple[tuple[str, Backends], ...] = ()
    # The pod has been deleted. A signal that comes as its process starts is lost.
    is_stopping: bool = False


def signature(key: str, challenge: str, grant: bytes) -> str:
    """Shows a pod that a grant comes from its operator, and was sent after the pod made that challenge."""
    return hmac.digest(key.encode(), f"grant {challenge} ".encode() + grant, "sha256").hex()
