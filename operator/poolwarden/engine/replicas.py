"""Spreads the clients of an alias over its replicas.

A client stays on one replica, so that it never reads older data than it has read before. It moves, between two
transactions, only when the replicas that can serve have changed.
"""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from poolwarden.contract.bundle import Alias
from poolwarden.contract.quotas import PRIMARY
from poolwarden.engine.config import Config
from poolwarden.engine.pools import PoolKey, Pools
from poolwarden.engine.roster import Member, Roster
from poolwarden.engine.servers import Servers
from poolwarden.protocol.errors import Refused


class Standing(NamedTuple):
    quota: str
    # Whether its last check passed, and whether that was a moment ago with no failed login since.
    works: bool
    answers: bool
    lags: bool = False


def usable(replicas: Sequence[Standing], primary: Standing | None) -> tuple[str, ...]:
    """The best kind of server that there is. `primary` is given if the alias may fall back to it."""
    fallback = [primary] if primary else []
    choices = (
        [each for each in replicas if each.answers and not each.lags],
        [each for each in fallback if each.answers],
        [each for each in replicas if each.answers],
        [each for each in replicas if each.works],
        fallback,
        replicas,
    )
    return tuple(each.quota for each in next(filter(None, choices)))


class Replicas:
    def __init__(self, servers: Servers, pools: Pools, roster: Roster) -> None:
        # By quota, the maxLag that a replica is past.
        self.lagging: dict[str, int] = {}
        self._servers = servers
        self._pools = pools
        self._roster = roster
        self._aliases: list[Alias] = []
        self._usable: dict[str, tuple[str, ...]] = {}
        self._has_strays = False

    def follow(self, config: Config) -> None:
        self._aliases = [alias for alias in config.bundle.aliases if alias.replicas]

    def _clients(self, key: PoolKey, quota: str) -> int:
        entry = self._pools.by_key.get(key._replace(replica=quota))
        return entry.clients if entry else 0

    def _last_login(self, key: PoolKey) -> float:
        entry = self._pools.by_key.get(key)
        # Pods begin at different places, so that their first clients do not all meet on one replica.
        return max(entry.logged_in_at if entry else -math.inf, -1 - random.random())

    def place(self, key: PoolKey) -> PoolKey:
        """The key of the pool that a new client should join.

        Replicas that are about as full take turns. Otherwise one idle client more would keep every
        short-lived one away.
        """
        if key.is_probe or not (quotas := self._usable.get(key.database)):
            return key
        clients = {quota: self._clients(key, quota) for quota in quotas}
        most = 1.1 * min(clients.values()) + 1
        return min(
            (key._replace(replica=quota) for quota in quotas if clients[quota] <= most), key=self._last_login
        )

    def _standing(self, quota: str, max_lag: int, now: float) -> Standing:
        upstream = self._servers.upstream(quota)
        lags = 0 < max_lag < self._servers.lag(upstream)
        if lags:
            self.lagging[quota] = max_lag
        return Standing(
            quota, upstream.monitor is not None and upstream.monitor.works, upstream.answers(now), lags
        )

    def tend(self, now: float) -> None:
        before, self.lagging = self._usable, {}
        self._usable = {
            alias.name: usable(
                [self._standing(str(server), alias.max_lag, now) for server in alias.replicas],
                self._standing(PRIMARY, 0, now) if alias.falls_back else None,
            )
            for alias in self._aliases
        }
        changed = {
            name for name in before.keys() | self._usable if before.get(name) != self._usable.get(name)
        }
        if changed or self._has_strays:
            self._spread(changed)

    def _spread(self, changed: set[str]) -> None:
        self._has_strays = False
        groups: dict[PoolKey, list[Member]] = defaultdict(list)
        for member in self._roster.by_key.values():
            key = member.entry.key
            if (
                (key.replica or key.database in self._usable)
                and member.removed_at is None
                and not key.is_probe
            ):
                groups[key._replace(replica="")].append(member)
        for key, members in groups.items():
            quotas = self._usable.get(key.database, ("",))
            for member in members:
                here, best = member.entry, key._replace(replica=min(quotas, key=partial(self._clients, key)))
                is_stray = here.key.replica not in quotas
                if is_stray or (
                    key.database in changed and here.clients > self._clients(key, best.replica) + 1
                ):
                    self._has_strays |= not self._move(member, best) and is_stray

    def _move(self, member: Member, key: PoolKey) -> bool:
        if member.keeps_connection:
            if not member.entry.upstream.monitor:
                self._roster.close_sessions({member.entry})
            return False
        try:
            self._roster.move(member, self._pools.get(key))
        except Refused:
            return False
        return True
