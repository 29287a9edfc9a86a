"""The engine's figures under the names and labels of prometheus-community's pgbouncer_exporter."""

from collections import Counter
from collections.abc import Iterator, Sequence

from poolwarden.contract.snapshot import Pool
from poolwarden.engine.engine import Engine
from poolwarden.pod.exposition import family, labels
from poolwarden.protocol.startup import printable

# Each maps a field to the end of a metric's name, and its meaning.
_POOLS = {
    "waiting": ("client_waiting_connections", "Clients that wait for a server connection."),
    "active": ("server_active_connections", "Server connections that a client holds."),
    "idle": ("server_idle_connections", "Server connections ready for a client."),
    "opening": ("server_login_connections", "Server connections that are logging in."),
    "max_wait": ("client_maxwait_seconds", "The longest wait now under way."),
}
_STATS = {
    "transactions": ("sql_transactions_pooled_total", "Transactions."),
    "queries": ("queries_pooled_total", "Queries."),
    "received": ("received_bytes_total", "Bytes from clients."),
    "sent": ("sent_bytes_total", "Bytes to clients."),
    "transaction_seconds": ("server_in_transaction_seconds_total", "Time in transactions, idle or not."),
    "query_seconds": ("queries_duration_seconds_total", "Time in queries."),
    "wait_seconds": ("client_wait_seconds_total", "Time that clients waited for a server connection."),
    "client_parses": ("client_parses_total", "Statements that clients prepared."),
    "server_parses": ("server_parses_total", "Statements prepared on server connections."),
    "binds": ("binds_total", "Executions of prepared statements."),
    "assignments": ("server_assignments_total", "Times that a client got a server connection."),
}
# Dashboards add these to the others, and a sum with a missing series is empty.
_ALWAYS_0 = "Always 0. It is here for dashboards that read it."
_NEVER = ("server_used_connections", "server_testing_connections")


def _pools(pools: Sequence[Pool]) -> Iterator[str]:
    rows = {labels(database=pool.database, user=pool.user): pool for pool in pools}
    active = {labelled: pool.clients - pool.waiting for labelled, pool in rows.items()}
    yield family(
        "pgbouncer_pools_client_active_connections",
        "Clients that are idle or have a server connection.",
        active,
    )
    for field, (name, meaning) in _POOLS.items():
        yield family(
            f"pgbouncer_pools_{name}", meaning, {key: getattr(pool, field) for key, pool in rows.items()}
        )
    for name in _NEVER:
        yield family(f"pgbouncer_pools_{name}", _ALWAYS_0, dict.fromkeys(rows, 0))
    yield family("pgbouncer_pools", "Pools.", len(rows))


def _databases(engine: Engine, pools: Sequence[Pool]) -> Iterator[str]:
    options, opened = engine.config.bundle.pooling, Counter[str]()
    for pool in pools:
        opened[pool.database] += pool.open
    rows, sizes = {}, {}
    for name, entry in {printable(entry.key.database): entry for entry in engine.pools.shown}.items():
        alias = engine.config.aliases.get(name)
        server = entry.upstream.monitor.server if entry.upstream.monitor else engine.grant.primary
        where = {"host": server.host, "port": server.port, "database": printable(entry.database)}
        mode = (alias and alias.pool_mode) or options.pool_mode
        rows[labels(name=name, **where, force_user="", pool_mode=mode)] = name, entry.upstream.share
        sizes[name] = (alias and alias.max_pool_size) or options.max_pool_size
    for end, meaning, samples in (
        ("pool_size", "maxPoolSize.", {k: sizes[name] for k, (name, _) in rows.items()}),
        (
            "max_connections",
            "What the pod may pool on that server.",
            {k: share.size for k, (_, share) in rows.items()},
        ),
        (
            "current_connections",
            "Server connections open.",
            {k: opened[name] for k, (name, _) in rows.items()},
        ),
        ("reserve_pool", _ALWAYS_0, dict.fromkeys(rows, 0)),
        ("disabled", _ALWAYS_0, dict.fromkeys(rows, 0)),
        (
            "paused",
            "1 in a pause or a switchover.",
            {k: int(share.is_paused) for k, (_, share) in rows.items()},
        ),
    ):
        yield family(f"pgbouncer_databases_{end}", meaning, samples)
    yield family("pgbouncer_databases", "Databases in use.", len(rows))


def _stats(engine: Engine) -> Iterator[str]:
    rows = {
        labels(database=printable(entry.key.database)): entry.common.stats for entry in engine.pools.shown
    }
    for field, (name, meaning) in _STATS.items():
        samples = {labelled: getattr(stats, field) for labelled, stats in rows.items()}
        # The exporter renamed these in 0.11, and dashboards exist for both spellings.
        yield family(f"pgbouncer_stats_{name}", meaning, samples)
        yield family(f"pgbouncer_stats_totals_{name}", meaning, samples)


def families(engine: Engine, pools: Sequence[Pool]) -> Iterator[str]:
    yield from _pools(pools)
    yield from _databases(engine, pools)
    yield from _stats(engine)
    most, clients = engine.config.bundle.pooling.max_client_connections, engine.roster.count
    for name, meaning, value in (
        ("used_clients", "Client connections.", clients),
        ("free_clients", "How many more clients the pod would take.", max(0, most - clients)),
        ("used_servers", "Pooled server connections.", sum(pool.open for pool in pools)),
        (
            "users",
            "Users that are configured or have a pool.",
            len({*engine.config.logins, *engine.pools.limits}),
        ),
        ("config_max_client_connections", "The most clients of this pod.", most),
        ("config_max_user_connections", _ALWAYS_0, 0),
    ):
        yield family(f"pgbouncer_{name}", meaning, value)
    yield family("pgbouncer_version_info", "The pooler's kind.", {labels(version="poolwarden"): 1})
