"""Everything that one pass of the reconcile knows before it decides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

import msgspec

from poolwarden.api.base import MAX_SECONDS, Json
from poolwarden.api.pooler import Pooler
from poolwarden.contract.grant import Grant
from poolwarden.contract.message import Problem
from poolwarden.contract.names import (
    CLOSING_TIME,
    CONTAINER,
    ENDPOINT_LAG,
    GRANT_ANNOTATION,
    REPLACEMENT_WAIT,
)
from poolwarden.contract.report import Report
from poolwarden.plan.install import Install
from poolwarden.plan.sharing import Stake

SecretData = Mapping[str, bytes]
T = TypeVar("T")

_STARTS_IN = timedelta(seconds=2)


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
    # Since when its engine has run, if it runs, and whether it has been ready and is no longer.
    started_at: datetime | None = None
    has_failed_probe: bool = False
    grant: Grant | None = None
    report: Report | None = None
    # The report that it gave before it fell silent.
    last_report: Report | None = None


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


def _started_at(status: Json) -> datetime | None:
    for container in status.get("containerStatuses", ()):
        if container["name"] == CONTAINER and (running := container["state"].get("running")):
            return datetime.fromisoformat(running["startedAt"])
    return None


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
    annotations, started_at = metadata.get("annotations", {}), _started_at(status)
    readiness: Json = next((c for c in status.get("conditions", ()) if c["type"] == "Ready"), {})
    is_ready, changed_at = readiness.get("status") == "True", readiness.get("lastTransitionTime")
    return Pod(
        name=metadata["name"],
        address=status.get("podIP", ""),
        ready=is_ready,
        started_at=started_at,
        has_failed_probe=bool(
            started_at
            and changed_at
            and not is_ready
            and datetime.fromisoformat(changed_at) > started_at + _STARTS_IN
        ),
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
    # Every pooler's stake in each of its servers, by mark, and the seconds for which they have been gathered.
    stakes: dict[str, Stake] = field(default_factory=dict, repr=False)
    led_for: float = math.inf

    @property
    def staying(self) -> list[Pod]:
        return [pod for pod in self.pods if not pod.terminating]

    @property
    def reports(self) -> list[Report]:
        return [pod.report for pod in self.pods if pod.report]
