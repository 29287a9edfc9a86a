"""Everything that one pass of the reconcile knows before it decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

import msgspec

from poolwarden.api.base import MAX_SECONDS, Json
from poolwarden.api.pooler import Pooler, PoolerKey
from poolwarden.contract.grant import Grant
from poolwarden.contract.message import Problem
from poolwarden.contract.names import CLOSING_TIME, ENDPOINT_LAG, GRANT_ANNOTATION, REPLACEMENT_WAIT
from poolwarden.contract.report import Report
from poolwarden.plan.install import Install

SecretData = Mapping[str, bytes]
T = TypeVar("T")


def decode_stored(text: bytes | str | None, kind: type[T]) -> T | None:
    """What the operator wrote earlier, or None if it is absent or somebody has broken it."""
    try:
        return msgspec.json.decode(text or b"", type=kind)
    except msgspec.DecodeError:
        return None


class Restart(NamedTuple):
    at: datetime
    container: str
    cause: str


@dataclass(frozen=True)
class Pod:
    name: str
    address: str = ""
    ready: bool = False
    terminating: bool = False
    # When and why a container of it last died, if one has.
    restart: Restart | None = None
    # Why it does not run, if Kubernetes says.
    trouble: str = ""
    grant: Grant | None = None
    report: Report | None = None


def _trouble(status: Json) -> str:
    for condition in status.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return f"cannot be scheduled: {condition.get('message', '')}"
    for container in status.get("containerStatuses", ()):
        waiting = container["state"].get("waiting", {})
        if waiting.get("reason") not in (None, "ContainerCreating", "PodInitializing"):
            return f"has container {container['name']} in {waiting['reason']}: {waiting.get('message', '')}"
    return ""


def _restart(status: Json) -> Restart | None:
    restarts = [
        Restart(
            datetime.fromisoformat(ended["finishedAt"]),
            container["name"],
            "it ran out of memory"
            if ended.get("reason") == "OOMKilled"
            else f"exit code {ended['exitCode']}",
        )
        for container in status.get("containerStatuses", ())
        if (ended := container.get("lastState", {}).get("terminated")) and ended.get("finishedAt")
    ]
    return max(restarts, default=None)


def longest_drain(drain_timeout: int) -> int:
    # Sessions get drainTimeout to leave, and a transaction begun at the last moment gets it again.
    return REPLACEMENT_WAIT + ENDPOINT_LAG + CLOSING_TIME + 2 * drain_timeout + 10


def read_pod(pod: Json, now: datetime, *, drain_timeout: int = MAX_SECONDS) -> Pod | None:
    """None for a pod that can hold no connection any more."""
    metadata, status = pod["metadata"], pod["status"]
    # deletionTimestamp is the end of the grace period. A pod on a lost node stays listed long after it.
    ends = metadata.get("deletionTimestamp")
    spare = max(0, metadata.get("deletionGracePeriodSeconds", 0) - longest_drain(drain_timeout))
    if status["phase"] in ("Succeeded", "Failed") or (
        ends and now > datetime.fromisoformat(ends) + timedelta(seconds=5 - spare)
    ):
        return None
    annotations = metadata.get("annotations", {})
    return Pod(
        name=metadata["name"],
        address=status.get("podIP", ""),
        ready=any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", ())),
        terminating=bool(ends),
        restart=_restart(status),
        trouble=_trouble(status),
        grant=decode_stored(annotations.get(GRANT_ANNOTATION), Grant),
    )


class Size(NamedTuple):
    """With a problem, vcpus is the last known count, if any."""

    vcpus: float | None
    problem: Problem | None = None


@dataclass(frozen=True, kw_only=True)
class Observed:
    pooler: Pooler
    install: Install
    now: datetime
    size: Size
    # The users' Secrets that the spec names, None where absent, and those that userSelector matches.
    secrets: Mapping[str, SecretData | None] = field(repr=False)
    selected: Mapping[str, SecretData] = field(default_factory=dict, repr=False)
    stored_keys: SecretData = field(default_factory=dict, repr=False)
    stored_config: SecretData = field(default_factory=dict, repr=False)
    deployment: Json | None = None
    pods: Sequence[Pod] = ()
    # The most containers of each Deployment in spec.clients, None where absent.
    containers: Mapping[str, int | None] = field(default_factory=dict)
    # The other poolers' budgets, by the identity of the server.
    neighbours: Mapping[str, Mapping[PoolerKey, int]] = field(default_factory=dict)

    @property
    def staying(self) -> list[Pod]:
        return [pod for pod in self.pods if not pod.terminating]

    @property
    def reports(self) -> list[Report]:
        return [pod.report for pod in self.pods if pod.report]
