"""Evens out a pooler's clients over its pods."""

import asyncio
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from poolwarden.cli.errors import Failure
from poolwarden.cli.live import pods
from poolwarden.cli.live.session import Session
from poolwarden.contract.names import REBALANCE_ANNOTATION
from poolwarden.contract.snapshot import Client

# Clients come back to a pod at random, so the last tenth would cost many more closings than it is worth.
_TOLERANCE = 1.1
_POLL_EVERY = 0.3
# Busy clients are back within this time, and some of them on the pod that they have left.
_CALM_FOR = 1.5


class Outcome(NamedTuple):
    before: dict[str, int]
    after: dict[str, int]
    # The most that a pod was to keep, and how many of those over that are sessions or pinned.
    keep: int
    stuck: int
    is_done: bool


async def _clients(session: Session, name: str) -> dict[str, list[Client]]:
    serving = [pod for pod in await session.pods(name) if pod.ready and not pod.terminating]
    if not serving:
        raise Failure(f"no pod of {name} is ready. See `poolwarden why {name}`")
    found = {}
    for pod, answer in (await pods.clients(session, serving)).items():
        if isinstance(answer, str):
            raise Failure(f"pod {pod} {answer}. See `poolwarden why {name}`")
        found[pod] = answer
    return found


def _stuck(clients: Sequence[Client], keep: int) -> int:
    return max(0, sum(bool(client.pin) for client in clients) - keep)


def _is_done(by_pod: dict[str, list[Client]], keep: int) -> bool:
    return all(len(clients) <= keep + _stuck(clients, keep) for clients in by_pod.values())


async def rebalance(session: Session, name: str, *, timeout: int) -> Outcome:
    await session.pooler(name)
    first = latest = await _clients(session, name)
    keep = math.ceil(_TOLERANCE * sum(map(len, first.values())) / len(first))
    if not _is_done(first, keep):
        deadline, uneven_at = time.monotonic() + timeout, time.monotonic()
        await session.annotate(name, REBALANCE_ANNOTATION, f"{keep} until {math.ceil(time.time()) + timeout}")
        try:
            while time.monotonic() < min(deadline, uneven_at + _CALM_FOR):
                await asyncio.sleep(_POLL_EVERY)
                latest = await _clients(session, name)
                uneven_at = uneven_at if _is_done(latest, keep) else time.monotonic()
        finally:
            await session.annotate(name, REBALANCE_ANNOTATION, None)
    before, after = ({pod: len(clients) for pod, clients in each.items()} for each in (first, latest))
    stuck = sum(_stuck(clients, keep) for clients in latest.values())
    return Outcome(before, after, keep, stuck, _is_done(latest, keep))
