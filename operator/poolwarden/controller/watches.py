"""Turns watch events into mirror updates and queued keys. Only this module imports kopf.

It uses `on.event` alone: other handlers write annotations or finalizers on the user's objects.
"""

import asyncio
import logging
import ssl
from collections.abc import Sequence
from typing import Any, cast

import kopf

from poolwarden.api import kinds
from poolwarden.api.base import Json
from poolwarden.api.pooler import PoolerKey
from poolwarden.contract.names import POOLER_LABEL
from poolwarden.controller.queue import Priority
from poolwarden.controller.state import State
from poolwarden.kube import service_account
from poolwarden.kube.client import ApiError

log = logging.getLogger(__name__)

_LABELLED = (kinds.POD, *(kind for kind in kinds.CHILDREN.values() if kind != kinds.SECRET))


def _on_pooler(state: State, change: str | None, pooler: Json) -> None:
    metadata = pooler["metadata"]
    key = PoolerKey(metadata["namespace"], metadata["name"])
    mirror = state.memory(key).mirror
    if mirror.changed(kinds.POOLER, pooler) if change == "DELETED" else mirror.put(kinds.POOLER, pooler):
        observed = pooler["status"]["observedGeneration"]
        if observed < 0:
            state.queue.add(key, Priority.NEWS)
        elif change is None and observed == metadata["generation"]:
            state.queue.add(key, Priority.RESYNC)
        else:
            state.queue.add(key, Priority.EDIT)


def _on_child(state: State, kind: kinds.Kind, change: str | None, child: Json) -> None:
    metadata = child["metadata"]
    key = PoolerKey(metadata["namespace"], metadata["labels"][POOLER_LABEL])
    if not (memory := state.poolers.get(key)):
        return
    if change != "DELETED":
        is_news = (
            memory.mirror.put_selected(kind, child) if kind == kinds.POD else memory.mirror.put(kind, child)
        )
    elif kind == kinds.POD:
        memory.mirror.expire_selection(kind)
        is_news = True
    else:
        is_news = memory.mirror.changed(kind, child)
    if is_news:
        state.queue.add(key, Priority.RESYNC if change is None else Priority.NEWS)


def _on_secret(state: State, secret: Json) -> None:
    namespace, name, labels = (secret["metadata"].get(field, {}) for field in ("namespace", "name", "labels"))
    for key in state.secret_readers[namespace, name]:
        if state.memory(key).mirror.changed(kinds.SECRET, secret):
            state.queue.add(key, Priority.NEWS if POOLER_LABEL in labels else Priority.EDIT)
    for key, selector in state.secret_selectors[namespace].items():
        mirror = state.memory(key).mirror
        if selector.matches(labels) or mirror.is_selected(kinds.SECRET, name):
            mirror.expire_selection(kinds.SECRET)
            state.queue.add(key, Priority.EDIT)


async def watch_secrets(state: State, namespace: str | None) -> None:
    """Users' Secrets carry no label of ours, and kopf would download every one with its data."""
    while True:
        try:
            async for event in state.cluster.watch_metadata(kinds.SECRET, namespace):
                if event:
                    _on_secret(state, event["object"])
                    continue
                # Changes from before the watch began were missed, to any kind if the API was away.
                for key, memory in state.poolers.items():
                    if namespace in (None, key.namespace) and memory.resync_at:
                        memory.mirror.expire()
                        state.queue.add(key, Priority.RESYNC)
        except ApiError as error:
            log.warning("watching Secrets: %s", error)
            await asyncio.sleep(1)


class _ServiceAccount(kopf.ConnectionInfo):
    def as_ssl_context(self) -> ssl.SSLContext:
        # kopf's own context is Python's default, which refuses the CA of an older EKS cluster.
        return service_account.login().tls


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.watching.server_timeout = 270
    settings.watching.client_timeout = 300
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 1
    settings.watching.chunk_size = 100
    settings.networking.request_timeout = 30
    settings.networking.connect_timeout = 10
    settings.queueing.idle_timeout = 0.1
    settings.scanning.disabled = True
    settings.posting.enabled = False
    for kind in _LABELLED:
        settings.watching.label_selectors[kind.group, kind.version, kind.plural] = POOLER_LABEL
    return settings


async def start_kopf(state: State, namespaces: Sequence[str]) -> list[asyncio.Task[Any]]:
    """The caller cancels the tasks. kopf takes over SIGTERM and SIGINT."""
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        return _ServiceAccount(server=service_account.server(), token=service_account.login().token())

    for kind in (kinds.POOLER, *_LABELLED):

        @kopf.on.event(kind.group, kind.version, kind.plural, id=kind.plural, param=kind, registry=registry)
        async def on_event(event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
            change, body = event["type"], cast("Json", event["object"])
            if param == kinds.POOLER:
                _on_pooler(state, change, body)
            else:
                _on_child(state, param, change, body)

    tasks = await kopf.spawn_tasks(
        registry=registry,
        settings=_settings(),
        standalone=True,
        # kopf would look up the user's name, and a random user id has none.
        identity=cast("Any", "poolwarden"),
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
    return list(tasks)
