"""A pooler's load, summed over its pods."""

from collections import Counter, defaultdict

from poolwarden.api.base import Json
from poolwarden.cli.diagnosis.scene import Scene
from poolwarden.plan.conditions.verdict import counted


def pools(scene: Scene) -> list[Json]:
    """Those that wait first, and then the busiest."""
    grouped = defaultdict(list)
    for snapshot in scene.snapshots.values():
        for pool in snapshot.pools:
            if pool.clients or pool.open:
                grouped[pool.user, pool.database].append(pool)
    rows: list[Json] = [
        {"user": user, "database": database, "mode": found[0].mode}
        | {name: sum(getattr(p, name) for p in found) for name in ("clients", "waiting", "active", "idle")}
        | {"longestWait": max(pool.max_wait for pool in found)}
        | {"pinned": dict(sum((Counter(dict(pool.pinned)) for pool in found), Counter[str]()))}
        for (user, database), found in sorted(grouped.items())
    ]
    return sorted(rows, key=lambda row: (-row["waiting"], -row["active"], -row["clients"]))


def budgets(scene: Scene) -> list[Json]:
    reports = [snapshot.report for snapshot in scene.snapshots.values()]
    states = {quota: s for report in reports for quota, s in report.servers.items() if s.max_connections}
    return [
        {
            "server": scene.server(quota),
            "inUse": sum(report.holdings[quota].used for report in reports if quota in report.holdings),
            "connections": scene.budget(state),
            "maxConnections": state.max_connections,
        }
        for quota, state in states.items()
    ]


def totals(scene: Scene) -> Json:
    snapshots = scene.snapshots.values()
    return {
        "pods": len(snapshots),
        "clients": sum(snapshot.clients for snapshot in snapshots),
        "waiting": sum(pool.waiting for snapshot in snapshots for pool in snapshot.pools),
        "transactionsPerSecond": round(sum(snapshot.transactions_per_second for snapshot in snapshots)),
        "budgets": budgets(scene),
    }


def headline(scene: Scene) -> str:
    load = totals(scene)
    used = "".join(f", budget {each['inUse']}/{each['connections']}" for each in load["budgets"][:1])
    return (
        f"{scene.pooler.key}: {counted(load['pods'], 'pod')}, {counted(load['clients'], 'client')}, "
        f"{load['waiting']} waiting, {load['transactionsPerSecond']} transactions/s{used}"
    )
