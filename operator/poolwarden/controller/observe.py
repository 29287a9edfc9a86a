"""Gathers what one pass needs to know."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from poolwarden.api import kinds
from poolwarden.api.base import Json
from poolwarden.api.pooler import Pooler
from poolwarden.controller import lookups
from poolwarden.controller.children import is_ours
from poolwarden.controller.recorder import with_grants
from poolwarden.controller.settings import VcpuKind
from poolwarden.controller.state import Memory, State
from poolwarden.plan.install import Install
from poolwarden.plan.keys import secret_data
from poolwarden.plan.logins import named_secrets
from poolwarden.plan.observed import Observed, Size, read_pod

# An object that changes all the time is read no more often than this, and one that cannot be read this often.
LOOK_UP_SPACING = 1
LOOK_UP_RETRY = 30


async def own(memory: Memory, pooler: Pooler, kind: kinds.Kind, name: str) -> Json | None:
    found = await memory.mirror.get(kind, name)
    return found if found and is_ours(found, pooler) else None


async def _look_up(
    state: State, memory: Memory, pooler: Pooler, vcpu_kinds: Sequence[VcpuKind]
) -> tuple[Size, dict[str, int | None]]:
    found, age = memory.looked_up, time.monotonic() - memory.looked_up_at
    if found and memory.looked_up_for == pooler.metadata.generation:
        is_due = (memory.must_look_up and age >= LOOK_UP_SPACING) or (
            found[0].problem and age >= LOOK_UP_RETRY
        )
        if not is_due:
            return found
    else:
        state.sources.follow(pooler.key, lookups.interests(pooler, vcpu_kinds, pods=frozenset()))
    memory.must_look_up, memory.looked_up = False, None
    size, pods = await lookups.size_of(state.cluster, pooler, vcpu_kinds)
    state.sources.follow(pooler.key, lookups.interests(pooler, vcpu_kinds, pods=pods))
    memory.looked_up = size, await lookups.containers_of(state.cluster, pooler)
    memory.looked_up_for, memory.looked_up_at = pooler.metadata.generation, time.monotonic()
    return memory.looked_up


async def observe(state: State, pooler: Pooler, install: Install, vcpu_kinds: Sequence[VcpuKind]) -> Observed:
    key, selector, now = pooler.key, pooler.spec.user_selector, datetime.now(UTC)
    memory = state.memory(key)
    mirror = memory.mirror

    # Before the reads, so that no change falls between a read and the watch.
    named = named_secrets(pooler.spec)
    interests = {(key.namespace, name): True for name in (*named, key.workload, key.keys_secret)}
    for _, name in state.secret_readers.set(key, interests):
        if name not in (key.workload, key.keys_secret):
            mirror.drop(kinds.SECRET, name)
    if state.secret_selectors.set(key, {key.namespace: selector} if selector else {}):
        mirror.expire_selection(kinds.SECRET)

    size, containers = await _look_up(state, memory, pooler, vcpu_kinds)
    secrets = {name: await mirror.get(kinds.SECRET, name) for name in named}
    selected = await mirror.select(kinds.SECRET, str(selector)) if selector else []
    # Before the pods are read, because a write may land in between.
    unrecorded = memory.recorder.unrecorded()
    listed = (
        read_pod(pod, now, drain_timeout=pooler.spec.drain_timeout)
        for pod in await mirror.select(kinds.POD, key.selector)
    )
    pods = await memory.reports.attach(with_grants([pod for pod in listed if pod], unrecorded))
    counts = (count for pod in pods if pod.report for count in pod.report.headcounts.values())
    state.set_seen_marks(key, (mark for count in counts for mark in count.poolers))
    return Observed(
        pooler=pooler,
        install=install,
        now=now,
        size=size,
        containers=containers,
        secrets={name: secret_data(found) if found else None for name, found in secrets.items()},
        selected={
            found["metadata"]["name"]: secret_data(found) for found in selected if not is_ours(found, pooler)
        },
        stored_keys=secret_data(await own(memory, pooler, kinds.SECRET, key.keys_secret)),
        stored_config=secret_data(await own(memory, pooler, kinds.SECRET, key.workload)),
        deployment=await own(memory, pooler, kinds.DEPLOYMENT, key.workload),
        pods=pods,
        stakes=state.stakes,
        led_for=time.monotonic() - state.leading_since,
    )
