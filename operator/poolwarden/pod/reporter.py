"""Builds the pod's report after each step, and wakes those who wait for a new one."""

import asyncio
import secrets
import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.report import Headcount, Holding, Pin, Report, Transaction
from poolwarden.engine.engine import Engine
from poolwarden.engine.pool.model import BUSY
from poolwarden.pod.holdings import holdings, limited, server_limits
from poolwarden.pod.orders import holding_since
from poolwarden.pod.service import ServiceCheck
from poolwarden.pod.supervisor import Supervisor
from poolwarden.protocol.startup import printable

_USE_REFRESHES_EVERY = 2
_FILES_MAY_LAG = 1
_MOST_LISTED = 10


def _blockers(engine: Engine) -> tuple[Transaction, ...]:
    if not any(share.is_paused for share in engine.scheduler.shares):
        return ()
    found = [
        Transaction(
            printable(member.entry.key.user),
            printable(member.entry.key.database),
            backend.state.pid,
            member.application,
        )
        for member in engine.roster.by_key.values()
        if (backend := member.client.backend) and backend.slot.tenant.share.is_paused
    ]
    return tuple(sorted(found, key=lambda blocker: blocker.pid)[:_MOST_LISTED])


def _pins(engine: Engine) -> tuple[Pin, ...]:
    """The pinned clients, if they hold a third or more of the connections that somebody waits for."""
    found = []
    for share in engine.scheduler.shares:
        waiting = {pool for tenant in share.waiting for pool in tenant.waiting}
        is_shared = any(pool.open < pool.max_size for pool in waiting)
        contested = {slot for slot in share.slots if is_shared or slot.pool in waiting}
        pins = [
            Pin(
                printable(member.entry.key.user),
                printable(member.entry.key.database),
                backend.state.pid,
                member.application,
                pin[0],
                pin[1].command,
            )
            for member in (engine.roster.by_key.values() if contested else ())
            if (backend := member.client.backend) and backend.slot in contested
            if (pin := member.client.conversation.state.pin())
        ]
        found += pins if 3 * len(pins) >= len(contested) else []
    return tuple(sorted(found, key=lambda pin: pin.pid)[:_MOST_LISTED])


def _is_held(engine: Engine, blockers: tuple[Transaction, ...]) -> bool:
    """Whether nothing is left of a pause but to wait for its blockers."""
    slots = [slot for share in engine.scheduler.shares for slot in share.slots]
    return all(slot.state == BUSY for slot in slots) and (bool(blockers) or not slots)


def _headcounts(engine: Engine, now: float) -> dict[str, Headcount]:
    witnesses = {quota: upstream.witness for quota, upstream in engine.servers.by_quota.items()}
    return {
        quota: each.headcount
        for quota, each in witnesses.items()
        if each.headcount and each.tally.latest(now)
    }


class Reporter:
    def __init__(self, supervisor: Supervisor) -> None:
        self.report = Report()
        self.encoded = b"{}"
        self.version = secrets.token_hex(4)
        self.is_ready = False
        self.updated_at = time.monotonic()
        self._supervisor = supervisor
        self._service = ServiceCheck(supervisor.wake)
        self._changed = asyncio.Event()
        self._has_settled = False
        self._in_step_at = time.monotonic()
        self._use_read_at = 0.0

    async def newer_than(self, version: str, *, timeout: float) -> None:
        if version == self.version:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), timeout)

    def _steady(self, now: dict[str, Holding]) -> dict[str, Holding]:
        """`used` only informs, and each change of the report costs the operator a pass."""
        if self.updated_at - self._use_read_at > _USE_REFRESHES_EVERY or not self.report.service_passed:
            self._use_read_at = self.updated_at
            return now
        before = self.report.holdings
        return {name: replace(each, used=before.get(name, each).used) for name, each in now.items()}

    def _build(self, engine: Engine) -> Report:
        supervisor, bundle, grant = self._supervisor, engine.config.bundle, engine.grant
        monitors, drain = engine.servers.reported, supervisor.drain
        primary = monitors.get(PRIMARY)
        logins_checked, login_problems = primary.verdicts(bundle.logins) if primary else (False, {})
        is_settled = logins_checked or not primary or all(map(primary.has_checked, bundle.logins))
        self._has_settled |= is_settled
        # An outage does not end it, and a drain only once the Service has another pod.
        in_use = engine.servers.primary
        has_share = (
            in_use.granted > 0 and not in_use.witness.has_no_room and not supervisor.mounts.is_out_of_reach
        )
        self.is_ready = self._has_settled and has_share and not (drain and drain.has_left)
        if (supervisor.mounts.bundle or bundle).revision == grant.revision:
            self._in_step_at = self.updated_at
        is_healthy = is_settled and primary and primary.works and grant.primary == bundle.primary
        self._service.is_alone = not grant.peers
        self._service.follow(bundle if is_healthy and not supervisor.pause_until and not drain else None)
        waits, blockers = supervisor.demands.waits(), _blockers(engine)
        return Report(
            revision=bundle.revision if is_settled else self.report.revision,
            rejected=supervisor.rejected,
            files_lag=self.updated_at - self._in_step_at > _FILES_MAY_LAG,
            grant_serial=grant.serial,
            is_ready=self.is_ready,
            peer_id=engine.roster.peer_id,
            peers=grant.peers,
            holdings=self._steady(holdings(engine, supervisor.demands.wants())),
            servers={quota: monitor.state for quota, monitor in monitors.items() if monitor.state},
            standbys={name: each.state for name, each in engine.servers.standbys.items() if each.state},
            lagging=engine.replicas.lagging,
            is_asleep=engine.sleep.is_asleep,
            limited=limited(engine),
            service_skipped=self._service.is_skipped,
            headcounts=_headcounts(engine, self.updated_at),
            limits=server_limits(engine),
            logins_checked=logins_checked,
            login_problems=login_problems,
            service_passed=self._service.passed,
            service_problem=None if self._service.passed else self._service.problem,
            waits=waits,
            pins=_pins(engine) if waits else (),
            pause_until=supervisor.pause_until
            if supervisor.pause_until and _is_held(engine, blockers)
            else 0,
            blockers=blockers,
            primary=grant.primary,
            primary_works=in_use.monitor is not None and in_use.monitor.works,
            holding_since=0 if in_use.share.slots else holding_since(grant),
            reconnected=grant.reconnect,
            draining=drain is not None,
        )

    def update(self) -> None:
        self.updated_at, supervisor = time.monotonic(), self._supervisor
        report = self._build(supervisor.engine) if supervisor.engine else Report(rejected=supervisor.rejected)
        trust = supervisor.trust
        report = replace(report, challenge=trust.challenge, doubts_grant=trust.doubts_since is not None)
        if report != self.report:
            self.report, self.encoded = report, msgspec.json.encode(report)
            self.version = secrets.token_hex(4)
            self._changed.set()
            self._changed = asyncio.Event()
