"""The pod's metrics."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator

from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.report import Report
from poolwarden.engine.engine import Engine
from poolwarden.engine.login.listener import Listener
from poolwarden.engine.session.state import PIN_REASONS
from poolwarden.pod import census, exporter
from poolwarden.pod.exposition import family, labels
from poolwarden.pod.supervisor import Supervisor
from poolwarden.pod.vitals import cpu_seconds

_STARTED = time.time()
_HOLDING = {
    "held": "The most server connections that the pod can have open. Above its share while it sheds some.",
    "used": "Server connections open, the health check's included.",
    "wanted": "Server connections that the pod could use, rounded up.",
}


def _servers(engine: Engine, report: Report) -> Iterator[str]:
    bundle = engine.config.bundle
    named = {quota: labels(server=quota) for quota in bundle.other_servers}
    named[PRIMARY] = labels(server=bundle.primary)
    yield family(
        "poolwarden_server_up",
        "1 if the last health check logged in.",
        {named[quota]: int(not state.problem) for quota, state in report.servers.items() if quota in named},
    )
    yield family(
        "poolwarden_budget_share_connections",
        "The pod's share of the server's budget.",
        {server: engine.grant.shares.get(quota, 0) for quota, server in named.items()},
    )
    lags = {
        named[quota]: round(engine.servers.lag(upstream), 3)
        for quota, upstream in engine.servers.by_quota.items()
        if quota in named and quota != PRIMARY and upstream.monitor and upstream.monitor.progress.latest
    }
    yield family(
        "poolwarden_replica_lag_seconds", "How far a replica of an alias is behind the primary.", lags
    )
    holdings = {named[quota]: holding for quota, holding in report.holdings.items() if quota in named}
    for field, meaning in _HOLDING.items():
        samples = {server: getattr(holding, field) for server, holding in holdings.items()}
        yield family(f"poolwarden_budget_{field}_connections", meaning, samples)


def _pod(report: Report) -> Iterator[str]:
    running, starved = cpu_seconds()
    for name, meaning, value in (
        ("draining", "1 while the pod hands its clients over.", int(report.draining)),
        ("paused", "1 while a pause holds the clients.", int(report.pause_until > 0)),
        ("config_rejected", "1 if the newest configuration was refused.", int(report.rejected is not None)),
        ("cpu_seconds_total", "The engine's time on a CPU. It can use one core.", running),
        ("cpu_wait_seconds_total", "Time that the engine was ready to run but had no CPU.", starved),
        ("start_time_seconds", "When the engine's process started.", _STARTED),
    ):
        yield family(f"poolwarden_{name}", meaning, value)
    yield family("poolwarden_config_info", "The revision in force.", {labels(revision=report.revision): 1})


def _clients(engine: Engine, listener: Listener) -> Iterator[str]:
    roster = engine.roster
    ports = Counter(member.port for member in roster.by_key.values() if not member.entry.key.is_probe)
    yield family(
        "poolwarden_client_connections",
        "Clients.",
        {labels(port=port): ports[port] for port in listener.logins},
    )
    logins = {
        labels(port=port, outcome=outcome): count
        for port, outcomes in listener.logins.items()
        for outcome, count in outcomes.items()
    }
    yield family("poolwarden_logins_total", "New connections, by outcome.", logins)
    yield family(
        "poolwarden_refused_clients_total", "Clients refused at a client limit.", roster.refused_total
    )
    yield family(
        "poolwarden_prepared_statement_bytes", "Memory for clients' statements.", engine.pools.texts.size
    )
    meaning = "When the certificate on 6432 expires."
    yield family(
        "poolwarden_certificate_expiry_timestamp_seconds", meaning, engine.config.bundle.certificate_expiry
    )


def _families(supervisor: Supervisor, report: Report) -> Iterator[str]:
    engine, listener = supervisor.engine, supervisor.listener
    yield family("pgbouncer_up", "1 once the engine serves.", int(engine is not None))
    yield from _pod(report)
    if engine and listener:
        yield from _servers(engine, report)
        yield from _clients(engine, listener)
        pools = census.pools(engine, time.monotonic())
        yield from exporter.families(engine, pools)
        counts = sum((Counter(dict(pool.pinned)) for pool in pools if pool.pinned), Counter[str]())
        pinned = {labels(reason=reason): counts[reason] for reason in PIN_REASONS.values()}
        yield family(
            "poolwarden_pinned_connections", "Server connections that session state ties to a client.", pinned
        )


async def scrape(supervisor: Supervisor, report: Report) -> bytes:
    parts = []
    for text in _families(supervisor, report):
        parts.append(text)
        # Queries go on between one family and the next.
        await asyncio.sleep(0)
    return "".join(parts).encode()
