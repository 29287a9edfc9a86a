"""What the operator tells one pod."""

from poolwarden.contract.message import Message, Server

# A peer id is the top of the process id that clients are told. From 32 on, no real process has such an id.
GRANTED_PEER_IDS = range(32, 8192)
UNGRANTED_PEER_IDS = range(8192, 16384)


class Peer(Message, frozen=True):
    id: int
    address: str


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
    peers: tuple[Peer, ...] = ()
    pause_until: int = 0
    reconnect: str = ""
