"""Follows each pod's report with a long poll, so that a quiet pod costs nothing and news arrives at once."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

import aiohttp
import msgspec

from poolwarden.contract.message import Server
from poolwarden.contract.names import REPORT_PORT
from poolwarden.contract.report import Report
from poolwarden.plan.observed import Pod

_POLL_SECONDS = 30
_MAX_REPORT_BYTES = 4 << 20


class _Follower:
    def __init__(self, session: aiohttp.ClientSession, address: str, on_news: Callable[[], None]) -> None:
        self.report: Report | None = None
        self.tried = asyncio.Event()
        self.task = asyncio.create_task(
            self._follow(session, f"http://{Server(address, REPORT_PORT)}/report", on_news)
        )

    async def _follow(self, session: aiohttp.ClientSession, url: str, on_news: Callable[[], None]) -> None:
        version, failures = "", 0
        while True:
            try:
                timeout = aiohttp.ClientTimeout(total=_POLL_SECONDS + 10, connect=3)
                query = {"after": version, "wait": str(_POLL_SECONDS)}
                async with session.get(url, params=query, timeout=timeout, allow_redirects=False) as response:
                    if not 0 < (response.content_length or 0) < _MAX_REPORT_BYTES:
                        raise aiohttp.ClientPayloadError("not a report")
                    report: Report | None = msgspec.json.decode(await response.read(), type=Report)
                    version, failures = response.headers.get("ETag", ""), 0
            except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
                version, failures = "", failures + 1
                report = self.report if failures < 3 else None
            self.tried.set()
            if report != self.report:
                self.report = report
                on_news()
            await asyncio.sleep(0.02 if not failures else 0.2 if failures < 100 else 2)


class Reports:
    def __init__(self, session: aiohttp.ClientSession, on_news: Callable[[], None]) -> None:
        self._session = session
        self._on_news = on_news
        self._followers: dict[tuple[str, str], _Follower] = {}

    async def attach(self, pods: Sequence[Pod]) -> list[Pod]:
        addressed = {(pod.name, pod.address): pod for pod in pods if pod.address}
        for gone in self._followers.keys() - addressed.keys():
            self._followers.pop(gone).task.cancel()
        for name, address in addressed.keys() - self._followers.keys():
            self._followers[name, address] = _Follower(self._session, address, self._on_news)
        for key, pod in addressed.items():
            # A new leader must not mistake a serving pod for a silent one.
            if pod.ready:
                await self._followers[key].tried.wait()
        reports = {name: follower.report for (name, _), follower in self._followers.items()}
        return [replace(pod, report=reports.get(pod.name)) for pod in pods]

    def close(self) -> None:
        for follower in self._followers.values():
            follower.task.cancel()
