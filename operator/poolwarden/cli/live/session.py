"""One command's view of the cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import ValidationError

from poolwarden.api.base import Json, explain
from poolwarden.api.kinds import POD, POOLER
from poolwarden.api.pooler import Pooler, PoolerKey
from poolwarden.cli.errors import Failure
from poolwarden.cli.target import Target
from poolwarden.kube.client import ApiError, Cluster
from poolwarden.kube.kubeconfig import from_kubeconfig
from poolwarden.plan.observed import Pod, read_pod

T = TypeVar("T")


def _read(stored: Json) -> Pooler:
    try:
        return Pooler.model_validate(stored)
    except ValidationError as error:
        name = stored["metadata"]["name"]
        raise Failure(f"cannot read {name}: {explain(error)}. Use a CLI of the operator's version") from None


@dataclass(frozen=True)
class Session:
    cluster: Cluster
    namespace: str

    async def poolers(self, *, everywhere: bool = False) -> list[Pooler]:
        try:
            return list(map(_read, await self.cluster.list(POOLER, None if everywhere else self.namespace)))
        except ApiError as error:
            if error.status != 404:
                raise
            raise Failure("this cluster has no ConnectionPooler CRD. Install the poolwarden chart") from None

    async def pooler(self, name: str) -> Pooler:
        if found := await self.cluster.get(POOLER, self.namespace, name):
            return _read(found)
        raise Failure(f"there is no ConnectionPooler {name} in {self.namespace}. See `poolwarden status -A`")

    async def pods(self, name: str) -> list[Pod]:
        """Terminating pods too, since they still serve."""
        listed = await self.cluster.list(
            POD, self.namespace, selector=PoolerKey(self.namespace, name).selector
        )
        return [pod for each in listed if (pod := read_pod(each, datetime.now(UTC)))]

    async def annotate(self, name: str, annotation: str, value: str | None) -> None:
        await self.cluster.annotate(POOLER, self.namespace, name, {annotation: value})


def run(target: Target, action: Callable[[Session], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with from_kubeconfig(target.kubeconfig, target.context) as (cluster, namespace):
            return await action(Session(cluster, target.namespace or namespace))

    try:
        return asyncio.run(connected())
    except ApiError as error:
        if error.status != 401:
            raise
        raise Failure("the cluster does not accept your credentials. Log in again, as for kubectl") from None
