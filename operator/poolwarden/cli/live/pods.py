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
from poolwarden.contract.snapshot import Client, Snapshot
from poolwarden.kube.client import ApiError
from poolwarden.kube.portforward import open_tunnel
from poolwarden.plan.observed import Pod

T = TypeVar("T")

_PATIENCE = 5
_HEAD = re.compile(rb"(?is)\S+ (\d+).*?\ncontent-length: (\d+).*?\r\n\r\n")


async def _get(session: Session, pod: Pod, port: int, path: str) -> bytes:
    async with (
        asyncio.timeout(_PATIENCE),
        open_tunnel(session.cluster, session.namespace, pod.name, port) as tunnel,
    ):
        await tunnel.send(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        received = bytearray()
        while chunk := await tunnel.receive():
            received += chunk
            # The end of the stream can come a second after the end of the answer.
            if (head := _HEAD.match(received)) and len(received) - head.end() >= int(head[2]):
                if head[1] != b"200":
                    raise ConnectionError(received[head.end() :].decode(errors="replace"))
                return bytes(received[head.end() :])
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


async def clients(session: Session, pods: Sequence[Pod]) -> dict[str, list[Client] | str]:
    """By pod: its clients, or why they are not known."""
    return await _each(pods, lambda pod: _get(session, pod, SNAPSHOT_PORT, "/clients"), list[Client])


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
