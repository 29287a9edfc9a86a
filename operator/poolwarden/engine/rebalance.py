"""`poolwarden rebalance`: a crowded pod closes some clients, as a drain does, and they connect to any pod again."""

import random

from poolwarden.contract.grant import Rebalance
from poolwarden.engine.roster import Member, Roster, is_at_rest, parting_after
from poolwarden.engine.session import parting
from poolwarden.protocol import errors

_MOVED = errors.fatal(errors.SHUTDOWN, "terminating connection to even out the pooler's pods")
# A client that comes straight back is asked again, but one that connects for each query is left alone.
_SETTLED_AFTER = 0.5
# Clients may come back to this pod whatever it does, as they do when a load balancer is sticky.
_MOST_ROUNDS = 3


def _can_move(member: Member) -> bool:
    conversation = member.client.conversation
    is_tied = conversation.is_session or conversation.state.pins or member.entry.key.is_probe
    return not is_tied and member.client.parting != parting.AT_ONCE


class Rebalancer:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._order: Rebalance | None = None
        self._leaving: list[Member] = []
        self._may_close = 0

    def _choose(self, count: int, now: float) -> None:
        settled = [
            member
            for member in self._roster.by_key.values()
            if member.leaving_since is None and now - member.joined_at > _SETTLED_AFTER and _can_move(member)
        ]
        for member in random.sample(settled, min(count, len(settled))):
            member.leaving_since = now
            self._leaving.append(member)
            self._may_close -= 1

    def tend(self, order: Rebalance | None, now: float) -> None:
        """`order` is None unless one is in force."""
        roster = self._roster
        if order != self._order:
            self._order, self._may_close = order, _MOST_ROUNDS * max(roster.count, order.keep) if order else 0
        for member in self._leaving:
            if not (order and _can_move(member)) and member.client.parting != parting.AT_ONCE:
                member.leaving_since, member.client.parting = None, parting.STAYS
        self._leaving = [m for m in self._leaving if m.leaving_since is not None and not m.client.is_gone]
        if order and (excess := min(self._may_close, roster.count - len(self._leaving) - order.keep)) > 0:
            self._choose(excess, now)
        for member in filter(_can_move, self._leaving):
            client = member.client
            client.farewell, client.parting = _MOVED, parting_after(now - (member.leaving_since or now))
            if is_at_rest(client, now):
                client.turn_away(_MOVED)
