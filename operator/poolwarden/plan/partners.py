"""Finds the poolers that share a server with this one, and this one's part of that server's budget.

Only the server can make a pooler a partner: this pooler's own pods must see the other's mark there. So naming a
server, or reporting its identity, gains nothing for a pooler that cannot log in to it.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from poolwarden.contract.grant import Seat
from poolwarden.contract.report import Headcount
from poolwarden.plan.budget import Claim, Quota
from poolwarden.plan.observed import Observed
from poolwarden.plan.sharing import Part, Stake, headroom, part_of

# After a restart of the server, or a change of leader, the partners are all back within this time.
_PARTNERS_RETURN_IN = 30


class Place(NamedTuple):
    stake: Stake
    partners: list[Stake]
    seat: Seat
    outsiders: int
    part: Part
    # Whether time alone may change it.
    is_unsettled: bool

    @property
    def other_poolers(self) -> list[Stake]:
        """A pooler that has two names for one server is its own partner."""
        return [stake for stake in self.partners if stake.pooler != self.stake.pooler]


def mark_of(seen: Observed, quota: str) -> str:
    return hashlib.sha256(f"{seen.pooler.key} {seen.pooler.metadata.uid} {quota}".encode()).hexdigest()[:12]


def _outsiders(seen: Observed, quota: str, counts: Sequence[Headcount]) -> int:
    # A pod whose health connection is down shows no beacon, so the others take its connections for strangers'.
    unmarked = (
        report.holdings[quota].used
        for report in seen.reports
        if quota in report.holdings and quota not in report.headcounts
    )
    return max(0, min((count.outsiders for count in counts), default=0) - sum(unmarked))


def place_of(
    seen: Observed,
    quota: str,
    ceiling: Quota,
    claims: Sequence[Claim],
    *,
    available: int,
    replicas: int,
    before: Seat,
    stakes: Mapping[str, Stake],
) -> Place:
    mark, now, budget = mark_of(seen, quota), seen.now.timestamp(), seen.pooler.spec.budget
    counts = [report.headcounts[quota] for report in seen.reports if quota in report.headcounts]
    last = stakes.get(mark)
    identity = counts[0].own.identity if counts else last.identity if last else ""
    witnessed = {other: count for each in counts for other, count in each.poolers.items()}
    # Anybody who can log in can show another's mark, but that pooler's pods then name another server.
    present = {other for other in witnessed if other in stakes and stakes[other].identity == identity}
    missed_since = {
        other: last.missed_since.get(other, now) if last else now
        for other in before.partners
        if other not in present and (other in stakes or seen.led_for < _PARTNERS_RETURN_IN)
    }
    missed_since = {
        other: since for other, since in missed_since.items() if now - since < _PARTNERS_RETURN_IN
    }
    marks = tuple(sorted(present | missed_since.keys()))
    total = Claim(
        sum(claim.share for claim in claims),
        sum(claim.committed for claim in claims),
        sum(max(ceiling.least, claim.wanted) for claim in claims),
        serving=any(claim.serving for claim in claims),
    )
    stake = Stake(
        seen.pooler.key,
        mark,
        identity,
        ceiling,
        is_explicit=bool(budget.connections or budget.percent),
        least=min(ceiling.total, ceiling.least * replicas),
        claim=total,
        short_since=last.short_since if last else 0,
        missed_since=missed_since,
    )
    partners, outsiders = (
        [stakes[other] for other in marks if other in stakes],
        _outsiders(seen, quota, counts),
    )
    part = part_of(stake, partners, available=available, outsiders=outsiders, witnessed=witnessed, now=now)
    if any(other not in stakes and (other in witnessed or not counts) for other in marks):
        # A new leader has not come to that partner yet, and does not know what it may be using.
        part = part._replace(room=min(part.room, ceiling.reserve))
    is_newcomer = bool(counts) and not any(count.is_complete for count in counts)
    if is_newcomer:
        # Of two poolers that start together, one may not have seen the other yet.
        unseen = (
            each
            for other, each in stakes.items()
            if each.identity == identity and other not in (mark, *marks)
        )
        part = part._replace(
            room=max(min(part.room, 0), part.room - sum(max(0, each.claim.committed) for each in unseen))
        )
    stake = stake._replace(short_since=(stake.short_since or now) if part.is_short else 0)
    # A new pod needs the spare if there is no reserve, and a partner that is short counts only what is open.
    keeps_spare = ceiling.reserve > 0 and not marks
    seat = Seat(mark, marks, headroom(available, ceiling.total), keeps_spare)
    return Place(stake, partners, seat, outsiders, part, is_unsettled=part.is_short or bool(missed_since))
