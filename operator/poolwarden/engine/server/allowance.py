"""How much of its share a pod may use, given what the server has shown. It is pure."""

from enum import Enum, auto
from typing import NamedTuple

from poolwarden.engine.server.tally import Sighting


class Backing(Enum):
    """A pod that has just started or been cut off cannot know whether its share has gone to another."""

    VOUCHED = auto()
    # The operator is being asked.
    ASKING = auto()
    # It does not answer, so the pod takes only what no other pod claims.
    ALONE = auto()


class Allowance(NamedTuple):
    usable: int
    # What to show the other pods before the next look.
    claim: int


def allowance(
    share: int, *, least: int, opened: int, backing: Backing, sighting: Sighting | None, allowed: int
) -> Allowance:
    """`allowed` is what the server lets all its clients have, less the headroom."""
    usable = min(share, max(least, sighting.room(allowed))) if sighting else share
    if backing is Backing.VOUCHED:
        return Allowance(usable, share)
    if backing is Backing.ASKING:
        return Allowance(min(usable, opened), share)
    if sighting is None:
        return Allowance(min(share, max(least, opened)), share)
    # Each pod announces first and looks second, so of two that want the same room at least one sees the other.
    free = min(share, sighting.unclaimed(allowed))
    claim = free if free >= least else 0
    return Allowance(min(usable, max(opened, min(claim, sighting.announced))), claim)
