"""Moves a pooler's pods to another primary, so that no two of them ever write to different servers.

It is a two-phase commit. The operator tells every pod to hold. A pod that has no connection left to the old
server says so, and then waits for the operator, however long that takes. The operator names the new server only
when every pod that could write has said so for this very attempt. An attempt that takes too long is given up,
and traffic goes on where it was.

    no move --the spec names another server--> waiting --it accepts a login--> holding --all hold--> no move
                                                  ^---------given up-----------'
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from poolwarden.contract.grant import Move
from poolwarden.contract.message import Server
from poolwarden.contract.report import ServerState

# In one attempt, sessions get this long to leave by themselves, and clients wait this long at most.
SESSIONS_END_AFTER = 20
LONGEST_HOLD = 30
# After an attempt that a transaction outlasted, traffic flows for this long.
RETRY_AFTER = 30


class Position(NamedTuple):
    primary: Server
    move: Move | None = None


class Facts(NamedTuple):
    named: Server
    # What the pods have found there, once all have tried.
    state: ServerState | None
    needs_writes: bool
    old_works: bool
    is_paused: bool
    # For each pod that could write to the old server, the attempt that it holds for, or 0.
    holding_since: Sequence[float]

    @property
    def accepts_logins(self) -> bool:
        return self.state is not None and self.state.problem is None

    @property
    def awaits_promotion(self) -> bool:
        return self.state is not None and self.accepts_logins and self.needs_writes and self.state.read_only

    @property
    def is_usable(self) -> bool:
        return self.accepts_logins and not self.awaits_promotion


def _wait(move: Move, facts: Facts, now: float) -> Move:
    # The first attempt may begin before the promotion, so that the old primary can be stopped while pods hold.
    is_due = facts.is_usable and (now >= move.retry_at or not facts.old_works)
    # A pause that ends must not let clients back to a server that was stopped during it.
    if facts.is_paused or is_due or (facts.accepts_logins and not move.retry_at):
        return replace(move, since=now, is_holding=True)
    return move


def _hold(move: Move, facts: Facts, now: float) -> Move:
    is_mistyped = facts.state is not None and not facts.accepts_logins and facts.old_works
    if not facts.is_paused and (is_mistyped or now - move.since > LONGEST_HOLD):
        return Move(move.target, now, retry_at=now + RETRY_AFTER if facts.is_usable else now)
    return replace(move, ends_sessions=facts.is_usable and now - move.since > SESSIONS_END_AFTER)


def advance(position: Position, facts: Facts, now: float) -> Position:
    primary, move = position
    if facts.named == primary or not (facts.holding_since or facts.needs_writes):
        return Position(facts.named)
    if move is None:
        move = Move(facts.named, now)
    elif move.target != facts.named:
        move = Move(facts.named, now, move.is_holding)
    if not move.is_holding:
        return Position(primary, _wait(move, facts, now))
    if facts.is_usable and all(since == move.since for since in facts.holding_since):
        return Position(facts.named)
    return Position(primary, _hold(move, facts, now))
