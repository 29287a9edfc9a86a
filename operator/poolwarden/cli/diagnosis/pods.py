"""Causes in the pods themselves: their core, their client limit, and how clients are spread over them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import mean

from poolwarden.cli.diagnosis.finding import Cause, Finding, some
from poolwarden.cli.diagnosis.scene import Limit, Queue, Scene, waiting
from poolwarden.contract.snapshot import Snapshot
from poolwarden.plan.conditions.verdict import counted

# The engine has one thread. It is saturated when it runs, or is ready to, for this much of the time.
_SATURATED = 0.9
_STARVED = 0.25
_FEWEST_TO_COMPARE = 4


def is_saturated(snapshot: Snapshot) -> bool:
    return snapshot.cpu + snapshot.cpu_starved >= _SATURATED


def _is_full(snapshot: Snapshot) -> bool:
    return snapshot.clients >= snapshot.max_clients or bool(snapshot.refused.get(""))


def _stands_out(pod: str, clients: Mapping[str, int]) -> bool:
    others = [count for name, count in clients.items() if name != pod]
    return bool(others) and clients.get(pod, 0) >= max(_FEWEST_TO_COMPARE, 2 * mean(others) + 1)


def is_lopsided(scene: Scene, queue: Queue) -> bool:
    """Whether another pod has room in the same pool, and far fewer of its clients."""
    pair, size = (queue.pool.user, queue.pool.database), queue.pool.size
    if queue.limit != Limit.POOL:
        return False
    pools = {pod: [p for p in s.pools if (p.user, p.database) == pair] for pod, s in scene.serving.items()}
    has_room = any(sum(p.active + p.waiting for p in found) < size for found in pools.values())
    return has_room and _stands_out(queue.pod, {pod: sum(p.clients for p in ps) for pod, ps in pools.items()})


def uneven_pods(scene: Scene, lopsided: Sequence[Queue]) -> Iterator[Finding]:
    clients = {pod: snapshot.clients for pod, snapshot in scene.serving.items()}
    strained = {pod for pod, s in scene.serving.items() if is_saturated(s) or _is_full(s)}
    crowded = {queue.pod for queue in lopsided}
    if len(strained) < len(clients):
        crowded |= {pod for pod in strained if _stands_out(pod, clients)}
    if crowded:
        worst = max(sorted(crowded), key=clients.__getitem__)
        spread = ", ".join(str(count) for count in sorted(clients.values(), reverse=True))
        yield Finding(
            Cause.UNEVEN_PODS,
            f"Clients are crowded on pod {worst}, while other pods have room.",
            [f"Clients on each pod: {spread}.", *some(waiting(lopsided))],
            f"Run `poolwarden rebalance -n {scene.pooler.key.namespace} {scene.pooler.key.name}`. A connection "
            "stays on the pod that it first reached, so also have applications renew theirs (pool_recycle).",
        )


def saturated_cores(scene: Scene, queues: Sequence[Queue]) -> Iterator[Finding]:
    busy = {pod: snapshot for pod, snapshot in scene.snapshots.items() if is_saturated(snapshot)}
    if not busy:
        return
    is_starved = mean(snapshot.cpu_starved for snapshot in busy.values()) >= _STARVED
    more = f"Raise spec.scaling.minReplicas to {len(scene.serving) + len(busy)}."
    yield Finding(
        Cause.CORE_SATURATED,
        f"The engine's one core is saturated on {len(busy)} of {counted(len(scene.snapshots), 'pod')}.",
        [
            *some(
                [
                    f"{pod}: running {s.cpu:.0%} of the time and waiting for a CPU {s.cpu_starved:.0%}, "
                    f"at {s.transactions_per_second:.0f} transactions a second."
                    for pod, s in busy.items()
                ]
            ),
            *some(waiting(queues)),
        ],
        f"It gets less than a core: in spec.podTemplate, request a whole CPU and set no limit. Then: {more}"
        if is_starved
        else more,
        more_pods_help=True,
    )


def client_limits(scene: Scene) -> Iterator[Finding]:
    if full := {pod: snapshot for pod, snapshot in scene.snapshots.items() if _is_full(snapshot)}:
        yield Finding(
            Cause.CLIENT_LIMIT,
            f"New clients are refused at maxClientConnections on {counted(len(full), 'pod')}.",
            some(
                [
                    f"{pod}: {s.clients} of {s.max_clients} clients, {s.refused.get('', 0)} refused in the last minute."
                    for pod, s in full.items()
                ]
            ),
            "Raise spec.pooling.maxClientConnections, or shrink the applications' pools. "
            "`poolwarden plan` gives the numbers.",
            more_pods_help=True,
        )
    refused = sum((Counter(snapshot.refused) for snapshot in scene.snapshots.values()), Counter[str]())
    if users := [f"{user}: {count} refused in the last minute." for user, count in refused.items() if user]:
        yield Finding(
            Cause.CLIENT_LIMIT,
            "New clients are refused at their user's maxClientConnections.",
            some(users),
            "Raise maxClientConnections of that user in spec.users, or shrink its application's pools.",
        )
