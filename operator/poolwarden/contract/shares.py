"""Max-min fair division. The operator divides a budget among pods with it, and each pod among its pools."""

import math
from bisect import bisect_right
from collections.abc import Sequence

Bounds = tuple[int, int]


def _at_level(level: int, bounds: Sequence[Bounds]) -> list[int]:
    return [max(low, min(level, high)) for low, high in bounds]


def fill_evenly(total: int, bounds: Sequence[Bounds]) -> list[int]:
    """One level for all, within each one's (low, high), as high as the total allows. The lows must fit."""
    top = max((high for _, high in bounds), default=0)
    level = bisect_right(range(top + 1), total, key=lambda level: sum(_at_level(level, bounds))) - 1
    return _at_level(level, bounds)


def fill(total: int, bounds: Sequence[Bounds]) -> list[int]:
    """As fill_evenly, with the remainder going to the first who can take it."""
    shares = fill_evenly(total, bounds)
    left = total - sum(shares)
    level = min((share for share, (_, high) in zip(shares, bounds, strict=True) if share < high), default=0)
    for index, (_, high) in enumerate(bounds):
        if left > 0 and shares[index] == level < high:
            shares[index] += 1
            left -= 1
    return shares


def coarse(number: int) -> int:
    """Rounds up in steps of a fifth, so that a report changes less often than the load."""
    return number if number <= 5 else math.ceil(1.2 ** math.ceil(math.log(number, 1.2)))
