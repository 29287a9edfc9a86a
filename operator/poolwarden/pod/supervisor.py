"""The one loop that tells the engine what the operator wants. Signals and monitors only wake it."""

import asyncio
import hmac
import logging
import socket
import time
import zlib
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from poolwarden.contract.bundle import Bundle
from poolwarden.contract.grant import UNGRANTED_PEER_IDS, Grant, signature
from poolwarden.contract.message import Problem
from poolwarden.contract.names import DIRECT_PORT, PROXY_PORT
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.reasons import Reason
from poolwarden.engine.config import Config, prepare
from poolwarden.engine.engine import Engine
from poolwarden.engine.login.listener import Listener, listen
from poolwarden.engine.server.allowance import Backing
from poolwarden.pod.demand import Demands
from poolwarden.pod.drain import Drain
from poolwarden.pod.mounts import Mounts
from poolwarden.pod.orders import holding_since, knows_primary, paused_until
from poolwarden.pod.trust import Trust
from poolwarden.pod.vitals import Vitals

log = logging.getLogger(__name__)

_STEP = 0.1
_STEP_AT_REST = 0.5


class Supervisor:
    def __init__(self) -> None:
        self.mounts = Mounts()
        self.trust = Trust(time.monotonic())
        self.demands = Demands()
        self.vitals = Vitals()
        self.engine: Engine | None = None
        self.listener: Listener | None = None
        self.drain: Drain | None = None
        # Why the newest bundle is not in force.
        self.rejected: Problem | None = None
        self.pause_until = 0
        self._config: Config | None = None
        self._offered: Bundle | None = None
        self._is_stopping = False
        self._wake = asyncio.Event()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    def receive(self, grant: bytes, signed: str) -> bool:
        """Takes a grant that the operator has sent. Returns whether it was the operator."""
        bundle = self.mounts.bundle
        expected = signature(bundle.probe_password, self.trust.challenge, grant) if bundle else ""
        if not (bundle and signed.isascii() and hmac.compare_digest(signed, expected)):
            return False
        self.mounts.receive(msgspec.json.decode(grant, type=Grant))
        self.trust.vouch(time.monotonic())
        self._wake.set()
        return True

    async def _take(self, bundle: Bundle) -> None:
        try:
            self._config, self.rejected = await asyncio.to_thread(prepare, bundle), None
            log.info("revision %s is in force", bundle.revision)
        except ValueError as error:
            message = (
                f"The pods reject revision {bundle.revision}: {error}. The last good one stays in force."
            )
            self.rejected = Problem(Reason.CONFIG_REJECTED, message)
            log.error("%s", message)
            if self._config:
                self._config = self._config.with_access_of(bundle)
            elif self.mounts.fallback:
                with suppress(ValueError):
                    self._config = (await asyncio.to_thread(prepare, self.mounts.fallback)).with_access_of(
                        bundle
                    )

    def _start(self, config: Config, grant: Grant) -> Engine:
        engine = self.engine = Engine(config, grant, self._wake.set)
        by_name = UNGRANTED_PEER_IDS[zlib.crc32(socket.gethostname().encode()) % len(UNGRANTED_PEER_IDS)]
        engine.roster.peer_id = grant.peer_id or by_name
        engine.servers.backing = self._backing()
        engine.follow(config, grant, self.mounts.earlier)
        self.listener = Listener(engine)
        for port in (DIRECT_PORT, PROXY_PORT):
            engine.spawn(self.listener.serve(listen("", port), port))
        return engine

    def _backing(self) -> Backing:
        monitor = self.engine.servers.primary.monitor if self.engine else None
        now = time.monotonic()
        if self.engine and self.engine.sleep.is_asleep and self.trust.doubts_since is None:
            # It asks again when it wakes.
            return Backing.VOUCHED
        # A pod with no share has nothing to lose.
        return self.trust.observe(now, server_answered_at=monitor.answered_at if monitor else now)

    def _obey_orders(self, engine: Engine, *, is_stranded: bool) -> None:
        grant = engine.grant
        self.pause_until = paused_until(grant, time.time())
        is_held = is_stranded or holding_since(grant)
        engine.pause(engine.servers.by_quota if self.pause_until else [PRIMARY] if is_held else [])
        if grant.move and grant.move.ends_sessions:
            engine.end_sessions()
        if is_stranded and self.drain:
            engine.roster.close_all()

    async def step(self) -> bool:
        """Returns whether the pod may exit."""
        self.mounts.poll()
        if self.mounts.bundle and self.mounts.bundle is not self._offered:
            self._offered = self.mounts.bundle
            await self._take(self._offered)
        config, grant = self._config, self.mounts.grant
        self._is_stopping |= grant is not None and grant.is_stopping
        if config is None or grant is None or (self._is_stopping and not self.engine):
            return self._is_stopping
        if is_stranded := not knows_primary(grant, config.bundle):
            grant = replace(
                grant, primary=self.engine.grant.primary if self.engine else config.bundle.primary
            )
        engine = self.engine or self._start(config, grant)
        assert self.listener
        backing = self._backing()
        if config is not engine.config or grant != engine.grant or backing is not engine.servers.backing:
            engine.servers.backing = backing
            engine.follow(config, grant, self.mounts.earlier)
            self.listener.lookup.follow(engine.servers.primary.monitor, config.lookup)
        self._obey_orders(engine, is_stranded=is_stranded)
        now = time.monotonic()
        self.demands.observe(engine, now)
        self.vitals.observe(engine, now)
        if self._is_stopping and not self.drain:
            self.drain = Drain(engine, self.listener)
        return self.drain is not None and self.drain.is_over(now)

    async def rest(self) -> None:
        engine = self.engine
        # A new bundle comes with a grant, which wakes the pod.
        is_current = engine is not None and engine.grant.revision == engine.config.bundle.revision
        is_at_rest = (
            engine is not None and is_current and engine.is_unused and not (self.drain or self.pause_until)
        )
        timer = asyncio.get_running_loop().call_later(_STEP_AT_REST if is_at_rest else _STEP, self._wake.set)
        await self._wake.wait()
        timer.cancel()
        self._wake.clear()
