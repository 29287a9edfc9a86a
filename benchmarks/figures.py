"""A measured figure, with its spread and its target."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

ROUNDS = 3
OURS = "poolwarden"


def number(value: float) -> str:
    return (
        f"{value:,.0f}"
        if value >= 100 or value == int(value)
        else f"{value:.1f}"
        if value >= 10
        else f"{value:.2f}"
    )


def _spread(samples: Sequence[float], unit: str) -> str:
    median = f"{number(statistics.median(samples))}{unit}"
    return f"{median} ({number(min(samples))}-{number(max(samples))})" if len(samples) > 1 else median


class Figure(NamedTuple):
    work: str
    ours: Sequence[float]
    unit: str
    # With a baseline, the least ratio in our favour. Without, the bound on our own median.
    target: float | None = None
    baseline: str = ""
    theirs: Sequence[float] = ()
    more_is_better: bool = False

    def cells(self) -> list[str]:
        unit = f" {self.unit}".rstrip()
        if self.theirs:
            # Round by round, so that a change in the machine's load falls on both sides.
            pairs = zip(self.ours, self.theirs, strict=True)
            ratios = [a / b if self.more_is_better else b / a for a, b in pairs]
            met = self.target is None or statistics.median(ratios) >= self.target
            target = f"{self.target:g}x" if self.target else ""
            versus = [f"{self.baseline}: {_spread(self.theirs, unit)}", _spread(ratios, "x")]
        else:
            met = self.target is None or statistics.median(self.ours) <= self.target
            target, versus = "" if self.target is None else f"{self.target:g}{unit}", ["", ""]
        return [self.work, _spread(self.ours, unit), *versus, target + ("" if met else ", **missed**")]


def rate(work: str, samples: Mapping[str, list[float]], baseline: str, target: float | None) -> Figure:
    return Figure(work, samples[OURS], "/s", target, baseline, samples[baseline], more_is_better=True)


def race(
    targets: Mapping[str, str], measure: Callable[[str], float], rounds: int = ROUNDS
) -> dict[str, list[float]]:
    """Each round measures every target once, in an order that rotates."""
    names = list(targets)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for first in range(rounds):
        for name in (names[(first + offset) % len(names)] for offset in range(len(names))):
            samples[name].append(measure(targets[name]))
    return samples
