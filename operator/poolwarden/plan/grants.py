"""What each pod is granted: its shares, its place among its peers, and the orders in force."""

import re
import zlib
from collections import ChainMap
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from poolwarden.contract.bundle import Bundle
from poolwarden.contract.grant import GRANTED_PEER_IDS, Grant, Peer, Rebalance, Seat
from poolwarden.contract.message import Backends
from poolwarden.contract.names import (
    LONGEST_PAUSE,
    PAUSE_ANNOTATION,
    REBALANCE_ANNOTATION,
    RECONNECT_ANNOTATION,
    STANDING_KEY,
)
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.reasons import Reason
from poolwarden.plan.budget import Claim, divide, standing_share
from poolwarden.plan.claims import claim_of, is_gone, witnesses
from poolwarden.plan.observed import Observed, Pod, decode_stored
from poolwarden.plan.partners import Place, mark_of, place_of
from poolwarden.plan.quotas import Quotas
from poolwarden.plan.switchover import Facts, Position, advance

# The kubelet can miss a write that lands while it refreshes the volume, and would not look again for a minute.
REDELIVER_AFTER = 2
_CLOCK_SKEW = 60


class Grants(NamedTuple):
    by_pod: dict[str, Grant]
    # For a pod that starts while the operator is down.
    standing: Grant
    # By quota: the most that all pods together may be using now.
    committed: dict[str, int]
    # By quota, for each server whose limit is known.
    places: dict[str, Place]
    peers: tuple[Peer, ...]

    def sent_to(self, pod: str) -> Grant:
        grant = self.by_pod[pod]
        return replace(grant, peers=tuple(peer for peer in self.peers if peer.id != grant.peer_id))


def _rebalance(seen: Observed) -> Rebalance | None:
    """The order is the clients that a pod keeps, and the Unix time at which it ends."""
    order = re.fullmatch(
        r"([0-9]{1,7}) until ([0-9]{1,11})", seen.pooler.metadata.annotations.get(REBALANCE_ANNOTATION, "")
    )
    if order and 0 < int(order[2]) - seen.now.timestamp() <= LONGEST_PAUSE + _CLOCK_SKEW:
        return Rebalance(until=int(order[2]), keep=int(order[1]))
    return None


def pause_until(seen: Observed) -> int:
    """0 unless a pause is in force. Raises ValueError for an order that would not expire in time."""
    order = seen.pooler.metadata.annotations.get(PAUSE_ANNOTATION)
    if not order:
        return 0
    until = datetime.fromisoformat(order).timestamp()
    if until > seen.now.timestamp() + LONGEST_PAUSE + _CLOCK_SKEW:
        raise ValueError(f"it is more than {LONGEST_PAUSE} seconds away")
    return int(until) if until > seen.now.timestamp() else 0


def _position(
    seen: Observed, bundle: Bundle, before: Grant, claims: Sequence[Claim], *, paused: int
) -> Grant:
    """The primary and the switchover, in a grant that is otherwise the one before."""
    voters = [pod for pod, claim in zip(_by_name(seen), claims, strict=True) if claim.committed]
    voters = [pod for pod in voters if not is_gone(seen, pod)]
    # A stopping pod never learns of the new server. It only has to leave the old one.
    states = [
        pod.report.servers.get(PRIMARY) if pod.report.revision == bundle.revision else None
        for pod in voters
        if pod.report and not pod.terminating
    ]
    # A pod that no client has given a role's keys to can say nothing of either server.
    states = [s for s in states if not (s and s.problem and s.problem.reason == Reason.AWAITING_FIRST_CLIENT)]
    refusal = next((state for state in states if state and state.problem), None)
    known = [state for state in states if state]
    state = refusal or (max(known, key=lambda each: each.read_only) if known and known == states else None)
    has_written = before.primary == bundle.primary and state and not (state.problem or state.read_only)
    facts = Facts(
        named=bundle.primary,
        state=state,
        needs_writes=before.needs_writes or bool(has_written),
        old_works=any(report.primary_works for report in seen.reports),
        is_paused=bool(paused or before.pause_until),
        holding_since=[pod.report.holding_since if pod.report else 0 for pod in voters],
    )
    primary, move = advance(Position(before.primary, before.move), facts, seen.now.timestamp())
    return replace(before, primary=primary, move=move, needs_writes=facts.needs_writes)


def _by_name(seen: Observed) -> list[Pod]:
    return sorted(seen.pods, key=lambda pod: pod.name)


