"""What a pod concludes from the server's list of connections. It is pure, with the time in each sighting.

Every pod shows a beacon on the server, as the application_name of its health connection, which any role can
read. A beacon is only a claim. So nothing here counts more connections than the server really has.
"""

import re
from collections import Counter, deque
from typing import NamedTuple

from poolwarden.contract.grant import Seat
from poolwarden.contract.message import Backends
from poolwarden.contract.report import Headcount
from poolwarden.contract.shares import coarse

_BEACON = re.compile(r"poolwarden (\w{1,16}) (\d{1,5}) (\d{1,6}) (\d{1,6})", re.ASCII)
# A beacon is up to a second behind its pod, and is gone for a moment whenever the pod checks a password.
_OUTSIDERS_LAST = 1.5
_MISSED_FOR = 3
_REMEMBERED = 6


class Beacon(NamedTuple):
    mark: str
    peer_id: int
    # The connections that the pod has, and the most that it may open.
    open: int
    claim: int

    def __str__(self) -> str:
        return f"poolwarden {self.mark} {self.peer_id} {self.open} {self.claim}"


def read_beacon(name: str) -> Beacon | None:
    match = _BEACON.fullmatch(name)
    return Beacon(match[1], *map(int, match.groups()[1:])) if match else None


class Sighting(NamedTuple):
    at: float
    # The claim that this pod showed before it looked.
    announced: int
    own: Backends
    # All connections that are not this pod's, and the beacons among them.
    others: int
    beacons: list[Beacon]

    def room(self, allowed: int) -> int:
        """What this pod could have if nobody else opened more."""
        return allowed - self.others

    def unclaimed(self, allowed: int) -> int:
        """What it could have if every other pod opened all that it may."""
        return self.room(allowed) - sum(max(0, beacon.claim - beacon.open) for beacon in self.beacons)


class Tally:
    def __init__(self) -> None:
        self._sightings: deque[Sighting] = deque()
        self._began = 0.0

    def latest(self, now: float) -> Sighting | None:
        return self._sightings[-1] if self._sightings and now - self._sightings[-1].at < _MISSED_FOR else None

    def add(self, sighting: Sighting) -> None:
        last = self.latest(sighting.at)
        if last is None or last.own.identity != sighting.own.identity:
            self._sightings.clear()
            self._began = sighting.at
        elif last.own.pids == sighting.own.pids:
            sighting = sighting._replace(own=last.own)
        self._sightings.append(sighting)
        while sighting.at - self._sightings[0].at > _REMEMBERED:
            self._sightings.popleft()

    def _outsiders(self, seat: Seat) -> int:
        """The most that have stayed for a moment, over the last few seconds."""
        known = {seat.mark, *seat.partners}
        counts = [
            (
                each.at,
                max(0, each.others - sum(beacon.open for beacon in each.beacons if beacon.mark in known)),
            )
            for each in self._sightings
        ]
        lasting = [
            min(count for at, count in counts if start <= at <= start + _OUTSIDERS_LAST)
            for start, _ in counts
            if start <= counts[-1][0] - _OUTSIDERS_LAST
        ]
        return max(lasting, default=min(count for _, count in counts))

    def headcount(self, seat: Seat, now: float) -> Headcount | None:
        if not (last := self.latest(now)):
            return None
        recent = (each for each in self._sightings if last.at - each.at <= _MISSED_FOR)
        beacons = {(beacon.mark, beacon.peer_id): beacon for each in recent for beacon in each.beacons}
        opened: Counter[str] = Counter()
        for beacon in beacons.values():
            opened[beacon.mark] += beacon.open
        strangers = max(0, last.others - opened.pop(seat.mark, 0))
        return Headcount(
            own=last.own,
            outsiders=self._outsiders(seat),
            poolers={mark: coarse(min(count, strangers)) for mark, count in opened.items()},
            peers={peer: beacon.claim for (mark, peer), beacon in beacons.items() if mark == seat.mark},
            is_complete=last.at - self._began >= _MISSED_FOR,
        )
