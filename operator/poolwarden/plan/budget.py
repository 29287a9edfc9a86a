"""Divides one limit among a pooler's pods, by demand, without ever exceeding it."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from poolwarden.api.spec import Budget
from poolwarden.contract.shares import fill

DEFAULT_PERCENT = 80


class Quota(NamedTuple):
    total: int
    # A pod gets this much or nothing.
    least: int
    # Goes only to a pod that would otherwise have nothing. A rollout can then start while sessions hold the
    # rest, and a backend that is slow to exit does not take the server past the total.
    reserve: int = 0


class Claim(NamedTuple):
    share: int
    # The most that the pod may be using: its share, or more until it confirms a smaller one.
    committed: int
    wanted: int
    # False while starting or draining: such a pod gets what it asks for, but none of the surplus.
    serving: bool


def connections(budget: Budget, *, max_connections: int, reserved: int) -> int:
    available = max_connections - reserved
    if budget.connections:
        return min(budget.connections, available)
    return available * (budget.percent or DEFAULT_PERCENT) // 100


def server_quota(total: int, *, least: int) -> Quota:
    return Quota(total, least, max(least, total // 20) if total >= 10 * least else 0)


def needed(pods: int, *, least: int, warm: int = 0) -> int:
    """The smallest budget that lets the pods roll, and keeps `warm` connections open on each."""
    each = least + warm if warm else 0
    return next(
        total
        for total in count(max(least * (pods + 1), each * pods))
        if total - server_quota(total, least=least).reserve >= each * pods
    )


def standing_share(quota: Quota, replicas: int) -> int:
    """For a pod that starts while the operator is down. It takes that only if the server has room."""
    return max(quota.least, quota.total // (8 * replicas))


def _targets(quota: Quota, claims: Sequence[Claim]) -> list[int]:
    by_seniority = sorted(range(len(claims)), key=lambda i: claims[i].share == 0)
    seated = sorted(by_seniority[: quota.total // quota.least])
    total = max(quota.total - quota.reserve, quota.least * len(seated))
    needs = fill(total, [(quota.least, max(quota.least, claims[i].wanted)) for i in seated])
    shares = fill(
        total, [(need, total if claims[i].serving else need) for i, need in zip(seated, needs, strict=True)]
    )
    by_pod = dict(zip(seated, shares, strict=True))
    return [by_pod.get(i, 0) for i in range(len(claims))]


def is_worth_moving(claim: Claim, target: int) -> bool:
    # Each move costs two writes, so demand that merely wobbles moves nothing.
    missing = target - claim.share
    return missing > target // (10 if claim.wanted > claim.share else 4)


def _make_room(claims: Sequence[Claim], targets: Sequence[int], least: int) -> tuple[list[int], list[int]]:
    """Returns the shares once some have shrunk, and the pods that may grow.

    As few pods as possible change, or each step of a rollout would cost a write to every pod.
    """
    pods = range(len(claims))
    shares = [claim.share if targets[i] else 0 for i, claim in enumerate(claims)]
    takers = [i for i in pods if is_worth_moving(claims[i], targets[i]) or shares[i] < min(least, targets[i])]
    lacking = sum(targets[i] - shares[i] for i in takers) + sum(shares) - sum(targets)
    # A pod that does not want its whole part may give some of that too, so that fewer pods must give.
    floors = [
        min(target, max(least, claims[i].wanted, target - target // 6)) for i, target in enumerate(targets)
    ]
    for i in sorted(pods, key=lambda i: targets[i] - shares[i]):
        if lacking > 0 and shares[i] > floors[i] and i not in takers:
            left = max(floors[i], min(targets[i], shares[i] - lacking))
            lacking, shares[i] = lacking - (shares[i] - left), left
    # What nobody has goes to those who want more, or who lack a fifth of their part.
    return shares, takers or [i for i in pods if claims[i].wanted > shares[i] or shares[i] < 0.8 * targets[i]]


def divide(quota: Quota, claims: Sequence[Claim], *, room: int | None = None) -> list[int]:
    """The next share of each pod. A share grows only into what no other pod may be using, and into `room`."""
    targets = _targets(quota, claims)
    shares, takers = _make_room(claims, targets, quota.least)
    free = quota.total - sum(claim.committed for claim in claims)
    free = free if room is None else min(free, room)
    unshared = sum(targets) - sum(shares)
    for i in sorted(takers, key=shares.__getitem__):
        claim = claims[i]
        within_reach = claim.committed + max(0, free - quota.reserve)
        if claim.committed + max(0, free) >= quota.least:
            within_reach = max(within_reach, quota.least)
        grown = min(targets[i], within_reach, shares[i] + unshared)
        if grown > shares[i] and grown >= quota.least:
            free -= max(0, grown - claim.committed)
            unshared -= grown - shares[i]
            shares[i] = grown
    return shares
