"""The pods' snapshots, joined: which clients queue, behind which limit, and who holds the connections."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from poolwarden.api.pooler import Pooler
from poolwarden.api.status import ServerBudget
from poolwarden.cli import words
from poolwarden.contract.quotas import PRIMARY, database_quota, least_share, name_quota, user_servers_quota
from poolwarden.contract.report import Holding, ServerState
from poolwarden.contract.snapshot import Activity, Backend, Link, Pool, Snapshot
from poolwarden.plan.budget import connections
from poolwarden.plan.conditions.verdict import counted

# Every busy pool has a queue at some instant. One counts when it is this old, or when the pod saw it persist.
_LONG_WAIT = 1
# Of a pod's share, pools never get the health check's, the lookup's, and one kept for a newcomer.
_NOT_FOR_POOLS = least_share(with_lookup=True) + 1


class Limit(Enum):
    POOL = auto()
    USER = auto()
    DATABASE = auto()
    NAME = auto()
    BUDGET = auto()
    NONE = auto()


class Queue(NamedTuple):
    pod: str
    pool: Pool
    quota: str
    limit: Limit


class Holder(NamedTuple):
    """A client with a server connection. The backend is None if pg_stat_activity does not show it."""

    pod: str
    link: Link
    backend: Backend | None


@dataclass(frozen=True)
class Scene:
    pooler: Pooler
    snapshots: Mapping[str, Snapshot]
    # The other pods, and why each gave no snapshot.
    silent: Mapping[str, str]
    now: float

    @cached_property
    def activity(self) -> dict[str, Activity]:
        """By server, the fullest view that any pod has."""
        views = [view for snapshot in self.snapshots.values() for view in snapshot.activity.items()]
        return dict(sorted(views, key=lambda view: (view[1].problem is None, view[1].sees_all)))

    @cached_property
    def backends(self) -> dict[tuple[str, int], Backend]:
        return {(quota, b.pid): b for quota, view in self.activity.items() for b in view.backends}

    @cached_property
    def holders(self) -> list[Holder]:
        return [
            Holder(pod, link, self.backends.get((link.quota, link.pid)))
            for pod, snapshot in self.snapshots.items()
            for link in snapshot.links
        ]

    @cached_property
    def serving(self) -> dict[str, Snapshot]:
        return {pod: snapshot for pod, snapshot in self.snapshots.items() if not snapshot.report.draining}

    def opened(self, pod: str, quota: str) -> int:
        snapshot = self.snapshots[pod]
        return sum(p.open for p in snapshot.pools if snapshot.quotas.get(p.database, PRIMARY) == quota)

    def budget(self, state: ServerState) -> int:
        wanted = self.pooler.spec.budget
        return connections(wanted, max_connections=state.max_connections, reserved=state.reserved)

    def recorded_budget(self, quota: str) -> ServerBudget | None:
        budget = self.pooler.status.budget
        servers = [budget, *budget.others] if budget else []
        return next((each for each in servers if each.server == self.server(quota).lower()), None)

    def share(self, pod: str, quota: str) -> int:
        holding = self.snapshots[pod].report.holdings.get(quota)
        return holding.held if holding else 0

    def _limit(self, pod: str, pool: Pool, quota: str) -> Limit:
        snapshot = self.snapshots[pod]
        if pool.open >= pool.size:
            return Limit.POOL
        own = snapshot.report.holdings.get(user_servers_quota(pool.user))
        # The health check may be one of the user's.
        if own and sum(p.open for p in snapshot.pools if p.user == pool.user) + 1 >= own.held:
            return Limit.USER
        named = snapshot.report.holdings.get(name_quota(pool.database))
        if named and sum(p.open for p in snapshot.pools if p.database == pool.database) >= named.held:
            return Limit.NAME
        aliases = {alias.name: alias.database or alias.name for alias in self.pooler.spec.databases}
        name = aliases.get(pool.database, pool.database)
        if quota == PRIMARY and database_quota(name) in snapshot.report.limits:
            opened = sum(p.open for p in snapshot.pools if aliases.get(p.database, p.database) == name)
            if opened + 1 >= self.share(pod, database_quota(name)):
                return Limit.DATABASE
        if pool.opening > pool.active:
            return Limit.NONE
        holding = snapshot.report.holdings.get(quota, Holding(0, 0, 0))
        # Slots on their way between a pod's pools are open to none, so its demand counts too.
        taken = max(self.opened(pod, quota) + _NOT_FOR_POOLS, holding.wanted)
        return Limit.BUDGET if taken >= holding.held else Limit.NONE

    @cached_property
    def queues(self) -> list[Queue]:
        """The longest wait first."""
        queues = []
        for pod, snapshot in self.snapshots.items():
            persistent = {(wait.user, wait.database) for wait in snapshot.report.waits}
            for pool in snapshot.pools:
                if pool.waiting and (pool.max_wait >= _LONG_WAIT or (pool.user, pool.database) in persistent):
                    quota = snapshot.quotas.get(pool.database, PRIMARY)
                    queues.append(Queue(pod, pool, quota, self._limit(pod, pool, quota)))
        return sorted(queues, key=lambda queue: -queue.pool.max_wait)

    def server(self, quota: str) -> str:
        return self.pooler.server if quota == PRIMARY else quota


def waiting(queues: Sequence[Queue]) -> list[str]:
    """A sentence for each user and database."""
    pools: dict[str, list[Pool]] = defaultdict(list)
    for queue in queues:
        pools[f"{queue.pool.user} on {queue.pool.database}"].append(queue.pool)
    return [
        f"{pair}: {counted(sum(p.waiting for p in found), 'client')} waiting, for up to "
        f"{words.duration(max(p.max_wait for p in found))}, on {counted(len(found), 'pod')}."
        for pair, found in pools.items()
    ]
