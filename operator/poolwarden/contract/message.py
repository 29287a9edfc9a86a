"""The base of every message, and the parts that several share."""

from msgspec import Struct


class Message(Struct, frozen=True, omit_defaults=True):
    pass


class Problem(Message, frozen=True):
    """A condition's reason, and a message that names the cause and the cure."""

    # This is text and not a Reason, because a pod may be older or newer than its reader.
    reason: str
    message: str


class Backends(Message, frozen=True):
    """The backends that a pod had on a running server, at a time by that server's clock."""

    identity: str = ""
    pids: tuple[int, ...] = ()
    as_of: float = 0


class Server(Message, frozen=True):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
