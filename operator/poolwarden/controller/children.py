"""Writes a pooler's objects and grants, where they differ from what is there."""

import logging

import msgspec

from poolwarden.api import kinds
from poolwarden.api.base import Json
from poolwarden.api.pooler import Pooler
from poolwarden.contract.message import Problem
from poolwarden.contract.names import GRANT_ANNOTATION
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


def is_owned(obj: Json, pooler: Pooler) -> bool:
    return any(owner["uid"] == pooler.metadata.uid for owner in obj["metadata"].get("ownerReferences", ()))


def _digest(content: object) -> int:
    return hash(msgspec.json.encode(content, order="deterministic"))


def _fingerprint(live: Json, manifest: Json) -> int:
    """Covers what we could have set, and not what other controllers keep up to date."""
    metadata = live["metadata"]
    annotations = [
        metadata.get("annotations", {}).get(name) for name in manifest["metadata"].get("annotations", ())
    ]
    return _digest([metadata["uid"], metadata.get("labels"), annotations, live.get("spec"), live.get("data")])


async def _write(cluster: Cluster, memory: Memory, pooler: Pooler, child: Child) -> Problem | None:
    kind, name, manifest = child
    live = await memory.mirror.get(kind, name)
    if live and not is_owned(live, pooler):
        memory.mirror.drop(kind, name)
        message = (
            f"{kind.name} {name} exists and is not this pooler's. Remove it, or give the pooler another name."
        )
        return Problem(Reason.NAME_TAKEN, message) if manifest else None
    if manifest is None:
        if live:
            await cluster.delete(kind, pooler.key.namespace, name)
            memory.mirror.drop(kind, name)
        return None
    digest = _digest(manifest)
    if live and memory.applied.get((kind, name)) == (digest, _fingerprint(live, manifest)):
        return None
    guard = {"uid": live["metadata"]["uid"]} if live else {"resourceVersion": _ONLY_IF_ABSENT}
    try:
        written = await cluster.apply(kind, manifest | {"metadata": manifest["metadata"] | guard})
    except ApiError as error:
        memory.mirror.drop(kind, name)
        # Apply answers 500 to a manifest that does not fit the kind's schema.
        if error.status in (400, 422) or "failed to create typed patch" in str(error):
            field = "spec.podTemplate" if kind == kinds.DEPLOYMENT else "the spec"
            return Problem(
                Reason.OBJECT_REFUSED, f"Kubernetes refuses {kind.name} {name}: {error}. Correct {field}."
            )
        if error.status == 403:
            return Problem(Reason.FORBIDDEN, f"The operator may not write {kind.name} {name}: {error}")
        raise
    metrics.WRITES.inc()
    log.debug("%s: applied %s %s", pooler.key, kind.name, name)
    memory.mirror.put(kind, written)
    memory.applied[kind, name] = (digest, _fingerprint(written, manifest))
    return None


async def _grant(cluster: Cluster, memory: Memory, seen: Observed, wanted: Wanted) -> None:
    for pod in seen.pods:
        grant = wanted.grants.by_pod[pod.name]
        if grant != pod.grant:
            annotations = {GRANT_ANNOTATION: msgspec.json.encode(grant).decode()}
            try:
                written = await cluster.annotate(kinds.POD, seen.pooler.key.namespace, pod.name, annotations)
            except ApiError as error:
                # A write that timed out may have happened, and the next division must count it.
                memory.mirror.expire_selection(kinds.POD)
                if error.status != 404:
                    raise
                continue
            metrics.WRITES.inc()
            memory.mirror.put_selected(kinds.POD, written)
        # Only a grant that is on record is sent, so that a new leader knows all that a pod may have.
        memory.reports.send(pod, grant, key=wanted.config.bundle.probe_password)


async def apply(cluster: Cluster, memory: Memory, seen: Observed, wanted: Wanted) -> list[Problem]:
    """Returns what could not be written, and why."""
    refusals = []
    for child in wanted.children:
        if refusal := await _write(cluster, memory, seen.pooler, child):
            refusals.append(refusal)
            # Everything else is made from the Secrets, or mounts them.
            if child.kind == kinds.SECRET:
                return refusals
    await _grant(cluster, memory, seen, wanted)
    return refusals
