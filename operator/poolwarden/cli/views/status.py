"""What the operator says of poolers."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from poolwarden.api.base import Json
from poolwarden.api.pooler import Pooler
from poolwarden.api.status import Condition, ConditionType, Status
from poolwarden.cli import words
from poolwarden.cli.terminal import styled, table
from poolwarden.contract.names import DIRECT_PORT, PROXY_PORT
from poolwarden.plan.status import is_bad


def as_json(pooler: Pooler) -> Json:
    return pooler.key._asdict() | {"generation": pooler.metadata.generation} | pooler.status.as_json()


def _conditions(status: Status) -> list[Condition]:
    # These two only repeat Ready.
    return [c for c in status.conditions if c.type not in (ConditionType.RECONCILING, ConditionType.STALLED)]


def _pods(status: Status) -> str:
    return f"{status.ready_replicas or 0}/{status.replicas or 0}"


def _row(pooler: Pooler) -> list[object]:
    status, ready = pooler.status, pooler.status.condition(ConditionType.READY)
    troubles = [c.reason for c in _conditions(status) if is_bad(c)]
    return [
        pooler.key.name,
        ready.status if ready else "Unknown",
        _pods(status),
        pooler.spec.pooling.pool_mode,
        f"{status.budget.in_use}/{status.budget.connections}" if status.budget else "-",
        ",".join(dict.fromkeys(troubles)) or (ready.reason if ready else "-"),
    ]


def listing(poolers: Sequence[Pooler], *, with_namespace: bool) -> RenderableType:
    headings = ["NAMESPACE"] * with_namespace + ["NAME", "READY", "PODS", "MODE", "BUDGET", "REASON"]
    return table(headings, ([p.key.namespace] * with_namespace + _row(p) for p in poolers))


def details(pooler: Pooler) -> Iterator[RenderableType]:
    key, spec, status = pooler.key, pooler.spec, pooler.status
    inside = f"{key.namespace}.svc"
    servers = [status.budget, *status.budget.others] if status.budget else []
    facts = [
        ("Pooler", f"{key}, {spec.pooling.pool_mode} mode"),
        ("Address", f"{key.name}.{inside}:{DIRECT_PORT}, with the CA in ConfigMap {key.ca_config_map}"),
        ("Connectors", f"{key.proxy_service}.{inside}:{PROXY_PORT}"),
        ("Database", pooler.server),
        ("Pods", f"{_pods(status)} ready"),
        *(
            (
                "Budget",
                f"{s.in_use} of {s.connections} in use on {s.server} (max_connections {s.max_connections}). "
                f"{words.parts(s)}".rstrip(". "),
            )
            for s in servers
        ),
    ]
    yield from (table(("", ""), ((styled(label, "bold"), text) for label, text in facts)), "")
    if status.observed_generation != pooler.metadata.generation:
        yield styled(
            "The operator has not seen the newest spec yet. If this lasts, see that it runs.", "yellow"
        )
    shown = _conditions(status)
    rows = (
        [styled(cell, "red" if is_bad(c) else "") for cell in (c.type, c.status, c.reason, c.message)]
        for c in shown
    )
    if shown:
        yield table(("CONDITION", "STATUS", "REASON", "MESSAGE"), rows)
