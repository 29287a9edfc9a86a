"""The chain from applications to poolers to database."""

from collections.abc import Iterator

from rich.console import RenderableType

from poolwarden.api.base import Json
from poolwarden.cli.offline.fit import Engine, Fit
from poolwarden.cli.offline.manifest import Planned
from poolwarden.cli.terminal import styled, table
from poolwarden.contract.quotas import PRIMARY
from poolwarden.plan import budget, clients
from poolwarden.plan.conditions.verdict import counted, listed


def as_json(planned: Planned, fit: Fit) -> Json:
    server = planned.wanted.quotas.servers.get(PRIMARY)
    applications = [
        {
            "name": application.workload.name,
            "containers": application.containers,
            "connections": application.connections,
            "engine": engine and engine._asdict(),
        }
        for application, engine in fit.applications
    ]
    return {
        "name": planned.seen.pooler.key.name,
        "fits": not fit.problems,
        "problems": fit.problems,
        "applications": applications,
        "pods": planned.wanted.replicas,
        "clientRoom": fit.client_room,
        "budget": server and server.connections,
        "sharedWith": planned.partners,
        "partWhenAllAreBusy": planned.part and planned.part.total - planned.part.reserve,
    }


def _chain(planned: Planned, fit: Fit) -> Iterator[tuple[str, str, object]]:
    for application, _ in fit.applications:
        w = application.workload
        processes = f"{counted(application.containers, 'container')} x {counted(w.workers, 'worker')}"
        yield (
            w.name,
            f"{processes} x (pool_size {w.pool_size} + max_overflow {w.max_overflow})",
            application.connections,
        )
    if len(fit.applications) > 1:
        yield "All applications", "", sum(application.connections for application, _ in fit.applications)
    spec, pods = planned.seen.pooler.spec, planned.wanted.replicas
    up, pooling = clients.surviving_pods(pods), spec.pooling
    running = f"{up} of {pods} pods" if up < pods else "1 pod"
    yield (
        "Pooler takes",
        f"{running} x maxClientConnections {pooling.max_client_connections}",
        fit.client_room,
    )
    size = pooling.max_pool_size
    yield "Each pool opens", f"{counted(pods, 'pod')} x maxPoolSize {size}, within the budget", pods * size
    percent = f"{spec.budget.percent or budget.DEFAULT_PERCENT}% of"
    if server := planned.wanted.quotas.servers.get(PRIMARY):
        rule = "spec.budget.connections, within" if spec.budget.connections else percent
        yield "Budget", f"{rule} (max_connections - {server.reserved} reserved)", server.connections
        if part := planned.part:
            yield (
                "Its part",
                f"when {listed(planned.partners, ', ')} and it are all busy",
                part.total - part.reserve,
            )
        yield "Database takes", "max_connections", server.max_connections
    else:
        yield "Budget", "not checked: pass --max-connections", spec.budget.connections or "?"


def _call(engine: Engine | None) -> str:
    if engine is None:
        return "No pool is small enough: one connection for each process is already too many."
    return f"create_engine(url, {', '.join(f'{name}={value}' for name, value in engine._asdict().items())})"


def as_text(planned: Planned, fit: Fit) -> Iterator[RenderableType]:
    seen = planned.seen
    size = f"{counted(seen.size.vcpus or 0, 'vCPU')}, {counted(planned.wanted.replicas, 'pod')}"
    yield from (
        styled(f"{seen.pooler.key.name}: {size}, {seen.pooler.spec.pooling.pool_mode} mode", "bold"),
        "",
    )
    yield from (table(("STAGE", "SUM", "CONNECTIONS"), _chain(planned, fit), numbers=["CONNECTIONS"]), "")
    yield styled("It does not fit.", "bold red") if fit.problems else styled("It fits.", "bold green")
    yield from fit.problems
    for application, engine in fit.applications:
        w = application.workload
        is_cut = engine and engine.pool_size + engine.max_overflow < w.pool_size + w.max_overflow
        yield from (
            "",
            f"# {w.name}{', cut down to fit the pooler as it is' if is_cut else ''}",
            _call(engine),
        )
