"""Writes a pooler's objects and grants, where they differ from what is there."""

import logging
import time
from dataclasses import dataclass

import msgspec

from poolwarden.api import kinds
from poolwarden.api.base import Json
from poolwarden.api.pooler import Pooler
from poolwarden.contract.message import Problem
from poolwarden.contract.reasons import Reason
from poolwarden.controller import metrics
from poolwarden.controller.state import Memory
from poolwarden.kube.client import ApiError, Cluster
from poolwarden.plan.objects import Child
from poolwarden.plan.observed import Observed
from poolwarden.plan.wanted import Wanted

log = logging.getLogger(__name__)

# No stored object has this version, so an apply that carries it can only create.
_ONLY_IF_ABSENT = "1"
_RETRY_AFTER = 1


def _is_owned(obj: Json, pooler: Pooler) -> bool:
    return any(owner["uid"] == pooler.metadata.uid for owner in obj["metadata"].get("ownerReferences", ()))


def is_ours(obj: Json, pooler: Pooler) -> bool:
    """Also an object that has lost its owner, in a restore or to `kubectl delete --cascade=orphan`."""
    metadata = obj["metadata"]
    has_controller = any(owner.get("controller") for owner in metadata.get("ownerReferences", ()))
    is_orphan = not has_controller and pooler.key.child_labels.items() <= metadata.get("labels", {}).items()
    return is_orphan or _is_owned(obj, pooler)


def _digest(content: object) -> int:
    return hash(msgspec.json.encode(content, order="deterministic"))


def _fingerprint(live: Json, manifest: Json) -> int:
    """Covers what we could have set, and not what other controllers keep up to date."""
    metadata = live["metadata"]
    annotations = [
        metadata.get("annotations", {}).get(name) for name in manifest["metadata"].get("annotations", ())
    ]
    return _digest([metadata["uid"], metadata.get("labels"), annotations, live.get("spec"), live.get("data")])


async def _confirm_owner(cluster: Cluster, pooler: Pooler) -> None:
    """The garbage collector's work can reach us before the news that the pooler has been deleted."""
    live = await cluster.get(kinds.POOLER, *pooler.key)
    if (
        not live
        or live["metadata"]["uid"] != pooler.metadata.uid
        or live["metadata"].get("deletionTimestamp")
    ):
        raise ApiError(409, f"{pooler.key} has been deleted")


def _refusal(child: Child, error: ApiError) -> Problem:
    what = f"{child.kind.name} {child.name}"
    # Apply answers 500 to a manifest that does not fit the kind's schema.
    if error.status in (400, 422) or "failed to create typed patch" in str(error):
        field = "spec.podTemplate" if child.kind == kinds.DEPLOYMENT else "the spec"
        return Problem(Reason.OBJECT_REFUSED, f"Kubernetes refuses {what}: {error}. Correct {field}.")
    if error.status == 403:
        return Problem(Reason.FORBIDDEN, f"The operator may not write {what}: {error}")
    return Problem(Reason.WRITE_FAILED, f"The operator cannot write {what}: {error}. It keeps trying.")


@dataclass
class _Writer:
    cluster: Cluster
    memory: Memory
    pooler: Pooler
    is_owner_confirmed: bool = False

    async def _apply(self, child: Child, manifest: Json, live: Json | None) -> None:
        memory, (kind, name, _), digest = self.memory, child, _digest(manifest)
        is_owned = live is not None and _is_owned(live, self.pooler)
        if live and is_owned and memory.applied.get((kind, name)) == (digest, _fingerprint(live, manifest)):
            return
        if not (is_owned or self.is_owner_confirmed):
            await _confirm_owner(self.cluster, self.pooler)
            self.is_owner_confirmed = True
        guard = {"uid": live["metadata"]["uid"]} if live else {"resourceVersion": _ONLY_IF_ABSENT}
        written = await self.cluster.apply(kind, manifest | {"metadata": manifest["metadata"] | guard})
        metrics.WRITES.inc()
        log.debug("%s: applied %s %s", self.pooler.key, kind.name, name)
        memory.mirror.put(kind, written)
        memory.applied[kind, name] = (digest, _fingerprint(written, manifest))

    async def write(self, child: Child) -> Problem | None:
        memory, (kind, name, manifest) = self.memory, child
        if (kind, name) in memory.deferred and time.monotonic() < memory.deferred[kind, name][0]:
            return memory.deferred[kind, name][1]
        live = await memory.mirror.get(kind, name)
        if live and not is_ours(live, self.pooler):
            memory.mirror.drop(kind, name)
            message = f"{kind.name} {name} exists and is not this pooler's. Remove it, or give the pooler another name."
            return Problem(Reason.NAME_TAKEN, message) if manifest else None
        try:
            if manifest:
                await self._apply(child, manifest, live)
            elif live:
                await self.cluster.delete(kind, live)
                memory.mirror.drop(kind, name)
        except ApiError as error:
            memory.mirror.drop(kind, name)
            if error.status in (404, 409):
                raise
            refusal = _refusal(child, error)
            if refusal.reason == Reason.WRITE_FAILED:
                memory.deferred[kind, name] = time.monotonic() + max(error.retry_after, _RETRY_AFTER), refusal
            return refusal
        return None


async def _grant(memory: Memory, seen: Observed, wanted: Wanted) -> None:
    grants = wanted.grants
    await memory.recorder.record(
        {pod.name: grants.by_pod[pod.name] for pod in seen.pods if grants.by_pod[pod.name] != pod.grant}
    )
    # Only a grant that is on record is sent, so that a new leader knows all that a pod may have.
    unrecorded = memory.recorder.unrecorded()
    for pod in seen.pods:
        if pod.name not in unrecorded:
            memory.reports.send(pod, grants.sent_to(pod.name), key=wanted.config.bundle.probe_password)


async def apply(cluster: Cluster, memory: Memory, seen: Observed, wanted: Wanted) -> list[Problem]:
    """Returns what could not be written, and why."""
    refusals, writer = [], _Writer(cluster, memory, seen.pooler)
    for child in wanted.children:
        if refusal := await writer.write(child):
            refusals.append(refusal)
            # Everything else is made from the Secrets, or mounts them.
            if child.kind == kinds.SECRET:
                return refusals
    await _grant(memory, seen, wanted)
    return refusals + memory.recorder.problems()
