"""Pause and switchover: when the pod must hold its clients. The operator decides; see plan/switchover.py."""

from poolwarden.contract.bundle import Bundle
from poolwarden.contract.grant import Grant


def paused_until(grant: Grant, now: float) -> int:
    return grant.pause_until if grant.pause_until > now else 0


def knows_primary(grant: Grant, bundle: Bundle) -> bool:
    """A grant can overtake the bundle that says how to verify its server, and a stopping pod never gets that."""
    known = (bundle.primary, bundle.former.server if bundle.former else None)
    return grant.revision == bundle.revision or grant.primary in known


def holding_since(grant: Grant) -> float:
    return grant.move.since if grant.move and grant.move.is_holding else 0
