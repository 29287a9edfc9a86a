"""The operator's line to each pod.

A long poll follows the pod's report, so that a quiet pod costs little and news arrives at once. A grant is
sent as soon as it is on record.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import aiohttp
import msgspec

from poolwarden.contract.grant import Grant, signature
from poolwarden.contract.message import Server
from poolwarden.contract.names import REPORT_PORT, SIGNATURE_HEADER
from poolwarden.contract.report import Report
from poolwarden.plan.observed import Pod

_POLL_SECONDS = 10
_ANSWERS_IN = 3
_FAILURES_FOR_SILENCE = 3
_MAX_REPORT_BYTES = 4 << 20


class _Follower:
    def __init__(self, session: aiohttp.ClientSession, address: str, on_news: Callable[[], None]) -> None:
        self.report: Report | None = None
        self.last_report: Report | None = None
        self.tried = asyncio.Event()
        self._session = session
        self._url = f"http://{Server(address, REPORT_PORT)}"
        self._following = asyncio.create_task(self._follow(on_news))
        self._sending: asyncio.Task[None] | None = None
        # The challenge that was last answered, and with which grant.
        self._sent: tuple[str, Grant] | None = None

    async def _fetch(self, version: str) -> tuple[Report, str]:
        wait = _POLL_SECONDS if version else 0
        async with self._session.get(
            f"{self._url}/report",
            params={"after": version, "wait": str(wait)},
            timeout=aiohttp.ClientTimeout(total=wait + _ANSWERS_IN),
            allow_redirects=False,
        ) as response:
            if not 0 < (response.content_length or 0) < _MAX_REPORT_BYTES:
                raise aiohttp.ClientPayloadError("not a report")
            return msgspec.json.decode(await response.read(), type=Report), response.headers.get("ETag", "")

    async def _follow(self, on_news: Callable[[], None]) -> None:
        version, failures = "", 0
        while True:
            before = self.report
            try:
                self.report, version = await self._fetch(version)
                self.last_report, failures = self.report, 0
            except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
                version, failures = "", failures + 1
                self.report = before if failures < _FAILURES_FOR_SILENCE else None
            self.tried.set()
            if self.report != before:
                on_news()
            await asyncio.sleep(0.02 if not failures else 0.2 if failures < 100 else 1)

    async def _put(self, body: bytes, signed: str) -> None:
        for pause in (0.2, 1, 2):
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self._session.put(
                    f"{self._url}/grant",
                    data=body,
                    headers={SIGNATURE_HEADER: signed},
                    timeout=aiohttp.ClientTimeout(total=_ANSWERS_IN),
                    allow_redirects=False,
                ) as response:
                    if response.ok:
                        return
            await asyncio.sleep(pause)
        self._sent = None

    def send(self, grant: Grant, key: str) -> None:
        report = self.report
        if not (report and report.challenge) or self._sent == (report.challenge, grant):
            return
        if report.doubts_grant or report.grant_serial != grant.serial or report.peers != grant.peers:
            self._sent, body = (report.challenge, grant), msgspec.json.encode(grant)
            if self._sending:
                self._sending.cancel()
            self._sending = asyncio.create_task(self._put(body, signature(key, report.challenge, body)))

    def close(self) -> None:
        for task in filter(None, (self._following, self._sending)):
            task.cancel()


class Reports:
    def __init__(self, session: aiohttp.ClientSession, on_news: Callable[[], None]) -> None:
        self._session = session
        self._on_news = on_news
        self._followers: dict[tuple[str, str], _Follower] = {}

    async def attach(self, pods: Sequence[Pod]) -> list[Pod]:
        addressed = {(pod.name, pod.address): pod for pod in pods if pod.address}
        for gone in self._followers.keys() - addressed.keys():
            self._followers.pop(gone).close()
        for name, address in addressed.keys() - self._followers.keys():
            self._followers[name, address] = _Follower(self._session, address, self._on_news)
        for key, pod in addressed.items():
            # A new leader must not mistake a serving pod for a silent one.
            if pod.ready or pod.terminating:
                await self._followers[key].tried.wait()
        return [
            replace(pod, report=follower.report, last_report=follower.last_report)
            if (follower := self._followers.get((pod.name, pod.address)))
            else pod
            for pod in pods
        ]

    def send(self, pod: Pod, grant: Grant, *, key: str) -> None:
        # A grant that was made for an earlier report may not answer the pod's new doubts.
        follower = self._followers.get((pod.name, pod.address))
        if follower and pod.report and follower.report and pod.report.challenge == follower.report.challenge:
            follower.send(grant, key)

    def close(self) -> None:
        for follower in self._followers.values():
            follower.close()
