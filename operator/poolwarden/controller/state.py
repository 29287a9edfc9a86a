"""What the leader remembers between passes. All of it can be rebuilt from the cluster."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import aiohttp

from poolwarden.api.pooler import PoolerKey
from poolwarden.api.selector import Selector
from poolwarden.contract.message import Problem
from poolwarden.controller.index import Index
from poolwarden.controller.mirror import Mirror, Ref
from poolwarden.controller.queue import WorkQueue
from poolwarden.controller.recorder import Recorder
from poolwarden.controller.reports import Reports
from poolwarden.controller.sources import Sources
from poolwarden.kube.client import Cluster
from poolwarden.plan.observed import Size
from poolwarden.plan.sharing import Stake, leaving


@dataclass
class Memory:
    mirror: Mirror
    reports: Reports
    recorder: Recorder
    # For each child: digests of the manifest last applied, and of the object that resulted.
    applied: dict[Ref, tuple[int, int]] = field(default_factory=dict)
    resync_at: float = 0
    status_written_at: float = 0
    # The children whose write has failed: when to try again, and why. The API server can ask the same of a pass.
    deferred: dict[Ref, tuple[float, Problem]] = field(default_factory=dict)
    quiet_until: float = 0
    # What the spec points at, the generation for which it was read and when, and whether it has changed since.
    looked_up: tuple[Size, dict[str, int | None]] | None = None
    looked_up_for: int = 0
    looked_up_at: float = 0
    must_look_up: bool = False


class State:
    def __init__(self, cluster: Cluster, session: aiohttp.ClientSession, *, is_clusterwide: bool) -> None:
        self.cluster = cluster
        self.queue: WorkQueue[PoolerKey] = WorkQueue()
        self.poolers: dict[PoolerKey, Memory] = {}
        self.secret_readers: Index[tuple[str, str], bool] = Index()
        self.secret_selectors: Index[str, Selector] = Index()
        self.sources = Sources(cluster, self._source_changed, is_clusterwide=is_clusterwide)
        # Every pooler's stake in each of its servers, by mark, and who has seen each mark on a server.
        self.stakes: dict[str, Stake] = {}
        self.leading_since = time.monotonic()
        self._marks: Index[str, Stake] = Index()
        self._mark_readers: Index[str, bool] = Index()
        self._session = session

    def memory(self, key: PoolerKey) -> Memory:
        if key not in self.poolers:
            mirror, on_news = Mirror(self.cluster, key.namespace), partial(self.queue.add, key)
            recorder = Recorder(self.cluster, key.namespace, mirror, on_news)
            self.poolers[key] = Memory(mirror, Reports(self._session, on_news), recorder)
        return self.poolers[key]

    def _source_changed(self, key: PoolerKey) -> None:
        self.memory(key).must_look_up = True
        self.queue.add(key)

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
            memory.recorder.close()
        self.sources.follow(key, {})
        self.secret_readers.set(key, {})
        self.secret_selectors.set(key, {})
        self.set_seen_marks(key, ())
        self.set_stakes(key, {})
