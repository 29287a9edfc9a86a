"""Everything that `poolwarden why` and `top` need from one pod."""

import time
from collections.abc import Iterator

import msgspec

from poolwarden.contract.message import Problem
from poolwarden.contract.reasons import Reason
from poolwarden.contract.report import Report
from poolwarden.contract.snapshot import Activity, Backend, Link, Snapshot
from poolwarden.engine.engine import Engine
from poolwarden.engine.server.connection import cause
from poolwarden.engine.server.monitor import Monitor
from poolwarden.pod import census
from poolwarden.pod.supervisor import Supervisor
from poolwarden.protocol.startup import printable

_ACTIVITY = """
SELECT coalesce(json_agg(backend), '[]') FROM (
  SELECT pid, usename AS user, datname AS database, application_name AS application, state,
    extract(epoch FROM clock_timestamp() - state_change) AS state_seconds,
    CASE WHEN pid IN (SELECT pid FROM pg_catalog.pg_locks WHERE NOT granted)
      THEN pg_catalog.pg_blocking_pids(pid) ELSE '{}' END AS blocked_by,
    CASE WHEN state IS NOT NULL THEN left(query, 300) END AS query
  FROM pg_catalog.pg_stat_activity
  WHERE datname IS NOT NULL AND usename IS NOT NULL AND pid <> pg_catalog.pg_backend_pid()
) backend
"""


async def _activity(monitor: Monitor) -> Activity:
    if not monitor.state or monitor.state.problem:
        return Activity(
            problem=monitor.state.problem if monitor.state else Problem(Reason.CHECKING, "No login yet.")
        )
    try:
        ((backends,),) = await monitor.query(_ACTIVITY, to_see_all=True)
    except OSError as error:
        return Activity(
            problem=Problem(Reason.QUERY_FAILED, f"pg_stat_activity cannot be read: {cause(error)}.")
        )
    role = monitor.connection.role
    return Activity(
        msgspec.json.decode(backends, type=tuple[Backend, ...]), role, monitor.checks[role].sees_all
    )


def _links(engine: Engine) -> Iterator[Link]:
    for member in engine.roster.by_key.values():
        key, backend = member.entry.key, member.client.backend
        if backend and not key.is_probe:
            pin = member.client.conversation.state.pin()
            yield Link(
                user=printable(key.user),
                database=printable(key.database),
                address=member.address,
                application=member.application,
                pid=backend.state.pid,
                quota=member.entry.upstream.quota,
                pin=pin[0] if pin else "",
                pinned_by=pin[1].sql.decode(errors="replace") or pin[1].command if pin else "",
            )


async def take(supervisor: Supervisor, report: Report, *, with_activity: bool) -> Snapshot:
    if not (engine := supervisor.engine):
        raise ConnectionError("the pod has no configuration yet")
    now, (cpu, starved, rate) = time.monotonic(), supervisor.vitals.rates()
    return Snapshot(
        report=report,
        pools=tuple(census.pools(engine, now)),
        links=tuple(_links(engine)) if with_activity else (),
        quotas={printable(entry.key.database): entry.upstream.quota for entry in engine.pools.shown},
        clients=engine.roster.count,
        max_clients=engine.config.bundle.pooling.max_client_connections,
        refused=engine.roster.refused(now),
        cpu=cpu,
        cpu_starved=starved,
        transactions_per_second=rate,
        activity={
            quota: await _activity(monitor)
            for quota, monitor in engine.servers.reported.items()
            if with_activity and not engine.sleep.is_asleep
        },
    )
