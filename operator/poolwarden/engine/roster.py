"""The pod's clients: their number, their cancel keys, and the time limits that close them."""

import secrets
from collections import Counter, deque
from dataclasses import dataclass

from poolwarden.contract.bundle import Bundle, LoginKind
from poolwarden.contract.grant import UNGRANTED_PEER_IDS, Grant
from poolwarden.contract.quotas import user_clients_quota
from poolwarden.engine import silence
from poolwarden.engine.client import Client
from poolwarden.engine.config import Config
from poolwarden.engine.pools import UserPool
from poolwarden.engine.rules import may_reach
from poolwarden.engine.session import parting
from poolwarden.protocol import errors
from poolwarden.protocol.startup import PROTOCOL_3, printable

_REFUSALS_KEPT = 60
# A stopping pod closes a client that has been idle for this long. Any sooner, and a slow client could be closed
# between its ping and its BEGIN, or between its COMMIT and its pool's reset query.
_IDLE_WHEN_DRAINING = 1
# It gives a busy client this long to show a ping, and then as long again to end a transaction block.
_PATIENCE = 3

_STOPPING = errors.fatal(errors.SHUTDOWN, "terminating connection because the pooler's pod is stopping")
_REMOVED = errors.fatal(
    errors.SHUTDOWN, "terminating connection because its user or database has left the pooler"
)
_MOVED = errors.fatal(
    errors.SHUTDOWN, "terminating connection because the pooler has moved to another server"
)
_IDLE = errors.fatal(
    errors.IDLE_TIMEOUT, "terminating connection due to the pooler's clientConnectionIdleTimeout"
)


@dataclass(slots=True, eq=False)
class Member:
    client: Client
    entry: UserPool
    key: bytes
    address: str
    port: int
    # How the spec let it in. None stands for authQuery.
    kind: LoginKind | None
    is_by_alias: bool
    joined_at: float
    # How it proved who it is, and its ServiceAccount if it has one.
    method: str = ""
    account: str = ""
    is_logged: bool = False
    removed_at: float | None = None
    # Since when a rebalance has wanted it to go.
    leaving_since: float | None = None
    # Since when its statement has been seen running, and how many had finished then.
    running_since: float | None = None
    finished: int = 0

    @property
    def keeps_connection(self) -> bool:
        conversation = self.client.conversation
        return self.client.backend is not None and bool(conversation.is_session or conversation.state.pins)

    @property
    def application(self) -> str:
        return self.client.conversation.told.get(b"application_name", b"").decode(errors="replace")


def parting_after(seconds: float) -> int:
    return min(parting.AT_A_PING + int(seconds / _PATIENCE), parting.AT_ANY_REQUEST)


def is_at_rest(client: Client, now: float) -> bool:
    return now - client.active_at >= _IDLE_WHEN_DRAINING and client.is_idle()


def peer_of(key: bytes) -> int:
    return int.from_bytes(key[:2]) >> 1


