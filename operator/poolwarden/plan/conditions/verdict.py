"""A condition before it has a type or a time."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from poolwarden.contract.message import Problem

_MOST_LISTED = 5


class Verdict(NamedTuple):
    # None stands for Unknown.
    holds: bool | None
    reason: str
    message: str


def listed(items: Sequence[str], separator: str = " ") -> str:
    more = [f"(and {len(items) - _MOST_LISTED} more)"] if len(items) > _MOST_LISTED else []
    return separator.join([*items[:_MOST_LISTED], *more])


def failed(problems: Sequence[Problem]) -> Verdict:
    return Verdict(False, problems[0].reason, listed(list(dict.fromkeys(p.message for p in problems))))


def counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
