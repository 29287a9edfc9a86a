"""What each pod may be holding of a quota, and what it wants. The server is the witness for a silent pod."""

from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.report import Headcount
from poolwarden.plan.budget import Claim
from poolwarden.plan.observed import Observed, Pod

# The kubelet delivers a grant within this time, and the pod's beacon then shows what it has.
_DELIVERED_IN = 5


def witnesses(seen: Observed, quota: str) -> list[Headcount]:
    counts = (report.headcounts.get(quota) for report in seen.reports)
    return [count for count in counts if count and count.is_complete]


def _shown(seen: Observed, pod: Pod, quota: str) -> list[int]:
    """The pod's claim, as each of the others sees it on the server."""
    last = pod.last_report
    peer_id = (last and last.peer_id) or (pod.grant and pod.grant.peer_id)
    return [count.peers[peer_id] for count in witnesses(seen, quota) if peer_id and peer_id in count.peers]


def is_gone(seen: Observed, pod: Pod) -> bool:
    """Whether it has stopped using the servers. If it comes back, it asks before it uses them again."""
    if pod.report or not pod.started_at:
        return not pod.report
    return not _shown(seen, pod, PRIMARY) and bool(witnesses(seen, PRIMARY) or not pod.ready)


def claim_of(seen: Observed, pod: Pod, quota: str, *, even: int) -> Claim:
    grant, report = pod.grant, pod.report
    share = grant.shares.get(quota, 0) if grant else 0
    peak = grant.peaks.get(quota, 0) if grant else 0
    if report:
        held, wanted = (holding.held, holding.wanted) if (holding := report.holdings.get(quota)) else (0, 0)
        if grant and report.doubts_grant:
            # Its old share may have gone to another pod. It opens no more until it has the new one.
            return Claim(share, max(share, holding.used if holding else 0), wanted, not pod.terminating)
        unconfirmed = peak if grant and report.grant_serial != grant.serial else 0
        return Claim(share if grant else held, max(share, held, unconfirmed), wanted, not pod.terminating)
    if is_gone(seen, pod):
        return Claim(share, share, 0, serving=False)
    shown = _shown(seen, pod, quota)
    if shown and grant and seen.now.timestamp() - grant.issued > _DELIVERED_IN:
        peak = min(peak, max(shown))
    # Its demand is not known, so while it serves it gets an even share.
    return Claim(share, max(share, peak), even if pod.ready else 0, serving=False)
