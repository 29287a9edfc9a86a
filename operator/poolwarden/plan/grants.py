"""What each pod is granted: its shares, its place among its peers, and the orders in force."""

import zlib
from collections.abc import Mapping
from datetime import datetime
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from poolwarden.contract.bundle import Bundle
from poolwarden.contract.grant import GRANTED_PEER_IDS, Grant, Peer
from poolwarden.contract.message import Server
from poolwarden.contract.names import LONGEST_PAUSE, PAUSE_ANNOTATION, RECONNECT_ANNOTATION, STANDING_KEY
from poolwarden.plan.budget import Claim, Quota, divide, standing_share
from poolwarden.plan.observed import Observed, Pod, decode_stored

# The kubelet can miss a write that lands while it refreshes the volume, and would not look again for a minute.
REDELIVER_AFTER = 2
_CLOCK_SKEW = 60


class Grants(NamedTuple):
    by_pod: dict[str, Grant]
    # For a pod that starts while the operator is down.
    standing: Grant
    # By quota: the most that all pods together may be using now.
    committed: dict[str, int]


def pause_until(seen: Observed) -> int:
    """0 unless a pause is in force. Raises ValueError for an order that would not expire in time."""
    order = seen.pooler.metadata.annotations.get(PAUSE_ANNOTATION)
    if not order:
        return 0
    until = datetime.fromisoformat(order).timestamp()
    if until > seen.now.timestamp() + LONGEST_PAUSE + _CLOCK_SKEW:
        raise ValueError(f"it is more than {LONGEST_PAUSE} seconds away")
    return int(until) if until > seen.now.timestamp() else 0


def _primary(seen: Observed, bundle: Bundle) -> Server:
    """The old server until every pod has stopped using it, so that no two pods write to different ones."""
    before = decode_stored(seen.stored_config.get(STANDING_KEY), Grant)
    everyone_is_ready = all(
        pod.report.revision == bundle.revision
        and (pod.report.ready_to_switch or pod.report.primary == bundle.primary)
        if pod.report
        else pod.terminating or not pod.ready
        for pod in seen.pods
    )
    return bundle.primary if everyone_is_ready or not before else before.primary


def is_undelivered(pod: Pod) -> bool:
    report = pod.report
    return report is not None and (
        report.files_lag or not pod.grant or report.grant_serial != pod.grant.serial
    )


def _claim(pod: Pod, name: str) -> Claim:
    grant, report = pod.grant, pod.report
    holding = report.holdings.get(name) if report else None
    held = holding.held if holding else 0
    share = grant.shares.get(name, 0) if grant else held
    unconfirmed = (
        grant.peaks.get(name, 0) if grant and not (report and report.grant_serial == grant.serial) else 0
    )
    if report is None and pod.ready:
        # Out of reach, but perhaps still serving.
        return Claim(share, max(share, unconfirmed), share, serving=False)
    serving = report is not None and not pod.terminating
    return Claim(share, max(share, held, unconfirmed), holding.wanted if holding else 0, serving)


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


def grants_of(
    seen: Observed, bundle: Bundle, quotas: Mapping[str, Quota], *, replicas: int, paused: int
) -> Grants:
    pods = sorted(seen.pods, key=lambda pod: pod.name)
    claims = {name: [_claim(pod, name) for pod in pods] for name in quotas}
    shares = {name: divide(quota, claims[name]) for name, quota in quotas.items()}
    ids = _peer_ids(pods)
    common = Grant(
        serial=0,
        revision=bundle.revision,
        primary=_primary(seen, bundle),
        shares={name: standing_share(quota, replicas) for name, quota in quotas.items()},
        pause_until=paused,
        reconnect=seen.pooler.metadata.annotations.get(RECONNECT_ANNOTATION, "")[:64],
    )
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
            peers=tuple(peer for peer in peers if peer.id != ids[pod.name]),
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
    return Grants(by_pod, common, {name: sum(claim.committed for claim in claims[name]) for name in quotas})
