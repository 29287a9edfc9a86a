"""What the clients that hold the connections do with them. A larger pool cures none of this."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from poolwarden.cli.diagnosis.backends import describe, describe_pin, is_idle_in_transaction
from poolwarden.cli.diagnosis.finding import Cause, Finding, some
from poolwarden.cli.diagnosis.locks import lock_chains
from poolwarden.cli.diagnosis.scene import Holder, Limit, Queue, Scene, waiting
from poolwarden.plan.conditions.verdict import counted

# Seconds in one state, beyond which a connection is held and not merely used.
_LONG = 1
# A cause explains a queue when it takes up this much of the connections that the queue waits for.
_TELLING_PART = 1 / 3

_TEXTS = {
    Cause.IDLE_IN_TRANSACTION: (
        "Clients idle in a transaction hold {held}.",
        (
            "Have the application commit before it does other work. Now: SELECT pg_terminate_backend({pid}); "
            "spec.pooling.idleTransactionTimeout prevents this."
        ),
    ),
    Cause.PINNED: (
        "Clients that are pinned by session state hold {held}.",
        (
            "Have the application give the state up when it is done with it, or use its transaction-local form. "
            "If it must keep it, as a listener does, raise maxPoolSize or the budget."
        ),
    ),
    Cause.IDLE_SESSIONS: (
        "Idle clients in session mode hold {held}.",
        (
            "Use transaction mode, shrink the application's own pools, or set "
            "spec.pooling.clientConnectionIdleTimeout."
        ),
    ),
    Cause.SLOW_QUERIES: (
        "Slow queries hold {held}.",
        (
            "Tune them with EXPLAIN, or confine their user with maxServerConnections or queryTimeout. "
            "Now: SELECT pg_cancel_backend({pid});"
        ),
    ),
}


class Held(NamedTuple):
    findings: list[Finding]
    unexplained: list[Queue]


def _misuse(holder: Holder) -> Cause | None:
    backend = holder.backend
    if backend and backend.blocked_by:
        return Cause.LOCK_CHAIN
    if holder.link.pin and not (backend and is_idle_in_transaction(backend)):
        return Cause.PINNED
    if not backend or (backend.state_seconds or 0) < _LONG:
        return None
    if is_idle_in_transaction(backend):
        return Cause.IDLE_IN_TRANSACTION
    return {"idle": Cause.IDLE_SESSIONS, "active": Cause.SLOW_QUERIES}.get(backend.state or "")


def _contested(queue: Queue) -> tuple[str, ...]:
    """The connections that a queue waits for, as a prefix of (server, user, database, pod)."""
    path = (queue.quota, queue.pool.user, queue.pool.database, queue.pod)
    return path[: {Limit.BUDGET: 1, Limit.USER: 2}.get(queue.limit, len(path))]


def _findings(
    scene: Scene, cause: Cause, culprits: Sequence[Holder], among: int, queues: Sequence[Queue]
) -> Iterator[Finding]:
    if cause == Cause.LOCK_CHAIN:
        yield from lock_chains(scene, culprits, queues)
        return
    summary, cure = _TEXTS[cause]
    summary = summary.format(
        held=f"{len(culprits)} of the {counted(among, 'connection')} that others wait for"
    )
    if cause == Cause.PINNED:
        pins = [
            describe_pin(link)
            for link in sorted((holder.link for holder in culprits), key=lambda link: link.pid)
        ]
        yield Finding(cause, summary, [*some(pins), *some(waiting(queues))], cure)
        return
    worst = sorted(
        ((holder.link.quota, holder.backend) for holder in culprits if holder.backend),
        key=lambda each: (-(each[1].state_seconds or 0), each[1].pid),
    )
    yield Finding(
        cause,
        summary,
        [*some([describe(scene, *each) for each in worst]), *some(waiting(queues))],
        cure.format(pid=worst[0][1].pid),
    )


def held_connections(scene: Scene, queues: Sequence[Queue]) -> Held:
    under: dict[tuple[str, ...], list[Holder]] = defaultdict(list)
    for holder in scene.holders:
        path = (holder.link.quota, holder.link.user, holder.link.database, holder.pod)
        for length in (1, 2, len(path)):
            under[path[:length]].append(holder)
    groups: dict[tuple[str, ...], list[Queue]] = defaultdict(list)
    for queue in queues:
        groups[_contested(queue)].append(queue)

    held = Held([], [])
    explained: set[Queue] = set()
    for cause in (Cause.LOCK_CHAIN, *_TEXTS):
        telling = [
            key
            for key in groups
            if sum(_misuse(holder) == cause for holder in under[key]) >= _TELLING_PART * len(under[key]) > 0
        ]
        among = {holder for key in telling for holder in under[key]}
        culprits = {holder for holder in among if _misuse(holder) == cause}
        if cause == Cause.LOCK_CHAIN:
            # These clients wait too, though they have a connection.
            culprits |= {
                h
                for h in scene.holders
                if h.backend and h.backend.blocked_by and (h.backend.state_seconds or 0) >= _LONG
            }
        behind = [queue for key in telling for queue in groups[key]]
        explained.update(behind)
        if culprits:
            held.findings.extend(_findings(scene, cause, list(culprits), len(among), behind))
    held.unexplained.extend(queue for queue in queues if queue not in explained)
    return held