def _orphans(seen: Observed) -> tuple[tuple[str, Backends], ...]:
    lost = [
        pod for pod in _by_name(seen) if pod.started_at and witnesses(seen, PRIMARY) and is_gone(seen, pod)
    ]
    return tuple(
        (quota, count.own)
        for pod in lost
        for quota, count in (pod.last_report.headcounts.items() if pod.last_report else ())
        if count.own.pids
    )


def is_undelivered(pod: Pod) -> bool:
    report = pod.report
    # The kubelet delivers nothing to a stopping pod, however often it is nudged.
    if report is None or pod.terminating:
        return False
    return report.files_lag or not pod.grant or report.grant_serial != pod.grant.serial


def _peer_ids(pods: list[Pod]) -> dict[str, int]:
    # A running pod's id never changes: its clients' cancel keys hold it.
    ids = {
        pod.name: (pod.report and pod.report.peer_id) or (pod.grant and pod.grant.peer_id) or 0
        for pod in pods
    }
    for name in [name for name, taken in ids.items() if not taken]:
        candidates = (GRANTED_PEER_IDS[n % len(GRANTED_PEER_IDS)] for n in count(zlib.crc32(name.encode())))
        ids[name] = next(n for n in candidates if n not in ids.values())
    return ids


def _divide_all(
    seen: Observed, quotas: Quotas, claims: Mapping[str, list[Claim]], before: Grant, replicas: int
) -> tuple[dict[str, list[int]], dict[str, Place]]:
    shares, places, stakes = {}, {}, ChainMap({}, seen.stakes)
    for name, quota in quotas.by_name.items():
        if not (server := quotas.servers.get(name)):
            shares[name] = divide(quota, claims[name])
            continue
        place = place_of(
            seen,
            name,
            quota,
            claims[name],
            available=server.max_connections - server.reserved,
            replicas=replicas,
            before=before.seats.get(name, Seat()),
            stakes=stakes,
        )
        shares[name] = divide(place.part.quota, claims[name], room=place.part.room)
        # Partners must count the new shares from now on, before any pod has them.
        committed = sum(
            max(claim.committed, share) for claim, share in zip(claims[name], shares[name], strict=True)
        )
        stake = place.stake._replace(
            claim=place.stake.claim._replace(share=sum(shares[name]), committed=committed)
        )
        stakes[stake.mark], places[name] = stake, place._replace(stake=stake)
    return shares, places


def grants_of(seen: Observed, bundle: Bundle, limits: Quotas, *, replicas: int, paused: int) -> Grants:
    pods, quotas = _by_name(seen), limits.by_name
    before = decode_stored(seen.stored_config.get(STANDING_KEY), Grant) or Grant(0, "", bundle.primary, {})
    claims = {
        name: [claim_of(seen, pod, name, even=quota.total // replicas) for pod in pods]
        for name, quota in quotas.items()
    }
    shares, places = _divide_all(seen, limits, claims, before, replicas)
    ids = _peer_ids(pods)
    servers = [PRIMARY, *bundle.other_servers]
    common = replace(
        _position(seen, bundle, before, claims[PRIMARY], paused=paused),
        revision=bundle.revision,
        shares={name: standing_share(quota, replicas) for name, quota in quotas.items()},
        seats={name: places[name].seat if name in places else Seat(mark_of(seen, name)) for name in servers},
        pause_until=paused,
        rebalance=_rebalance(seen),
        reconnect=seen.pooler.metadata.annotations.get(RECONNECT_ANNOTATION, "")[:64],
    )
    # One pod is enough to end the backends of lost ones.
    sweeper = next((pod for pod in pods if pod.report and pod.ready and not pod.terminating), None)
    peers = tuple(Peer(ids[pod.name], pod.address) for pod in pods if pod.address)
    by_pod = {}
    for index, pod in enumerate(pods):
        last = pod.grant or common
        grant = replace(
            common,
            serial=last.serial,
            peaks=last.peaks,
            issued=last.issued,
            shares={name: shares[name][index] for name in quotas},
            peer_id=ids[pod.name],
            orphans=_orphans(seen) if pod is sweeper else (),
            is_stopping=pod.terminating,
        )
        if grant != pod.grant:
            peaks = {name: claims[name][index].committed for name in quotas}
            serial = max(last.serial, pod.report.grant_serial if pod.report else 0) + 1
            grant = replace(
                grant, serial=serial, peaks={n: p for n, p in peaks.items() if p > grant.shares[n]}
            )
        now = round(seen.now.timestamp(), 1)
        is_lost = is_undelivered(pod) and now - last.issued > REDELIVER_AFTER
        by_pod[pod.name] = replace(grant, issued=now) if grant != pod.grant or is_lost else grant
    committed = {name: sum(claim.committed for claim in claims[name]) for name in quotas}
    return Grants(by_pod, common, committed, places, peers)