class Roster:
    def __init__(self) -> None:
        self.by_key: dict[bytes, Member] = {}
        self.by_user: Counter[str] = Counter()
        self.count = 0
        self.peer_id = UNGRANTED_PEER_IDS.start
        self.refused_total = 0
        # When the pod began to close its clients, if it is stopping.
        self.closing_since: float | None = None
        self._refusals: deque[tuple[float, str]] = deque(maxlen=10_000)

    def new_key(self, version: int) -> bytes:
        """A positive process id whose first 14 bits name this pod, and a secret. The rest is random."""
        secret_size = 32 if version >= PROTOCOL_3 + 2 else 4
        while True:
            key = (self.peer_id << 17 | secrets.randbits(17)).to_bytes(4) + secrets.token_bytes(secret_size)
            if key not in self.by_key:
                return key

    def check_room(self, user: str, bundle: Bundle, grant: Grant, now: float) -> None:
        most, share = bundle.pooling.max_client_connections, grant.shares.get(user_clients_quota(user))
        if self.count >= most:
            at_fault, whose = "", f"this pod has its maxClientConnections of {most}"
        elif share is not None and self.by_user[user] >= share:
            at_fault, whose = user, f"{printable(user)} has this pod's part of its maxClientConnections"
        else:
            return
        self.refused_total += 1
        self._refusals.append((now, at_fault))
        raise errors.Refused(errors.TOO_MANY_CONNECTIONS, f"no more connections allowed: {whose}")

    def refused(self, now: float) -> dict[str, int]:
        return Counter(user for at, user in self._refusals if now - at < _REFUSALS_KEPT)

    def add(self, member: Member) -> None:
        self.by_key[member.key] = member
        member.entry.clients += 1
        if not member.entry.key.is_probe:
            self.count += 1
            self.by_user[member.entry.key.user] += 1

    def move(self, member: Member, entry: UserPool) -> None:
        """To a pool of the same user and name."""
        member.entry.clients -= 1
        entry.clients += 1
        member.entry = entry
        member.client.move(entry.pool, entry.common)

    def remove(self, key: bytes) -> None:
        entry = self.by_key.pop(key).entry
        entry.clients -= 1
        if not entry.key.is_probe:
            self.count -= 1
            self.by_user[entry.key.user] -= 1
            if not self.by_user[entry.key.user]:
                del self.by_user[entry.key.user]

    def note_removals(self, config: Config, now: float) -> None:
        for member in self.by_key.values():
            key = member.entry.key
            login = config.logins.get(key.user)
            is_user = (login.kind == member.kind or member.kind is None) if login else member.kind is None
            has_way_in = is_user and (login is not None or config.lookup is not None)
            has_lost_alias = member.is_by_alias and key.database not in config.aliases
            is_removed = not has_way_in or has_lost_alias or not may_reach(config, key.user, key.reaches)
            if is_removed and member.removed_at is None and not key.is_probe:
                member.removed_at = now
                _close_between_transactions(member.client, _REMOVED)

    def close_all(self) -> None:
        for member in self.by_key.values():
            _close_between_transactions(member.client, _STOPPING)

    def close_sessions(self, entries: set[UserPool]) -> None:
        """A session cannot follow its pool to another server, and must not go on writing to the old one."""
        for member in list(self.by_key.values()):
            if member.entry in entries and member.keeps_connection:
                _close_between_transactions(member.client, _MOVED)

    def tend(self, bundle: Bundle, now: float) -> None:
        idle_timeout = bundle.pooling.client_connection_idle_timeout
        for member in list(self.by_key.values()):
            client = member.client
            if self.closing_since is not None and client.parting != parting.AT_ONCE:
                self._drain(
                    member, now - max(self.closing_since, member.joined_at), bundle.drain_timeout, now
                )
            if client.backend is not None and silence.is_silent(client.wire, silence.WITH_CLIENTS):
                client.wire.abort()
            elif member.removed_at is not None and now - member.removed_at > bundle.drain_timeout:
                client.turn_away(_REMOVED)
            elif client.parting == parting.AT_ONCE and (client.is_idle() or client.is_waiting):
                client.turn_away(client.farewell)
            elif 0 < idle_timeout <= now - client.active_at and client.is_idle():
                client.turn_away(_IDLE)

    def _drain(self, member: Member, elapsed: float, timeout: int, now: float) -> None:
        client, conversation = member.client, member.client.conversation
        client.farewell = _STOPPING
        client.parting = parting_after(elapsed)
        if conversation.is_session or conversation.state.pins:
            assert self.closing_since is not None
            if now - self.closing_since >= timeout:
                client.parting = parting.AT_ONCE
        elif is_at_rest(client, now) or elapsed > max(timeout, 3 * _PATIENCE):
            client.parting = parting.AT_ONCE


def _close_between_transactions(client: Client, farewell: bytes) -> None:
    client.parting, client.farewell = parting.AT_ONCE, farewell
