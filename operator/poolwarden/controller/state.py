"""What the leader remembers between passes. All of it can be rebuilt from the cluster."""

import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import aiohttp

from poolwarden.api.pooler import PoolerKey
from poolwarden.api.selector import Selector
from poolwarden.controller.mirror import Mirror, Ref
from poolwarden.controller.queue import WorkQueue
from poolwarden.controller.reports import Reports
from poolwarden.kube.client import Cluster
from poolwarden.plan.observed import Size
from poolwarden.plan.sharing import Stake, leaving

T = TypeVar("T", bound=Hashable)
V = TypeVar("V")


class Index(Generic[T, V]):
    """Which poolers have an interest in a thing, and a value for each."""

    def __init__(self) -> None:
        self._poolers: defaultdict[T, dict[PoolerKey, V]] = defaultdict(dict)
        self._things: dict[PoolerKey, Mapping[T, V]] = {}

    def __getitem__(self, thing: T) -> Mapping[PoolerKey, V]:
        return self._poolers.get(thing, {})

    def set(self, key: PoolerKey, things: Mapping[T, V]) -> Collection[T]:
        """Returns the things for which something changed."""
        before = self._things.pop(key, {})
        for thing in before:
            del self._poolers[thing][key]
            if not self._poolers[thing]:
                del self._poolers[thing]
        for thing, value in things.items():
            self._poolers[thing][key] = value
        if things:
            self._things[key] = things
        return [thing for thing in {*before, *things} if before.get(thing) != things.get(thing)]


@dataclass
class Memory:
    mirror: Mirror
    reports: Reports
    # For each child: digests of the manifest last applied, and of the object that resulted.
    applied: dict[Ref, tuple[int, int]] = field(default_factory=dict)
    resync_at: float = 0
    status_written_at: float = 0
    # What no watch covers, the generation for which it was read, and when.
    polled: tuple[Size, dict[str, int | None]] | None = None
    polled_for: int = 0
    polled_at: float = 0


class State:
    def __init__(self, cluster: Cluster, session: aiohttp.ClientSession) -> None:
        self.cluster = cluster
        self.queue: WorkQueue[PoolerKey] = WorkQueue()
        self.poolers: dict[PoolerKey, Memory] = {}
        self.secret_readers: Index[tuple[str, str], bool] = Index()
        self.secret_selectors: Index[str, Selector] = Index()
        # Every pooler's stake in each of its servers, by mark, and who has seen each mark on a server.
        self.stakes: dict[str, Stake] = {}
        self.leading_since = time.monotonic()
        self._marks: Index[str, Stake] = Index()
        self._mark_readers: Index[str, bool] = Index()
        self._session = session

    def memory(self, key: PoolerKey) -> Memory:
        if key not in self.poolers:
            reports = Reports(self._session, lambda: self.queue.add(key))
            self.poolers[key] = Memory(Mirror(self.cluster, key.namespace), reports)
        return self.poolers[key]

    def set_stakes(self, key: PoolerKey, by_mark: Mapping[str, Stake]) -> None:
        for mark in self._marks.set(key, by_mark):
            self.stakes[mark] = by_mark.get(mark) or leaving(self.stakes[mark])
            self._drop_if_gone(mark)
            for other in self._mark_readers[mark]:
                self.queue.add(other)

    def set_seen_marks(self, key: PoolerKey, marks: Iterable[str]) -> None:
        for mark in self._mark_readers.set(key, dict.fromkeys(marks, True)):
            self._drop_if_gone(mark)

    def _drop_if_gone(self, mark: str) -> None:
        """The pods of a deleted pooler still drain, so its stake stays while they show on the server."""
        if not (self._marks[mark] or self._mark_readers[mark]):
            self.stakes.pop(mark, None)

    def forget(self, key: PoolerKey) -> None:
        if memory := self.poolers.pop(key, None):
            memory.reports.close()
        self.secret_readers.set(key, {})
        self.secret_selectors.set(key, {})
        self.set_seen_marks(key, ())
        self.set_stakes(key, {})
