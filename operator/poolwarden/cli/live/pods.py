"""Asks a pooler's pods, all at once."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import msgspec

from poolwarden.cli.diagnosis.scene import Scene
from poolwarden.cli.live.session import Session
from poolwarden.contract.names import REPORT_PORT, SNAPSHOT_PORT
from poolwarden.contract.report import Report
from poolwarden.contract.snapshot import Snapshot
from poolwarden.kube.client import ApiError
from poolwarden.kube.portforward import open_tunnel
from poolwarden.plan.observed import Pod

T = TypeVar("T")

_PATIENCE = 5


async def _get(session: Session, pod: Pod, port: int, path: str) -> bytes:
    async with (
        asyncio.timeout(_PATIENCE),
        open_tunnel(session.cluster, session.namespace, pod.name, port) as tunnel,
    ):
        await tunnel.send(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        received = b""
        while chunk := await tunnel.receive():
            received += chunk
            head, ended, body = received.partition(b"\r\n\r\n")
            # The end of the stream can come a second after the end of the answer.
            if (
                ended
                and (length := re.search(rb"(?im)^content-length: (\d+)", head))
                and len(body) >= int(length[1])
            ):
                if head.split()[1] != b"200":
                    raise ConnectionError(body.decode(errors="replace"))
                return body
    raise ConnectionError("the connection closed")


async def _each(
    pods: Sequence[Pod], ask: Callable[[Pod], Awaitable[bytes]], kind: type[T]
) -> dict[str, T | str]:
    async def answer(pod: Pod) -> T | str:
        if not pod.address:
            return pod.trouble or "has not started"
        try:
            return msgspec.json.decode(await ask(pod), type=kind)
        except (OSError, msgspec.DecodeError) as error:
            if isinstance(error, ApiError) and error.status in (401, 403):
                raise
            return pod.trouble or f"does not answer: {str(error) or 'timed out'}"

    return dict(zip((pod.name for pod in pods), await asyncio.gather(*map(answer, pods)), strict=True))


async def reports(session: Session, pods: Sequence[Pod]) -> dict[str, Report | str]:
    """By pod: its report, or why there is none."""
    return await _each(pods, lambda pod: _get(session, pod, REPORT_PORT, "/report"), Report)


async def look(session: Session, name: str, *, activity: bool) -> Scene:
    pooler, pods = await session.pooler(name), await session.pods(name)

    async def ask(pod: Pod) -> bytes:
        try:
            return await _get(session, pod, SNAPSHOT_PORT, "/snapshot" + "?activity=1" * activity)
        except TimeoutError:
            if not activity:
                raise
        # It may be the database that hangs, and the pools still say much.
        return await _get(session, pod, SNAPSHOT_PORT, "/snapshot")

    answers = await _each(pods, ask, Snapshot)
    snapshots = {pod: answer for pod, answer in answers.items() if isinstance(answer, Snapshot)}
    silent = {pod: answer for pod, answer in answers.items() if isinstance(answer, str)}
    return Scene(pooler, snapshots, silent, time.time())
