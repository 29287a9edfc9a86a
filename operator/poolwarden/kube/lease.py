"""Leader election on a Lease."""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from poolwarden.api.base import Json
from poolwarden.api.kinds import LEASE
from poolwarden.kube.client import ApiError, Cluster

log = logging.getLogger(__name__)

DURATION = 15
RENEW_DEADLINE = 10
RENEW_EVERY = 2
RETRY_EVERY = 1


class Lease:
    def __init__(self, cluster: Cluster, *, namespace: str, name: str, holder: str) -> None:
        self._cluster = cluster
        self._metadata = {"namespace": namespace, "name": name}
        self._holder = holder
        # Expiry runs on our own clock from the last change that we saw, so clocks need not agree.
        self._seen_version = ""
        self._seen_at = 0.0

    async def _read(self) -> Json | None:
        return await self._cluster.get(LEASE, **self._metadata)

    async def _claim(self) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": self._holder, "leaseDurationSeconds": DURATION, "renewTime": now}
        try:
            lease = await self._read()
            if lease is None:
                await self._cluster.create(LEASE, {"metadata": self._metadata, "spec": spec})
                return True
            if lease["metadata"]["resourceVersion"] != self._seen_version:
                self._seen_version, self._seen_at = lease["metadata"]["resourceVersion"], time.monotonic()
            taken = lease["spec"].get("holderIdentity") not in (None, "", self._holder)
            if taken and time.monotonic() - self._seen_at < DURATION:
                return False
            await self._cluster.replace(LEASE, lease | {"spec": spec})
        except ApiError as error:
            log.log(logging.DEBUG if error.status == 409 else logging.WARNING, "lease: %s", error)
            return False
        return True

    async def _claim_until_held(self) -> None:
        while not await self._claim():  # noqa: ASYNC110
            await asyncio.sleep(RETRY_EVERY)

    async def acquire(self) -> None:
        await self._claim_until_held()
        log.info("leading as %s", self._holder)

    async def keep(self) -> None:
        """Returns when the lease may have passed to another."""
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(RENEW_DEADLINE):
                    await asyncio.sleep(RENEW_EVERY)
                    await self._claim_until_held()

    async def release(self) -> None:
        with suppress(ApiError):
            lease = await self._read()
            if lease and lease["spec"].get("holderIdentity") == self._holder:
                await self._cluster.replace(LEASE, lease | {"spec": {}})
