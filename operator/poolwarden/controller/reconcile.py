"""One pass for one pooler: observe, plan, apply, report."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pydantic import ValidationError

from poolwarden.api import kinds
from poolwarden.api.base import Json, explain
from poolwarden.api.pooler import Pooler, PoolerKey
from poolwarden.api.status import Status
from poolwarden.contract.message import Problem
from poolwarden.contract.reasons import Reason
from poolwarden.controller import children, metrics
from poolwarden.controller.observe import LOOK_UP_RETRY, LOOK_UP_SPACING, observe, own
from poolwarden.controller.publish import publish
from poolwarden.controller.settings import VcpuKind
from poolwarden.controller.state import Memory, State
from poolwarden.kube.client import ApiError
from poolwarden.plan.grants import REDELIVER_AFTER, is_undelivered
from poolwarden.plan.install import Install
from poolwarden.plan.observed import Observed
from poolwarden.plan.status import blocked_status, status_of
from poolwarden.plan.wanted import Wanted, plan

RESYNC_SECONDS = (300, 600)
_RECHECK_SECONDS = 5


def _next_look(seen: Observed, wanted: Wanted | Problem, refusals: Sequence[Problem]) -> float | None:
    """For what changes with no event to tell of it."""
    if isinstance(wanted, Wanted) and any(
        is_undelivered(pod) or wanted.grants.by_pod[pod.name] != pod.grant for pod in seen.pods
    ):
        return REDELIVER_AFTER / 2
    if isinstance(wanted, Wanted) and (
        wanted.grants.standing.move
        or any(place.is_unsettled for place in wanted.grants.places.values())
        or any(pod.started_at and not pod.report for pod in seen.pods)
    ):
        return 1
    if isinstance(wanted, Wanted) and (until := wanted.grants.standing.pause_until):
        return max(0.1, min(_RECHECK_SECONDS, until - time.time()))
    if any(refusal.reason == Reason.WRITE_FAILED for refusal in refusals):
        return 1
    if refusals or any(pod.terminating for pod in seen.pods):
        return _RECHECK_SECONDS
    return LOOK_UP_RETRY if seen.size.problem else None


def _expect_nothing_yet(memory: Memory, key: PoolerKey) -> None:
    """Saves a new pooler eight reads. If something does exist, its write conflicts and the pass runs again."""
    names = (key.name, key.workload, key.keys_secret, key.proxy_service, key.ca_config_map)
    for kind in kinds.CHILDREN.values():
        for name in names if kind != kinds.SECRET else (key.workload, key.keys_secret):
            memory.mirror.assume_absent(kind, name)


def _blocked(raw: Json, reason: str, message: str) -> Status:
    before, generation = Status.model_validate(raw["status"]), raw["metadata"]["generation"]
    return blocked_status(before, Problem(reason, message), generation=generation, now=datetime.now(UTC))


@dataclass
class Reconciler:
    state: State
    install: Callable[[], Install]
    vcpu_kinds: Sequence[VcpuKind]

    async def __call__(self, key: PoolerKey) -> float | None:
        memory = self.state.memory(key)
        if (quiet_for := memory.quiet_until - time.monotonic()) > 0:
            return quiet_for
        try:
            return await self._pass(key, memory)
        except ApiError as error:
            memory.quiet_until = time.monotonic() + error.retry_after
            raise

    async def _pass(self, key: PoolerKey, memory: Memory) -> float | None:
        is_first = not memory.resync_at
        if time.monotonic() >= memory.resync_at:
            if not is_first:
                memory.mirror.expire()
                memory.must_look_up = True
            memory.resync_at = time.monotonic() + random.uniform(*RESYNC_SECONDS)
        raw = await memory.mirror.get(kinds.POOLER, key.name)
        if raw is None or raw["metadata"].get("deletionTimestamp"):
            self.state.forget(key)
            metrics.forget(key)
            return None
        if is_first and raw["status"]["observedGeneration"] < 0:
            _expect_nothing_yet(memory, key)
        try:
            with metrics.timed_pass():
                status, look_in = await self._converge(memory, raw)
                due_in = await publish(self.state.cluster, memory, raw, status)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            # Something changed under this pass.
            memory.mirror.expire()
            return 0.1
        metrics.record(key, status)
        return min(
            delay for delay in (look_in, due_in, memory.resync_at - time.monotonic()) if delay is not None
        )

    async def _converge(self, memory: Memory, raw: Json) -> tuple[Status, float | None]:
        try:
            pooler = Pooler.model_validate(raw)
            seen = await observe(self.state, pooler, self.install(), self.vcpu_kinds)
        except ValidationError as error:
            return _blocked(raw, Reason.INVALID_SPEC, explain(error)), None
        except ApiError as error:
            if error.status == 400:
                return _blocked(raw, Reason.INVALID_SPEC, f"spec.userSelector: {error}"), None
            if error.status == 403:
                return _blocked(
                    raw, Reason.FORBIDDEN, f"The operator lacks a right: {error}"
                ), _RECHECK_SECONDS
            raise
        wanted = plan(seen)
        refusals = []
        if isinstance(wanted, Wanted):
            # Nothing is awaited between the plan and this, so no other pooler's pass can take the same room.
            stakes = (place.stake for place in wanted.grants.places.values())
            self.state.set_stakes(pooler.key, {stake.mark: stake for stake in stakes})
            refusals = await children.apply(self.state.cluster, memory, seen, wanted)
            # Status must judge the rollout that this pass has just begun, not the one before.
            seen = replace(seen, deployment=await own(memory, pooler, kinds.DEPLOYMENT, pooler.key.workload))
        look_in = _next_look(seen, wanted, refusals)
        if memory.must_look_up:
            look_in = min(look_in or LOOK_UP_SPACING, LOOK_UP_SPACING)
        return status_of(seen, wanted, refusals), look_in
