"""Puts each pod's grant on record, as an annotation of that pod.

Every pod has a write of its own, so a webhook that refuses or delays one pod holds up no other. A grant that
is not on record yet is counted like one that the pod has not confirmed, because the write may still land.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec

from poolwarden.api.kinds import POD
from poolwarden.contract.grant import Grant
from poolwarden.contract.message import Problem
from poolwarden.contract.names import GRANT_ANNOTATION
from poolwarden.contract.reasons import Reason
from poolwarden.controller import metrics
from poolwarden.controller.mirror import Mirror
from poolwarden.kube.client import ApiError, Cluster
from poolwarden.plan.observed import Pod

_PASS_WAITS = 0.5
_FIRST_RETRY = 0.25
_LAST_RETRY = 5
_TOLD_AFTER = 5


@dataclass
class _Write:
    grant: Grant
    since: float = field(default_factory=time.monotonic)
    failure: str = "the API server has not answered yet"
    task: asyncio.Task[None] | None = None


class Recorder:
    def __init__(self, cluster: Cluster, namespace: str, mirror: Mirror, on_news: Callable[[], None]) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._mirror = mirror
        self._on_news = on_news
        self._writes: dict[str, _Write] = {}
        self._is_awaited = False

    def unrecorded(self) -> dict[str, Grant]:
        return {name: write.grant for name, write in self._writes.items()}

    async def _annotate(self, pod: str, grant: Grant) -> None:
        annotations = {GRANT_ANNOTATION: msgspec.json.encode(grant).decode()}
        try:
            written = await self._cluster.annotate(POD, self._namespace, pod, annotations)
        except ApiError as error:
            if error.status != 404:
                raise
            self._mirror.expire_selection(POD)
        else:
            metrics.WRITES.inc()
            self._mirror.put_selected(POD, written)

    async def _keep_writing(self, pod: str, write: _Write) -> None:
        written, pause = None, _FIRST_RETRY
        while written is not write.grant:
            try:
                await self._annotate(pod, grant := write.grant)
                written, write.since = grant, time.monotonic()
            except ApiError as error:
                write.failure = str(error)
                await asyncio.sleep(max(pause, error.retry_after))
                pause = min(2 * pause, _LAST_RETRY)
        del self._writes[pod]
        if not self._is_awaited:
            self._on_news()

    async def record(self, changed: Mapping[str, Grant]) -> None:
        """Returns when they are on record, or after a moment."""
        started = []
        for pod, grant in changed.items():
            write = self._writes.setdefault(pod, _Write(grant))
            write.grant = grant
            if not write.task:
                write.task = asyncio.create_task(self._keep_writing(pod, write))
                started.append(write.task)
        if started:
            self._is_awaited = True
            try:
                await asyncio.wait(started, timeout=_PASS_WAITS)
            finally:
                self._is_awaited = False

    def problems(self) -> list[Problem]:
        return [
            Problem(
                Reason.POD_UPDATE_FAILED,
                f"The operator cannot annotate pod {pod}, so that pod gets no change: {write.failure}. "
                f"Let the operator set {GRANT_ANNOTATION} on its pods.",
            )
            for pod, write in self._writes.items()
            if time.monotonic() - write.since > _TOLD_AFTER
        ]

    def close(self) -> None:
        for write in self._writes.values():
            if write.task:
                write.task.cancel()


def with_grants(pods: Sequence[Pod], grants: Mapping[str, Grant]) -> list[Pod]:
    return [replace(pod, grant=grants[pod.name]) if pod.name in grants else pod for pod in pods]
