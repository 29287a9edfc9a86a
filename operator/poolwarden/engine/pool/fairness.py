"""Which pool a connection should serve.

Connections are divided max-min fairly: first among users, then among each user's pools. One moves only if
that makes the division strictly more even, so a steady load moves none. If there are more busy pools than
connections, some pools have none. These are starving, and they take turns.

A move costs a login. So a connection serves one pool for a turn of several logins' time before a starving
pool gets it, and an idle one waits a moment for its own pool's next client.
"""

from collections.abc import Iterable
from typing import Final

from poolwarden.engine.pool.model import IDLE, Pool, Share, Slot, Tenant

# From a share of this size on, one slot is kept for a pool that has none, so that a quiet user need not wait
# for a transaction of a busy one to end.
_ROOM_FOR_A_SPARE: Final = 4
_LOGINS_IN_A_TURN: Final = 10
_SHORTEST_TURN: Final = 0.1
_LONGEST_TURN: Final = 0.5
_IDLE_FOR_A_MOMENT: Final = 0.01
_IDLE_FOR_LONG: Final = 1.0
# A pool opens this many at once, or as many as it has, so that a short burst does not fill it.
_FIRST_LOGINS: Final = 4


def spare(share: Share) -> int:
    return 1 if share.size >= _ROOM_FOR_A_SPARE else 0


def excess(share: Share, before: int) -> int:
    """What keeps the spare while transactions outlast a cut. `before` is the last size with its excess."""
    if before <= share.size or not spare(share):
        return 0
    outlasting = sum([not slot.is_excess for slot in share.slots])
    return max(0, min(before, outlasting + spare(share)) - share.size)


def turn(share: Share) -> float:
    return min(max(_LOGINS_IN_A_TURN * share.login_seconds, _SHORTEST_TURN), _LONGEST_TURN)


def may_grow(pool: Pool, now: float) -> bool:
    return (
        pool.open + pool.closing < pool.max_size
        and pool.opening < max(_FIRST_LOGINS, pool.open - pool.opening)
        and pool.retry_at <= now
        and not pool.tenant.share.is_paused
    )


def is_hungry(pool: Pool, now: float) -> bool:
    return len(pool.waiters) > pool.opening and may_grow(pool, now)


def is_at_limit(tenant: Tenant) -> bool:
    return tenant.limit.used >= tenant.limit.size


def has_room(pool: Pool) -> bool:
    share = pool.tenant.share
    return len(share.slots) < share.size + (-spare(share) if pool.open else share.excess)


def hungry_in_order(share: Share, now: float) -> list[Pool]:
    """The order in which pools get one more connection each."""
    ranked: list[tuple[int, int, Pool]] = []
    for tenant in share.waiting:
        pools = sorted([pool for pool in tenant.waiting if is_hungry(pool, now)], key=_open)
        for index, pool in enumerate(pools):
            ranked.append((tenant.open + index, len(ranked), pool))
    return [each[2] for each in sorted(ranked)]


def _open(pool: Pool) -> int:
    return pool.open


def _neediest(pools: Iterable[Pool], now: float) -> Pool | None:
    found: Pool | None = None
    for pool in pools:
        if (found is None or pool.open < found.open) and is_hungry(pool, now):
            found = pool
            if not pool.open:
                break
    return found


def _evens_out(slot: Slot, taker: Pool) -> bool:
    if taker.tenant.limit is slot.tenant.limit:
        return taker.open + 1 < slot.pool.open
    return taker.tenant.open + 1 < slot.tenant.open


def _is_due(slot: Slot, taker: Pool, now: float) -> bool:
    return _evens_out(slot, taker) or (not taker.open and now - slot.born >= turn(slot.tenant.share))


def successor(slot: Slot, now: float) -> Pool | None:
    """The pool that should have the place of a connection that has just come free, if not its own."""
    own = slot.tenant
    taker: Pool | None = None
    fewest = own.open
    for tenant in own.share.waiting:
        if tenant.open < fewest and not is_at_limit(tenant):
            pool = _neediest(tenant.waiting, now)
            if pool is not None and _is_due(slot, pool, now):
                taker, fewest = pool, tenant.open
                if not fewest:
                    break
    if taker is not None:
        return taker
    # A user at its limit can grow on another server only by shrinking here.
    for tenant in own.limit.tenants.values():
        pool = _neediest(tenant.waiting, now) if tenant is own or is_at_limit(own) else None
        if pool is not None and _is_due(slot, pool, now) and (tenant is own or has_room(pool)):
            return pool
    return None


def idle_slots(shares: Iterable[Share]) -> list[Slot]:
    """The one that has been idle longest comes first."""
    return sorted([slot for share in shares for slot in share.slots if slot.state == IDLE], key=_idle_since)


def _idle_since(slot: Slot) -> float:
    return slot.idle_since


def victim(taker: Pool, idle: list[Slot], now: float) -> Slot | None:
    """An idle connection whose closing would let a hungry pool open one."""
    tenant = taker.tenant
    for slot in idle:
        if slot.state != IDLE or (is_at_limit(tenant) and slot.tenant.limit is not tenant.limit):
            continue
        if slot.tenant.share is not tenant.share and not has_room(taker):
            continue
        patience = _IDLE_FOR_LONG if taker.open else _IDLE_FOR_A_MOMENT
        if now - slot.idle_since >= patience or _evens_out(slot, taker):
            return slot
    return None
