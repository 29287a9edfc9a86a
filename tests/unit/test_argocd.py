"""The health check agrees with the operator on which reasons are faults. test_examples.py has real statuses."""

from datetime import UTC, datetime

import pytest

from poolwarden.api.status import Status
from poolwarden.contract.message import Problem
from poolwarden.plan import status
from tests.harness.argocd import health


def not_ready(reason):
    blocked = status.blocked_status(Status(), Problem(reason, "why"), generation=3, now=datetime.now(UTC))
    return {"metadata": {"generation": 3}, "status": blocked.model_dump(by_alias=True, exclude_none=True)}


@pytest.mark.parametrize("reason", sorted(status._UNDER_WAY))
def test_work_under_way_is_progressing(reason):
    assert health(not_ready(reason)) == {"status": "Progressing", "message": "why"}


@pytest.mark.parametrize("reason", [*sorted(status.TERMINAL), "PodsFailing", "AReasonOfALaterVersion"])
def test_a_fault_is_degraded(reason):
    assert health(not_ready(reason)) == {"status": "Degraded", "message": "why"}


def test_a_pooler_with_no_status_is_progressing():
    assert health({"metadata": {"generation": 1}})["status"] == "Progressing"
