"""Reads the objects that a spec points at: the database's size, and the clients' scale."""

from collections.abc import Sequence

from poolwarden.api.database import ObjectField, VcpusFrom
from poolwarden.api.kinds import AUTOSCALER, DEPLOYMENT, POD, Kind
from poolwarden.api.pooler import Pooler
from poolwarden.contract.message import Problem
from poolwarden.contract.reasons import Reason
from poolwarden.controller.settings import VcpuKind
from poolwarden.controller.sources import Interest
from poolwarden.kube.client import ApiError, Cluster
from poolwarden.plan import clients, sizing
from poolwarden.plan.observed import Size


def _allowed_kind(source: ObjectField, allowed: Sequence[VcpuKind]) -> Kind | None:
    kinds = (Kind(source.api_version, source.kind, each.plural) for each in allowed if _covers(each, source))
    return next(kinds, None)


def _covers(allowed: VcpuKind, source: ObjectField) -> bool:
    return (allowed.group, allowed.kind) == (source.api_version.rpartition("/")[0], source.kind)


async def _follow(
    cluster: Cluster, namespace: str, source: VcpusFrom, allowed: Sequence[VcpuKind], matched: set[str]
) -> float | Problem:
    target = source.object
    what = f"{target.kind} {target.name}" if target else f"the pods with {source.pods}"
    try:
        if not target:
            pods = await cluster.list(POD, namespace, selector=str(source.pods))
            matched.update(pod["metadata"]["name"] for pod in pods)
            return sizing.pods_vcpus(pods)
        if not (kind := _allowed_kind(target, allowed)):
            message = f"The operator may not read {target.kind} ({target.api_version})."
            return Problem(Reason.KIND_NOT_ALLOWED, f"{message} Add it to the chart's vcpusFrom.kinds.")
        if not (found := await cluster.get(kind, namespace, target.name)):
            raise ValueError("it does not exist")
        return sizing.field_vcpus(found, target.field_path)
    except (ValueError, ApiError) as error:
        return Problem(
            Reason.LOOKUP_FAILED, f"Cannot read vCPUs from {what}: {error}. See spec.database.vcpusFrom."
        )


async def size_of(
    cluster: Cluster, pooler: Pooler, allowed: Sequence[VcpuKind]
) -> tuple[Size, frozenset[str]]:
    """Also returns the pods that it was read from."""
    source, matched = pooler.spec.database.vcpus_from, set[str]()
    if source:
        found = await _follow(cluster, pooler.key.namespace, source, allowed, matched)
    else:
        found = sizing.stated_vcpus(pooler.spec.database)
    return Size(pooler.status.vcpus, found) if isinstance(found, Problem) else Size(found), frozenset(matched)


def _deployments(pooler: Pooler) -> frozenset[str]:
    return frozenset(workload.deployment for workload in pooler.spec.clients if workload.deployment)


async def containers_of(cluster: Cluster, pooler: Pooler) -> dict[str, int | None]:
    names = _deployments(pooler)
    autoscalers = await cluster.list(AUTOSCALER, pooler.key.namespace) if names else []
    deployments = {name: await cluster.get(DEPLOYMENT, pooler.key.namespace, name) for name in names}
    return {
        name: clients.most_containers(found, autoscalers) if found else None
        for name, found in deployments.items()
    }


def interests(pooler: Pooler, allowed: Sequence[VcpuKind], *, pods: frozenset[str]) -> dict[Kind, Interest]:
    """`pods` are those that the selector matched last, which matter still when they lose their labels."""
    source, found = pooler.spec.database.vcpus_from, {}
    if deployments := _deployments(pooler):
        found = {DEPLOYMENT: Interest(deployments), AUTOSCALER: Interest()}
    if source and source.pods:
        found[POD] = Interest(pods, source.pods)
    elif source and source.object and (kind := _allowed_kind(source.object, allowed)):
        found[kind] = Interest((deployments if kind == DEPLOYMENT else frozenset()) | {source.object.name})
    return found
