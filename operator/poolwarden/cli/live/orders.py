"""Pause, resume and reconnect: an annotation on the pooler, and then the wait for each pod to confirm."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable
from typing import NamedTuple

from poolwarden.api.kinds import POOLER
from poolwarden.api.pooler import Pooler
from poolwarden.cli import words
from poolwarden.cli.errors import Failure
from poolwarden.cli.live.pods import reports
from poolwarden.cli.live.session import Session
from poolwarden.cli.terminal import tell
from poolwarden.contract.grant import Grant
from poolwarden.contract.names import PAUSE_ANNOTATION, RECONNECT_ANNOTATION
from poolwarden.contract.report import Report
from poolwarden.plan.conditions.verdict import listed, timestamp
from poolwarden.plan.observed import Pod

_QUIET_FOR = 1
_OPERATOR_TAKES = 3
_REMIND_EVERY = 10


class Order(NamedTuple):
    is_granted: Callable[[Grant], bool]
    is_confirmed: Callable[[Report], bool]


def _outstanding(order: Order, pod: Pod, report: Report | str, *, operator_is_late: bool) -> list[str]:
    if isinstance(report, str):
        # A pod that does not run holds no connection, and gets the order before it does.
        return [] if pod.trouble or not pod.address else [f"pod {pod.name} {report}"]
    is_granted = pod.grant is None or order.is_granted(pod.grant)
    if is_granted and order.is_confirmed(report):
        return []
    if operator_is_late and not (pod.grant and is_granted):
        return [
            "the operator has not passed the order on (is it running, and is this machine's clock right?)"
        ]
    blockers = [
        f"{words.backend(blocker)} has not ended its transaction or session" for blocker in report.blockers
    ]
    return blockers or [f"pod {pod.name} has not confirmed"]


async def _confirmed(session: Session, name: str, order: Order, *, timeout: float) -> int:
    """Returns the number of pods that confirmed."""
    began = time.monotonic()
    told, told_at = "", began
    while True:
        pods = await session.pods(name)
        answers = await reports(session, pods)
        waited = time.monotonic() - began
        causes = [
            cause
            for pod in pods
            for cause in _outstanding(
                order, pod, answers[pod.name], operator_is_late=waited > min(_OPERATOR_TAKES, timeout)
            )
        ]
        if not causes:
            return sum(isinstance(answer, Report) for answer in answers.values())
        cause = listed(list(dict.fromkeys(causes)), "; ")
        if waited > timeout:
            raise Failure(f"after {waited:.0f} s, {cause}")
        if time.monotonic() - told_at > (_REMIND_EVERY if cause == told else _QUIET_FOR):
            tell(f"waiting: {cause}")
            told, told_at = cause, time.monotonic()
        await asyncio.sleep(0.1 if waited < _OPERATOR_TAKES else 0.5)


async def _prepare(session: Session, name: str) -> Pooler:
    """Fails before anything changes if the pods' answers could not be read."""
    pooler = await session.pooler(name)
    await reports(session, (await session.pods(name))[:1])
    return pooler


async def _withdraw(session: Session, pooler: Pooler, ours: str) -> None:
    name = pooler.key.name
    now = await session.cluster.get(POOLER, session.namespace, name)
    if now and now["metadata"].get("annotations", {}).get(PAUSE_ANNOTATION) == ours:
        # A failed extension must not end the pause that somebody relies on.
        await session.annotate(name, PAUSE_ANNOTATION, pooler.metadata.annotations.get(PAUSE_ANNOTATION))


async def pause(session: Session, name: str, *, seconds: int, timeout: int) -> tuple[int, str]:
    """Returns the number of pods, and when the pause ends."""
    pooler = await _prepare(session, name)
    if 0 < (limit := pooler.spec.pooling.query_wait_timeout) < seconds:
        tell(f"warning: clients fail after queryWaitTimeout, {limit} s. Resume before that, or raise it.")
    until = math.ceil(time.time()) + seconds
    order = Order(
        lambda grant: grant.pause_until == until,
        lambda report: report.pause_until == until and not report.blockers,
    )
    try:
        await session.annotate(name, PAUSE_ANNOTATION, timestamp(until))
        # The last look must come while the pause is still in force, to see what blocks it.
        pods = await _confirmed(session, name, order, timeout=min(timeout, max(1, seconds - 2)))
    except BaseException as error:
        await _withdraw(session, pooler, timestamp(until))
        if isinstance(error, Failure):
            raise Failure(f"the pause is withdrawn: {error}") from None
        raise
    return pods, timestamp(until)


async def resume(session: Session, name: str, *, timeout: int) -> int:
    await session.pooler(name)
    await session.annotate(name, PAUSE_ANNOTATION, None)
    order = Order(lambda grant: grant.pause_until < time.time(), lambda report: not report.pause_until)
    return await _confirmed(session, name, order, timeout=timeout)


async def reconnect(session: Session, name: str, *, timeout: int) -> int:
    await _prepare(session, name)
    nonce = f"{timestamp(time.time())}-{secrets.token_hex(4)}"
    await session.annotate(name, RECONNECT_ANNOTATION, nonce)
    order = Order(lambda grant: grant.reconnect == nonce, lambda report: report.reconnected == nonce)
    return await _confirmed(session, name, order, timeout=timeout)
