"""Queues behind connections that do honest work: the limit that they meet is the cause."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from poolwarden.cli import words
from poolwarden.cli.diagnosis.finding import Cause, Finding, some
from poolwarden.cli.diagnosis.scene import Limit, Queue, Scene, waiting
from poolwarden.contract.quotas import user_servers_quota
from poolwarden.contract.report import ServerState
from poolwarden.plan.conditions.verdict import counted

T = TypeVar("T")

# An administrator's, a migration's, a monitor's.
_KEPT_FREE = 3
_MOST_OF_IT = 0.85
_IF_IT_HAS_ROOM = "if the database has CPU to spare"


def _demand(queues: Sequence[Queue]) -> int:
    return sum(queue.pool.waiting for queue in queues)


def _pool_too_small(queues: Sequence[Queue]) -> Finding:
    size, field = queues[0].pool.size, queues[0].pool.size_field
    # Doubling is a step that can be judged; a pool as large as its queue may only move the queue.
    advised = min(2 * size, size + max(queue.pool.waiting for queue in queues))
    return Finding(
        Cause.POOL_TOO_SMALL,
        f"The pool is too small: it is at maxPoolSize, {size} on each pod.",
        some(waiting(queues)),
        f"Raise {field} to {advised}, {_IF_IT_HAS_ROOM}.",
        more_pods_help=True,
    )


def _user_limit(scene: Scene, user: str, queues: Sequence[Queue]) -> Finding:
    limit = sum(scene.share(pod, user_servers_quota(user)) for pod in scene.snapshots)
    on_server = scene.snapshots[queues[0].pod].report.limits.get(user_servers_quota(user))
    if on_server is not None and limit >= on_server:
        return Finding(
            Cause.USER_LIMIT,
            f"{user} has reached its CONNECTION LIMIT of {on_server} on the server.",
            some(waiting(queues)),
            "Raise it with ALTER ROLE, unless that user is meant to wait.",
        )
    return Finding(
        Cause.USER_LIMIT,
        f"{user} has reached its maxServerConnections, of which the pods hold {limit}.",
        some(waiting(queues)),
        "Raise it in spec.users, or spec.pooling.maxServerConnectionsPerUser, unless that user is meant to wait.",
    )


def _database_limit(queues: Sequence[Queue]) -> Finding:
    if queues[0].limit == Limit.NAME:
        return Finding(
            Cause.DATABASE_LIMIT,
            "The database has reached its maxServerConnections.",
            some(waiting(queues)),
            "Raise it in spec.databases, or spec.pooling.maxServerConnectionsPerDatabase, "
            "unless its clients are meant to wait.",
        )
    return Finding(
        Cause.DATABASE_LIMIT,
        "The database has reached its CONNECTION LIMIT on the server.",
        some(waiting(queues)),
        "Raise it with ALTER DATABASE, unless its clients are meant to wait.",
    )


def _budget_reached(scene: Scene, quota: str, state: ServerState, queues: Sequence[Queue]) -> Finding:
    recorded = scene.recorded_budget(quota)
    if (
        recorded
        and (parts := words.parts(recorded))
        and recorded.granted < recorded.connections * _MOST_OF_IT
    ):
        return Finding(
            Cause.BUDGET_SHARED,
            f"Others use {scene.server(quota)} too, "
            f"so this pooler has only a part of its budget of {recorded.connections}.",
            [*some(waiting(queues)), parts],
            f"Raise the server's max_connections, {_IF_IT_HAS_ROOM}. Or lower what the others take: "
            "spec.budget of a pooler, and CONNECTION LIMIT of an outsider's role.",
        )
    total = scene.budget(state)
    opened = sum(scene.opened(pod, quota) for pod in scene.snapshots)
    at_limit = {queue.pod for queue in queues}
    unused = total - opened - sum(scene.share(pod, quota) - scene.opened(pod, quota) for pod in at_limit)
    most = state.max_connections - state.reserved - _KEPT_FREE
    if unused > max(total // 2, 4 * len(scene.snapshots)):
        summary = f"The pods whose clients wait have used up their shares of the budget of {total}."
        cure = "Shares follow demand within seconds. If this lasts, see that the operator is running."
    else:
        summary = f"The budget is used up: {counted(total, 'connection')} to {scene.server(quota)}."
        cure = (
            f"Set spec.budget to {{connections: {min(most, 2 * total, total + _demand(queues))}}}, {_IF_IT_HAS_ROOM}."
            if total < most
            else f"Raise the server's max_connections, {_IF_IT_HAS_ROOM}, and spec.budget with it."
        )
    use = (
        f"Pools hold {opened}, and health checks and spares take some. "
        f"The server's max_connections is {state.max_connections}."
    )
    return Finding(Cause.BUDGET_REACHED, summary, [*some(waiting(queues)), use], cure)


def _server_full(scene: Scene, quota: str, state: ServerState, queues: Sequence[Queue]) -> Finding | None:
    # Each pod's own look is left out of what it sees.
    connected = 1 + sum(server == quota for server, _ in scene.backends)
    if not state.max_connections or connected < state.max_connections - state.reserved:
        return None
    ours = sum(scene.opened(pod, quota) + 1 for pod in scene.snapshots)
    return Finding(
        Cause.SERVER_FULL,
        f"{scene.server(quota)} has no connection left, though the pooler is within its budget.",
        [*some(waiting(queues)), f"{connected} are connected, about {ours} of them through this pooler."],
        "Find the others in pg_stat_activity and send them through the pooler, or raise max_connections.",
    )


def _no_limit(scene: Scene, quota: str, queues: Sequence[Queue]) -> Finding:
    if not (opening := sum(queue.pool.opening for queue in queues)):
        return Finding(
            Cause.UNEXPLAINED,
            "Clients wait though no limit is reached.",
            some(waiting(queues)),
            "If this lasts, it is a fault in poolwarden. Keep the pod's log, and replace it: "
            f"`kubectl delete pod -n {scene.pooler.key.namespace} {queues[0].pod}`.",
        )
    return Finding(
        Cause.SLOW_CONNECT,
        f"No limit is reached, but {scene.server(quota)} is slow to accept connections.",
        [*some(waiting(queues)), f"{counted(opening, 'connection')} being opened."],
        "Check the server's load and log. spec.pooling.minPoolSize keeps connections open ahead of need.",
    )


def limits_reached(scene: Scene, queues: Sequence[Queue]) -> Iterator[Finding]:
    def grouped(key: Callable[[Queue], T], *limits: Limit) -> dict[T, list[Queue]]:
        groups = defaultdict(list)
        for queue in queues:
            if queue.limit in limits:
                groups[key(queue)].append(queue)
        return groups

    yield from map(_pool_too_small, grouped(lambda q: (q.pool.size, q.pool.size_field), Limit.POOL).values())
    yield from map(_database_limit, grouped(lambda q: q.limit, Limit.DATABASE, Limit.NAME).values())
    for user, behind in grouped(lambda q: q.pool.user, Limit.USER).items():
        yield _user_limit(scene, user, behind)
    for quota, behind in grouped(lambda q: q.quota, Limit.BUDGET, Limit.NONE).items():
        state = scene.snapshots[behind[0].pod].report.servers.get(quota, ServerState())
        if finding := _server_full(scene, quota, state, behind):
            yield finding
        elif state.max_connections and any(queue.limit == Limit.BUDGET for queue in behind):
            yield _budget_reached(scene, quota, state, behind)
        else:
            yield _no_limit(scene, quota, behind)
