"""Chains of locks that hold up the pooler's clients."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from poolwarden.cli.diagnosis.backends import describe, is_idle_in_transaction
from poolwarden.cli.diagnosis.finding import Cause, Finding, some
from poolwarden.cli.diagnosis.scene import Holder, Queue, Scene, waiting
from poolwarden.contract.snapshot import Backend
from poolwarden.plan.conditions.verdict import counted

# pg_blocking_pids() gives this for a prepared transaction.
_PREPARED = 0
_MOST_CHAINS = 3


def chain(pid: int, backends: Mapping[int, Backend]) -> list[int]:
    """From a blocked backend to the one that waits for nobody. In a deadlock, to the last before it repeats."""
    path = [pid]
    while ahead := [
        p for p in (backends[path[-1]].blocked_by if path[-1] in backends else ()) if p not in path
    ]:
        # All who queue for one lock block each other too, so go straight to a holder where there is one.
        path.append(min(ahead, key=lambda p: (p in backends and bool(backends[p].blocked_by), p)))
    return path


def _cure(head: int, backend: Backend | None) -> str:
    if head == _PREPARED:
        return "Find it in pg_prepared_xacts, and end it with COMMIT PREPARED or ROLLBACK PREPARED."
    end = f"SELECT pg_terminate_backend({head});"
    if backend and is_idle_in_transaction(backend):
        return f"Have that client commit, or end it: {end} spec.pooling.idleTransactionTimeout prevents this."
    return f"Let it finish, or end it: {end} lock_timeout makes the others give up sooner."


def lock_chains(scene: Scene, blocked: Sequence[Holder], queues: Sequence[Queue]) -> Iterator[Finding]:
    by_server: dict[str, dict[int, Backend]] = defaultdict(dict)
    for (quota, pid), backend in scene.backends.items():
        by_server[quota][pid] = backend
    by_head: dict[tuple[str, int], list[list[int]]] = defaultdict(list)
    for quota, pid in sorted({(holder.link.quota, holder.link.pid) for holder in blocked}):
        path = chain(pid, by_server[quota])
        by_head[quota, path[-1]].append(path)
    for (quota, head), paths in sorted(by_head.items(), key=lambda item: -len(item[1]))[:_MOST_CHAINS]:
        backends, longest = by_server[quota], max(paths, key=len)
        name = "A prepared transaction" if head == _PREPARED else f"Backend {head}"
        yield Finding(
            Cause.LOCK_CHAIN,
            f"{name} heads a chain of locks that blocks {counted(len(paths), 'server connection')}.",
            [
                *some(
                    [describe(scene, quota, backends[pid]) for pid in reversed(longest) if pid in backends]
                ),
                *some(waiting([queue for queue in queues if queue.quota == quota])),
            ],
            _cure(head, backends.get(head)),
        )
