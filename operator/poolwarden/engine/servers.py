"""The servers that the pod pools for: its share of each, and a monitor of each that it has a share on."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

from poolwarden.contract.bundle import Endpoint, Login
from poolwarden.contract.grant import Grant, Seat
from poolwarden.contract.message import Server
from poolwarden.contract.quotas import PRIMARY, least_share, user_servers_quota
from poolwarden.engine.config import Config
from poolwarden.engine.pool import fairness
from poolwarden.engine.pool.model import Share
from poolwarden.engine.pool.scheduler import Scheduler
from poolwarden.engine.server.allowance import Backing, allowance
from poolwarden.engine.server.gateway import Keyring
from poolwarden.engine.server.monitor import Monitor
from poolwarden.engine.server.tally import Tally
from poolwarden.engine.server.witness import Witness

log = logging.getLogger(__name__)


# A monitor asks once a second.
_ANSWERS_IN = 3


class Upstream:
    """What stands behind one quota."""

    def __init__(self, quota: str) -> None:
        self.quota = quota
        self.share = Share()
        self.monitor: Monitor | None = None
        # The connections of the pod's share that are not pooled: the health check's, and authQuery's.
        self.overhead = 1
        self.granted = 0
        # The most that it may have open now, with the overhead.
        self.usable = 0
        # When a pool last failed to reach it.
        self.failed_at = -1e9
        self.witness = Witness(self.share, reads_limits=quota == PRIMARY)

    def answers(self, now: float) -> bool:
        monitor = self.monitor
        if monitor is None or not monitor.works:
            return False
        return monitor.may_be_waking or monitor.answered_at > max(self.failed_at, now - _ANSWERS_IN)

    def resize(self, backing: Backing, now: float) -> None:
        witness, state = self.witness, self.monitor.state if self.monitor else None
        sighting = witness.tally.latest(now) if state else None
        # A server that hides its connections leaves nothing to go by but the grant.
        is_blind = backing is Backing.ALONE and now < witness.forbidden_until
        opened = len(self.share.slots) + self.overhead
        allowed = state.max_connections - state.reserved - witness.seat.headroom if state else 0
        usable, witness.claim = allowance(
            self.granted,
            least=self.overhead + 1,
            opened=opened,
            backing=Backing.VOUCHED if is_blind else backing,
            sighting=sighting,
            allowed=allowed,
        )
        if sighting or backing is not Backing.ALONE:
            witness.has_no_room = not witness.claim and not self.share.slots
        self.share.size = 0 if witness.has_no_room else max(0, usable - self.overhead)
        witness.is_urgent = usable < witness.claim and bool(self.share.waiting)
        has_room = sighting is None or sighting.room(allowed) > opened
        keeps_spare = witness.seat.keeps_spare and backing is Backing.VOUCHED and has_room
        self.share.excess = fairness.excess(self.share, self.usable - self.overhead) if keeps_spare else 0
        self.usable = usable + self.share.excess
        witness.claim += self.share.excess


class Servers:
    def __init__(self, scheduler: Scheduler, on_news: Callable[[], None]) -> None:
        self.keyring = Keyring()
        self.backing = Backing.VOUCHED
        self.on_sighting: Callable[[], None] = lambda: None
        self.by_quota: dict[str, Upstream] = {}
        # The primary that the spec names. It differs from the one in use during a switchover.
        self.named_primary: Monitor | None = None
        # By host and port, the other hosts of spec.database.
        self.standbys: dict[str, Monitor] = {}
        self._running: dict[tuple[Server, bool], tuple[Monitor, asyncio.Task[None]]] = {}
        self._scheduler = scheduler
        self._on_news = on_news
        self.primary = self.upstream(PRIMARY)

    def upstream(self, quota: str) -> Upstream:
        if quota not in self.by_quota:
            self.by_quota[quota] = Upstream(quota)
            self._scheduler.shares.append(self.by_quota[quota].share)
        return self.by_quota[quota]

    def _replace_connections(self, upstream: Upstream) -> None:
        if upstream.share.slots:
            log.info(
                "replacing the connections to %s", upstream.monitor.server if upstream.monitor else "a server"
            )
        self._scheduler.expire(upstream.share.slots)
        self._on_news()

    def _leave_address(self, upstream: Upstream, address: str) -> None:
        slots = upstream.share.slots
        self._scheduler.expire(
            slot for slot in slots if slot.connection and slot.connection.address == address
        )

    def _monitor(self, endpoint: Endpoint, config: Config, *, is_primary: bool) -> Monitor:
        key = endpoint.server, is_primary
        if key not in self._running:
            monitor = Monitor(endpoint, config.bundle, self.keyring, self._on_news, is_primary=is_primary)
            self._running[key] = monitor, asyncio.create_task(monitor.run())
        return self._running[key][0]

    def _seat(self, upstream: Upstream, monitor: Monitor | None, granted: int) -> None:
        if monitor is not upstream.monitor:
            self._replace_connections(upstream)
            if upstream.monitor:
                upstream.monitor.unseat()
            upstream.monitor, upstream.witness.tally, upstream.witness.limits = monitor, Tally(), {}
        if monitor:
            monitor.on_change_of_server = partial(self._replace_connections, upstream)
            monitor.on_stale_address = partial(self._leave_address, upstream)
            monitor.witness, monitor.on_sighting = upstream.witness, self.on_sighting
            if granted != upstream.granted:
                monitor.look_now()
        upstream.granted = granted

    def resize(self, now: float) -> None:
        for upstream in self.by_quota.values():
            upstream.resize(self.backing, now)

    def follow(self, config: Config, grant: Grant, earlier: Sequence[Login], peer_id: int) -> None:
        bundle, shares = config.bundle, grant.shares
        endpoints = {PRIMARY: bundle.primary_endpoint(grant.primary)}
        endpoints |= {quota: bundle.endpoint(server) for quota, server in bundle.other_servers.items()}
        limited = {name for name in config.logins if user_servers_quota(name) in shares}
        wanted = set()

        def watch(endpoint: Endpoint, *, is_primary: bool) -> Monitor:
            monitor = self._monitor(endpoint, config, is_primary=is_primary)
            monitor.follow(endpoint, bundle, limited=limited, earlier=earlier)
            wanted.add(monitor)
            return monitor

        for quota in [*endpoints, *(self.by_quota.keys() - endpoints.keys())]:
            upstream, is_primary = self.upstream(quota), quota == PRIMARY
            is_served = quota in endpoints and shares.get(quota) and shares.get(PRIMARY)
            monitor = watch(endpoints[quota], is_primary=is_primary) if is_served else None
            upstream.overhead = least_share(with_lookup=is_primary and config.lookup is not None) - 1
            self._seat(upstream, monitor, shares[quota] if monitor else 0)
            witness = upstream.witness
            witness.seat, witness.peer_id = grant.seats.get(quota, Seat()), peer_id
            witness.overhead = upstream.overhead
        self.named_primary = (
            watch(bundle.endpoint(bundle.primary), is_primary=True) if self.primary.monitor else None
        )
        self.standbys = {
            str(server): watch(bundle.endpoint(server), is_primary=False)
            for server in (bundle.standbys if self.primary.monitor else ())
        }
        for key in [key for key, (monitor, _) in self._running.items() if monitor not in wanted]:
            self._running.pop(key)[1].cancel()
        self.resize(time.monotonic())

    @property
    def reported(self) -> dict[str, Monitor]:
        """By quota, the servers that the spec names."""
        in_use = {quota: upstream.monitor for quota, upstream in self.by_quota.items() if upstream.monitor}
        return in_use | ({PRIMARY: self.named_primary} if self.named_primary else {})

    def look_now(self) -> None:
        for monitor, _ in self._running.values():
            monitor.look_now()

    def try_passwords_again(self) -> None:
        for monitor, _ in self._running.values():
            monitor.checks.backoff.clear()
            monitor.look_now()

    def set_asleep(self, is_asleep: bool) -> None:
        for monitor, _ in self._running.values():
            monitor.set_asleep(is_asleep)

    def lag(self, replica: Upstream) -> float:
        primary = self.primary.monitor
        return replica.monitor.progress.behind(primary.progress) if primary and replica.monitor else 0

    def password(self, login: Login) -> bytes:
        """The one that clients must give."""
        if login.client_password is not None:
            return login.client_password
        return self.primary.monitor.checks.password(login) if self.primary.monitor else login.password
