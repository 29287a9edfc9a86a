"""Divides one server's budget among the poolers that use it.

Each pooler works out its own part, from the stakes of all. A part grows only into what no other pooler may be
using, so the passes of different poolers need no order. Namespaces get equal parts, and within a namespace its
poolers do. Whatever another pooler's pods report, this one gets its equal part after `GRACE`, unless the
server itself shows that the connections are taken.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from poolwarden.api.pooler import PoolerKey
from poolwarden.contract.shares import Bounds, fill
from poolwarden.plan.budget import DEFAULT_PERCENT, Claim, Quota, is_worth_moving, server_quota

GRACE = 10


class Stake(NamedTuple):
    """One pooler's interest in one server."""

    pooler: PoolerKey
    mark: str
    identity: str
    # Its own budget, and whether its spec sets that.
    ceiling: Quota
    is_explicit: bool
    # What its pods need to run at all, and the sum of their claims.
    least: int
    claim: Claim
    # Since when others have held what should be its own, and since when it has not seen each partner.
    short_since: float = 0
    missed_since: Mapping[str, float] = {}


class Part(NamedTuple):
    # What all poolers together may have.
    limit: int
    # What this pooler's pods should divide, and by how much they may grow now.
    quota: Quota
    room: int
    is_short: bool


def leaving(stake: Stake) -> Stake:
    """What is left of a stake that has been given up: the connections that its pods may still have."""
    return stake._replace(is_explicit=False, least=0, claim=Claim(0, stake.claim.committed, 0, serving=False))


def headroom(available: int, ceiling: int) -> int:
    """What stays free for others when they use more than the budget leaves them."""
    return max(0, min(max(2, available // 10), available - ceiling))


def _shared_limit(own: Stake, stakes: Sequence[Stake], *, available: int, outsiders: int) -> int:
    """The default budget, or the sum of those that are set. Outsiders lower it, but not below what pods need."""
    explicit = sum(stake.ceiling.total for stake in stakes if stake.is_explicit)
    most = min(max(available * DEFAULT_PERCENT // 100, explicit), available)
    left = available - headroom(available, own.ceiling.total) - outsiders
    return min(most, max(left, sum(stake.least for stake in stakes)))


def _fill(total: int, stakes: Sequence[Stake], bounds: Callable[[Stake], Bounds]) -> dict[str, int]:
    groups = defaultdict(list)
    for stake in stakes:
        groups[stake.pooler.namespace].append(stake)
    each = [[bounds(stake) for stake in group] for group in groups.values()]
    totals = fill(total, [(sum(low for low, _ in group), sum(high for _, high in group)) for group in each])
    return {
        stake.mark: part
        for group, limits, subtotal in zip(groups.values(), each, totals, strict=True)
        for stake, part in zip(group, fill(subtotal, limits), strict=True)
    }


def _most(stake: Stake) -> int:
    return stake.ceiling.total - stake.ceiling.reserve


def _targets(total: int, stakes: Sequence[Stake]) -> dict[str, int]:
    """By mark: first what each wants, and then the rest to those that serve."""
    stakes = sorted(stakes, key=lambda stake: stake.mark)
    needs = _fill(total, stakes, lambda stake: (0, min(_most(stake), max(stake.least, stake.claim.wanted))))
    return _fill(
        total,
        stakes,
        lambda stake: (need := needs[stake.mark], _most(stake) if stake.claim.serving else need),
    )


def _bounded(stake: Stake, available: int) -> Stake:
    """Another namespace's pods may report any numbers."""

    def bounded(number: int) -> int:
        return max(0, min(number, available))

    share, committed, wanted = map(bounded, stake.claim[:3])
    total = bounded(stake.ceiling.total)
    return stake._replace(
        ceiling=stake.ceiling._replace(total=total, reserve=min(total, bounded(stake.ceiling.reserve))),
        least=bounded(stake.least),
        claim=Claim(share, max(share, committed), wanted, stake.claim.serving),
    )


def part_of(
    own: Stake,
    partners: Sequence[Stake],
    *,
    available: int,
    outsiders: int,
    witnessed: Mapping[str, int],
    now: float,
) -> Part:
    """`witnessed` holds, by mark, the connections that this pooler's own pods see of each partner."""
    partners = [_bounded(stake, available) for stake in partners]
    stakes, reserve = [own, *partners], own.ceiling.reserve
    limit = _shared_limit(own, stakes, available=available, outsiders=outsiders)
    # Poolers that share keep one reserve between them.
    held_back = max(server_quota(limit, least=own.ceiling.least).reserve if partners else 0, reserve)
    usable = max(limit - held_back, min(limit, own.least, _most(own)))
    targets = _targets(usable, stakes)
    target = targets[own.mark]
    # Each move costs writes, so a pooler keeps its surplus until another misses it.
    is_missed = any(is_worth_moving(stake.claim, targets[stake.mark]) for stake in partners)
    if not is_missed and sum(stake.claim.share for stake in stakes) <= usable:
        target = max(target, min(own.claim.share, _most(own)))
    is_overdue = own.short_since and now - own.short_since > GRACE
    taken = sum(
        min(stake.claim.committed, max(targets[stake.mark], witnessed.get(stake.mark, 0)))
        if is_overdue
        else stake.claim.committed
        for stake in partners
    )
    room = limit - taken - own.claim.committed
    is_blocked = limit - sum(stake.claim.committed for stake in partners) - reserve < target
    is_short = bool(partners) and is_blocked and is_worth_moving(own.claim, target)
    return Part(limit, own.ceiling._replace(total=target + reserve), room, is_short)
