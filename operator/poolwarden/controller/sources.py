"""Tells a pooler when an object that its spec points at has changed.

One watch of metadata for each kind serves all poolers, and runs only while some pooler needs it.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from poolwarden.api.base import Json
from poolwarden.api.kinds import Kind
from poolwarden.api.pooler import PoolerKey
from poolwarden.api.selector import Selector
from poolwarden.controller.index import Index
from poolwarden.kube.client import ApiError, Cluster

log = logging.getLogger(__name__)

# Where a kind cannot be watched, its objects are read this often.
_LAST_RETRY = 30


class Interest(NamedTuple):
    """With neither names nor a selector, every object of the namespace."""

    names: frozenset[str] = frozenset()
    selector: Selector | None = None


# A kind, and its namespace unless it is watched everywhere.
_Scope = tuple[Kind, str | None]


class Sources:
    def __init__(
        self, cluster: Cluster, on_change: Callable[[PoolerKey], None], *, is_clusterwide: bool
    ) -> None:
        self._cluster = cluster
        self._on_change = on_change
        self._is_clusterwide = is_clusterwide
        self._interests: Index[tuple[Kind, str], Interest] = Index()
        self._readers: Index[_Scope, bool] = Index()
        self._watches: dict[_Scope, asyncio.Task[None]] = {}

    def follow(self, key: PoolerKey, interests: Mapping[Kind, Interest]) -> None:
        self._interests.set(key, {(kind, key.namespace): each for kind, each in interests.items()})
        namespace = None if self._is_clusterwide else key.namespace
        for scope in self._readers.set(key, {(kind, namespace): True for kind in interests}):
            if not self._readers[scope]:
                self._watches.pop(scope).cancel()
            elif scope not in self._watches:
                self._watches[scope] = asyncio.create_task(self._watch(scope))

    def _on_event(self, kind: Kind, metadata: Json) -> None:
        for key, (names, selector) in self._interests[kind, metadata["namespace"]].items():
            is_selected = selector.matches(metadata.get("labels", {})) if selector else not names
            if is_selected or metadata["name"] in names:
                self._on_change(key)

    def _tell_all(self, scope: _Scope) -> None:
        for key in self._readers[scope]:
            self._on_change(key)

    async def _watch(self, scope: _Scope) -> None:
        kind, pause = scope[0], 1.0
        while True:
            try:
                async for event in self._cluster.watch_metadata(*scope):
                    if event:
                        self._on_event(kind, event["object"]["metadata"])
                        pause = 1
                    else:
                        self._tell_all(scope)
            except ApiError as error:
                log.warning("watching %s: %s", kind.plural, error)
                await asyncio.sleep(max(pause, error.retry_after))
                pause = min(2 * pause, _LAST_RETRY)
                self._tell_all(scope)
