"""The engine's pools as people see them: one row for each user and database."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from poolwarden.contract.snapshot import Pool
from poolwarden.engine.engine import Engine
from poolwarden.engine.pools import UserPool
from poolwarden.pod.demand import longest_wait
from poolwarden.protocol.startup import printable


def _row(pair: tuple[str, str], entries: Sequence[UserPool], pinned: dict[str, int], now: float) -> Pool:
    clients = waiting = active = idle = opening = 0
    max_wait = 0.0
    for entry in entries:
        pool = entry.pool
        clients, waiting, max_wait = (
            clients + entry.clients,
            waiting + len(pool.waiters),
            max(max_wait, longest_wait(entry, now)),
        )
        active, idle, opening = active + pool.busy, idle + pool.idle, opening + pool.opening
    rules = entries[0].rules
    counts = clients, waiting, active, idle, opening
    return Pool(*pair, rules.mode, *counts, max_wait, tuple(pinned.items()), rules.max_size, rules.size_field)


def _pair(entry: UserPool) -> tuple[str, str]:
    return printable(entry.key.database), printable(entry.key.user)


def pools(engine: Engine, now: float) -> list[Pool]:
    grouped = defaultdict(list)
    for entry in engine.pools.shown:
        grouped[_pair(entry)].append(entry)
    pinned: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for member in engine.roster.by_key.values():
        if member.client.backend and (pin := member.client.conversation.state.pin()):
            pinned[_pair(member.entry)][pin[0]] += 1
    return [_row(pair, entries, pinned.get(pair, {}), now) for pair, entries in grouped.items()]
