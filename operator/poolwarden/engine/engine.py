"""The engine as a whole: it takes a configuration and a grant, and keeps time."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from poolwarden import logs
from poolwarden.contract.bundle import Login
from poolwarden.contract.grant import Grant
from poolwarden.engine import opener, orphans, silence, timeouts
from poolwarden.engine.backend import Backend
from poolwarden.engine.config import Config
from poolwarden.engine.dispatcher import Dispatcher
from poolwarden.engine.pool.model import IDLE, Slot
from poolwarden.engine.pools import Pools, UserPool
from poolwarden.engine.rebalance import Rebalancer
from poolwarden.engine.replicas import Replicas
from poolwarden.engine.roster import Roster
from poolwarden.engine.servers import Servers, Upstream
from poolwarden.engine.session import parting
from poolwarden.engine.session.questions import admission_sql
from poolwarden.engine.sleep import Sleep
from poolwarden.protocol import errors

log = logging.getLogger(__name__)

_TICK = 0.25
_TICK_WHEN_UNUSED = 1
# A client may come back at once, as one does that connects for each query, and then the handover's reset will do.
_CLEAN_AFTER = 1
_ADMISSIONS_EVERY = 2
# A pool's right to log in is kept fresh while it has clients, and for this long after a login.
_EXPECTS_LOGINS = 60


class Engine:
    def __init__(self, config: Config, grant: Grant, on_news: Callable[[], None]) -> None:
        self.config = config
        self.grant = grant
        # A draining engine tells its pod's peers so, and keeps no pool warm.
        self.is_draining = False
        self.dispatcher = Dispatcher(self._start_opening, self._start_stopping)
        self.scheduler = self.dispatcher.scheduler
        self.servers = Servers(self.scheduler, on_news)
        self.servers.on_sighting = self.resize
        self.pools = Pools(self.scheduler, self.servers, config, grant)
        self.roster = Roster()
        self.replicas = Replicas(self.servers, self.pools, self.roster)
        self.sleep = Sleep(self.scheduler, self.servers, self.pools, self.roster, time.monotonic())
        self._rebalancer = Rebalancer(self.roster)
        self._tasks: set[asyncio.Task[None]] = set()
        self.spawn(self._keep_time())
        self.spawn(self._keep_admissions())

    @property
    def is_unused(self) -> bool:
        return not self.roster.by_key and not any(share.slots for share in self.scheduler.shares)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _start_opening(self, slot: Slot) -> None:
        self.sleep.wake(time.monotonic())
        self.spawn(
            opener.open_backend(
                self.dispatcher, slot, self.pools.by_pool[slot.pool], self.config, self.replicas
            )
        )

    def _start_stopping(self, backend: Backend) -> None:
        self.spawn(opener.stop_query(backend))

    def follow(self, config: Config, grant: Grant, earlier: Sequence[Login] = ()) -> None:
        before, now, removed = self.grant, time.monotonic(), self.config.logins.keys() - config.logins.keys()
        had_lookup = self.config.lookup is not None
        is_new_config, self.config, self.grant = config is not self.config, config, grant
        self.servers.follow(config, grant, earlier, self.roster.peer_id)
        self.pools.follow(config, grant)
        self.replicas.follow(config)
        logs.set_level(config.bundle.log_level)
        if is_new_config:
            self.sleep.wake(now)
            self.roster.note_removals(config, now)
            if had_lookup and not config.lookup:
                removed |= self.pools.limits.keys() - config.logins.keys()
            slots = [slot for share in self.scheduler.shares for slot in share.slots]
            self.scheduler.expire(slot for slot in slots if self.pools.by_pool[slot.pool].key.user in removed)
        if grant.primary != before.primary:
            for entry in self.end_sessions():
                entry.forget_server()
        for quota, backends in grant.orphans:
            if (quota, backends) not in before.orphans and (monitor := self.servers.upstream(quota).monitor):
                self.spawn(orphans.end_orphans(monitor, config, backends))
        if grant.reconnect != before.reconnect:
            self.sleep.wake(now)
            self.servers.try_passwords_again()
            for share in self.scheduler.shares:
                self.scheduler.expire(share.slots)
        self._tick(now)

    def end_sessions(self) -> set[UserPool]:
        """Closes each client that keeps a connection to the primary, between its transactions. Returns its pools."""
        entries = {entry for entry in self.pools.by_key.values() if entry.upstream is self.servers.primary}
        self.roster.close_sessions(entries)
        return entries

    def resize(self) -> None:
        now = time.monotonic()
        self.servers.resize(now)
        self.scheduler.plan(now)
        self.dispatcher.act(now)

    def pause(self, quotas: Collection[str]) -> None:
        for upstream in self.servers.by_quota.values():
            if upstream.share.is_paused != (upstream.quota in quotas):
                self.scheduler.pause(upstream.share, upstream.quota in quotas)
                self.dispatcher.act(time.monotonic())

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK_WHEN_UNUSED if self.is_unused else _TICK)
            try:
                self._tick(time.monotonic())
            except Exception:
                log.exception("a tick failed")

    def _tick(self, now: float) -> None:
        bundle = self.config.bundle
        order = self.grant.rebalance
        self._rebalancer.tend(
            order if order and order.until > time.time() and not self.is_draining else None, now
        )
        self.roster.tend(bundle, now)
        self.sleep.tend(bundle.sleep_after, now)
        self.replicas.tend(now)
        self._retarget(now)
        self.servers.resize(now)
        self.pools.tend(now, keeps_warm=not (self.is_draining or self.sleep.is_asleep))
        self._end_long_waits(now)
        self._tend_backends(now)
        self.scheduler.trim(now, bundle.pooling.server_connection_idle_timeout)
        self.dispatcher.act(now)

    def _retarget(self, now: float) -> None:
        # The clients of a removed alias must not reach a database of the same name, so its pool waits for them.
        leaving = {member.entry for member in self.roster.by_key.values() if member.removed_at is not None}
        moved = {entry for entry in self.pools.outdated() if entry not in leaving}
        if moved:
            self.roster.close_sessions(moved)
        for entry in moved:
            self.pools.retarget(entry, now)

    def _end_long_waits(self, now: float) -> None:
        timeout = self.config.bundle.pooling.query_wait_timeout
        message = f"no server connection came free within the pooler's queryWaitTimeout of {timeout} s"
        for share in self.scheduler.shares if timeout else ():
            for pool in [pool for tenant in share.waiting for pool in tenant.waiting]:
                self.dispatcher.end_waits(
                    pool, now - timeout, errors.fatal(errors.TOO_MANY_CONNECTIONS, message)
                )

    def _tend_backends(self, now: float) -> None:
        for member in [member for member in self.roster.by_key.values() if member.client.backend]:
            client = member.client
            if client.backend and timeouts.enforce(member, now):
                self.spawn(opener.cancel_query(client, client.cancel()))
            if backend := client.backend:
                slot, share = backend.slot, backend.slot.tenant.share
                is_needed = bool(share.waiting) or slot.is_expired or len(share.slots) > share.size
                client.tend(now, is_needed or client.parting != parting.STAYS or client.next_pool is not None)
        for slot in [slot for share in self.scheduler.shares for slot in share.slots if slot.connection]:
            backend = slot.connection
            if slot.state != IDLE:
                if silence.is_silent(backend.wire, silence.WITH_SERVERS):
                    backend.wire.abort()
            elif backend.is_abandoned and now - slot.idle_since > _CLEAN_AFTER:
                self.dispatcher.clean(backend)

    async def _keep_admissions(self) -> None:
        while True:
            await asyncio.sleep(_ADMISSIONS_EVERY)
            await asyncio.gather(*map(self._refresh_admissions, list(self.servers.by_quota.values())))

    async def _refresh_admissions(self, upstream: Upstream) -> None:
        """Asks for all pools at once, so that a login need not wait for a connection of its own pool."""
        now, monitor = time.monotonic(), upstream.monitor
        entries = [
            entry
            for entry in self.pools.by_key.values()
            if entry.upstream is upstream
            and entry.ids
            and (entry.clients or now - entry.logged_in_at < _EXPECTS_LOGINS)
        ]
        if not (entries and monitor and monitor.connection.is_open):
            return
        pairs = ",".join({"({}::oid,{}::oid)".format(*entry.ids) for entry in entries if entry.ids})
        with suppress(OSError):
            rows = await monitor.query(admission_sql(f"VALUES {pairs}"))
            admitted = {(int(role), int(database)) for role, database, obstacle in rows if obstacle == "0"}
            for entry in entries:
                entry.admitted_at = max(entry.admitted_at, now) if entry.ids in admitted else -1e9
